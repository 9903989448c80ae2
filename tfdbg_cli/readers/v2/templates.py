"""Parses a million records with a thousand calls to protobuf.

Records of one op differ only in a few fields: the time, the ids and the values. Those are cut out
of a whole matrix of records as columns. What remains is the op's template, which is parsed once.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.readers.tensorflow.records import HEADER, Batch, Damage, Report
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.wire import Cut, Plan, Stencil, stencil_of

UNPARSABLE = -1
_LAYOUTS_KEPT = 16  # For each length of record.
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Odd, with evenly mixed bits: its powers hash a row.


class Group(NamedTuple):
    """Records whose cut fields lie at the same places, and whose pinned fields are equal."""

    offsets: Array
    length: int
    templates: Array
    cuts: list[Cut]
    field: Callable[[Cut], Array]  # A row of bytes per record.


class _Layout(NamedTuple):
    stencil: Stencil
    positions: Array
    frame: Array  # The bytes at those positions.
    templates: dict[bytes, int]  # By what lies between the cuts.


class Templates:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.events: list[Message] = []
        self._by_remainder: dict[bytes, int] = {}
        self._layouts = defaultdict[int, deque[_Layout]](lambda: deque(maxlen=_LAYOUTS_KEPT))

    def number(self, remainder: bytes) -> int:
        if remainder not in self._by_remainder:
            self.events.append(parse("DebugEvent", remainder))
            self._by_remainder[remainder] = len(self.events) - 1
        return self._by_remainder[remainder]

    def split(self, batch: Batch, report: Report) -> Iterator[Group]:
        offsets, payloads = batch
        while len(offsets):
            try:
                layout = self._layout_of(payloads[0])
            except DamageError as error:
                report(Damage(int(offsets[0]) - HEADER, f"{error}; the record was skipped", True))
                offsets, payloads = offsets[1:], payloads[1:]
                continue
            alike = payloads[:, layout.positions] == layout.frame
            if alike.all():
                yield from self._group(offsets, payloads, layout, report)
                return
            alike = alike.all(axis=1)
            yield from self._group(offsets[alike], payloads[alike], layout, report)
            offsets, payloads = offsets[~alike], payloads[~alike]

    def _layout_of(self, payload: Array) -> _Layout:
        recent = self._layouts[len(payload)]
        for layout in recent:
            if payload[layout.positions].tobytes() == layout.frame.tobytes():
                return layout
        stencil = stencil_of(payload.tobytes(), self.plan)
        positions = np.array(stencil.layout, np.intp)
        recent.append(_Layout(stencil, positions, payload[positions], {}))
        return recent[-1]

    def _group(
        self, offsets: Array, payloads: Array, layout: _Layout, report: Report
    ) -> Iterator[Group]:
        cuts, known = layout.stencil.cuts, layout.templates
        words = _uncut_words(payloads, cuts)
        models = _models(words)
        rows = np.flatnonzero(models == np.arange(len(models)))
        keys: list[bytes] = words[rows].view(f"V{words[0].nbytes}")[:, 0].tolist()
        templates = np.empty(len(models), np.int32)
        try:
            templates[rows] = np.fromiter(map(known.__getitem__, keys), np.int32, len(keys))
        except KeyError:
            for key, row in zip(keys, rows.tolist(), strict=True):
                if key not in known:
                    known[key] = self._learn(layout.stencil.remainder_of(payloads[row].tobytes()))
                templates[row] = known[key]
        templates = templates[models]
        if (broken := templates == UNPARSABLE).any():
            for offset in offsets[broken].tolist():
                report(Damage(offset - HEADER, "not a valid record; it was skipped", True))
            offsets, payloads, templates = offsets[~broken], payloads[~broken], templates[~broken]
        if len(offsets):
            length = payloads.shape[1]
            yield Group(offsets, length, templates, cuts, lambda c: payloads[:, c.start : c.stop])

    def _learn(self, remainder: bytes) -> int:
        try:
            return self.number(remainder)
        except DamageError:
            return UNPARSABLE


def _uncut_words(payloads: Array, cuts: list[Cut]) -> Array:
    """What lies between the cuts, padded to a row of 64-bit words."""
    starts = [0, *(cut.stop for cut in cuts)]
    stops = [*(cut.start for cut in cuts), payloads.shape[1]]
    kept = [payloads[:, a:b] for a, b in zip(starts, stops, strict=True)]
    width = sum(stops) - sum(starts)
    words = np.zeros((len(payloads), width // 8 + 1), np.uint64)
    np.concatenate(kept, axis=1, out=words.view(np.uint8)[:, :width])
    return words


def _models(words: Array) -> Array:
    """For each row, an equal row that is its own model. Most equal rows share one."""
    rows, width = np.arange(len(words)), words.shape[1]
    slots = (words @ np.full(width, _MIXER).cumprod() >> np.uint64(48)).view(np.int64)
    holders = np.empty(1 << 16, np.intp)
    holders[slots] = rows
    models = holders[slots]
    collided = np.flatnonzero(words != words.take(models, axis=0)) // width
    models[collided] = collided
    return np.asarray(models)
