"""Which tensor of one step faces which of the other.

Names settle it where they can. Where a counter in a name may have shifted, a tensor goes to the
nearby one that has the same ancestors, arguments, shape and line of source.
"""

from __future__ import annotations

import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.diff.arguments import changes
from tfdbg_cli.analysis.diff.stretch import Stretch
from tfdbg_cli.analysis.op_kinds import Kind
from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import occurrences

NONE = -1
Agree = Callable[[int, int], bool]  # Whether the values at a place in A and one in B do.

_WINDOW = 8  # Candidates on either side of the expected place.
_MOST_ANCESTORS = 48


def pair(a: Stretch, b: Stretch, agree: Agree, *, trust_counters: bool) -> Array:
    """For each place in A, its partner's place in B, or NONE."""
    families_a, families_b = a.labels.families[a.tensors], b.labels.families[b.tensors]
    by_name = _in_order(a.labels.names[a.tensors], b.labels.names[b.tensors])
    by_family = _in_order(families_a, families_b)
    codes, families = np.unique(np.concatenate([families_a, families_b]), return_inverse=True)
    own = families[: len(a)]
    count_a, count_b, named = (
        np.bincount(some, minlength=len(codes))[own]
        for some in (own, families[len(a) :], own[by_name != NONE])
    )
    is_fixed, is_even = a.labels.is_fixed[a.tensors], count_a == count_b
    even = np.where(named == count_a, by_name, by_family)
    is_as_large = a.column("size") == b.column("size")[even]
    partners = np.where(is_even & (trust_counters | (count_a == 1) & is_as_large), even, NONE)
    # Equal keys from files of other names, or a file against the first execution of an op.
    is_anonymous = (named == 0) & (is_even | (a.labels.has_ops != b.labels.has_ops))
    partners = np.where(is_fixed, np.where(is_anonymous, by_family, by_name), partners)
    if a.labels.has_ops and b.labels.has_ops and np.count_nonzero(partners != NONE) < len(b):
        partners = _Search(a, b, partners, agree).run()
        spare = (partners == NONE) & is_even & is_as_large & ~is_fixed & ~np.isin(even, partners)
        partners[spare] = even[spare]
    return partners


def inverse(partners: Array, count: int) -> Array:
    backwards, paired = np.full(count, NONE), np.flatnonzero(partners != NONE)
    backwards[partners[paired]] = paired
    return backwards


def _in_order(codes_a: Array, codes_b: Array) -> Array:
    """Pairs the first of each code with the first, the second with the second, and so on."""
    keys = (codes << 32 | occurrences(codes, np.zeros(len(codes))) for codes in (codes_a, codes_b))
    _, in_a, in_b = np.intersect1d(*keys, assume_unique=True, return_indices=True)  # type: ignore[call-overload]
    partners = np.full(len(codes_a), NONE)
    partners[in_a] = in_b
    return partners


class _Likeness(NamedTuple):
    """Compared in this order."""

    ancestry: float  # The share of their nearest paired ancestors that they have in common.
    arguments: bool
    shape: bool
    line: bool

    @property
    def is_perfect(self) -> bool:
        return self.ancestry == 1 and self.arguments and self.shape and self.line


class _Groups:
    """The places that have no partner yet, by some key."""

    def __init__(self, places: Iterable[int], key: Callable[[int], Hashable]) -> None:
        self._places = defaultdict[Hashable, list[int]](list)
        for place in places:
            self._places[key(place)].append(place)

    def near(self, key: Hashable, place: int) -> list[int]:
        """Those from the place on come first."""
        places = self._places.get(key, [])
        at = bisect.bisect_left(places, place)
        return places[at : at + _WINDOW] + places[max(at - _WINDOW, 0) : at][::-1]


class _Search:
    def __init__(self, a: Stretch, b: Stretch, partners: Array, agree: Agree) -> None:
        self._a, self._b, self._agree = a, b, agree
        self._of_a: list[int] = partners.tolist()
        self._of_b: list[int] = inverse(partners, len(b)).tolist()
        self._family_a, self._family_b = (s.labels.families[s.tensors].tolist() for s in (a, b))
        free_a = [place for place, partner in enumerate(self._of_a) if partner == NONE]
        free_b = [place for place, partner in enumerate(self._of_b) if partner == NONE]
        self._kin_a = _Groups(free_a, self._family_a.__getitem__)
        self._kin_b = _Groups(free_b, self._family_b.__getitem__)
        self._by_type = _Groups(free_b, b.op_type)
        self._by_inputs = _Groups(free_b, lambda place: (b.kind(place), *b.operands(place)))
        self._waiting = Counter(self._family_a[place] for place in free_a)
        self._line = cache(_line_of)
        self._lines = cache(Part.source_lines)

    def run(self) -> Array:
        expected = 0
        for place in range(len(self._a)):
            if self._of_a[place] == NONE:
                progress.checkpoint()
                self._waiting[self._family_a[place]] -= 1
                partner = self._in_family(place, expected)
                partner = self._renamed(place, expected) if partner == NONE else partner
                if partner != NONE:
                    self._of_a[place], self._of_b[partner] = partner, place
            if self._of_a[place] != NONE and not self._a.labels.is_source[self._a.tensors[place]]:
                expected = self._of_a[place] + 1
        return np.array(self._of_a, np.int64)

    def _in_family(self, place: int, expected: int) -> int:
        family, likenesses = self._family_a[place], {}
        if self._a.labels.is_fixed[self._a.tensors[place]]:
            return NONE
        fed_alike = self._fed_alike(place, expected)
        for other in fed_alike + self._kin_b.near(family, expected):
            if self._of_b[other] == NONE and self._family_b[other] == family:
                likeness = self._likeness(place, other)
                if likeness.is_perfect:
                    return other
                if likeness.shape or other in fed_alike:
                    likenesses[other] = likeness
        best = max(likenesses, key=likenesses.__getitem__, default=NONE)
        if best == NONE or likenesses[best].ancestry < (1 if self._a.is_copy(place) else 0.01):
            return NONE
        rivals = (rival for rival in self._kin_a.near(family, place + 1) if rival > place)
        is_outdone = any(self._likeness(rival, best) > likenesses[best] for rival in rivals)
        return NONE if is_outdone else best

    def _renamed(self, place: int, expected: int) -> int:
        """An op of the same kind under any name, if it has the very same inputs."""
        a, b = self._a, self._b
        if a.kind(place) is Kind.CONSTANT:
            return NONE  # Too many are equal. The op that takes it tells which is meant.
        fed_alike = self._fed_alike(place, expected)
        for other in fed_alike + self._by_type.near(a.op_type(place), expected):
            if self._of_b[other] != NONE or self._waiting[self._family_b[other]]:
                continue
            is_same_op = a.op_type(place) == b.op_type(other)
            if (is_same_op or a.kind(place) is not Kind.OTHER) and a.slot(place) == b.slot(other):
                likeness = self._likeness(place, other)
                if likeness.ancestry == 1 and likeness.shape:
                    return other
        return NONE

    def _fed_alike(self, place: int, expected: int) -> list[int]:
        operands = [self._of_a[operand] for operand in self._a.operands(place)]
        return self._by_inputs.near((self._a.kind(place), *operands), expected)

    def _likeness(self, place: int, other: int) -> _Likeness:
        a, b = self._a, self._b
        size_a, size_b = a.at("size", place), b.at("size", other)
        is_as_large = size_a == size_b or min(size_a, size_b) < 0
        own = paired_ancestors(a, place, self._of_a)
        theirs = {self._of_b[source] for source in paired_ancestors(b, other, self._of_b)}
        if own or theirs:
            ancestry = len(own & theirs) / len(own | theirs)
        else:  # Where there are no inputs to go by, the value itself tells.
            ancestry = 1 if is_as_large and self._agree(place, other) else 0.5
        lines = (self._line(self._lines, s.part, s.row(p).op) for s, p in ((a, place), (b, other)))
        is_changed = changes(a.row(place).arguments, b.row(other).arguments, rtol=1e-6)
        return _Likeness(ancestry, not is_changed, is_as_large, len(set(lines)) == 1)


def paired_ancestors(side: Stretch, place: int, partners: list[int]) -> set[int]:
    found, seen, waiting = set(), set[int](), list(side.operands(place))
    while waiting and len(seen) < _MOST_ANCESTORS:
        if (source := waiting.pop()) not in seen:
            seen.add(source)
            if partners[source] != NONE:
                found.add(source)
            else:
                waiting += side.operands(source)
    return found


def _line_of(read: Callable[[Part, str], list[str] | None], part: Part, op: int) -> str:
    """The text, since the numbers of lines change with every edit above them."""
    frame = part.source.user_frame(part.graph.op_stacks[op])
    lines = (read(part, frame.file) or [])[frame.line - 1 : frame.line] if frame else []
    return "".join(lines).strip()
