"""Just enough of the protobuf wire format to say where a field's bytes lie.

The protobuf library copies what it parses and tells no offsets. Cutting the bulky or varying
fields out first leaves it a small message, and leaves us the place of each value in its file.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple, Protocol

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_LONGEST_VARINT = 10


class Sliceable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> bytes: ...


class Rule(Enum):
    CUT = "Take the field out, and say where it was."
    REST = "Cut from here to the end of the message, without visiting each repeat of the field."
    PIN = "Keep the field, and count its bytes as part of the layout."


Plan = Mapping[int, "Rule | Plan"]  # By field number; a nested plan enters a nested message.


class Field(NamedTuple):
    number: int
    head: int  # Where its tag starts.
    start: int  # Where its value starts.
    stop: int


class Cut(NamedTuple):
    path: tuple[int, ...]  # Field numbers, from the outermost message inwards.
    owner: int  # Which of several repeated messages held the field.
    start: int
    stop: int


class Carving(NamedTuple):
    remainder: bytes  # A valid message without the cut fields.
    cuts: list[Cut]
    # Another message of the same length that agrees at these positions has the same cuts.
    layout: list[int]


_Pieces = list[bytes | slice]


class Stencil(NamedTuple):
    """Carves every message that has one layout, without reading its fields again."""

    pieces: _Pieces  # Of the remainder: new bytes, and spans of the message.
    cuts: list[Cut]
    layout: list[int]

    def remainder_of(self, data: Sliceable) -> bytes:
        return b"".join([p if isinstance(p, bytes) else data[p] for p in self.pieces])


def read_varint(data: bytes, position: int = 0) -> tuple[int, int]:
    """A number, and the position after it."""
    value = 0
    for count, byte in enumerate(data[position : position + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, position + count + 1
    raise DamageError("a number is cut short")


def unpack_varints(packed: Array) -> tuple[Array, Array]:
    """From a row of packed numbers per record: how many each has, and all of them."""
    is_last = packed < 0x80
    if packed.size and not is_last[:, -1].all():
        raise DamageError("a list of numbers is cut short")
    flat, ends = packed.reshape(-1), np.flatnonzero(is_last)
    if not len(ends):
        return np.zeros(len(packed), np.int64), np.empty(0, np.int64)
    starts = np.concatenate([[0], ends[:-1] + 1])
    shifts = 7 * (np.arange(len(flat)) - np.repeat(starts, ends - starts + 1))
    numbers = np.add.reduceat((flat & 0x7F).astype(np.int64) << shifts, starts)
    return is_last.sum(axis=1), numbers


def fields(data: Sliceable, start: int, stop: int) -> Iterator[Field]:
    while start < stop:
        head = data[start : start + 2 * _LONGEST_VARINT]
        tag, used = read_varint(head)
        kind = tag & 7
        if kind == _DELIMITED:
            length, used = read_varint(head, used)
        elif kind == _VARINT:
            length = read_varint(head, used)[1] - used
        elif kind in (_FIXED64, _FIXED32):
            length = 8 if kind == _FIXED64 else 4
        else:
            raise DamageError("not a protobuf message")
        if tag < 8:
            raise DamageError("not a protobuf message")
        end = start + used + length
        if end > stop:
            raise DamageError(f"a field of {length:,} bytes is cut short")
        yield Field(tag >> 3, start, start + used, end)
        start = end


def locate(data: Sliceable, path: Sequence[int]) -> Field | None:
    """The first field with these numbers, from the outermost message inwards."""
    found: Field | None = Field(0, 0, 0, len(data))
    for number in path:
        if found is not None:
            inner = fields(data, found.start, found.stop)
            found = next((field for field in inner if field.number == number), None)
    return found


def carve(data: Sliceable, plan: Plan) -> Carving:
    stencil = stencil_of(data, plan)
    return Carving(stencil.remainder_of(data), stencil.cuts, stencil.layout)


def stencil_of(data: Sliceable, plan: Plan) -> Stencil:
    cuts: list[Cut] = []
    layout: list[int] = []

    def keep(start: int, stop: int, plan: Plan, path: tuple[int, ...], owner: int) -> _Pieces:
        kept: _Pieces = []
        seen = dict[int, int]()
        for number, head, begin, end in fields(data, start, stop):
            rule = plan.get(number)
            layout.extend(range(head, end if rule is Rule.PIN else begin))
            if rule is Rule.REST:
                cuts.append(Cut((*path, number), owner, begin, stop))
                break
            if rule is Rule.CUT:
                cuts.append(Cut((*path, number), owner, begin, end))
            elif rule is None or rule is Rule.PIN:
                kept.append(slice(head, end))
            else:
                seen[number] = seen.get(number, -1) + 1
                inner = keep(begin, end, rule, (*path, number), owner + seen[number])
                length = sum(len(p) if isinstance(p, bytes) else p.stop - p.start for p in inner)
                kept += [field_head(number, length), *inner]
        return kept

    return Stencil(keep(0, len(data), plan, (), 0), cuts, layout)


def field_head(number: int, length: int) -> bytes:
    """What goes before the bytes of a string or of a nested message."""
    return _varint(number << 3 | _DELIMITED) + _varint(length)


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
