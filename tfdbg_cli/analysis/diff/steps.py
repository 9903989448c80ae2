"""Takes one writer of each dump through their steps: pair, measure, judge, blame."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.diff import judging, measuring
from tfdbg_cli.analysis.diff.blame import Blame
from tfdbg_cli.analysis.diff.causes import Divergence, explain
from tfdbg_cli.analysis.diff.gaps import GAP, Bounds, best_error
from tfdbg_cli.analysis.diff.labels import Labels, Rename
from tfdbg_cli.analysis.diff.matching import AGREEING, A, B, Matching, Standing
from tfdbg_cli.analysis.diff.pairing import NONE, pair
from tfdbg_cli.analysis.diff.rounding import Drift
from tfdbg_cli.analysis.diff.sides import Track, facing_steps
from tfdbg_cli.analysis.diff.stand_ins import Pairs, with_stand_ins, without_stand_ins
from tfdbg_cli.analysis.diff.stretch import Stretch
from tfdbg_cli.analysis.diff.unseen import Unseen, loose_ends, unseen_in_step
from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import Interned
from tfdbg_cli.model.dtypes import Array

_SAME_VALUE = 0.01  # How close two leaves must be for that to speak for pairing them.
_MOST_LAYOUTS = 16

_Step = tuple[Array, Array]  # Its rows in each part.
_Layout = tuple[bytes, bytes]  # The tensors of those rows.
_Known = tuple[Pairs, Array]  # With their gaps.


class Found(NamedTuple):
    """An element for each pair."""

    a: Array  # Its row, as a position in `Rows`.
    b: Array
    gaps: Array
    standings: Array
    limits: Array


class Steps:
    """Most steps run the same ops as one before them, and are paired as that one was."""

    def __init__(
        self,
        a: Track,
        b: Track,
        renames: Sequence[Rename],
        bounds: Bounds | None,
        advance: progress.Advance,
    ) -> None:
        self._tracks, self._bounds, self._advance = (a, b), bounds, advance
        codes = Interned[str]()
        self._labels = (Labels(a.part, b.part, codes, renames), Labels(b.part, a.part, codes, ()))
        self._drift = Drift()
        self._layouts: dict[_Layout, Pairs] = {}
        self.found: list[Found] = []
        self.first: Divergence | None = None
        self.absorbed: Divergence | None = None
        self.unseen: Unseen | None = None
        self._sufficient: tuple[Pairs | None, Array] = None, np.empty(0, bool)

    def run(self, *, in_order: bool) -> None:
        for layout, alike in groupby(facing_steps(*self._tracks, in_order=in_order), self._layout):
            most = 1
            while batch := list(islice(alike, most)):
                if len(batch) == 1:
                    self._step(layout, batch[0])
                else:
                    self._steps(layout, batch)
                most = max(measuring.PAIRS_AT_ONCE // len(batch[0][A]), 1)

    def _layout(self, step: _Step) -> _Layout:
        own, theirs = (
            labels.part.table["tensor"][rows].tobytes()
            for labels, rows in zip(self._labels, step, strict=True)
        )
        return own, theirs

    def _steps(self, layout: _Layout, steps: list[_Step]) -> None:
        """They are measured as one, and judged as one unless some pair is in doubt."""
        pairs, (own, theirs) = self._layouts[layout], steps[0]
        a, b = map(Stretch, self._labels, map(np.concatenate, zip(*steps, strict=True)))
        whole = self._measured(a, b, pairs.repeated(len(steps), len(own), len(theirs)))
        if self.first:
            judging.settle_roughly(whole, self._bounds, self._drift)
        elif self._is_plainly_same(whole, pairs):
            self._drift = judging.drift_after(whole, self._drift)
        else:
            for step, gaps in zip(steps, np.split(whole.gaps, len(steps)), strict=True):
                self._step(layout, step, known=(pairs, gaps))
            return
        self._keep(whole)

    def _is_plainly_same(self, whole: Matching, pairs: Pairs) -> bool:
        agrees = judging.is_plainly_same(whole, self._bounds)
        return agrees and self._shows_as_much(pairs, whole.is_compared)

    def _step(self, layout: _Layout, step: _Step, known: _Known | None = None) -> None:
        a, b = map(Stretch, self._labels, step)
        pairs = self._layouts.get(layout) or self._paired(a, b)
        matching = self._measured(a, b, pairs, known)
        if self.first:
            judging.settle_roughly(matching, self._bounds, self._drift)
        else:
            matching = self._settled(matching)
            self._blame(matching)
        if len(self._layouts) > _MOST_LAYOUTS:
            self._layouts.clear()
        self._layouts[layout] = matching.pairs
        self._keep(matching)
        self._look_for_unseen(matching)

    def _paired(self, a: Stretch, b: Stretch) -> Pairs:
        partners = pair(a, b, partial(self._agree, a, b), trust_counters=True)
        is_enough = self.first or (len(a) == len(b) and NONE not in partners)
        return without_stand_ins(partners) if is_enough else with_stand_ins(a, b, partners)

    def _settled(self, matching: Matching) -> Matching:
        """Before anything is blamed, the step is paired again with more care."""
        (a, b), pairs = matching.sides, matching.pairs
        judging.settle(matching, self._bounds, self._drift)
        if Standing.DIFFERENT not in matching.standings or not (
            a.labels.has_ops and b.labels.has_ops
        ):
            return matching
        careful = pair(a, b, partial(self._agree, a, b), trust_counters=False)
        if not (pairs.is_outcome.any() and np.array_equal(careful, pairs.partners(len(a)))):
            matching = self._measured(a, b, with_stand_ins(a, b, careful), (pairs, matching.gaps))
            judging.settle(matching, self._bounds, self._drift)
        return matching

    def _measured(
        self, a: Stretch, b: Stretch, pairs: Pairs, known: _Known | None = None
    ) -> Matching:
        """No pair is measured again that is among the `known`."""
        if not known:
            gaps = measuring.measure(a.rows(pairs.a), b.rows(pairs.b), self._bounds, self._advance)
        elif known[0] is pairs:
            gaps = known[1]
        else:
            keys = [
                each.a << 33 | each.b.astype(np.int64) << 1 | each.is_stand_in
                for each in (pairs, known[0])
            ]
            _, places, old = np.intersect1d(keys[0], keys[1], True, return_indices=True)
            gaps, new = np.empty(len(pairs.a), GAP), np.delete(np.arange(len(pairs.a)), places)
            gaps[places] = known[1][old]
            gaps[new] = self._measured(a, b, Pairs(*(column[new] for column in pairs))).gaps
        gaps["reshaped"] &= ~pairs.is_stand_in  # One of them may be yet to be reshaped.
        return Matching(a, b, pairs, gaps)

    def _agree(self, a: Stretch, b: Stretch, place: int, other: int) -> bool:
        own, theirs = a.rows(np.array([place])), b.rows(np.array([other]))
        gap = measuring.measure(own, theirs, self._bounds, lambda count: None)
        return not best_error(gap)[0] > _SAME_VALUE

    def _blame(self, matching: Matching) -> None:
        blame = Blame(matching)
        if blame.absorbed != NONE and not self.absorbed:
            found = explain(matching, blame.absorbed)
            self.absorbed = found._replace(reason=f"{found.reason}; later ops absorb it")
        if blame.first != NONE:
            self.first = explain(matching, blame.first)
            judging.mark_sequels(matching, blame.first, self._drift)
        self._drift = judging.drift_after(matching, self._drift)

    def _look_for_unseen(self, matching: Matching) -> None:
        if self.first or self._shows_as_much(matching.pairs, matching.is_compared):
            return
        self.unseen = unseen_in_step(matching)
        if not self.unseen:
            self._sufficient = matching.pairs, matching.is_compared
        elif not self.unseen.has_partner:
            ends = self._agreeing_ends(matching)
            self._keep(ends)
            self.unseen = unseen_in_step(matching, ends)

    def _agreeing_ends(self, matching: Matching) -> Matching:
        """Results that nothing else ties together are taken for each other if they agree."""
        ends = self._measured(matching.sides[A], matching.sides[B], loose_ends(matching))
        judging.settle_roughly(ends, self._bounds, self._drift, spread=1)
        ends.standings[~np.isin(ends.standings, AGREEING)] = Standing.MISPAIRED
        return ends

    def _shows_as_much(self, pairs: Pairs, is_compared: Array) -> bool:
        """Whether steps show as much as the last one that hid nothing, if that still matters."""
        known, wanted = self._sufficient
        is_alike = pairs is known and (is_compared.reshape(-1, len(wanted) or 1) >= wanted).all()
        return bool(self.unseen or is_alike)

    def _keep(self, matching: Matching) -> None:
        a, b = (
            track.start + matching.rows(side).positions for side, track in enumerate(self._tracks)
        )
        found = Found(a, b, matching.gaps, matching.standings, matching.limits)
        if (is_mispaired := matching.standings == Standing.MISPAIRED).any():
            found = Found(*(column[~is_mispaired] for column in found))
        self.found.append(found)
