"""Takes one writer of each dump through their steps: pair, measure, judge, blame."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from tfdbg_cli.analysis.diff import judging
from tfdbg_cli.analysis.diff.blame import Blame
from tfdbg_cli.analysis.diff.causes import Divergence, explain
from tfdbg_cli.analysis.diff.gaps import GAP, Bounds, best_error
from tfdbg_cli.analysis.diff.labels import Labels, Rename
from tfdbg_cli.analysis.diff.matching import AGREEING, SIDES, A, B, Matching, Standing
from tfdbg_cli.analysis.diff.measuring import Ruler
from tfdbg_cli.analysis.diff.pairing import NONE, pair
from tfdbg_cli.analysis.diff.rounding import Drift
from tfdbg_cli.analysis.diff.sides import Track, facing_steps
from tfdbg_cli.analysis.diff.stand_ins import Pairs, with_stand_ins, without_stand_ins
from tfdbg_cli.analysis.diff.stretch import Stretch
from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import Interned
from tfdbg_cli.model.dtypes import Array

PAIR = np.dtype([("rows", np.int64, 2), ("gap", GAP), ("standing", np.int8), ("limit", np.float64)])

_SAME_VALUE = 0.01  # How close two leaves must be for that to speak for pairing them.
_MOST_LAYOUTS = 16
_NEARLY_ALL = 0.9


class Steps:
    def __init__(self, a: Track, b: Track, renames: Sequence[Rename], bounds: Bounds | None):
        self.tracks, self._bounds = (a, b), bounds
        codes = Interned[str]()
        self._labels = (Labels(a[0], b[0], codes, renames), Labels(b[0], a[0], codes, ()))
        self._drift = Drift()
        self._layouts: dict[tuple[bytes, bytes], Pairs] = {}
        self.found: list[Array] = []  # Of PAIR, with each row as its index in its part.
        self.first: Divergence | None = None
        self.absorbed: Divergence | None = None
        # By side. Equal weights and inputs say nothing of a program, so they are not counted.
        self.sources = [self._count_sources(side) for side in SIDES]
        self.seen = [0, 0]  # The other rows that agree, or that fed one that does.

    def run(self, advance: progress.Advance, *, in_order: bool) -> None:
        for own, theirs in facing_steps(*self.tracks, in_order=in_order):
            a, b = Stretch(self._labels[A], own), Stretch(self._labels[B], theirs)
            ruler = Ruler(a, b, self._bounds, advance)
            self._keep(self._step(a, b, ruler))
            advance(len(own) - ruler.advanced)

    def _count_sources(self, side: int) -> int:
        """Unless there is nothing else."""
        part, rows = self.tracks[side]
        is_source = self._labels[side].is_source[part.table["tensor"][rows]]
        return 0 if is_source.all() else int(is_source.sum())

    def _step(self, a: Stretch, b: Stretch, ruler: Ruler) -> Matching:
        """Most steps run the same ops as one before them, and are paired as that one was."""
        layout, agree = (a.tensors.tobytes(), b.tensors.tobytes()), partial(_agree, ruler)
        pairs = self._layouts.get(layout)
        if pairs is None:
            partners = pair(a, b, agree, trust_counters=True)
            is_enough = self.first or (len(a) == len(b) and NONE not in partners)
            pairs = without_stand_ins(partners) if is_enough else with_stand_ins(a, b, partners)
        matching = self._judged(a, b, pairs, ruler)
        if not self.first:
            if Standing.DIFFERENT in matching.standings and a.labels.has_ops and b.labels.has_ops:
                careful = pair(a, b, agree, trust_counters=False)
                if not (pairs.is_outcome.any() and np.array_equal(careful, pairs.partners(len(a)))):
                    pairs = with_stand_ins(a, b, careful)
                    matching = self._judged(a, b, pairs, ruler)
            self._blame(matching)
        if len(self._layouts) > _MOST_LAYOUTS:
            self._layouts.clear()
        self._layouts[layout] = pairs
        return matching

    def _judged(self, a: Stretch, b: Stretch, pairs: Pairs, ruler: Ruler) -> Matching:
        gaps = ruler.gaps(pairs.a, pairs.b)
        gaps["reshaped"] &= ~pairs.is_stand_in  # One of them may be yet to be reshaped.
        matching = Matching(a, b, pairs, gaps)
        settle = judging.settle_roughly if self.first else judging.settle
        settle(matching, self._bounds, self._drift)
        return matching

    def _blame(self, matching: Matching) -> None:
        blame = Blame(matching)
        if blame.absorbed != NONE and not self.absorbed:
            found = explain(matching, blame.absorbed)
            self.absorbed = found._replace(reason=f"{found.reason}; later ops absorb it")
        if blame.first != NONE:
            self.first = explain(matching, blame.first)
            judging.mark_sequels(matching, blame.first, self._drift)
        self._drift = judging.drift_after(matching, self._drift)

    def _keep(self, matching: Matching) -> None:
        found = np.empty(len(matching.gaps), PAIR)
        found["gap"], found["limit"] = matching.gaps, matching.limits
        found["standing"] = matching.standings
        agrees = np.isin(matching.standings, AGREEING)
        for side, stretch in enumerate(matching.sides):
            found["rows"][:, side] = stretch.indices[matching.pairs[side]]
            if not self.first:
                is_seen = _with_ancestors(stretch, matching.pairs[side][agrees])
                is_seen &= ~stretch.labels.is_source[stretch.tensors] | (not self.sources[side])
                self.seen[side] += int(is_seen.sum())
        self.found.append(found[matching.standings != Standing.MISPAIRED])


def _agree(ruler: Ruler, place: int, other: int) -> bool:
    gap = ruler.gaps(np.array([place]), np.array([other]))
    return not best_error(gap)[0] > _SAME_VALUE


def _with_ancestors(stretch: Stretch, places: Array) -> Array:
    """Those places, and all that led up to them unless they are nearly everything anyway."""
    is_seen = np.zeros(len(stretch), bool)
    is_seen[places] = True
    waiting = places.tolist() if stretch.labels.has_ops and is_seen.mean() < _NEARLY_ALL else []
    while waiting:
        for source in stretch.inputs(waiting.pop()):
            if not is_seen[source]:
                is_seen[source] = True
                waiting.append(source)
    return is_seen
