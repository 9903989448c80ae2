"""The pairs of one step with their gaps, and what has been decided about each."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np

from tfdbg_cli.analysis.diff.arguments import ARGUMENT_RTOL, Change, changes
from tfdbg_cli.analysis.diff.pairing import NONE
from tfdbg_cli.analysis.diff.stand_ins import Pairs
from tfdbg_cli.analysis.diff.stretch import Stretch
from tfdbg_cli.analysis.op_kinds import Kind, plain_type
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.rows import Row, Rows

A, B = SIDES = (0, 1)


class Standing(IntEnum):
    UNKNOWN = 0  # The dumps hold too little.
    EQUAL = 1
    CLOSE = 2
    SWAMPED = 3  # Rounding explains the error, but little else is left of the value.
    DIFFERENT = 4
    MISPAIRED = 5  # Two steps on the way of code that was rewritten, and ends the same.


AGREEING = (Standing.EQUAL, Standing.CLOSE)


class Matching:
    """A pair goes by its number in `pairs`, and a side is A or B."""

    def __init__(self, a: Stretch, b: Stretch, pairs: Pairs, gaps: Array) -> None:
        self.sides, self.pairs, self.gaps = (a, b), pairs, gaps
        self.standings = np.zeros(len(gaps), np.int8)
        self.limits = np.zeros(len(gaps))  # The relative error that each was allowed.
        self.unshown: set[int] = set()  # Pairs that differ in an argument, but not yet in value.

    @property
    def is_compared(self) -> Array:
        return np.asarray(
            (self.standings != Standing.UNKNOWN) & (self.standings != Standing.MISPAIRED)
        )

    def rows(self, side: int) -> Rows:
        return self.sides[side].rows(self.pairs[side])

    def place(self, side: int, pair: int) -> int:
        return int(self.pairs[side].item(pair))

    def ends(self, pair: int) -> list[tuple[Stretch, int]]:
        return [(self.sides[side], self.place(side, pair)) for side in SIDES]

    def row(self, side: int, pair: int) -> Row:
        return self.sides[side].row(self.place(side, pair))

    def pair_at(self, side: int, place: int) -> int:
        """The pair with its partner, or else one that it stands in, or else NONE."""
        return self._pairs_by_place[side][place]

    def input_pairs(self, pair: int) -> list[int]:
        """Of both sides, with NONE for each operand that is in no pair."""
        return [
            self.pair_at(side, source)
            for side in SIDES
            for source in self.sides[side].operands(self.place(side, pair))
        ]

    def has_same_op(self, pair: int) -> bool:
        (a, place), (b, other) = self.ends(pair)
        is_alike = plain_type(a.op_type(place)) == plain_type(b.op_type(other))
        return is_alike and not self.pairs.is_stand_in[pair]

    def has_same_inputs(self, pair: int) -> bool:
        """In any order. Copies and casts between them do not count, nor do unrecorded ones."""
        (a, place), (b, other) = self.ends(pair)
        own, theirs = a.operands(place), b.operands(other)
        pairs = [self.pair_at(A, source) for source in own]
        for source, each in zip(own, pairs, strict=True):
            if each == NONE or self.standings[each] == Standing.MISPAIRED:
                return False
            if self.pairs.is_stand_in[each] and not a.is_leaf(source):
                return False
        return sorted(self.place(B, each) for each in pairs) == sorted(theirs)

    def is_guess(self, pair: int) -> bool:
        """Whether neither names nor inputs nor the part that they play say that the two belong."""
        families = {side.labels.families[side.tensors[place]] for side, place in self.ends(pair)}
        if len(families) == 1 and not self.pairs.is_stand_in[pair]:
            return False
        if self.pairs.is_outcome[pair]:
            return False
        has_inputs = all(side.inputs(place) for side, place in self.ends(pair))
        return not (has_inputs and self._is_mostly_paired and self.has_same_inputs(pair))

    def changed_arguments(self, pair: int, rtol: float = ARGUMENT_RTOL) -> list[Change]:
        return changes(self.row(A, pair).arguments, self.row(B, pair).arguments, rtol)

    def is_edited(self, pair: int) -> bool:
        """Whether the two programs do different things here."""
        if self.sides[A].kind(self.place(A, pair)) is Kind.CONSTANT:
            return self.standings[pair] not in AGREEING
        is_alike = self.has_same_op(pair) and self.has_same_inputs(pair)
        return not is_alike or bool(self.changed_arguments(pair))

    @cached_property
    def _is_mostly_paired(self) -> bool:
        """If not, the programs are so unlike that equal inputs may be chance."""
        return 2 * int(np.sum(~self.pairs.is_stand_in)) > max(map(len, self.sides))

    @cached_property
    def _pairs_by_place(self) -> list[Sequence[int]]:
        found = [np.full(len(side), NONE) for side in self.sides]
        for pairs in map(np.flatnonzero, (self.pairs.is_stand_in, ~self.pairs.is_stand_in)):
            for side in SIDES:
                found[side][self.pairs[side][pairs]] = pairs
        return [each.data for each in found]
