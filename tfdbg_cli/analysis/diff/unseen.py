"""Whether the tensors that were not compared could hide a difference.

One cannot if it went into a compared tensor, if it only passes one on, or if it is an aside: just
one run computes it, and does nothing with it. That is what lets a refactor be the same.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import filterfalse, islice, product
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.diff.matching import SIDES, A, B, Matching, Standing
from tfdbg_cli.analysis.diff.stand_ins import Pairs
from tfdbg_cli.analysis.op_kinds import BORDERS, Kind, makes_no_data, only_reports
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.table import Role

_MOST_LOOSE_ENDS = 64
_PASSING = BORDERS | {Kind.COPY, Kind.CAST, Kind.MERGE, Kind.SWITCH, Kind.FETCH, Kind.STASH}


class Unseen(NamedTuple):
    side: int
    row: Row
    has_partner: bool = False


def unseen_in_step(*matchings: Matching) -> Unseen | None:
    """The first tensor that could, in a step where no pair differs."""
    asides: dict[int, Unseen] = {}
    for side in SIDES:
        sight = _Sight(side, matchings)
        for place in sight.suspects():
            found = Unseen(side, sight.stretch.row(place), bool(sight.is_unjudged[place]))
            if not sight.is_aside(place):
                return found
            # Many ops have further outputs that few programs use, and zeros say nothing.
            if not (sight.stretch.slot(place) or sight.stretch.kind(place) is Kind.SHAPE):
                asides.setdefault(side, found)
    # If both runs have asides, they may be two versions of one thing.
    return asides[A] if len(asides) == len(SIDES) else None


def loose_ends(matching: Matching) -> Pairs:
    """Every way to pair the tensors that nothing takes and nothing accounts for, by their size."""
    ends: list[dict[int, list[int]]] = [defaultdict(list) for _ in SIDES]
    for side, stretch in enumerate(matching.sides):
        sight = _Sight(side, [matching])
        suspects = (p for p in sight.suspects() if not (sight.is_unjudged[p] or stretch.is_bare(p)))
        for place in islice((p for p in suspects if not stretch.consumers[p]), _MOST_LOOSE_ENDS):
            ends[side][stretch.at("size", place)].append(place)
    ways = sorted(way for size, own in ends[A].items() for way in product(own, ends[B][size]))
    a, b = np.array(ways, np.int64).reshape(-1, 2).T
    return Pairs(a, b, np.ones(len(ways), bool), np.zeros(len(ways), bool))


def unseen_steps(side: int, chosen: Rows, paired: Rows) -> Unseen | None:
    """The first tensor of a step, or of a writer, of which nothing was paired."""
    steps = {part: part.table["step"][rows] for part, _, rows in paired.by_part()}
    for part, _, rows in chosen.by_part():
        if len(alone := rows[~np.isin(part.table["step"][rows], steps.get(part, []))]):
            return Unseen(side, Row(part, int(alone[0])))
    return None


class _Sight:
    """What was seen of one side. The arrays go by place."""

    def __init__(self, side: int, matchings: Sequence[Matching]) -> None:
        self.stretch = stretch = matchings[0].sides[side]
        self._other, self._calls = matchings[0].sides[1 - side], stretch.part.derived(Calls)
        self.is_unjudged, self._is_seen, self._vouches = np.zeros((3, len(stretch)), bool)
        for matching in matchings:
            places, is_compared = matching.pairs[side], matching.is_compared
            self.is_unjudged[places[matching.standings == Standing.UNKNOWN]] = True
            self._is_seen[places[is_compared]] = True
            # Whatever went into it, NaN equals NaN.
            self._vouches[places[is_compared & np.isfinite(matching.gaps["rms"])]] = True
        self._last_compared = np.flatnonzero(self._is_seen).max(initial=-1)
        if not (self._is_seen.all() or stretch.labels.is_source[stretch.tensors].all()):
            self._is_seen |= self._is_only_read()

    def suspects(self) -> Iterator[int]:
        if self._is_seen.all():
            return iter(())
        is_suspect = ~self._is_seen & (self._is_unrecorded | ~self._feeds_compared)
        return filterfalse(self._passes_on, np.flatnonzero(is_suspect).tolist())

    def is_aside(self, place: int) -> bool:
        """Whether the program only looked at it, as at a norm that it logs."""
        stretch, calls, node = self.stretch, self._calls, self._node(place)
        is_kept = stretch.is_bare(place) or stretch.at("role", place) != Role.NONE
        if is_kept or self.is_unjudged[place] or self._is_unrecorded[place]:
            return False
        if stretch.consumers[place]:  # They are suspects too.
            return True
        sinks = list(map(calls.flow.op_type, calls.sinks(node)))
        is_later_op = place - stretch.slot(place) > self._last_compared
        if is_later_op and calls.flow.names_its_edges(node) and not any(map(only_reports, sinks)):
            return False  # The other run may have been cut short, and it has no graph to say so.
        return all(makes_no_data(sink) or only_reports(sink) for sink in sinks)

    @cached_property
    def _is_unrecorded(self) -> Array:
        """Those that the other program has too. No edit explains why they left no row there."""
        names, theirs = self.stretch.labels.names[self.stretch.tensors], self._other.labels.names
        return np.asarray(np.isin(names, theirs) & ~np.isin(names, theirs[self._other.tensors]))

    @cached_property
    def _feeds_compared(self) -> Array:
        stretch, feeds = self.stretch, self._vouches.copy()
        # If most are compared, few of them lead anywhere new.
        starts = feeds & stretch.all_inputs.lead_to(~feeds) if feeds.mean() > 0.5 else feeds
        stack = np.flatnonzero(starts).tolist()
        while stack:
            place = stack.pop()
            for source in () if stretch.kind(place) is Kind.SHAPE else stretch.inputs(place):
                if not feeds[source]:
                    feeds[source] = True
                    stack.append(source)
        return feeds

    def _is_only_read(self) -> Array:
        """Such a value shows in what is computed from it, so a format need not record it."""
        stretch, flow = self.stretch, self._calls.flow
        found: Array = (stretch.labels.is_source & ~stretch.labels.is_watch)[stretch.tensors]
        if stretch.part.format == self._other.part.format:
            for place in np.flatnonzero(found & ~self._is_seen & self._is_unrecorded).tolist():
                found[place] = flow.names_its_edges(self._node(place))
        return found

    def _passes_on(self, place: int) -> bool:
        """Whether it holds only values that are accounted for. If so, it now is too."""
        stretch, waiting, found = self.stretch, [place], {place}
        while waiting:
            inputs = stretch.inputs(at := waiting.pop())
            if stretch.kind(at) not in _PASSING or not inputs or self._is_sealed(at):
                return False
            new = {s for s in inputs if not (self._is_seen[s] or self._feeds_compared[s])} - found
            found |= new
            waiting += new
        self._is_seen[list(found)] = True
        return True

    def _is_sealed(self, place: int) -> bool:
        """Whether it comes out of a function whose own result left no row."""
        stretch, flow = self.stretch, self._calls.flow
        scopes = (flow.scope(self._node(at)) for at in stretch.inputs(place))
        return stretch.kind(place) in BORDERS and flow.scope(self._node(place)) in scopes

    def _node(self, place: int) -> Node:
        return self._calls.flow.node(self.stretch.indices.item(place))
