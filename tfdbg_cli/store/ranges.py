"""The one way in which a dump is read: bounded ranges of bytes.

Files are never mapped. A mapping counts against the memory limit, and kills the process if the
file shrinks.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.view import ReadElements

_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def read_bytes(path: str, offset: int, length: int) -> bytes:
    """Up to `length` bytes; fewer at the end of the file."""
    try:
        descriptor = os.open(path, _FLAGS)
        try:
            if offset:
                os.lseek(descriptor, offset, os.SEEK_SET)
            return os.read(descriptor, length)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise DamageError(f"cannot read {path}: {error.strerror}") from error


def read_array(path: str, offset: int, count: int, dtype: np.dtype[Any]) -> Array:
    """Exactly `count` elements."""
    progress.checkpoint()
    buffer = np.empty(count * dtype.itemsize, np.uint8)
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            found = file.readinto(buffer.data)
    except OSError as error:
        raise DamageError(f"cannot read {path}: {error.strerror}") from error
    if found < len(buffer):
        raise DamageError(f"{path} ends at byte {offset + found}, inside a value")
    return buffer.view(dtype)


def element_reader(path: str, offset: int, dtype: np.dtype[Any]) -> ReadElements:
    """Reads from elements that lie one after another in a file."""
    return lambda start, count: read_array(path, offset + start * dtype.itemsize, count, dtype)


class FileBytes:
    """A stretch of a file that slices like bytes, for parsers that skip what is bulky."""

    def __init__(self, path: str, offset: int, length: int, *, page: int = 4096) -> None:
        self._path, self._offset, self._length, self._page_size = path, offset, length, page
        self._pages: list[tuple[int, bytes]] = []  # Fields lie on both sides of what is skipped.

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self._length)
        for first, page in self._pages:
            if first <= start and stop <= first + len(page):
                return page[start - first : stop - first]
        page = read_bytes(self._path, self._offset + start, max(stop - start, self._page_size))
        self._pages = [(start, page), *self._pages[:1]]
        return page[: max(stop - start, 0)]
