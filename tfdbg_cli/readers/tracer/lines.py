"""What the tracer's text files have in common: lines, and numbers as `tf.print` writes them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.store.listing import file_at
from tfdbg_cli.store.ranges import open_stream

_BRACKETS_TO_SPACE = bytes.maketrans(b"[]", b"  ")
_SPACE = re.compile(rb"\s")
_AT_ONCE = 1 << 20  # Bytes.


def lines_of(path: str) -> Iterator[tuple[int, bytes]]:
    """Each line, with its offset and its line break."""
    try:
        with open_stream(path) as file, progress.task("Indexing", file_at(path).size) as advance:
            offset = 0
            while lines := file.readlines(_AT_ONCE):
                start = offset
                for line in lines:
                    yield offset, line
                    offset += len(line)
                advance(offset - start)
    except OSError as error:
        raise DamageError(f"cannot be read: {error.strerror}") from error


def words(text: bytes) -> Iterator[list[bytes]]:
    """The numbers of a printed array, a bounded list at a time. Dots that elide are dropped."""
    start = 0
    while start < len(text):
        gap = _SPACE.search(text, start + _AT_ONCE)
        stop = gap.end() if gap else len(text)
        yield text[start:stop].translate(_BRACKETS_TO_SPACE).replace(b"...", b" ").split()
        start = stop


def numbers(text: bytes, kind: type[float] | type[int] = float) -> Array:
    try:
        return np.fromiter(map(kind, itertools.chain.from_iterable(words(text))), kind)
    except (ValueError, OverflowError):
        raise DamageError("a value holds something other than numbers") from None
