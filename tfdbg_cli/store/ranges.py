"""The one way in which a dump is read: bounded ranges of bytes, from a path or a URL.

Files are never mapped. A mapping counts against the memory limit, and kills the process if the
file shrinks.
"""

from __future__ import annotations

import errno
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.urls import is_url
from tfdbg_cli.model.view import ReadElements
from tfdbg_cli.model.workers import map_requests
from tfdbg_cli.store.listing import file_at

if TYPE_CHECKING:
    from tfdbg_cli.store.read_ahead import ReadAhead

_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_read_ahead: ContextVar[ReadAhead | None] = ContextVar("read ahead", default=None)


def read_bytes(path: str, offset: int, length: int) -> bytes:
    """Up to `length` bytes; fewer at the end of the file."""
    try:
        if is_url(path):
            return _fetch(path, offset, length)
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
    found = 0
    try:
        with _RemoteFile(path) if is_url(path) else io.FileIO(path) as file:
            file.seek(offset)
            while found < len(buffer) and (more := file.readinto(buffer.data[found:])):
                found += more
    except OSError as error:
        raise DamageError(f"cannot read {path}: {error.strerror}") from error
    if found < len(buffer):
        raise DamageError(f"{path} ends at byte {offset + found}, inside a value")
    return buffer.view(dtype)


def read_starts(paths: Sequence[str], length: int) -> list[bytes | None]:
    """How each file begins, or None if it cannot be read."""

    def start_of(path: str) -> bytes | None:
        with suppress(DamageError):
            return read_bytes(path, 0, length)
        return None

    return map_requests(start_of, paths, paths[0]) if paths else []


def element_reader(path: str, offset: int, dtype: np.dtype[Any]) -> ReadElements:
    """Reads from elements that lie one after another in a file."""
    ahead = _read_ahead_for(path)

    def read_elements(start: int, count: int) -> Array:
        with _using(ahead):
            return read_array(path, offset + start * dtype.itemsize, count, dtype)

    return read_elements


def open_stream(path: str) -> IO[bytes]:
    """For libraries that want a file."""
    return io.BufferedReader(
        _RemoteFile(path, _read_ahead_for(path)) if is_url(path) else io.FileIO(path)
    )


def reading_ahead(folder: str, files: Iterable[tuple[str, int]]) -> AbstractContextManager[None]:
    """These files, by name and size, are about to be read in this order.

    Until the block ends, what is read from a server may have been fetched earlier in it.
    """
    if ahead := _read_ahead_for(folder):
        ahead.expect((os.path.join(folder, name), size) for name, size in files)
    return _using(ahead)


def _read_ahead_for(path: str) -> ReadAhead | None:
    if not is_url(path):
        return None
    from tfdbg_cli.store.read_ahead import ReadAhead

    return _read_ahead.get() or ReadAhead()


@contextmanager
def _using(ahead: ReadAhead | None) -> Iterator[None]:
    token = _read_ahead.set(ahead)
    try:
        yield
    finally:
        _read_ahead.reset(token)


def _fetch(url: str, offset: int, length: int, ahead: ReadAhead | None = None) -> bytes:
    from tfdbg_cli.store import remote

    progress.checkpoint()
    if offset < 0:  # To fsspec it would count from the end.
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    ahead = ahead or _read_ahead.get()
    return ahead.read(url, offset, length) if ahead else remote.fetch(url, offset, length)


class _RemoteFile(io.RawIOBase):
    def __init__(self, url: str, ahead: ReadAhead | None = None) -> None:
        self._url, self._ahead, self._position = url, ahead, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET:
            offset += self._position if whence == os.SEEK_CUR else file_at(self._url).size
        if offset < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        data = _fetch(self._url, self._position, len(buffer), self._ahead)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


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
