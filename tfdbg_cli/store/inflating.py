"""Deflated data that can be read in any order, at the price of inflating it about once."""

from __future__ import annotations

import zlib
from functools import lru_cache
from typing import Any

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.view import read_in_pieces
from tfdbg_cli.store.listing import File, file_at
from tfdbg_cli.store.ranges import read_bytes

_LEAST_PIECE = 1 << 20  # Inflated bytes.
_PIECES = 256  # About so many in a longer stream. The mark at the start of each takes 100 kB.

# By piece: the place in the file where it starts, and the inflater as it was there.
_Marks = dict[int, tuple[int, Any]]


class Inflated:
    """Raises zlib.error for damage. Like a file, it gives fewer bytes at its end."""

    def __init__(self, path: str, offset: int, length: int) -> None:
        self._path, self._end = path, offset + length
        self._piece_size = max(_LEAST_PIECE, length // _PIECES)
        self._marks = _marks(path, offset, length, file_at(path))
        self._read = read_in_pieces(self._piece, self._piece_size)

    def read(self, start: int, count: int) -> bytes:
        return self._read(start, count).tobytes()

    def _piece(self, number: int) -> Array:
        for earlier in range(len(self._marks) - 1, number):
            self._inflate(earlier)
        return np.frombuffer(self._inflate(number), np.uint8)

    def _inflate(self, number: int) -> bytes:
        progress.checkpoint()
        position, inflater = self._marks[number]
        inflater, parts, wanted = inflater.copy(), [], self._piece_size
        while wanted and not inflater.eof:
            packed = inflater.unconsumed_tail
            if not packed and position < self._end:
                packed = read_bytes(self._path, position, min(self._end - position, 1 << 16))
                position += len(packed)
            parts.append(inflater.decompress(packed, wanted))
            wanted -= len(parts[-1])
            if not (packed or parts[-1]):
                break
        self._marks.setdefault(number + 1, (position, inflater))
        return b"".join(parts)


@lru_cache(4)
def _marks(path: str, offset: int, length: int, state: File) -> _Marks:
    """They outlast a view, so that the next command finds them, until the file changes."""
    return {0: (offset, zlib.decompressobj(-zlib.MAX_WBITS))}
