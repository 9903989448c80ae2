"""Takes one writer of each dump through their steps: pair, measure, judge, blame."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import groupby, islice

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

PAIR = np.dtype([("rows", np.int64, 2), ("gap", GAP), ("standing", np.int8), ("limit", np.float64)])

_SAME_VALUE = 0.01  # How close two leaves must be for that to speak for pairing them.
_MOST_LAYOUTS = 16


_Step = tuple[Array, Array]  # Its rows in each part.
_Layout = tuple[bytes, bytes]  # The tensors of those rows.
_Known = tuple[Pairs, Array]  # With their gaps.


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
        self.tracks, self._bounds, self._advance = (a, b), bounds, advance
        codes = Interned[str]()
        self._labels = (Labels(a[0], b[0], codes, renames), Labels(b[0], a[0], codes, ()))
        self._drift = Drift()
        self._layouts: dict[_Layout, Pairs] = {}
        self.found: list[Array] = []  # Of PAIR, with each row as its index in its part.
        self.first: Divergence | None = None
        self.absorbed: Divergence | None = None
        self.unseen: Unseen | None = None
        self._sufficient: tuple[Pairs | None, Array] = None, np.empty(0, bool)

    def run(self, *, in_order: bool) -> None:
        for layout, alike in groupby(facing_steps(*self.tracks, in_order=in_order), self._layout):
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
        elif judging.is_plainly_same(whole, self._bounds) and self._shows_as_much(
            pairs, whole.is_compared
        ):
            self._drift = judging.drift_after(whole, self._drift)
        else:
            for step, gaps in zip(steps, np.split(whole.gaps, len(steps)), strict=True):
                self._step(layout, step, known=(pairs, gaps))
            return
        self._keep(whole)

    def _step(self, layout: _Layout, step: _Step, known: _Known | None = None) -> None:
        a, b = map(Stretch, self._labels, step)
        agree = partial(self._agree, a, b)
        pairs = self._layouts.get(layout)
        if pairs is None:
            partners = pair(a, b, agree, trust_counters=True)
            is_enough = self.first or (len(a) == len(b) and NONE not in partners)
            pairs = without_stand_ins(partners) if is_enough else with_stand_ins(a, b, partners)
        matching = self._measured(a, b, pairs, known)
        if self.first:
            judging.settle_roughly(matching, self._bounds, self._drift)
        else:
            judging.settle(matching, self._bounds, self._drift)
            if Standing.DIFFERENT in matching.standings and a.labels.has_ops and b.labels.has_ops:
                careful = pair(a, b, agree, trust_counters=False)
                if not (pairs.is_outcome.any() and np.array_equal(careful, pairs.partners(len(a)))):
                    matching = self._measured(
                        a, b, with_stand_ins(a, b, careful), (pairs, matching.gaps)
                    )
                    judging.settle(matching, self._bounds, self._drift)
            self._blame(matching)
        if len(self._layouts) > _MOST_LAYOUTS:
            self._layouts.clear()
        self._layouts[layout] = matching.pairs
        self._keep(matching)
        self._look_for_unseen(matching)

    def _measured(
        self, a: Stretch, b: Stretch, pairs: Pairs, known: _Known | None = None
    ) -> Matching:
        """No pair is measured again that is among the `known`."""
        if known and known[0] is pairs:
            return Matching(a, b, pairs, known[1])
        gaps, is_new = np.empty(len(pairs.a), GAP), np.ones(len(pairs.a), bool)
        if known:
            keys = (each.a << 33 | each.b << 1 | each.is_stand_in for each in (pairs, known[0]))
            _, places, old = np.intersect1d(next(keys), next(keys), True, return_indices=True)
            gaps[places], is_new[places] = known[1][old], False
        own, theirs = a.rows(pairs.a[is_new]), b.rows(pairs.b[is_new])
        gaps[is_new] = measuring.measure(own, theirs, self._bounds, self._advance)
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
        found = np.empty(len(matching.gaps), PAIR)
        found["gap"], found["limit"] = matching.gaps, matching.limits
        found["standing"] = matching.standings
        for side, stretch in enumerate(matching.sides):
            found["rows"][:, side] = stretch.indices[matching.pairs[side]]
        is_mispaired = matching.standings == Standing.MISPAIRED
        self.found.append(found[~is_mispaired] if is_mispaired.any() else found)
