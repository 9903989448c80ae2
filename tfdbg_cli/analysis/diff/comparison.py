"""Compares two runs step by step, and gives the verdict."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from tfdbg_cli.analysis.diff import judging
from tfdbg_cli.analysis.diff.blame import first_difference
from tfdbg_cli.analysis.diff.causes import Divergence, explain
from tfdbg_cli.analysis.diff.gaps import GAP, Basis, Bounds, best_error
from tfdbg_cli.analysis.diff.labels import Labels, Rename
from tfdbg_cli.analysis.diff.matching import AGREEING, SIDES, A, B, Matching, Standing
from tfdbg_cli.analysis.diff.measuring import Ruler
from tfdbg_cli.analysis.diff.pairing import NONE, pair
from tfdbg_cli.analysis.diff.rounding import MOST_CREEP, Drift
from tfdbg_cli.analysis.diff.sides import Choice, Track, facing_steps, facing_writers
from tfdbg_cli.analysis.diff.stand_ins import Pairs, with_stand_ins, without_stand_ins
from tfdbg_cli.analysis.diff.stretch import Stretch
from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import Interned
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.urls import normalized

Verdict = Literal["same", "different", "unknown"]

_SAME_VALUE = 0.01  # How close two leaves must be for that to speak for pairing them.
_MOST_LAYOUTS = 16
_PAIR = np.dtype(
    [("rows", np.int64, 2), ("gap", GAP), ("standing", np.int8), ("limit", np.float64)]
)


class Plan(NamedTuple):
    """What to compare, and how."""

    a: Choice = Choice()
    b: Choice = Choice()
    renames: Sequence[Rename] = ()  # Of A's names.
    bounds: Bounds | None = None  # In place of the tolerance that follows the rounding.


@dataclass(frozen=True, eq=False)
class Comparison:
    """`a`, `b` and the arrays have one element for each pair, in A's order."""

    dumps: tuple[Dump, Dump]
    chosen: tuple[Rows, Rows]
    bounds: Bounds | None
    a: Rows
    b: Rows
    gaps: Array
    standings: Array
    limits: Array
    first: Divergence | None
    is_mostly_seen: bool

    @property
    def verdict(self) -> Verdict:
        if self.first:
            return "different"
        return "same" if self.is_mostly_seen and not self.has_lost_tensors else "unknown"

    @property
    def has_lost_tensors(self) -> bool:
        return any(problem.loses_tensors for dump in self.dumps for problem in dump.problems)

    @cached_property
    def errors(self) -> Array:
        return best_error(self.gaps)

    @cached_property
    def is_compared(self) -> Array:
        return np.isin(self.standings, (*AGREEING, Standing.DIFFERENT))

    @cached_property
    def unpaired(self) -> tuple[Rows, Rows]:
        own, theirs = (
            chosen[~np.isin(chosen.positions, paired.positions)]
            for chosen, paired in zip(self.chosen, (self.a, self.b), strict=True)
        )
        return own, theirs

    @cached_property
    def first_pair(self) -> int:
        """That of `first`, which there must be."""
        assert self.first is not None
        own, theirs = (
            rows.positions == rows.positions[rows.find(row)]
            for rows, row in zip((self.a, self.b), self.first.rows, strict=True)
        )
        return int(np.argmax(own & theirs))


def compare(a: Dump, b: Dump, plan: Plan) -> Comparison:
    dumps, chosen = (a, b), (plan.a.rows(a), plan.b.rows(b))
    plan = plan._replace(renames=[*plan.renames, *_file_names(a, b)])
    with progress.task("Comparing", len(chosen[A]), " tensors") as advance:
        runs = [_Run(*tracks, plan, advance) for tracks in facing_writers(*chosen)]
    pieces = [np.empty(0, _PAIR)]
    for run in runs:
        starts = [
            sum(len(p.table) for p in d.parts[: t[0].number])
            for d, t in zip(dumps, run.tracks, strict=True)
        ]
        for found in run.found:
            found["rows"] += starts
        pieces += run.found
    pairs = np.concatenate(pieces)
    firsts = [run.first for run in runs if run.first]
    return Comparison(
        dumps,
        chosen,
        plan.bounds,
        Rows(a.parts, pairs["rows"][:, A]),
        Rows(b.parts, pairs["rows"][:, B]),
        pairs["gap"],
        pairs["standing"],
        pairs["limit"],
        min(firsts, key=lambda first: first.rows[A].step or 0, default=None),
        not firsts and all(_is_mostly_seen(side, chosen[side], runs) for side in SIDES),
    )


def compare_for(name: str, a: Dump, b: Dump, plan: Plan) -> Comparison:
    """As much as it takes to judge one of A's tensors. Among bare arrays that is mostly itself."""
    if not any(any(part.graph.op_types) for dump in (a, b) for part in dump.parts):
        only = re.compile(f"{re.escape(name)}$")
        alone = compare(a, b, plan._replace(a=plan.a._replace(names=only)))
        is_near = alone.errors <= MOST_CREEP * alone.limits
        if plan.bounds or not (is_near & (alone.standings == Standing.DIFFERENT)).any():
            return replace(alone, first=None)
    return compare(a, b, plan)


def _is_one_file(dump: Dump) -> bool:
    part = dump.parts[0]
    return normalized(dump.path) in map(part.backing.path, part.files)


def _file_names(a: Dump, b: Dump) -> list[Rename]:
    """Two files that are one array each were named by the user, and so need no name in common."""
    if not all(len(dump) == 1 and _is_one_file(dump) for dump in (a, b)):
        return []
    own, theirs = a.rows[0].name, b.rows[0].name
    is_keyless = all(dump.rows[0].name in dump.parts[0].graph.scope_names for dump in (a, b))
    return [Rename(re.compile(f"^{re.escape(own)}$"), theirs.replace("\\", r"\\"))] * is_keyless


def _is_mostly_seen(side: int, chosen: Rows, runs: list[_Run]) -> bool:
    """Equal weights and inputs say nothing of a program, so only what it computed counts."""
    seen = sum(run.seen[side] for run in runs)
    return 2 * seen > (len(chosen) - sum(run.sources[side] for run in runs)) and seen > 0


class _Run:
    """One writer of each dump."""

    def __init__(self, a: Track, b: Track, plan: Plan, advance: progress.Advance) -> None:
        self.tracks, self._bounds = (a, b), plan.bounds
        self.found: list[Array] = []
        self.first: Divergence | None = None
        codes = Interned[str]()
        labels = (Labels(a[0], b[0], codes, plan.renames), Labels(b[0], a[0], codes, ()))
        is_source = [
            each.is_source[part.table["tensor"][rows]]
            for each, (part, rows) in zip(labels, self.tracks, strict=True)
        ]
        self._counts_sources = [bool(each.all()) for each in is_source]
        self.sources = [0 if each.all() else int(each.sum()) for each in is_source]
        self.seen = [0, 0]  # The computed rows that were compared, or that fed one that was.
        self._drift = Drift()
        self._layouts: dict[tuple[bytes, bytes], Pairs] = {}
        for own, theirs in facing_steps(a, b, in_order=plan.a.step != plan.b.step):
            stretches = (Stretch(labels[A], own), Stretch(labels[B], theirs))
            ruler = Ruler(*stretches, plan.bounds, advance)
            self._keep(self._step(*stretches, ruler))
            advance(len(own) - ruler.advanced)

    def _step(self, a: Stretch, b: Stretch, ruler: Ruler) -> Matching:
        def agree(place: int, other: int) -> bool:
            gap = ruler.gaps(np.array([place]), np.array([other]))
            return not best_error(gap)[0] > _SAME_VALUE

        def matched(pairs: Pairs) -> Matching:
            self._layouts[layout] = pairs
            gaps = ruler.gaps(pairs.a, pairs.b)
            gaps["reshaped"] &= ~pairs.is_stand_in  # One of them may be yet to be reshaped.
            matching = Matching(a, b, pairs, gaps)
            (judging.settle_roughly if self.first else judging.settle)(
                matching, self._bounds, self._drift
            )
            return matching

        # Most steps run the same ops as one before them, and are paired as that was.
        layout = (a.tensors.tobytes(), b.tensors.tobytes())
        if len(self._layouts) > _MOST_LAYOUTS:
            self._layouts.clear()
        pairs = self._layouts.get(layout)
        if pairs is None:
            partners = pair(a, b, agree, trust_counters=True)
            is_whole = len(a) == len(b) and NONE not in partners
            pairs = (
                without_stand_ins(partners)
                if is_whole or self.first
                else with_stand_ins(a, b, partners)
            )
        matching = matched(pairs)
        if self.first:
            return matching
        if Standing.DIFFERENT in matching.standings and a.labels.has_ops and b.labels.has_ops:
            matching = matched(with_stand_ins(a, b, pair(a, b, agree, trust_counters=False)))
        if (first := first_difference(matching)) != NONE:
            self.first = explain(matching, first)
            matching.standings[first] = Standing.DIFFERENT
        self._drift = judging.drift_after(matching, self._drift)
        return matching

    def _keep(self, matching: Matching) -> None:
        found = np.empty(len(matching.gaps), _PAIR)
        found["gap"], found["standing"], found["limit"] = (
            matching.gaps,
            matching.standings,
            matching.limits,
        )
        agrees = np.isin(matching.standings, AGREEING) & (matching.gaps["basis"] > Basis.COUNTS)
        for side, stretch in enumerate(matching.sides):
            found["rows"][:, side] = stretch.indices[matching.pairs[side]]
            if not self.first:
                is_seen = _with_ancestors(stretch, matching.pairs[side][agrees])
                is_counted = ~stretch.labels.is_source[stretch.tensors] | self._counts_sources[side]
                self.seen[side] += int(np.count_nonzero(is_seen & is_counted))
        self.found.append(found[matching.standings != Standing.MISPAIRED])


def _with_ancestors(stretch: Stretch, places: Array) -> Array:
    """Those places, and all that led up to them, unless they are nearly everything anyway."""
    is_seen = np.zeros(len(stretch), bool)
    is_seen[places] = True
    waiting = places.tolist() if stretch.labels.has_ops and is_seen.mean() < 0.9 else []
    while waiting:
        for source in stretch.inputs(waiting.pop()):
            if not is_seen[source]:
                is_seen[source] = True
                waiting.append(source)
    return is_seen
