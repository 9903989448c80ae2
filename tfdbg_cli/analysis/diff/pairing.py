"""Which tensor of one step faces which of the other.

Names settle it where they can. Where a counter in a name may have shifted, a tensor goes to the
nearby one that has the same ancestors, arguments, shape and line of source.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.diff.arguments import ARGUMENT_RTOL, changes
from tfdbg_cli.analysis.diff.stretch import Stretch
from tfdbg_cli.analysis.op_kinds import Kind
from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import UNKNOWN, occurrences

NONE = -1
Agree = Callable[[int, int], bool]  # Whether the values at a place in A and one in B do.

_WINDOW = 8  # Candidates on either side of the expected place.
_MOST_ANCESTORS = 48


def pair(a: Stretch, b: Stretch, agree: Agree, *, trust_counters: bool) -> Array:
    """For each place in A, its partner's place in B, or NONE.

    To `trust_counters` is to pair a family in order if it is equally large in both runs.
    """
    partners, spares = _by_names(a, b, trust_counters)
    if a.labels.has_ops and b.labels.has_ops and np.count_nonzero(partners != NONE) < len(b):
        _Search(a, b, partners, agree).run()
        is_left = (partners == NONE) & ~np.isin(spares, partners)
        partners[is_left] = spares[is_left]
    return partners


def _by_names(a: Stretch, b: Stretch, trust_counters: bool) -> tuple[Array, Array]:
    """The partners that names settle, and those to fall back on if no search finds better."""
    families_a, families_b = a.labels.families[a.tensors], b.labels.families[b.tensors]
    by_name = _in_order(a.labels.names[a.tensors], b.labels.names[b.tensors])
    by_family = _in_order(families_a, families_b)
    count_a, count_b, named = (
        np.bincount(some, minlength=families_a.max() + 1).astype(np.int32)[families_a]
        for some in (families_a, families_b, families_a[by_name != NONE])
    )
    is_fixed, is_even = a.labels.is_fixed[a.tensors], count_a == count_b
    even = np.where(named == count_a, by_name, by_family)
    is_as_large = a.column("size") == b.column("size")[even]
    partners = np.where(is_even & (trust_counters | (count_a == 1) & is_as_large), even, NONE)
    # Equal keys from files of other names, or a file against the first execution of an op.
    is_anonymous = (named == 0) & (is_even | (a.labels.has_ops != b.labels.has_ops))
    partners = np.where(is_fixed, np.where(is_anonymous, by_family, by_name), partners)
    return partners, np.where(is_even & is_as_large & ~is_fixed, even, NONE)


def inverse(partners: Array, count: int) -> Array:
    backwards, paired = np.full(count, NONE, np.int32), np.flatnonzero(partners != NONE)
    backwards[partners[paired]] = paired
    return backwards


def _in_order(codes_a: Array, codes_b: Array) -> Array:
    """Pairs the first of each code with the first, the second with the second, and so on."""
    counts = np.bincount(codes_b, minlength=codes_a.max() + 1)
    turns, firsts = occurrences(codes_a, codes_a * 0), (counts.cumsum() - counts).astype(np.int32)
    in_b = np.argsort(codes_b, kind="stable").take(firsts[codes_a] + turns, mode="clip")
    return np.where(turns < counts[codes_a], in_b, NONE).astype(np.int32)


class _Likeness(NamedTuple):
    """Compared in this order."""

    ancestry: float  # The share of their nearest paired ancestors that they have in common.
    arguments: bool
    shape: bool
    line: bool

    @property
    def is_perfect(self) -> bool:
        return self.ancestry == 1 and self.arguments and self.shape and self.line


class _Index:
    """Some places, by a number that each place has."""

    def __init__(self, places: Array, keys: Array) -> None:
        places = places[np.argsort(keys[places], kind="stable")]
        self._places, self._keys = places.astype(np.int32).data, keys[places].data

    def near(self, key: int, place: int) -> list[int]:
        """Those from the place on come first."""
        start, stop = bisect.bisect_left(self._keys, key), bisect.bisect_right(self._keys, key)
        places = self._places[start:stop]
        at = bisect.bisect_left(places, place)
        return [*places[at : at + _WINDOW], *places[max(at - _WINDOW, 0) : at][::-1]]


class _Facts:
    """Of each place in one run. The search reads them one by one, so they are memoryviews."""

    def __init__(self, side: Stretch, partners: Array) -> None:
        graph, labels, tensors = side.part.graph, side.labels, side.tensors
        self.free, families = np.flatnonzero(partners == NONE), labels.families[tensors]
        self.partner, self.family, self.kind = partners.data, families.data, side.kinds.data
        self.size, self.arguments = side.column("size").data, side.column("arguments").data
        self.stack = graph.op_stacks.array[graph.tensor_ops[tensors]].data
        self.is_fixed, self.is_source = (
            labels.is_fixed[tensors].data,
            labels.is_source[tensors].data,
        )
        self.operands, self.kin = side.all_operands, _Index(self.free, families)
        self.line = cache(partial(_line_of, side.part, cache(side.part.source_lines)))


class _Search:
    """Fills in the partners that names left open."""

    def __init__(self, a: Stretch, b: Stretch, partners: Array, agree: Agree) -> None:
        self._a, self._b, self._agree = a, b, agree
        self._own, self._theirs = _Facts(a, partners), _Facts(b, inverse(partners, len(b)))
        free, operands = self._theirs.free, b.all_operands
        self._type_codes = {name: code for code, name in enumerate(b.part.graph.op_types.distinct)}
        self._by_type = _Index(free, b.labels.op_types[b.tensors])
        sums = np.bincount(operands.owners, operands.targets, len(b)).astype(np.int64)
        self._by_inputs = _Index(free, sums * len(Kind) + b.kinds)
        families = max(side.labels.families.max() for side in (a, b)) + 1
        open_families = a.labels.families[a.tensors[self._own.free]]
        self._waiting = np.bincount(open_families, minlength=families).data  # In A, by family.
        self._equal_arguments: dict[tuple[int, int], bool] = {}

    def run(self) -> None:
        own, expected = self._own, 0
        of_a, of_b = own.partner, self._theirs.partner
        for place, partner in enumerate(of_a):
            if partner == NONE:
                self._waiting[own.family[place]] -= 1
                partner = (
                    expected if self._is_twin(place, expected) else self._find(place, expected)
                )
                if partner != NONE:
                    of_a[place], of_b[partner] = partner, place
            if partner != NONE and not own.is_source[place]:
                expected = partner + 1

    def _is_twin(self, place: int, other: int) -> bool:
        """Nearly everywhere, the next row of B is in every way that of A."""
        own, theirs = self._own, self._theirs
        if other == len(theirs.partner) or theirs.partner[other] != NONE or own.is_fixed[place]:
            return False
        operands = theirs.operands[other]
        return (
            own.family[place] == theirs.family[other]
            and own.size[place] == theirs.size[other]
            and [own.partner[operand] for operand in own.operands[place]] == operands != []
            and own.line(own.stack[place]) == theirs.line(theirs.stack[other])
            and self._has_same_arguments(place, other)
        )

    def _find(self, place: int, expected: int) -> int:
        progress.checkpoint()
        fed_alike = self._fed_alike(place, expected)
        partner = self._in_family(place, expected, fed_alike)
        return self._renamed(place, expected, fed_alike) if partner == NONE else partner

    def _in_family(self, place: int, expected: int, fed_alike: list[int]) -> int:
        own, theirs = self._own, self._theirs
        family, likenesses = own.family[place], {}
        if own.is_fixed[place]:
            return NONE
        for other in fed_alike + theirs.kin.near(family, expected):
            if theirs.partner[other] == NONE and theirs.family[other] == family:
                likeness = self._likeness(place, other)
                if likeness.is_perfect:
                    return other
                if likeness.shape or other in fed_alike:
                    likenesses[other] = likeness
        ranked = sorted(likenesses, key=likenesses.__getitem__, reverse=True)
        best = next(iter(ranked), NONE)
        if len(ranked) > 1 and 0 < likenesses[best].ancestry < 1:
            # Behind a fused op, the results all have the same ancestors. Only the values tell.
            related = (other for other in ranked if likenesses[other].ancestry)
            best = next((other for other in related if self._agree(place, other)), best)
        if best == NONE or likenesses[best].ancestry < (1 if self._a.is_copy(place) else 0.01):
            return NONE
        rivals = (rival for rival in own.kin.near(family, place + 1) if rival > place)
        is_outdone = any(self._likeness(rival, best) > likenesses[best] for rival in rivals)
        return NONE if is_outdone else best

    def _renamed(self, place: int, expected: int, fed_alike: list[int]) -> int:
        """An op of the same kind under any name, if it has the very same inputs."""
        a, b = self._a, self._b
        if a.kind(place) is Kind.CONSTANT:
            return NONE  # Too many are equal. The op that takes it tells which is meant.
        op_type = self._type_codes.get(a.op_type(place), NONE)
        for other in fed_alike + self._by_type.near(op_type, expected):
            if self._theirs.partner[other] != NONE or self._waiting[self._theirs.family[other]]:
                continue
            is_same_op = a.op_type(place) == b.op_type(other)
            if (is_same_op or a.kind(place) is not Kind.OTHER) and a.slot(place) == b.slot(other):
                likeness = self._likeness(place, other)
                if likeness.ancestry == 1 and likeness.shape:
                    return other
        return NONE

    def _fed_alike(self, place: int, expected: int) -> list[int]:
        """Ops of the same kind whose operands are the partners of this one's."""
        operands = [self._own.partner[operand] for operand in self._own.operands[place]]
        near = self._by_inputs.near(sum(operands) * len(Kind) + self._own.kind[place], expected)
        return [other for other in near if self._theirs.operands[other] == operands]

    def _likeness(self, place: int, other: int) -> _Likeness:
        own, theirs = self._own, self._theirs
        sizes = own.size[place], theirs.size[other]
        is_as_large = sizes[0] == sizes[1] or UNKNOWN in sizes
        in_a = paired_ancestors(self._a, place, own.partner)
        in_b = {
            theirs.partner[source] for source in paired_ancestors(self._b, other, theirs.partner)
        }
        if in_a or in_b:
            ancestry = len(in_a & in_b) / len(in_a | in_b)
        else:  # Where there are no inputs to go by, the value itself tells.
            ancestry = 1 if is_as_large and self._agree(place, other) else 0.5
        has_same_line = own.line(own.stack[place]) == theirs.line(theirs.stack[other])
        return _Likeness(
            ancestry, self._has_same_arguments(place, other), is_as_large, has_same_line
        )

    def _has_same_arguments(self, place: int, other: int) -> bool:
        codes = self._own.arguments[place], self._theirs.arguments[other]
        if codes not in self._equal_arguments:
            own, theirs = self._a.row(place).arguments, self._b.row(other).arguments
            self._equal_arguments[codes] = not changes(own, theirs, ARGUMENT_RTOL)
        return self._equal_arguments[codes]


def paired_ancestors(side: Stretch, place: int, partners: Sequence[int]) -> set[int]:
    """The nearest ones."""
    found, seen, waiting = set(), set[int](), side.all_operands[place]
    while waiting and len(seen) < _MOST_ANCESTORS:
        if (source := waiting.pop()) not in seen:
            seen.add(source)
            if partners[source] != NONE:
                found.add(source)
            else:
                waiting += side.all_operands[source]
    return found


def _line_of(part: Part, read: Callable[[str], list[str] | None], stack: int) -> str:
    """The text, since the numbers of lines change with every edit above them."""
    frame = part.source.user_frame(stack)
    lines = (read(frame.file) or [])[frame.line - 1 : frame.line] if frame else []
    return "".join(lines).strip()
