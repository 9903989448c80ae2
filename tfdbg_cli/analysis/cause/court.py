"""Judges each place where NaN or Inf was born, by what became of it."""

from __future__ import annotations

import itertools
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from tfdbg_cli.analysis.cause.blame import Damage, Ending, Ledger
from tfdbg_cli.analysis.cause.elements import Elements
from tfdbg_cli.analysis.cause.fates import Fate, Way
from tfdbg_cli.analysis.cause.gradients import Gradients
from tfdbg_cli.analysis.cause.investigation import Investigation
from tfdbg_cli.analysis.cause.reasons import explain
from tfdbg_cli.analysis.cause.taints import NEG_INF, VAGUE, Taint
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import MOVES, PARTIAL, SELECTS, TAKES_MASKS, Kind, scratch_slots
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import Health, Role

# A loss scale of 65,536 that halves at every skipped step has fallen below 1 by then.
MOST_SKIPPED_STEPS = 20
_ROWS_AFTER_A_FAULT = 2000  # How far to look for causes independent of the first.
_LONGEST_CONDITION = 16  # Ops between a test and the select that it decides.
_ABSORBED = {
    **dict.fromkeys(TAKES_MASKS, "it serves as a mask, absorbed by {op}"),
    **dict.fromkeys(SELECTS, "{op} never selects it"),
}


class Severity(IntEnum):
    HARMLESS = 0
    WARNING = 1
    CAUSE = 2


class Judgement(NamedTuple):
    origin: Taint
    severity: Severity
    outcome: str = ""  # What became of it, in words.
    ending: Node | None = None  # The op that hid or absorbed it.
    damage: Damage | None = None


class Court:
    def __init__(self, part: Part) -> None:
        self.case = case = Investigation(part)
        self._flow, self._table, self._ledger = case.flow, part.table, Ledger(case)
        self._gradients = part.derived(Gradients)
        self.is_complete = True

    @cached_property
    def judgements(self) -> list[Judgement]:
        """In the order of their rows."""
        ledger, allowance = self._ledger, None
        for rows in self.case.distinct_stretches():
            blamed = ledger.blame(ledger.enter(rows))
            if allowance is not None:
                allowance -= len(rows)
            elif not all(map(self._is_skipped, blamed, blamed.values())):
                allowance = _ROWS_AFTER_A_FAULT
            if allowance is not None and allowance < 0:
                self.is_complete = False
                break
        damage = list(filter(ledger.is_damage, ledger.kept))
        blamed = ledger.blame(damage)
        near_damage = {origin for taint, _ in damage for origin in taint.origins}
        judged = (self._judge(o, blamed.get(o, []), o in near_damage) for o in ledger.origins)
        found = sorted(filter(None, judged), key=lambda judgement: judgement.origin.node.row)
        if all(one.severity is not Severity.CAUSE for one in found):
            return found
        # One that was lost from sight among many others may have done as much damage as they.
        known = [j for j in found if j.severity is Severity.CAUSE or not j.origin.is_crowded_out]
        self.is_complete &= len(known) == len(found)
        return known

    def judge_origins_of(self, row: int) -> list[Judgement]:
        """As the same ops were judged over the whole part, but with this row as their damage."""
        gravest_last = sorted(self.judgements, key=lambda judgement: judgement.severity)
        by_tensor = {judgement.origin.node.tensor: judgement for judgement in gravest_last}
        self.case.trace_up_to(row)
        judgements = []
        for taint in self.case.taints[row]:
            suspects, is_sure = self._ledger.suspects(taint)
            damage = Damage(taint, Fate(Way.CONSUMED, taint.node), is_sure)
            for origin in suspects:
                known = by_tensor.get(origin.node.tensor, Judgement(origin, Severity.CAUSE))
                judgements.append(known._replace(origin=origin, damage=damage))
        return judgements

    def _judge(self, origin: Taint, damage: list[Damage], is_near_damage: bool) -> Judgement | None:
        """None for an origin that is not worth a word."""
        if self._is_skipped(origin, damage):
            return self._judge_skipped(origin)
        if damage:
            return Judgement(origin, Severity.CAUSE, damage=min(damage, key=self._telling_first))
        is_raw_data = origin.kind in MOVES and self.case.calls.scopes.is_in_pipeline(origin.node)
        if origin.is_fallback or is_raw_data:  # That data is judged if it leaves its pipeline.
            return None
        if origin.kind is Kind.UNINITIALIZED:
            outcome = "uninitialized memory, overwritten before it is read"
            return Judgement(origin, Severity.HARMLESS, outcome)
        if origin.is_given and not self._may_be_hidden_overflow(origin):
            return self._judge_given(origin)
        if is_near_damage and not self._ledger.is_habit(origin):
            outcome = "it may add to the damage, but the dump cannot tell"
            return Judgement(origin, Severity.WARNING, outcome)
        return None if is_near_damage else self._judge_contained(origin)

    def _may_be_hidden_overflow(self, origin: Taint) -> bool:
        """Arithmetic with an unrecorded operand passes for a mask only if it is used as one."""
        taken = (
            self._absorption(origin) if origin.kind not in MOVES and origin.feeds.unseen else None
        )
        if taken is None or taken.fate.way is Way.COMPARED:
            return False
        return self._flow.kind(taken.fate.node) not in TAKES_MASKS | SELECTS

    def _telling_first(self, damage: Damage) -> tuple[int, ...]:
        """The loss says more than the weights do, and they more than an optimizer's moments."""
        node, fact = damage.taint.node, self._flow.fact
        is_moment = fact("role", node) == Role.STATE and (
            self._flow.graph.tensor_variables[node.tensor]
            not in self._flow.op_name(node).split("/")
        )
        return not damage.is_sure, fact("step", node), fact("ndim", node) != 0, is_moment

    def _judge_given(self, origin: Taint) -> Judgement:
        if taken := self._absorption(origin):
            return self._ended(origin, Severity.HARMLESS, "a mask, absorbed by {op}", taken)
        if any(origin in kept.origins and kept.is_mask_like for kept, _ in self._ledger.kept):
            outcome = "it looks like a mask, but is kept and never absorbed"
            return Judgement(origin, Severity.WARNING, outcome)
        return Judgement(origin, Severity.HARMLESS, "an infinite constant that spoils nothing")

    def _judge_contained(self, origin: Taint) -> Judgement:
        ledger = self._ledger
        if hider := self._replacement(origin) or self._concealment(origin):
            outcome = "{op} hides it: the result is finite, but it was changed"
            return self._ended(origin, Severity.WARNING, outcome, hider)
        if test := ledger.ending(origin, Way.TESTED):
            outcome = "the program tests for it with {op}, and goes no further with it"
            return self._ended(origin, Severity.WARNING, outcome, test)
        if ledger.ending(origin, Way.SPARE) and not self._is_routine_in_gradients(origin):
            outcome = "it reaches only a gradient that is not applied"
            return Judgement(origin, Severity.WARNING, outcome)
        if taken := self._absorption(origin):
            outcome = _ABSORBED.get(self._flow.kind(taken.fate.node), "{op} leaves it out")
            return self._ended(origin, Severity.HARMLESS, outcome, taken)
        if ledger.ending(origin, Way.PASSED_UNSEEN) and origin.kind not in PARTIAL | MOVES:
            outcome = "no recorded op takes it, but a nested function may hide it"
            return Judgement(origin, Severity.WARNING, outcome)
        return Judgement(origin, Severity.HARMLESS, "nothing comes of it")

    def _is_routine_in_gradients(self, origin: Taint) -> bool:
        """A mask times 0, or an overflow under loss scaling."""
        return origin.kind not in PARTIAL and self._gradients.is_backward(origin.node)

    def _ended(self, origin: Taint, severity: Severity, outcome: str, end: Ending) -> Judgement:
        node = end.fate.node
        return Judgement(origin, severity, outcome.format(op=self._flow.op_type(node)), node)

    def _absorption(self, origin: Taint) -> Ending | None:
        """The most telling of the ops that took it and did not pass it on."""

        def rank(end: Ending) -> tuple[bool, ...]:
            way, node, is_guess = end.fate
            is_meant = self._flow.kind(node) in TAKES_MASKS | SELECTS
            return self._gradients.is_backward(node), not is_meant, is_guess, way is Way.COMPARED

        endings = self._ledger.endings[origin]
        taken = (end for end in endings if end.fate.way in (Way.CONSUMED, Way.COMPARED))
        return min(taken, key=rank, default=None)

    def _replacement(self, origin: Taint) -> Ending | None:
        """A select that replaces a value because it is not finite."""
        endings = self._ledger.endings[origin]
        tests = {fate.node.tensor for _, fate in endings if fate.way in (Way.TESTED, Way.COMPARED)}
        for end in endings if tests else ():
            if end.fate.way is Way.CONSUMED and self._flow.kind(end.fate.node) in SELECTS:
                near = self.case.calls.ancestors(end.fate.node, self._is_part_of_condition)
                if any(n.tensor in tests for n in itertools.islice(near, _LONGEST_CONDITION)):
                    return end
        return None

    def _is_part_of_condition(self, node: Node) -> bool:
        return self._flow.kind(node) in (Kind.COMPARE, Kind.COPY)

    def _concealment(self, origin: Taint) -> Ending | None:
        """An op that made something finite of it, other than by choosing or as of a mask."""
        for end in self._ledger.endings[origin]:
            taint, (way, node, is_guess) = end
            kind = self._flow.kind(node)
            is_as_mask = taint.is_mask_like and (is_guess or way is Way.COMPARED)
            if kind in TAKES_MASKS and taint.flavour in (NEG_INF, VAGUE):
                is_as_mask = taint.is_mask_like or origin.kind in (Kind.CAST, Kind.ADD)
            # What an op saves for its own backward pass may hold logarithms of 0, or garbage.
            slot = self._flow.slot(origin.node)
            is_scratch = slot in scratch_slots(self._flow.op_type(origin.node))
            is_saved = is_scratch or (origin.flavour == NEG_INF and slot > 0)
            is_discarded = (origin.kind in PARTIAL or is_saved) and self._gradients.is_backward(
                node
            )
            is_computed = way is Way.CONSUMED and kind not in MOVES and not self._flow.is_bad(node)
            if (is_computed or way is Way.COMPARED) and not (is_as_mask or is_discarded):
                return end
        return None

    def _is_skipped(self, origin: Taint, damage: list[Damage]) -> bool:
        """Under loss scaling, gradients overflow on purpose, and that step's update is skipped."""
        return (
            self._ledger.ending(origin, Way.TESTED) is not None
            and self._gradients.is_backward(origin.node)
            and not any(one.fate.way is Way.STORED for one in damage)
            and not self._replacement(origin)
        )

    def _judge_skipped(self, origin: Taint) -> Judgement:
        test = next(end for end in self._ledger.endings[origin] if end.fate.way is Way.TESTED)
        rows = self.case.part.rows_of(origin.node.tensor)
        steps, is_bad = self._table["step"][rows], self._table["health"][rows] == Health.BAD
        last_clean = max(set(steps.tolist()) - set(steps[is_bad].tolist()), default=-1)
        stuck_for = len(set(steps[steps > last_clean].tolist()))
        is_scaling = origin.kind not in PARTIAL or self._is_overflow(origin)
        if stuck_for >= (MOST_SKIPPED_STEPS if is_scaling else 1):
            outcome = "every update is skipped, however far the loss scale falls"
            return Judgement(origin, Severity.CAUSE, outcome, damage=Damage(*test, is_sure=True))
        if is_scaling:
            outcome = "loss scaling overflows on purpose, and skips the update"
            return self._ended(origin, Severity.HARMLESS, outcome, test)
        return self._ended(origin, Severity.WARNING, "the update was skipped", test)

    def _is_overflow(self, origin: Taint) -> bool:
        scene = self.case.part.derived(Elements).scene(origin)
        return explain(origin, self._flow.row(origin.node), scene).is_overflow
