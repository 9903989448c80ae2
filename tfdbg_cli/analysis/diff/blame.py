"""Which of the differences in a step are real, and which of those came first."""

from __future__ import annotations

import numpy as np

from tfdbg_cli.analysis.diff.gaps import Basis
from tfdbg_cli.analysis.diff.matching import AGREEING, SIDES, A, Matching, Standing
from tfdbg_cli.analysis.diff.pairing import NONE
from tfdbg_cli.analysis.op_kinds import CARRIES_NO_VALUE, Kind
from tfdbg_cli.model.table import Role

_MOST_SWAMPED = 0.1  # A few tensors are only noise, as is a gradient that is 0 in theory.


def first_difference(matching: Matching) -> int:
    """The pair to blame, or NONE. Those before it that prove to be mispaired are marked so."""
    standings = matching.standings
    stand_ins = np.flatnonzero(matching.pairs.is_stand_in & np.isin(standings, AGREEING))
    vouched = [set(places[stand_ins].tolist()) for places in matching.pairs[:2]]
    for pair in np.flatnonzero(standings == Standing.DIFFERENT).tolist():
        while standings[pair] == Standing.DIFFERENT:
            origin = _origin(matching, pair)
            mispaired = _undone_with(matching, origin, vouched)
            if not mispaired:
                return _unseen_cause(matching, origin)
            standings[mispaired] = Standing.MISPAIRED
    return _first_swamped(matching)


def _origin(matching: Matching, pair: int) -> int:
    """Rows are not always recorded in the order of cause and effect."""
    seen, standings = {NONE, pair}, matching.standings
    while True:
        inputs = set(matching.input_pairs(pair)) - seen
        earlier = [each for each in inputs if standings[each] == standings[pair]]
        if not earlier:
            return pair
        seen.add(pair := min(earlier))


def _undone_with(matching: Matching, start: int, vouched: list[set[int]]) -> list[int]:
    """If an edit made this difference and other edits undo it, every pair that it reaches.

    So `(a + b) + c` is `a + (b + c)`, although the first sums differ. A difference that merely
    fades in code that is the same on both sides is still a difference. `vouched` has the places
    that agree with some other tensor than their partner. Pairs that were only guessed are taken
    back too, unless a pair that is sure bears them out.
    """
    if _is_needless(matching, start):
        return [start]
    if not (matching.is_edited(start) or matching.is_guess(start)):
        return []
    reached, is_undone = set[int](), False
    waiting = [(side, matching.place(side, start), start) for side in SIDES]
    seen = {(side, place) for side, place, _ in waiting}
    while waiting:
        side, place, pair = waiting.pop()
        users = _users(matching, side, place)
        if is_different := _is(matching, pair, Standing.DIFFERENT):
            reached.add(pair)
            is_end = not (users or place in vouched[side] or matching.sides[side].slot(place))
            if (is_end and not matching.is_guess(pair)) or matching.pairs.is_outcome[pair]:
                return []
        is_undone |= place in vouched[side]
        for user in () if place in vouched[side] else users:
            user_pair = matching.pair_at(side, user)
            if _is(matching, user_pair, *AGREEING):
                if is_different and not (matching.is_edited(user_pair) or matching.is_guess(pair)):
                    return []
                is_undone = True
            elif (side, user) not in seen:
                seen.add((side, user))
                waiting.append((side, user, user_pair))
    return sorted(reached) if is_undone or all(map(matching.is_guess, reached)) else []


def _is_needless(matching: Matching, pair: int) -> bool:
    """Whether it is a stand-in for two tensors that both have a better partner, or two copies of
    unlike things, whose consumers will show whether that matters."""
    ends = matching.ends(pair)
    if matching.pairs.is_stand_in[pair]:
        own = (matching.pair_at(side, place) for side, (_, place) in enumerate(ends))
        return all(_is(matching, each, *AGREEING) for each in own)
    are_copies = all(stretch.is_copy(place) and stretch.consumers[place] for stretch, place in ends)
    return are_copies and not matching.has_same_inputs(pair)


def _users(matching: Matching, side: int, place: int) -> list[int]:
    """An op that takes only the shape agrees whatever the value is, which proves nothing."""
    stretch = matching.sides[side]
    return [
        user
        for user in stretch.consumers[place]
        if stretch.kind(user) not in CARRIES_NO_VALUE
        or _is(matching, matching.pair_at(side, user), Standing.DIFFERENT)
    ]


def _unseen_cause(matching: Matching, pair: int) -> int:
    """No statistic shows another order, so a changed view is first seen in the op that takes it."""
    waiting, seen = [] if matching.is_edited(pair) else [pair], {NONE}
    while waiting:
        for each in sorted(set(matching.input_pairs(waiting.pop())) - seen):
            seen.add(each)
            stretch, place = matching.ends(each)[A]
            if (
                stretch.kind(place) is Kind.REARRANGE
                and matching.gaps["basis"][each] < Basis.FINGERPRINT
            ):
                if matching.is_edited(each):
                    return each
                waiting.append(each)
    return pair


def _first_swamped(matching: Matching) -> int:
    """Rounding is a real difference once it has swamped a result, or much of the step."""
    swamped = np.flatnonzero(matching.standings == Standing.SWAMPED)
    if not len(swamped):
        return NONE
    results = np.flatnonzero(matching.sides[A].rows(matching.pairs.a).column("role") == Role.RESULT)
    lost = np.intersect1d(swamped, results if len(results) else [len(matching.gaps) - 1])
    if len(lost):
        return _origin(matching, int(lost[0]))
    return int(swamped[0]) if len(swamped) > _MOST_SWAMPED * len(matching.gaps) else NONE


def _is(matching: Matching, pair: int, *standings: Standing) -> bool:
    return pair != NONE and matching.standings[pair] in standings
