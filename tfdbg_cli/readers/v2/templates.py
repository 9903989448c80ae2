"""Parses a million records with a thousand calls to protobuf.

Records of one op differ only in a few fields: the time, the ids and the values. Those are cut out
of a whole matrix of records as columns. What remains is the op's template, which is parsed once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.readers.tensorflow.records import HEADER, Batch, Damage, Report
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.wire import Cut, Plan, carve

UNPARSABLE = -1


class Group(NamedTuple):
    """Records whose cut fields lie at the same places, and whose pinned fields are equal."""

    offsets: Array
    length: int
    templates: Array
    cuts: list[Cut]
    field: Callable[[Cut], Array]  # A row of bytes per record.


class Templates:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.events: list[Message] = []
        self._by_remainder: dict[bytes, int] = {}
        self._by_layout: dict[tuple[int, bytes], dict[bytes, int]] = {}

    def number(self, remainder: bytes) -> int:
        if remainder not in self._by_remainder:
            self.events.append(parse("DebugEvent", remainder))
            self._by_remainder[remainder] = len(self.events) - 1
        return self._by_remainder[remainder]

    def split(self, batch: Batch, report: Report) -> Iterator[Group]:
        offsets, payloads = batch
        while len(offsets):
            try:
                _, cuts, layout = carve(payloads[0].tobytes(), self.plan)
            except DamageError as error:
                report(Damage(int(offsets[0]) - HEADER, f"{error}; the record was skipped", True))
                offsets, payloads = offsets[1:], payloads[1:]
                continue
            frames = payloads[:, layout]
            alike = frames == frames[0]
            if alike.all():
                yield from self._group(offsets, payloads, cuts, frames[0].tobytes(), report)
                return
            alike = alike.all(axis=1)
            yield from self._group(
                offsets[alike], payloads[alike], cuts, frames[0].tobytes(), report
            )
            offsets, payloads = offsets[~alike], payloads[~alike]

    def _group(
        self, offsets: Array, payloads: Array, cuts: list[Cut], frame: bytes, report: Report
    ) -> Iterator[Group]:
        count, length = payloads.shape
        known = self._by_layout.setdefault((length, frame), {})
        keys = _uncut_bytes(payloads, cuts)
        try:
            templates = np.fromiter(map(known.__getitem__, keys), np.int32, count)
        except KeyError:
            for key, row in dict(zip(keys, range(count), strict=True)).items():
                if key not in known:
                    known[key] = self._learn(payloads[row].tobytes())
            templates = np.fromiter(map(known.__getitem__, keys), np.int32, count)
        if (broken := templates == UNPARSABLE).any():
            for offset in offsets[broken].tolist():
                report(Damage(offset - HEADER, "not a valid record; it was skipped", True))
            offsets, payloads, templates = offsets[~broken], payloads[~broken], templates[~broken]
        if len(offsets):
            yield Group(offsets, length, templates, cuts, lambda c: payloads[:, c.start : c.stop])

    def _learn(self, payload: bytes) -> int:
        try:
            return self.number(carve(payload, self.plan).remainder)
        except DamageError:
            return UNPARSABLE


def _uncut_bytes(payloads: Array, cuts: list[Cut]) -> list[bytes]:
    starts = [0, *(cut.stop for cut in cuts)]
    stops = [*(cut.start for cut in cuts), payloads.shape[1]]
    kept = np.concatenate([payloads[:, a:b] for a, b in zip(starts, stops, strict=True)], axis=1)
    if not kept.size:
        return [b""] * len(kept)
    keys: list[bytes] = np.ascontiguousarray(kept).view(f"V{kept.shape[1]}")[:, 0].tolist()
    return keys


def unpack_varints(packed: Array) -> tuple[Array, Array]:
    """From a row of packed numbers per record: how many each has, and all of them."""
    is_last = packed < 0x80
    if packed.size and not is_last[:, -1].all():
        raise DamageError("a list of ids is cut short")
    flat, ends = packed.reshape(-1), np.flatnonzero(is_last)
    if not len(ends):
        return np.zeros(len(packed), np.int64), np.empty(0, np.int64)
    starts = np.concatenate([[0], ends[:-1] + 1])
    shifts = 7 * (np.arange(len(flat)) - np.repeat(starts, ends - starts + 1))
    numbers = np.add.reduceat((flat & 0x7F).astype(np.int64) << shifts, starts)
    return is_last.sum(axis=1), numbers
