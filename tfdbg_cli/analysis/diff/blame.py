"""Which of the differences in a step are real, and which of those came first."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.diff.gaps import MASK_BELOW, Basis, best_error
from tfdbg_cli.analysis.diff.matching import AGREEING, SIDES, A, Matching, Standing
from tfdbg_cli.analysis.diff.pairing import NONE
from tfdbg_cli.analysis.op_kinds import CARRIES_NO_VALUE, TAKES_MASKS, Kind
from tfdbg_cli.model.table import Role

_MOST_SWAMPED = 0.1  # A few tensors are only noise, as is a gradient that is 0 in theory.
_MOST_UNSEEN = 24  # Ancestors.
_BLUR = 0.01  # A fingerprint gives less than this share of the true error once in a hundred.


class _Wake(NamedTuple):
    """What became of a difference downstream."""

    pairs: list[int]  # Those that differ.
    lasts: bool = False  # It reaches something that the program keeps or returns.
    fades: bool = False  # It vanishes in an op that is the same in both runs.
    is_undone: bool = False  # It vanishes where the runs do different things again.
    is_mask: bool = False  # It lies only in the numbers that the two runs mask with.


class Blame:
    """Marks the pairs that prove to be mispaired, and finds two others, each of which may be NONE.

    `first` is the difference to blame. `absorbed` is the first NaN or Inf of one run that left no
    trace, as an overflow into `tanh` does; it must not hide a later difference that matters.
    """

    def __init__(self, matching: Matching) -> None:
        self._matching, self._standings = matching, matching.standings
        agreeing = np.flatnonzero(matching.pairs.is_stand_in & np.isin(self._standings, AGREEING))
        # The places that agree with some other tensor than their partner.
        self._vouched = [set(matching.pairs[side][agreeing].tolist()) for side in SIDES]
        self._harmless = set[int]()
        self.absorbed = NONE
        self.first = self._first_different()
        if self.first == NONE:
            self.first = self._first_swamped()

    def _first_different(self) -> int:
        for pair in np.flatnonzero(self._standings == Standing.DIFFERENT).tolist():
            while self._is(pair, Standing.DIFFERENT) and pair not in self._harmless:
                origin = self._origin(pair)
                if not self._explain_away(origin):
                    return self._unseen_cause(origin)
        return NONE

    def _origin(self, pair: int) -> int:
        """Rows are not always recorded in the order of cause and effect."""
        seen, standing = {NONE, pair}, self._standings[pair]
        while standing == Standing.SWAMPED or not self._matching.is_edited(pair):
            inputs = set(self._matching.input_pairs(pair)) - seen - self._harmless
            if not (earlier := [each for each in inputs if self._standings[each] == standing]):
                break
            seen.add(pair := min(earlier))
        return pair

    def _explain_away(self, pair: int) -> bool:
        """A difference that one edit makes and another undoes is none: `(a + b) + c` is
        `a + (b + c)`. One that merely fades in unchanged code is still a difference. Pairs that
        were only guessed are taken back, unless a pair that is sure bears them out."""
        matching = self._matching
        if self._is_needless(pair):
            self._standings[pair] = Standing.MISPAIRED
            return True
        if pair in matching.unshown:
            return False
        is_doubtful = matching.is_edited(pair) or matching.is_guess(pair) or self._is_recut(pair)
        is_not_finite = matching.gaps["not_finite"][pair]
        if not (is_doubtful or is_not_finite or self._holds_masks(pair)):
            return False
        wake = self._wake_of(pair)
        if wake.lasts:
            return False
        if is_not_finite and not is_doubtful and (wake.fades or not wake.is_mask):
            self._harmless.update(wake.pairs)
            self.absorbed = pair if self.absorbed == NONE else self.absorbed
            return True
        if wake.fades or not (wake.is_undone or all(map(matching.is_guess, wake.pairs))):
            return False
        self._standings[wake.pairs] = Standing.MISPAIRED
        return True

    def _is_needless(self, pair: int) -> bool:
        """Whether it is a stand-in for two tensors that both have a better partner, or two copies
        of unlike things, whose consumers will show whether that matters."""
        matching, ends = self._matching, self._matching.ends(pair)
        if matching.pairs.is_stand_in[pair]:
            own = (matching.pair_at(side, matching.place(side, pair)) for side in SIDES)
            return all(self._is(each, *AGREEING) for each in own)
        are_copies = all(side.is_copy(place) and side.consumers[place] for side, place in ends)
        return are_copies and not matching.has_same_inputs(pair)

    def _is_recut(self, pair: int) -> bool:
        """Outside data is measured as an op reads it, so one batch may show in two shapes."""
        return bool(self._matching.gaps["reshaped"][pair]) and not any(
            side.inputs(place) or side.is_bare(place) for side, place in self._matching.ends(pair)
        )

    def _wake_of(self, start: int) -> _Wake:
        matching, reached = self._matching, set[int]()
        fades = is_undone = is_mask = False
        waiting = [(side, matching.place(side, start), start) for side in SIDES]
        seen = {(side, place) for side, place, _ in waiting}
        while waiting:
            side, place, pair = waiting.pop()
            is_vouched = place in self._vouched[side]
            users = [] if is_vouched else self._users(side, place)
            is_undone |= is_vouched
            if self._is(pair, Standing.DIFFERENT):
                reached.add(pair)
                is_end = not (users or is_vouched or matching.sides[side].slot(place))
                if matching.pairs.is_outcome[pair] or (is_end and not matching.is_guess(pair)):
                    return _Wake([], lasts=True)
            for user in users:
                user_pair = matching.pair_at(side, user)
                if not self._is(user_pair, *AGREEING):
                    waiting += [(side, user, user_pair)] * ((side, user) not in seen)
                    seen.add((side, user))
                elif matching.sides[side].kind(user) in TAKES_MASKS and self._holds_masks(pair):
                    is_undone = is_mask = True
                elif self._only_adds(user_pair, pair):
                    fades = True
                elif pair == NONE or matching.is_guess(pair) or self._may_undo(user_pair):
                    is_undone = True
                else:
                    fades = True
        return _Wake(sorted(reached), fades=fades, is_undone=is_undone, is_mask=is_mask)

    def _users(self, side: int, place: int) -> list[int]:
        """An op that takes only the shape agrees whatever the value is, which proves nothing."""
        stretch = self._matching.sides[side]
        return [
            user
            for user in stretch.consumers[place]
            if stretch.kind(user) not in CARRIES_NO_VALUE
            or self._is(self._matching.pair_at(side, user), Standing.DIFFERENT)
        ]

    def _holds_masks(self, pair: int) -> bool:
        """To a softmax, -10,000 is as good as -inf."""
        rows = (self._matching.row(side, pair) for side in SIDES)
        return pair != NONE and all(
            row.neg_inf or (row.field("min") or 0) < 0.99 * MASK_BELOW for row in rows
        )

    def _only_adds(self, user: int, pair: int) -> bool:
        """Whether both runs add the same thing to a pair. That can drown it, but not undo it."""
        matching, (stretch, place) = self._matching, self._matching.ends(user)[A]
        if stretch.kind(place) is not Kind.ADD or not self._is(pair, Standing.DIFFERENT):
            return False
        if any(matching.place(side, user) in self._vouched[side] for side in SIDES):
            return False  # These two sums may be partners by chance.
        own, theirs = (
            [matching.pair_at(s, x) for x in side.operands(at) if x != matching.place(s, pair)]
            for s, (side, at) in enumerate(matching.ends(user))
        )
        is_alike = matching.has_same_op(user) and not matching.changed_arguments(user)
        return is_alike and len(own) == 1 and own == theirs and self._is(own[0], *AGREEING)

    def _may_undo(self, pair: int) -> bool:
        """It takes another edit, two differences that meet, or the end of a loss's scaling."""
        matching = self._matching
        inputs = set(matching.input_pairs(pair))
        differing = sum(self._is(each, Standing.DIFFERENT, Standing.SWAMPED) for each in inputs)
        is_unscaling = matching.sides[A].kind(matching.place(A, pair)) is Kind.UNSCALE
        return differing > 1 or is_unscaling or matching.is_edited(pair)

    def _unseen_cause(self, pair: int) -> int:
        """An edit that statistics missed, if the op that shows the difference is itself unchanged.

        No statistic shows another order of the elements, and a fingerprint may be small by chance.
        """
        matching, error = self._matching, best_error(self._matching.gaps[pair])
        waiting, seen = deque([] if matching.is_edited(pair) else [pair]), {NONE}
        while waiting and len(seen) < _MOST_UNSEEN:
            for each in sorted(set(matching.input_pairs(waiting.popleft())) - seen):
                seen.add(each)
                basis = matching.gaps["basis"][each]
                is_blurred = basis == Basis.FINGERPRINT and matching.limits[each] > _BLUR * error
                if is_blurred or basis == Basis.STATISTICS:
                    if matching.is_edited(each):
                        return each
                    waiting.append(each)
        return pair

    def _first_swamped(self) -> int:
        """Rounding is a real difference once it has swamped a result, or much of the step."""
        matching, swamped = self._matching, np.flatnonzero(self._standings == Standing.SWAMPED)
        if not len(swamped):
            return NONE
        roles = matching.rows(A).column("role")
        results = np.flatnonzero(roles == Role.RESULT)
        lost = np.intersect1d(swamped, results if len(results) else [len(roles) - 1])
        if len(lost):
            return self._origin(int(lost[0]))
        if len(swamped) <= _MOST_SWAMPED * len(roles):
            return NONE
        # The very first is often a bias's gradient that is 0 in theory, and harms nothing.
        return self._origin(int(swamped[matching.rows(A).column("size")[swamped].argmax()]))

    def _is(self, pair: int, *standings: Standing) -> bool:
        return pair != NONE and self._standings[pair] in standings
