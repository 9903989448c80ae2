"""What kind of difference the first one is, in plain words."""

from __future__ import annotations

from enum import StrEnum, auto
from typing import Any, NamedTuple

from tfdbg_cli.analysis.diff.arguments import ARGUMENT_RTOL, Change, changes
from tfdbg_cli.analysis.diff.gaps import Basis, precision_of
from tfdbg_cli.analysis.diff.matching import SIDES, A, B, Matching, Standing
from tfdbg_cli.analysis.diff.pairing import NONE
from tfdbg_cli.analysis.op_kinds import PARTIAL, Kind, plain_type
from tfdbg_cli.model.rows import Row

LETTERS = "AB"
_MOST_NAMED = 3
_MOST_AXES = 5


class Cause(StrEnum):
    INPUT = auto()
    WEIGHTS = auto()
    RANDOM = auto()
    OVERFLOW = auto()
    UNDERFLOW = auto()
    NOT_FINITE = auto()
    SHAPE = auto()
    ARGUMENT = auto()
    COMPUTATION = auto()
    PRECISION = auto()
    VALUES = auto()  # The dumps do not say how it was made.


class Divergence(NamedTuple):
    rows: tuple[Row, Row]
    side: int  # The one whose op is to blame.
    cause: Cause
    reason: str


def explain(matching: Matching, pair: int) -> Divergence:
    case = _Case(matching, pair)
    cause, reason = (
        case.entering()
        or case.reshaped()
        or case.edited()
        or case.out_of_range()
        or case.unedited()
    )
    return Divergence(case.rows, case.side, cause, reason)


Explanation = tuple[Cause, str]


class _Case:
    def __init__(self, matching: Matching, pair: int) -> None:
        self._matching, self._pair, self._gap = matching, pair, matching.gaps[pair]
        self._ends = matching.ends(pair)
        self.rows = (matching.row(A, pair), matching.row(B, pair))
        self._kinds = {stretch.kind(place) for stretch, place in self._ends}
        self._is_bare = any(stretch.is_bare(place) for stretch, place in self._ends)
        # If A's row also has a true partner, it is B that went on to do more.
        is_extra = matching.pair_at(A, matching.place(A, pair)) != pair
        self.side = B if is_extra or (self.rows[B].op_type and not self.rows[A].op_type) else A

    def entering(self) -> Explanation | None:
        if not all(stretch.is_leaf(place) for stretch, place in self._ends):
            return None
        if self._gap["reshaped"]:
            return Cause.SHAPE, f"the inputs differ in shape: {self._shapes()}"
        if found := self.out_of_range():
            return found
        if self._kinds & {Kind.VARIABLE, Kind.READ}:
            return Cause.WEIGHTS, f"the weights differ{self._bad_counts()}"
        if Kind.CONSTANT in self._kinds and self._is_seed():
            return Cause.RANDOM, "a random op is given another seed"
        if Kind.CONSTANT in self._kinds and self._is_setting():
            own, theirs = (row.field("mean") if row.size == 1 else None for row in self.rows)
            amounts = "" if None in (own, theirs) else f": {own:g} in A, {theirs:g} in B"
            return Cause.ARGUMENT, f"a constant differs{amounts}"
        return Cause.INPUT, f"the inputs differ{self._bad_counts()}"

    def reshaped(self) -> Explanation | None:
        if not self._gap["reshaped"]:
            return None
        given = f", as {_listed(found)}" if (found := self._changes()) else ""
        return Cause.SHAPE, f"the shape changed: {self._shapes()}{given}"

    def edited(self) -> Explanation | None:
        if self._is_bare:
            return None
        for side in SIDES:
            if random := self._unmatched_random(side):
                self.side = side
                what = f"only {LETTERS[side]} applies a random op, {random.op_type}"
                return Cause.RANDOM, f"{what}; is dropout left on?"
        if how := self._other_ops() or self._other_inputs():
            return Cause.COMPUTATION, f"the computation changed: {how}"
        if found := self._changes():
            return Cause.ARGUMENT, f"an argument changed: {_listed(found)}"
        return None

    def out_of_range(self) -> Explanation | None:
        for side in SIDES:
            if found := self._overflow(side) or self._underflow(side):
                self.side = side
                return found
        return None

    def unedited(self) -> Explanation:
        matching = self._matching
        if self._is_random():
            return Cause.RANDOM, "a random op drew other numbers from equal inputs; check the seeds"
        if matching.standings[self._pair] == Standing.SWAMPED:
            return Cause.PRECISION, "precision was lost: rounding errors have swamped the value"
        if self._gap["not_finite"]:
            self.side = B if _bad(self.rows[B]) > _bad(self.rows[A]) else A
            return Cause.NOT_FINITE, f"NaN or Inf differ{self._bad_counts() or ' in their places'}"
        differ = "the values differ" + " in their signs" * bool(self._gap["basis"] == Basis.COUNTS)
        if self._is_bare:
            return Cause.VALUES, differ
        stretch, place = self._ends[A]
        if any(stretch.kind(source) is Kind.LOAD for source in stretch.operands(place)):
            return Cause.INPUT, "the inputs differ"  # It unwraps a batch.
        inputs = set(matching.input_pairs(self._pair)) - {NONE}
        if Standing.UNKNOWN in matching.standings[list(inputs)]:
            return Cause.VALUES, f"{differ}, and the op's inputs could not be compared"
        if any(stretch.takes_unseen(place) for stretch, place in self._ends):
            why = "the op is the same, and takes a tensor or a constant that was not recorded"
            return Cause.INPUT, f"the inputs differ, it seems: {why}"
        how = "its inputs agree, but not its output"
        if self._has_swapped_operands():
            how = "it takes the same operands in another order"
        return Cause.COMPUTATION, f"the computation changed: {how}"

    def _has_swapped_operands(self) -> bool:
        own, theirs = (
            [self._matching.pair_at(side, source) for source in stretch.operands(place)]
            for side, (stretch, place) in enumerate(self._ends)
        )
        return own != theirs and sorted(own) == sorted(theirs)

    def _other_ops(self) -> str | None:
        matching, pair = self._matching, self._pair
        if matching.has_same_op(pair):
            return None
        for side in SIDES:
            if matching.pair_at(1 - side, matching.place(1 - side, pair)) != pair:
                return f"{LETTERS[side]} also applies {self.rows[side].op_type}"
        own, theirs = (row.op_type for row in self.rows)
        how = f"A uses {own} and B {theirs}" if own != theirs else "other ops lead up to it"
        is_returned = matching.pairs.is_outcome[pair] and self.rows[A].module
        return f"what the module returns differs; {how}" if is_returned else how

    def _other_inputs(self) -> str | None:
        if self._matching.has_same_inputs(self._pair):
            return None
        own, theirs = (
            ", ".join(stretch.row(source).name for source in stretch.operands(place)[:_MOST_NAMED])
            for stretch, place in self._ends
        )
        if not (own and theirs) or own == theirs:
            return None  # One dump holds less than the other.
        return f"it takes {own} in A, but {theirs} in B"

    def _overflow(self, side: int) -> Explanation | None:
        row, other, (stretch, place) = self.rows[side], self.rows[1 - side], self._ends[side]
        if not (self._gap["not_finite"] and _bad(row) > _bad(other)):
            return None
        cast, peak = self._bad_cast(), other.field("max_abs") or 0
        dtype = (cast or row).dtype
        largest = precision_of(dtype).largest
        is_too_large = largest / 2 < peak and largest < precision_of(other.dtype).largest
        # An op that is defined everywhere has no other way to make Inf.
        is_total = not (self._is_bare or stretch.is_leaf(place) or self._kinds & PARTIAL)
        if not (cast or is_too_large or (is_total and row.nan == 0)):
            return None
        what = "an input overflowed when it was cast to" if cast else "it overflowed"
        reason = f"in {LETTERS[side]} {what} {dtype or 'its dtype'}"
        reason += f", whose largest number is {largest:,.6g}" * bool(dtype)
        there = f"; in {LETTERS[1 - side]} it reaches {peak:.4g}" * bool(is_too_large and not cast)
        return Cause.OVERFLOW, reason + there

    def _underflow(self, side: int) -> Explanation | None:
        dtype, level = self.rows[side].dtype, self._gap["rms"]
        tiniest = precision_of(dtype).tiniest
        if not 0 < precision_of(self.rows[1 - side].dtype).tiniest < level < tiniest:
            return None
        return Cause.UNDERFLOW, (
            f"in {LETTERS[side]} it underflowed {dtype}, which loses digits below {tiniest:.2g}; "
            f"its elements are about {level:.2g}"
        )

    def _changes(self) -> list[Change]:
        """Those that were recorded with the execution, or else the attributes in the graph."""
        own, theirs = self.rows
        types = {plain_type(row.op_type or "") for row in self.rows}
        if own.part.format != theirs.part.format or len(types) > 1:
            return []
        found = changes(_arguments(own), _arguments(theirs), ARGUMENT_RTOL)
        return [change for change in found if not change.name.startswith("seed")]

    def _is_random(self) -> bool:
        return Kind.RANDOM in self._kinds or bool(self.rows[A].arguments.get("dropout_p"))

    def _is_setting(self) -> bool:
        """Whether a constant is a number, or a few axes or bounds, as opposed to data."""
        row = self.rows[A]
        return row.size == 1 or (row.dtype == "int32" and 0 < (row.size or 0) <= _MOST_AXES)

    def _is_seed(self) -> bool:
        stretch, place = self._ends[A]
        return any(stretch.kind(user) is Kind.RANDOM for user in stretch.consumers[place])

    def _unmatched_random(self, side: int) -> Row | None:
        """Among the ops that lead up to this one in one run only."""
        stretch, place = self._ends[side]
        waiting, seen = list(stretch.inputs(place)), set[int]()
        while waiting:
            source = waiting.pop()
            if source not in seen and self._matching.pair_at(side, source) == NONE:
                if stretch.kind(source) is Kind.RANDOM:
                    return stretch.row(source)
                seen.add(source)
                waiting += stretch.inputs(source)
        return None

    def _bad_cast(self) -> Row | None:
        """An input that only one run has, and that a cast made infinite."""
        for side, (stretch, place) in enumerate(self._ends):
            for source in stretch.inputs(place):
                if self._matching.pair_at(side, source) == NONE and stretch.is_copy(source):
                    before, after = stretch.row(stretch.origin(source)), stretch.row(source)
                    if _bad(after) > _bad(before):
                        return after
        return None

    def _shapes(self) -> str:
        own, theirs = (str(row.shape).replace("None", "?") for row in self.rows)
        return f"{own} in A, {theirs} in B"

    def _bad_counts(self) -> str:
        own, theirs = map(_bad, self.rows)
        if own == theirs:
            return ""
        if None in (self.rows[A].nan, self.rows[B].nan):
            return f": only {LETTERS[theirs > own]} has any"
        return f": {own:,} elements are not finite in A, and {theirs:,} in B"


def _bad(row: Row) -> int:
    return max(
        sum(count or 0 for count in (row.nan, row.neg_inf, row.pos_inf)), int(row.health == "bad")
    )


def _arguments(row: Row) -> dict[str, Any]:
    return row.arguments or row.part.backing.attributes(row.part, row.op)


def _listed(found: list[Change]) -> str:
    def spelled(value: object) -> str:
        return "not given" if value is None else str(value)

    return "; ".join(
        f"{name} is {spelled(a)} in A, {spelled(b)} in B" for name, a, b in found[:_MOST_NAMED]
    )
