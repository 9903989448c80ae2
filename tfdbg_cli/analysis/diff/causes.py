"""What kind of difference the first one is, in plain words."""

from __future__ import annotations

from enum import StrEnum, auto
from typing import Any, NamedTuple

from tfdbg_cli.analysis.diff.arguments import Change, changes
from tfdbg_cli.analysis.diff.gaps import Basis, precision_of
from tfdbg_cli.analysis.diff.matching import ARGUMENT_RTOL, SIDES, A, B, Matching, Standing
from tfdbg_cli.analysis.diff.pairing import NONE
from tfdbg_cli.analysis.op_kinds import PARTIAL, Kind, is_watch
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.table import Health

LETTERS = "AB"
_MOST_NAMED = 3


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
        self._has_ops = all(stretch.labels.has_ops for stretch in matching.sides)
        # If A's row also has a true partner, it is B that went on to do more.
        is_extra = matching.pair_at(A, matching.place(A, pair)) != pair
        self.side = B if is_extra or (self.rows[B].op_type and not self.rows[A].op_type) else A

    def entering(self) -> Explanation | None:
        if not all(stretch.is_leaf(place) for stretch, place in self._ends):
            return None
        detail = f": {self._shapes()}" if self._gap["reshaped"] else self._bad_counts()
        if self._gap["reshaped"]:
            return Cause.SHAPE, f"the inputs differ in shape{detail}"
        if self._kinds & {Kind.VARIABLE, Kind.READ}:
            return self.out_of_range() or (Cause.WEIGHTS, f"the weights differ{detail}")
        if Kind.CONSTANT in self._kinds and self.rows[A].size == 1:
            stretch, place = self._ends[A]
            if any(stretch.kind(user) is Kind.RANDOM for user in stretch.consumers[place]):
                return Cause.RANDOM, "a random op is given another seed"
            own, theirs = (row.field("mean") for row in self.rows)
            amounts = "" if None in (own, theirs) else f": {own:g} in A, {theirs:g} in B"
            return self.out_of_range() or (Cause.ARGUMENT, f"a constant differs{amounts or detail}")
        if Kind.CONSTANT in self._kinds and self._is_seed():
            return Cause.RANDOM, "a random op is given another seed"
        return self.out_of_range() or (Cause.INPUT, f"the inputs differ{detail}")

    def reshaped(self) -> Explanation | None:
        if not self._gap["reshaped"]:
            return None
        given = f", as {_listed(found)}" if (found := self._changes()) else ""
        return Cause.SHAPE, f"the shape changed: {self._shapes()}{given}"

    def edited(self) -> Explanation | None:
        matching, pair = self._matching, self._pair
        if not self._has_ops or any(is_watch(row.op_type or "") for row in self.rows):
            return None
        for side in SIDES:
            if random := self._unmatched_random(side):
                self.side, what = (
                    side,
                    f"only {LETTERS[side]} applies a random op, {random.op_type}",
                )
                return Cause.RANDOM, f"{what}; is dropout left on?"
        own, theirs = (row.op_type for row in self.rows)
        for side in SIDES:
            if matching.pair_at(1 - side, matching.place(1 - side, pair)) != pair:
                extra = f"{LETTERS[side]} also applies {self.rows[side].op_type}"
                return (
                    Cause.COMPUTATION,
                    f"the computation changed: {extra}, which alters the value",
                )
        if not matching.has_same_op(pair):
            how = f"A uses {own} and B {theirs}" if own != theirs else "other ops lead up to it"
            is_returned = matching.pairs.is_outcome[pair] and self.rows[A].module
            what = "what the module returns differs; " if is_returned else ""
            return Cause.COMPUTATION, f"the computation changed: {what}{how}"
        if not matching.has_same_inputs(pair):
            if self._gap["not_finite"] and self._bad_cast():
                return None
            own, theirs = (
                ", ".join(stretch.row(p).name for p in stretch.operands(place)[:_MOST_NAMED])
                or "nothing that was recorded"
                for stretch, place in self._ends
            )
            return (
                Cause.COMPUTATION,
                f"the computation changed: it takes {own} in A, but {theirs} in B",
            )
        if found := self._changes():
            return Cause.ARGUMENT, f"an argument changed: {_listed(found)}"
        return None

    def out_of_range(self) -> Explanation | None:
        dtypes = [row.dtype for row in self.rows]
        for side in SIDES:
            row, other, letter = self.rows[side], self.rows[1 - side], LETTERS[side]
            limits, peak = precision_of(row.dtype), other.field("max_abs")
            is_narrower = limits.largest < precision_of(other.dtype).largest
            if self._gap["not_finite"] and _bad(row) > _bad(other):
                cast = self._bad_cast()
                is_too_large = is_narrower and peak is not None and peak > limits.largest / 2
                is_computed = self._has_ops and not self._ends[side][0].is_leaf(self._ends[side][1])
                is_total = is_computed and not self._kinds & PARTIAL and not row.nan
                if not (cast or is_too_large or is_total):
                    continue
                self.side, dtype = side, cast.dtype if cast else row.dtype
                if cast:
                    what, peak = f"an input overflowed when it was cast to {dtype}", None
                else:
                    what = f"it overflowed {dtype or 'its dtype'}"
                there = (
                    f"; in {LETTERS[1 - side]} it reaches {peak:.4g}"
                    if is_too_large and peak
                    else ""
                )
                limit = f"{precision_of(dtype).largest:,.6g}"
                return Cause.OVERFLOW, f"in {letter} {what}, whose largest number is {limit}{there}"
            if (
                dtypes[A] != dtypes[B]
                and precision_of(other.dtype).tiniest < self._gap["rms"] < limits.tiniest
            ):
                self.side = side
                size = f"its elements are about {self._gap['rms']:.2g}"
                return Cause.UNDERFLOW, (
                    f"in {letter} it underflowed {row.dtype}, which loses digits below "
                    f"{limits.tiniest:.2g}; {size}"
                )
        return None

    def unedited(self) -> Explanation:
        counts = self._bad_counts()
        if self._is_random():
            return Cause.RANDOM, "a random op drew other numbers from equal inputs; check the seeds"
        if self._matching.standings[self._pair] == Standing.SWAMPED:
            return (
                Cause.PRECISION,
                "precision was lost: rounding errors have grown as large as the value",
            )
        if self._gap["not_finite"]:
            self.side = B if _bad(self.rows[B]) > _bad(self.rows[A]) else A
            return Cause.NOT_FINITE, f"NaN or Inf differ{counts or ' in their places'}"
        signs = " in their signs" if self._gap["basis"] == Basis.COUNTS else ""
        if not self._has_ops or any(is_watch(row.op_type or "") for row in self.rows):
            return Cause.VALUES, f"the values differ{signs}"
        if any(stretch.takes_unseen(place) for stretch, place in self._ends) or any(
            self._matching.standings[each] == Standing.UNKNOWN
            for each in self._matching.input_pairs(self._pair)
        ):
            return Cause.VALUES, (
                f"its values differ{signs}, so either the op or the inputs differ; not all of "
                "those could be compared"
            )
        return (
            Cause.COMPUTATION,
            "the computation changed: its inputs agree, but its output does not",
        )

    def _changes(self) -> list[Change]:
        """Those that were recorded with the execution, or else the attributes in the graph."""
        own, theirs = self.rows
        if own.part.format != theirs.part.format or own.op_type != theirs.op_type:
            return []
        found = changes(_arguments(own), _arguments(theirs), ARGUMENT_RTOL)
        return [change for change in found if not change.name.startswith("seed")]

    def _is_random(self) -> bool:
        return Kind.RANDOM in self._kinds or bool(self.rows[A].arguments.get("dropout_p"))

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
    is_bad = row.health is not None and row.part.table.at("health", row.index) == Health.BAD
    return max(sum(count or 0 for count in (row.nan, row.neg_inf, row.pos_inf)), int(is_bad))


def _arguments(row: Row) -> dict[str, Any]:
    return row.arguments or row.part.backing.attributes(row.part, row.op)


def _listed(found: list[Change]) -> str:
    def spelled(value: object) -> str:
        return "not given" if value is None else str(value)

    return "; ".join(
        f"{name} is {spelled(a)} in A, {spelled(b)} in B" for name, a, b in found[:_MOST_NAMED]
    )
