"""Which origins are to blame for the NaN and Inf that reached a result or a variable."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from tfdbg_cli.analysis.cause.fates import Fate, Way
from tfdbg_cli.analysis.cause.investigation import Investigation
from tfdbg_cli.analysis.cause.taints import NAN, NEG_INF, VAGUE, Taint, Trust
from tfdbg_cli.analysis.op_kinds import CHOOSES, MOVES, PARTIAL, SELECTS, Kind
from tfdbg_cli.model.table import Role

_KEEP_AN_INFINITY = (Kind.COPY, Kind.REARRANGE, Kind.CAST, Kind.BOUNDED)


class Ending(NamedTuple):
    """Where some of an origin's values stopped."""

    taint: Taint
    fate: Fate


class Damage(NamedTuple):
    taint: Taint
    fate: Fate
    is_sure: bool  # Whether no other op could as well be to blame.


class Suspicion(IntEnum):
    """Of the origins that may have led to some damage, the most suspect take the blame."""

    MASK = 0  # An Inf that the program supplied.
    HABIT = 1  # Its op does the same in steps that come out well, or a select drops some of it.
    GUARDED = 2  # It goes straight into a select, which is there to drop it.
    FALLBACK = 3  # The first op past a gap in the dump.
    RAW = 4  # Data that came in non-finite, and may not be the value that was passed on.
    SUSPECT = 5
    PROVEN = 6


class Ledger:
    """What became of each origin."""

    def __init__(self, case: Investigation) -> None:
        self._case, self._flow = case, case.flow
        self.endings = defaultdict[Taint, list[Ending]](list)
        self.origins: dict[Taint, None] = {}
        self.kept: list[Ending] = []  # In a result or a variable.
        self._habits: set[str] = set()  # Op names.

    def enter(self, rows: list[int]) -> list[Ending]:
        """Enter the fates of one step's rows, and give those that are damage."""
        already, born = len(self.kept), []
        for row in rows:
            for taint in self._case.taints[row]:
                born += [taint] * (taint in taint.origins)
                self._enter_fates(taint, self._case.fates[row])
        self.origins |= dict.fromkeys(born)
        damage = list(filter(self.is_damage, self.kept[already:]))
        if not damage:
            self._habits.update(self._flow.op_name(origin.node) for origin in born)
        return damage

    def _enter_fates(self, taint: Taint, fates: list[Fate]) -> None:
        if any(fate.is_guess and self._flow.is_bad(fate.node) for fate in fates):
            fates = [fate for fate in fates if not fate.is_guess or fate.way is not Way.CONSUMED]
        for fate in fates:
            if fate.way in (Way.STORED, Way.RETURNED):
                is_let_off = fate.is_guess and taint.is_only_given
                if not (is_let_off or self._is_left_over_filler(taint, fate)):
                    self.kept.append(Ending(taint, fate))
            elif fate.way is not Way.STASHED:
                for origin in self._stopped_by(taint, fate):
                    self.endings[origin].append(Ending(taint, fate))

    def _stopped_by(self, taint: Taint, fate: Fate) -> Iterator[Taint]:
        heirs: list[Taint] | None = []
        # A log-softmax takes a mask in, though it also shows it in its result.
        takes_it_in = self._flow.kind(fate.node) is Kind.SOFTMAX and taint.flavour == NEG_INF
        if fate.way is Way.CONSUMED and self._flow.is_bad(fate.node) and not takes_it_in:
            heirs = self._case.taints.get(fate.node.row)  # None if it lies in a later step.
        for origin, trust in taint.origins.items() if heirs is not None else ():
            is_traced = trust > Trust.GUESSED or taint.is_mask_like
            if is_traced and not any(origin in heir.origins for heir in heirs or ()):
                yield origin

    def ending(self, origin: Taint, *ways: Way) -> Ending | None:
        return next((end for end in self.endings[origin] if end.fate.way in ways), None)

    def is_damage(self, kept: Ending) -> bool:
        """A mask may be returned or stored. A loss or a weight that it reaches is spoilt."""
        taint, fate = kept
        if not (taint.is_mask_like and all(map(self._is_used_as_meant, taint.roots))):
            return True
        while taint.kind in MOVES - CHOOSES and len(taint.parents) == 1:
            (taint,) = taint.parents
        is_a_number = self._flow.fact("size", taint.node) == 1 and bool(taint.parents)
        return is_a_number or self._flow.kind(fate.node) is Kind.UPDATE

    def _is_left_over_filler(self, taint: Taint, fate: Fate) -> bool:
        """Eager code starts a best score at Inf, or a buffer at NaN. Neither is its result."""
        flow, node = self._flow, fate.node
        is_marked = not node.is_recorded or flow.fact("role", node) != Role.NONE
        if fate.way is not Way.RETURNED or is_marked or not flow.names_its_edges(node):
            return False
        origin = taint
        passing = (Kind.PICK,) if taint.flavour == NAN else _KEEP_AN_INFINITY
        while origin.kind in passing and len(origin.parents) == 1 and not origin.is_born:
            (origin,) = origin.parents
        if taint.flavour == NAN:  # A part of the buffer, which is about to be filled.
            return origin is not taint and origin.kind is Kind.CONSTANT
        is_written = origin.kind in (Kind.CONSTANT, Kind.INPUT) and origin.is_given
        return is_written and flow.fact("size", origin.node) == 1

    def _is_used_as_meant(self, origin: Taint) -> bool:
        if origin.flavour == NEG_INF and origin.is_literal:
            return True
        fates = (fate for _, fate in self.endings[origin])
        takers = {self._flow.kind(f.node) for f in fates if f.way in (Way.CONSUMED, Way.COMPARED)}
        if origin.flavour == VAGUE:  # It may be NaN, which a select drops just as well.
            takers -= SELECTS
        return origin.is_given and bool(takers)

    def blame(self, damage: list[Ending]) -> dict[Taint, list[Damage]]:
        """An origin that is merely suspected is let off where another is known to be at fault."""
        suspects = [self.suspects(taint) for taint, _ in damage]
        culprits = {origin for some, is_sure in suspects if is_sure for origin in some}
        blamed = defaultdict[Taint, list[Damage]](list)
        for (taint, fate), (some, is_sure) in zip(damage, suspects, strict=True):
            if is_sure or culprits.isdisjoint(taint.origins):
                for origin in some:
                    blamed[origin].append(Damage(taint, fate, is_sure and not fate.is_guess))
        return blamed

    def suspects(self, taint: Taint) -> tuple[list[Taint], bool]:
        """The most suspect of its origins, and whether they are surely to blame."""
        levels = {origin: self._suspicion(origin, t) for origin, t in taint.origins.items()}
        highest = max(levels.values())
        some = [origin for origin, level in levels.items() if level == highest]
        ops = {self._flow.op_name(origin.node) for origin in some}
        return some, highest is Suspicion.PROVEN or len(ops) == 1

    def is_habit(self, origin: Taint) -> bool:
        return self._flow.op_name(origin.node) in self._habits

    def _is_thinned(self, origin: Taint) -> bool:
        """Whether the counts show that an op which took it left some of it out."""
        count = self._flow.fact(origin.flavour, origin.node) if origin.flavour != VAGUE else 0
        takers = (fate.node for fate in self._case.fates[origin.node.row] if count)
        return any(0 < self._flow.fact(origin.flavour, taker) < count for taker in takers)

    def _suspicion(self, origin: Taint, trust: Trust) -> Suspicion:
        # A flag cannot tell a mask that was fed in from bad data.
        may_be_data = origin.flavour == VAGUE and not origin.is_literal
        if origin.is_given and not may_be_data:
            return Suspicion.MASK
        is_proven = trust is Trust.SURE and not (origin.is_given or origin.is_fallback)
        if is_proven:
            return Suspicion.PROVEN
        if self.is_habit(origin):
            return Suspicion.HABIT
        is_in_doubt = trust is Trust.POSSIBLE and origin.kind in PARTIAL
        if is_in_doubt and self._case.goes_only_to_selects(origin):
            return Suspicion.HABIT if self._is_thinned(origin) else Suspicion.GUARDED
        if origin.is_fallback:
            return Suspicion.FALLBACK
        is_raw = origin.kind in MOVES and trust is Trust.GUESSED
        return Suspicion.RAW if is_raw else Suspicion.SUSPECT
