"""Parses a million records with a thousand calls to protobuf.

Records of one op differ only in a few fields: the time, the ids and the values. Those are cut out
of a whole matrix of records as columns. What remains is the op's template, which is parsed once.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from itertools import compress, count, filterfalse, repeat
from typing import Any, NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.readers.tensorflow.records import HEADER, INVALID, Batch, Damage, Report
from tfdbg_cli.readers.tensorflow.wire import Cut, Plan, Stencil, stencil_of

_INVALID, _OF_ANOTHER_LAYOUT = -1, -2
_LAYOUTS_KEPT = 16  # For each length of record.
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Odd, with evenly mixed bits: its powers hash a row.

# What to keep of each of several templates, or None for one that is not a valid message.
Digest = Callable[[list[bytes]], list[Any]]


class Group(NamedTuple):
    """Records whose cut fields lie at the same places, and whose pinned fields are equal."""

    offsets: Array
    length: int
    templates: Array
    sample: bytes  # The first one's template.
    cuts: list[Cut]
    field: Callable[[Cut], Array]  # A row of bytes per record.


class _Layout(NamedTuple):
    stencil: Stencil
    positions: Array
    frame: Array  # The bytes at those positions.


class Templates:
    def __init__(self, plan: Plan, digest: Digest) -> None:
        self.plan, self._digest = plan, digest
        self.digests: list[Any] = []
        self._numbers: dict[bytes, int] = {}
        self._layouts = defaultdict[int, deque[_Layout]](lambda: deque(maxlen=_LAYOUTS_KEPT))

    def numbers(self, templates: list[bytes]) -> Array:
        known = self._numbers
        if new := list(dict.fromkeys(filterfalse(known.__contains__, templates))):
            digests = self._digest(new)
            valid = [digest is not None for digest in digests]
            known.update(zip(compress(new, valid), count(len(self.digests)), strict=False))
            self.digests += compress(digests, valid)
        return np.fromiter(map(known.get, templates, repeat(_INVALID)), np.int32, len(templates))

    def split(self, batch: Batch, report: Report) -> Iterator[Group]:
        offsets, payloads = batch
        while len(offsets):
            try:
                layout = self._layout_of(payloads[0])
            except DamageError as error:
                report(Damage(int(offsets[0]) - HEADER, f"{error}; the record was skipped", True))
                offsets, payloads = offsets[1:], payloads[1:]
                continue
            # All that makes a layout lies between the cuts, so a model speaks for its copies.
            models = _models(_uncut_words(payloads, layout.stencil.cuts))
            rows = np.flatnonzero(models == np.arange(len(models)))
            samples = payloads[rows]
            fits = (samples[:, layout.positions] == layout.frame).all(axis=1)
            templates = np.full(len(models), _OF_ANOTHER_LAYOUT, np.int32)
            templates[rows[fits]] = self.numbers(_remainders(samples[fits], layout.stencil))
            templates = templates[models]
            if templates.min() >= 0:
                yield _group(offsets, payloads, templates, layout.stencil)
                return
            for offset in offsets[templates == _INVALID].tolist():
                report(Damage(offset - HEADER, INVALID, True))
            if (done := templates >= 0).any():
                yield _group(offsets[done], payloads[done], templates[done], layout.stencil)
            rest = templates == _OF_ANOTHER_LAYOUT
            offsets, payloads = offsets[rest], payloads[rest]

    def _layout_of(self, payload: Array) -> _Layout:
        recent = self._layouts[len(payload)]
        for layout in recent:
            if payload[layout.positions].tobytes() == layout.frame.tobytes():
                return layout
        stencil = stencil_of(payload.tobytes(), self.plan)
        positions = np.array(stencil.layout, np.intp)
        recent.append(_Layout(stencil, positions, payload[positions]))
        return recent[-1]


def _group(offsets: Array, payloads: Array, templates: Array, stencil: Stencil) -> Group:
    def field(cut: Cut) -> Array:
        return payloads[:, cut.start : cut.stop]

    sample = stencil.remainder_of(payloads[0].tobytes())
    return Group(offsets, payloads.shape[1], templates, sample, stencil.cuts, field)


def _remainders(payloads: Array, stencil: Stencil) -> list[bytes]:
    """As `Stencil.remainder_of`, for each row."""
    pieces = [
        np.frombuffer(piece, np.uint8) if isinstance(piece, bytes) else payloads[:, piece]
        for piece in stencil.pieces
    ]
    matrix, end = np.empty((len(payloads), sum(p.shape[-1] for p in pieces)), np.uint8), 0
    for piece in pieces:
        matrix[:, end : (end := end + piece.shape[-1])] = piece
    return list(matrix.view(f"V{end}")[:, 0].tolist()) if end else [b""] * len(payloads)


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
