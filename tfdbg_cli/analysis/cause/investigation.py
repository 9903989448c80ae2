"""Traces the bad rows of one part, step by step. Steps that look alike are traced once."""

from __future__ import annotations

import bisect
from collections.abc import Iterator

import numpy as np

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.cause.fates import Fate, Fates, Way
from tfdbg_cli.analysis.cause.lineage import Feeds, Lineage, Taint
from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.statistics import BAD_COUNTS
from tfdbg_cli.model.table import Health

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Investigation:
    def __init__(self, part: Part) -> None:
        part.measure()
        self.part = part
        self.calls = part.derived(Calls)
        self.flow = self.calls.flow
        self.taints: dict[int, list[Taint]] = {}  # By row; a parent always comes first.
        self.fates: dict[int, list[Fate]] = {}
        self._lineage, self._fates = Lineage(part, self.taints_of), Fates(part)
        self._bad = np.flatnonzero(part.table["health"] == Health.BAD)
        # A stretch is the bad rows of one step. Its model is the first stretch that looks like it.
        steps = part.table.take("step", self._bad)
        self._starts: list[int] = np.flatnonzero(np.diff(steps, prepend=-2)).tolist()
        self._steps: list[int] = steps[self._starts].tolist()
        self._models = self._first_alike()
        self._traced: set[int] = set()

    def distinct_stretches(self) -> Iterator[list[int]]:
        """Traces each in turn, and gives its rows."""
        for stretch in sorted(set(self._models)):
            yield self._trace(stretch)

    def trace_step_of(self, row: int) -> None:
        stretch = self._stretch_of(row)
        for earlier in sorted({model for model in self._models[:stretch]} | {stretch}):
            self._trace(earlier)

    def taints_of(self, row: int) -> list[Taint]:
        """For a step that was not traced, those of the same row in its model."""
        if row not in self.taints and (stretch := self._stretch_of(row)) not in self._traced:
            place = int(np.searchsorted(self._bad, row)) - self._starts[stretch]
            row = int(self._bad[self._starts[self._models[stretch]] + place])
        return self.taints.get(row, [])

    def steps_like(self, rows: list[int]) -> int:
        """In how many steps the likes of these rows occur."""
        models = {self._models[self._stretch_of(row)] for row in rows}
        return sum(model in models for model in self._models)

    def _stretch_of(self, row: int) -> int:
        return bisect.bisect_left(self._steps, self.part.table.at("step", row))

    def _trace(self, stretch: int) -> list[int]:
        start, stop = [*self._starts[stretch : stretch + 2], len(self._bad)][:2]
        rows: list[int] = self._bad[start:stop].tolist()
        if stretch not in self._traced:
            self._traced.add(stretch)
            with progress.task("Tracing", len(rows), " tensors") as advance:
                for row in rows:
                    self._trace_row(row, rows[0], rows[-1])
                    advance(1)
        return rows

    def _trace_row(self, first: int, low: int, high: int) -> None:
        """Its feeds go first, since the order of rows is not always that of cause and effect."""
        stack, begun = [first], dict[int, Feeds]()
        while stack:
            row = stack[-1]
            node = self.flow.node(row)
            if row in self.taints:
                stack.pop()
            elif row not in begun:
                begun[row] = self._lineage.feeds(node)
                stack += [
                    f.row for f in begun[row].bad if low <= f.row <= high and f.row not in begun
                ]
            else:
                self.taints[row] = self._lineage.taints(node, begun[row])
                self.fates[row] = self._fates.of(node)
                for way, end in self.fates[row]:
                    if way in (Way.STORED, Way.STASHED):
                        self._lineage.poison(end, row)
                if all(end == node or way is Way.TESTED for way, end in self.fates[row]):
                    self._lineage.leave_unused(row)

    def _first_alike(self) -> list[int]:
        if len(self._starts) < 2:
            return [0] * len(self._starts)
        table, bad = self.part.table, self._bad
        is_consumed = np.zeros(len(table), bool)
        is_consumed[self.part.edge_targets[self.part.edge_targets >= 0]] = True
        lengths = np.diff(self._starts, append=len(bad))
        place = np.arange(len(bad)) - np.repeat(self._starts, lengths)
        gap = np.where(place > 0, np.diff(bad, prepend=0), 0)
        traits: list[Array] = [
            place,
            gap,
            table["tensor"][bad],
            table["role"][bad],
            is_consumed[bad],
        ]
        traits.append(sum((table[name][bad] > 0) << bit for bit, name in enumerate(BAD_COUNTS)))  # type: ignore[arg-type]
        hashes = np.zeros(len(bad), np.uint64)
        for trait in traits:
            hashes = (hashes + trait.astype(np.uint64) + np.uint64(1)) * _MULTIPLIER
            hashes ^= hashes >> np.uint64(29)
        firsts: dict[tuple[int, int], int] = {}
        looks = zip(np.add.reduceat(hashes, self._starts).tolist(), lengths.tolist(), strict=True)
        return [firsts.setdefault(look, stretch) for stretch, look in enumerate(looks)]
