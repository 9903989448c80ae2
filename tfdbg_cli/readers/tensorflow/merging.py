"""The fields of many small messages, as columns, from one call to protobuf.

Messages that are laid end to end parse as one, and a field that is declared repeated then gathers
the values of them all. A mark after each message tells whose values are whose.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Field

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.readers.tensorflow.schema import Message, parse

# No writer gives a field these values, and Python keeps a single object for each.
_MARKS = {Field.TYPE_STRING: "\x1e", Field.TYPE_BYTES: b"\x1e", Field.TYPE_INT32: -5}


class Column:
    """One field of so many messages."""

    def __init__(self, values: list[Any], mark: object, count: int) -> None:
        self._values = values
        if values[1::2].count(mark) == count == len(values) / 2 and mark not in values[::2]:
            self._ends = np.arange(1, len(values), 2)  # One each, as is usual.
        elif values.count(mark) == len(values):
            self._ends = np.arange(len(values))
        else:
            self._ends = np.flatnonzero(np.fromiter(values, object, len(values)) == mark)
        if len(self._ends) != count or values[-1:] not in ([], [mark]):
            raise DamageError("the messages run into each other")

    def single(self, default: object) -> list[Any]:
        """For each message, the field's last value, which is what protobuf takes."""
        is_absent = np.diff(self._ends, prepend=-1) == 1
        if is_absent.all():
            return [default] * len(is_absent)
        if not is_absent.any() and len(self._values) == 2 * len(is_absent):
            return self._values[::2]
        lasts = np.fromiter(self._values, object, len(self._values))[self._ends - 1]
        lasts[is_absent] = default
        return list(lasts.tolist())

    def repeated(self) -> Iterator[list[Any]]:
        bounds = pairwise([-1, *self._ends.tolist()])
        return (self._values[before + 1 : end] for before, end in bounds)


def columns_of(name: str, messages: list[bytes]) -> tuple[dict[str, Column], list[int]]:
    """By the name of each repeated field, at any depth. Also which messages had to be left out."""
    try:
        return _columns_of(name, messages), []
    except DamageError:
        invalid = list(_invalid(name, messages, 0))
    left_out = set(invalid)
    return _columns_of(name, [m for n, m in enumerate(messages) if n not in left_out]), invalid


def _invalid(name: str, messages: list[bytes], start: int) -> Iterator[int]:
    try:
        _columns_of(name, messages)
    except DamageError:
        if not (half := len(messages) // 2):
            yield start
            return
        yield from _invalid(name, messages[:half], start)
        yield from _invalid(name, messages[half:], start + half)


def _columns_of(name: str, messages: list[bytes]) -> dict[str, Column]:
    separator = _separator(name)
    merged = parse(name, separator.join([*messages, b""]))
    return {key: Column(values[:], mark, len(messages)) for key, values, mark in _lists(merged)}


@cache
def _separator(name: str) -> bytes:
    blank = parse(name, b"")
    for _, values, mark in _lists(blank):
        values.append(mark)
    return bytes(blank.SerializeToString())


def _lists(message: Message) -> Iterator[tuple[str, Any, object]]:
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type:
            yield from _lists(value)
        else:
            yield field.name, value, _MARKS[field.type]
