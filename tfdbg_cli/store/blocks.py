"""The layout of stored entries: a file is a series of blocks, each complete in itself.

    magic (8 bytes) | header length (u32) | header CRC-32 (u32) | header (JSON) | payloads

The header maps each entry's name to `[type, shape, start, length, CRC-32]`. The type is a NumPy
type string, or "json". `start` counts from the end of the header. An array whose elements are
all equal stores one. Integers are little-endian.
"""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.store.ranges import FileBytes, read_array, read_bytes

MAGIC = b"\x89TFDBG1\n"
_PREFIX = struct.Struct("<8sII")
_BYTE = np.dtype(np.uint8)


def encode(entries: Mapping[str, Any]) -> list[bytes | memoryview]:
    """One block, in pieces to be written in order."""
    header, payloads, start = {}, [], 0
    for name, value in entries.items():
        payload: bytes | memoryview
        if isinstance(value, np.ndarray):
            kept = value[:1] if value.strides == (0,) else value
            kind, shape = value.dtype.str, value.shape
            payload = np.ascontiguousarray(kept).reshape(-1).view(_BYTE).data
        else:
            kind, shape, payload = "json", (), _to_json(value)
        header[name] = [kind, shape, start, len(payload), zlib.crc32(payload)]
        payloads.append(payload)
        start += len(payload)
    text = _to_json(header)
    return [_PREFIX.pack(MAGIC, len(text), zlib.crc32(text)), text, *payloads]


def decode(block: bytes) -> Block:
    return Block("", 0, len(block), block)


def _to_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), check_circular=False).encode()


class Block(Mapping[str, Any]):
    """The entries of one block. Each is read and checked whenever it is asked for."""

    def __init__(
        self, path: str, offset: int, file_size: int, content: FileBytes | bytes | None = None
    ) -> None:
        """Many small blocks are quicker to read through one `content` of the whole file."""
        self._path, self._content = path, content
        prefix = self._read(offset, _PREFIX.size)
        if len(prefix) < _PREFIX.size:
            raise DamageError("the block is cut short")
        magic, length, checksum = _PREFIX.unpack(prefix)
        if magic != MAGIC:
            raise DamageError("no block starts here")
        self._base = offset + _PREFIX.size + length
        if self._base > file_size:
            raise DamageError("the block is cut short")
        text = self._read(offset + _PREFIX.size, length)
        if zlib.crc32(text) != checksum:
            raise DamageError("the block's header fails its checksum")
        try:
            self._header: dict[str, list[Any]] = json.loads(text)
            ends = [int(start + length) for _, _, start, length, _ in self._header.values()]
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise DamageError("the block's header is malformed") from error
        self.end = self._base + max(ends, default=0)
        if self.end > file_size:
            raise DamageError("the block is cut short")

    def _read(self, offset: int, length: int) -> bytes:
        if self._content is None:
            return read_bytes(self._path, offset, length)
        return self._content[offset : offset + length]

    def __len__(self) -> int:
        return len(self._header)

    def __iter__(self) -> Iterator[str]:
        return iter(self._header)

    def __contains__(self, name: object) -> bool:
        return name in self._header

    def __getitem__(self, name: str) -> Any:
        kind, shape, start, length, checksum = self._header[name]
        if self._content is None:
            payload = read_array(self._path, self._base + start, length, _BYTE)
        else:
            payload = np.frombuffer(self._read(self._base + start, length), _BYTE)
        if zlib.crc32(payload.data) != checksum:
            raise DamageError(f"the entry {name} fails its checksum")
        try:
            if kind == "json":
                return json.loads(payload.tobytes())
            array = payload.view(kind)
            return (
                np.broadcast_to(array, shape) if array.size == 1 and shape else array.reshape(shape)
            )
        except (ValueError, TypeError, RecursionError) as error:
            raise DamageError(f"the entry {name} is malformed") from error
