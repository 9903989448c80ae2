"""The rows of each tensor and op over a stretch of the timeline, rolled up into one health."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import Health


class Stretch(NamedTuple):
    """Consecutive rows of one part: all of them, or those of a step or a run."""

    part: Part
    rows: slice

    @classmethod
    def whole(cls, part: Part) -> Stretch:
        return cls(part, slice(0, len(part.table)))

    @property
    def is_whole(self) -> bool:
        return self == self.whole(self.part)


class Tally(NamedTuple):
    """Numbers of rows."""

    rows: int = 0
    bad: int = 0
    unknown: int = 0

    @classmethod
    def total(cls, tallies: Iterable[Tally]) -> Tally:
        return cls(*map(sum, zip(*tallies, strict=True)))

    @property
    def health(self) -> str | None:
        return "bad" if self.bad else "ok" if self.rows and not self.unknown else None


class Rollup:
    def __init__(self, stretch: Stretch, ops: set[int] | None = None) -> None:
        """If only some ops will be asked about, the values of the rest are left unread."""
        part, rows = stretch
        waiting = part.unmeasured(rows)
        if ops is not None:
            owners = part.graph.tensor_ops[part.table["tensor"][waiting]]
            waiting = waiting[np.isin(owners, list(ops))]
        part.measure(waiting)
        self._graph = part.graph
        tensors, health = part.table["tensor"][rows], part.table["health"][rows]

        def count(chosen: Array) -> Array:
            return np.bincount(chosen, minlength=len(part.graph.tensor_ops))

        is_bad, is_unknown = health == Health.BAD, health == Health.UNKNOWN
        # A hidden row with no health only says that an op without outputs ran.
        blank = count(tensors[is_unknown & (part.table["hidden"][rows] != 0)])
        counts = count(tensors) - blank, count(tensors[is_bad]), count(tensors[is_unknown]) - blank
        self._counts = np.stack(counts, axis=1)

    def of_tensor(self, tensor: int) -> Tally:
        return Tally(*self._counts[tensor].tolist())

    def of_op(self, op: int) -> Tally:
        return Tally.total(map(self.of_tensor, self._graph.outputs(op)))
