"""Traces the bad rows of one part, step by step. What looks alike is traced once."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.cause.fates import Fate, Fates, Way
from tfdbg_cli.analysis.cause.feeds import Feeder
from tfdbg_cli.analysis.cause.gradients import Gradients
from tfdbg_cli.analysis.cause.lineage import Lineage
from tfdbg_cli.analysis.cause.taints import Feeds, Taint
from tfdbg_cli.analysis.op_kinds import SELECTS
from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import Interned
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.statistics import BAD_COUNTS
from tfdbg_cli.model.table import Health, Role

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# In a long loop, this many bad rows are traced on each side of one that is the first of its look.
_CONTEXT = 200
_FREELY_TRACED = 1000  # Rows.
_MOST_OPS = 5000


class Investigation:
    """A stretch is the bad rows of one step. Its model is the first stretch that looks like it."""

    def __init__(self, part: Part) -> None:
        part.measure()
        self.part = part
        self.calls = part.derived(Calls)
        self.flow = self.calls.flow
        self.taints: dict[int, list[Taint]] = {}  # By row; a parent always comes first.
        self.fates: dict[int, list[Fate]] = {}
        self._feeder, self._lineage = Feeder(part, self.taints_of), Lineage(part, self.taints_of)
        self._fates = Fates(part)
        self._bad = np.flatnonzero(part.table["health"] == Health.BAD)
        self._looks = self._looks_of(self._bad)
        steps = part.table.take("step", self._bad)
        self._starts: list[int] = np.flatnonzero(np.diff(steps, prepend=-2)).tolist()
        self._steps: list[int] = steps[self._starts].tolist()
        self._lengths = np.diff(self._starts, append=len(self._bad)).astype(np.int64)
        self._models = self._first_alike()
        self._traced: dict[int, list[int]] = {}  # The rows, by stretch.
        self._last_of_look: dict[int, int] = {}

    def distinct_stretches(self) -> Iterator[list[int]]:
        """Traces each in turn, and gives its rows."""
        return map(self._trace, self._worth_tracing)

    def trace_up_to(self, row: int) -> None:
        stretch = self._stretch_of(row)
        for earlier in (*(one for one in self._worth_tracing if one < stretch), stretch):
            self._trace(earlier)
        self._trace_row(row, frozenset())

    @cached_property
    def _worth_tracing(self) -> list[int]:
        """The first models. After those, only one with a row unlike any before it tells more."""
        models = np.flatnonzero(np.bincount(self._models))  # np.unique would import numpy.ma.
        rows_before = np.cumsum(self._lengths[models]) - self._lengths[models]
        firsts = np.unique(self._looks, return_index=True)[1]
        novel = np.searchsorted(self._starts, firsts, "right") - 1
        return sorted({*models[rows_before < _FREELY_TRACED].tolist(), *novel.tolist()})

    def taints_of(self, row: int) -> list[Taint]:
        """For a row that was not traced, those of its like in its model, or else in its loop."""
        if row not in self.taints:
            place, stretch = int(np.searchsorted(self._bad, row)), self._stretch_of(row)
            place += self._starts[self._models[stretch]] - self._starts[stretch]
            if stretch in self._traced or (row := self._bad.item(place)) not in self.taints:
                row = self._last_of_look.get(self._looks.item(place), row)
        return self.taints.get(row, [])

    def goes_only_to_selects(self, taint: Taint) -> bool:
        """Apart from gradients. A select is there to leave such values out."""
        gradients, fates = self.part.derived(Gradients), self.fates.get(taint.node.row, ())
        taken = [fate.node for fate in fates if fate.way not in (Way.DROPPED, Way.PASSED_UNSEEN)]
        forward = [node for node in taken if not gradients.is_backward(node)]
        return bool(forward) and all(self.flow.kind(node) in SELECTS for node in forward)

    def steps_like(self, rows: list[int]) -> int:
        """In how many steps the likes of these rows occur."""
        models = np.array(self._models)
        is_like = np.isin(models, models[list(map(self._stretch_of, rows))])
        if len(untraced := models[~np.isin(models, self._worth_tracing)]):
            has_look = np.isin(self._looks, self._looks[np.searchsorted(self._bad, rows)])
            is_like |= np.isin(models, untraced) & np.logical_or.reduceat(has_look, self._starts)
        return int(is_like.sum())

    def _stretch_of(self, row: int) -> int:
        return bisect.bisect_left(self._steps, self.part.table.at("step", row))

    def _trace(self, stretch: int) -> list[int]:
        if stretch not in self._traced:
            start, stop = [*self._starts[stretch : stretch + 2], len(self._bad)][:2]
            places = start + _near_changes(self._looks[start:stop])
            rows = self._traced[stretch] = self._bad[places].tolist()
            together = frozenset(rows)
            with progress.task("Tracing", len(rows), " tensors") as advance:
                for row, look in zip(rows, self._looks[places].tolist(), strict=True):
                    self._trace_row(row, together)
                    self._last_of_look[look] = row
                    advance(1)
        return self._traced[stretch]

    def _trace_row(self, first: int, together: frozenset[int]) -> None:
        """Its feeds go first, since the order of rows is not always that of cause and effect."""
        path = (
            {first: self._feeder.feeds(self.flow.node(first))} if first not in self.taints else {}
        )
        while path:
            row, feeds = next(reversed(path.items()))
            wanted = [f.row for f in feeds.bad if f.row in together and f.row not in self.taints]
            if any(feed in path for feed in wanted) and _withdraw_last_guess(path):
                continue
            if (feed := next((feed for feed in wanted if feed not in path), None)) is not None:
                path[feed] = self._feeder.feeds(self.flow.node(feed))
                continue
            node = self.flow.node(row)
            self.taints[row] = self._lineage.taints(node, path.pop(row))
            self.fates[row] = self._fates.of(node)
            self._feeder.remember(node, self.fates[row])

    def _looks_of(self, rows: Array) -> Array:
        """A number for each row's op and role, its flavours, and whether anything took it."""
        table, targets = self.part.table, self.part.edge_targets
        is_consumed = np.zeros(len(table), bool)
        is_consumed[targets[targets >= 0]] = True
        looks = self._sites(table.take("tensor", rows)) * len(Role) + table["role"][rows]
        for flag in (is_consumed[rows], *(table[name][rows] > 0 for name in BAD_COUNTS)):
            looks = looks * 2 + flag
        return np.asarray(looks)

    def _sites(self, tensors: Array) -> Array:
        """An eager loop on one line has new ops in each turn. Then an op is its type and code."""
        graph, distinct = self.part.graph, np.flatnonzero(np.bincount(tensors))
        if len(distinct) < _MOST_OPS or not len(self.part.edge_targets):
            return tensors
        numbers, sites = Interned[tuple[str, int]](), np.zeros(len(graph.tensor_ops), np.int64)
        ops = graph.tensor_ops[distinct].tolist()
        sites[distinct] = [numbers[graph.op_types[op], graph.op_stacks[op]] for op in ops]
        return np.asarray(sites[tensors])

    def _first_alike(self) -> list[int]:
        if len(self._starts) < 2:
            return [0] * len(self._starts)
        lengths = self._lengths
        places = np.arange(len(self._bad)) - np.repeat(self._starts, lengths)
        gaps = np.where(places > 0, np.diff(self._bad, prepend=0), 0)
        hashes = np.zeros(len(self._bad), np.uint64)
        for trait in (places, gaps, self._looks):
            hashes += trait.astype(np.uint64) + np.uint64(1)
            hashes *= _MULTIPLIER
            hashes ^= hashes >> np.uint64(29)
        firsts: dict[tuple[int, int], int] = {}
        looks = zip(np.add.reduceat(hashes, self._starts).tolist(), lengths.tolist(), strict=True)
        return [firsts.setdefault(look, stretch) for stretch, look in enumerate(looks)]


def _withdraw_last_guess(path: dict[int, Feeds]) -> bool:
    """A guess that makes a row its own ancestor is wrong. Each row here waits for the next."""
    rows = list(path)
    for place in reversed(range(len(rows) - 1)):
        feeds, awaited = path[rows[place]], rows[place + 1]
        if all(feed.is_guess for feed in feeds.bad if feed.row == awaited):
            feeds.bad = [feed for feed in feeds.bad if feed.row != awaited]
            for row in rows[place + 1 :]:
                del path[row]
            return True
    return False


def _near_changes(looks: Array) -> Array:
    """The places near the first or the last of any look. The rest are a loop repeating itself."""
    firsts = np.unique(looks, return_index=True)[1]
    lasts = len(looks) - 1 - np.unique(looks[::-1], return_index=True)[1]
    is_near = np.zeros(len(looks), bool)
    for place in np.append(firsts, lasts).tolist():
        is_near[max(place - _CONTEXT, 0) : place + _CONTEXT] = True
    return np.flatnonzero(is_near)
