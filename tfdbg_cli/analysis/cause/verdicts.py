"""Judges each place where NaN or Inf was born, by what became of it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, cached_property
from typing import NamedTuple

from tfdbg_cli.analysis.cause.elements import origins_by_element, scene
from tfdbg_cli.analysis.cause.fates import Fate, Way
from tfdbg_cli.analysis.cause.gradients import is_backward
from tfdbg_cli.analysis.cause.investigation import Investigation
from tfdbg_cli.analysis.cause.lineage import NEG_INF, VAGUE, Taint, is_literal
from tfdbg_cli.analysis.cause.reasons import explain
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import MOVES, PARTIAL, Kind
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import Health

# A loss scale of 65,536 that halves at every skipped step has fallen below 1 by then.
MOST_SKIPPED_STEPS = 20
_ROWS_AFTER_A_FAULT = 4000  # How far to look for causes independent of the first.
_MOST_REFINED = 8  # Damaged rows whose elements are followed back.
_MASK_TAKERS = (Kind.SOFTMAX, Kind.CROSS_ENTROPY, Kind.EXP)


class Severity(IntEnum):
    HARMLESS = 0
    WARNING = 1
    CAUSE = 2


class Damage(NamedTuple):
    taint: Taint
    fate: Fate
    is_sure: bool


@dataclass
class Record:
    """What became of one origin."""

    damage: list[Damage] = field(default_factory=list)
    endings: list[tuple[Taint, Fate]] = field(default_factory=list)
    is_overshadowed: bool = False  # It may have reached damage that another surely did.

    def ending(self, *ways: Way) -> Fate | None:
        return next((fate for _, fate in self.endings if fate.way in ways), None)


class Judgement(NamedTuple):
    origin: Taint
    severity: Severity
    outcome: str  # What became of it, in words. Empty for a plain cause.
    damage: Damage | None = None
    ending: Node | None = None  # The op that hid or absorbed it.


class Court:
    def __init__(self, part: Part) -> None:
        self.case = case = Investigation(part)
        self._flow, self._table = case.flow, part.table
        self._records = defaultdict[Taint, Record](Record)
        self._refined = 0
        self.is_backward = cache(lambda tensor: is_backward(case.part, case.flow.op_of(tensor)))
        self.is_complete = True

    @cached_property
    def judgements(self) -> list[Judgement]:
        """In the order of their rows."""
        judged: dict[Taint, Judgement] = {}
        allowance = None
        for rows in self.case.distinct_stretches():
            judged |= {origin: self._judge(origin) for origin in self._hear(rows)}
            if allowance is not None and (allowance := allowance - len(rows)) < 0:
                self.is_complete = False
                break
            if allowance is None and any(j.severity is Severity.CAUSE for j in judged.values()):
                allowance = _ROWS_AFTER_A_FAULT
        return sorted(judged.values(), key=lambda judgement: judgement.origin.node.row)

    def judge_origins_of(self, row: int) -> list[Judgement]:
        """As the same ops were judged over the whole part, but with this row as their damage."""
        by_tensor = {
            j.origin.node.tensor: j for j in sorted(self.judgements, key=lambda j: j.severity)
        }
        self.case.trace_step_of(row)
        judgements = []
        for taint in self.case.taints[row]:
            is_doubtful = not all(taint.origins.values())
            origins = origins_by_element(self.case, taint) if is_doubtful else taint.origins
            for origin, is_sure in origins.items():
                known = by_tensor.get(origin.node.tensor, Judgement(origin, Severity.CAUSE, ""))
                damage = Damage(taint, Fate(Way.CONSUMED, taint.node), is_sure)
                judgements.append(known._replace(origin=origin, damage=damage))
        return judgements

    def _hear(self, rows: list[int]) -> dict[Taint, None]:
        """Enter the fates of these rows against their origins, and give those origins."""
        touched: dict[Taint, None] = {}
        for row in rows:
            for taint in self.case.taints[row]:
                touched |= dict.fromkeys(taint.origins)
                for fate in self.case.fates[row]:
                    if fate.way in (Way.STORED, Way.RETURNED):
                        self._enter_damage(taint, fate)
                    elif not self._carries_on(taint, fate):
                        for origin in taint.origins:
                            self._records[origin].endings.append((taint, fate))
        return touched

    def _carries_on(self, taint: Taint, fate: Fate) -> bool:
        node = fate.node
        if fate.way is not Way.CONSUMED or not node.is_recorded:
            return fate.way is Way.STASHED
        if self._table.at("health", node.row) != Health.BAD:
            return False
        heirs = self.case.taints.get(node.row)
        if heirs is None:  # It lies in a later step.
            return True
        is_heir = any(taint in heir.parents for heir in heirs)
        # A log-softmax takes a mask in, though it also shows it in its result.
        return is_heir and not (self._flow.kind(node) is Kind.SOFTMAX and taint.flavour == NEG_INF)

    def _enter_damage(self, taint: Taint, fate: Fate) -> None:
        origins = taint.origins
        if not all(origins.values()) and self._refined < _MOST_REFINED:
            self._refined += 1
            origins = taint.origins = origins_by_element(self.case, taint)
        has_culprit = any(is_sure and not origin.is_given for origin, is_sure in origins.items())
        has_suspect = not taint.is_only_given
        for origin, is_sure in origins.items():
            if (
                origin.is_given
                and has_suspect
                and origin.kind is not Kind.INPUT
                and (taint.flavour == VAGUE or has_culprit)
            ):
                continue
            if is_sure or not has_culprit:
                self._records[origin].damage.append(Damage(taint, fate, is_sure))
            else:
                self._records[origin].is_overshadowed = True

    def _judge(self, origin: Taint) -> Judgement:
        record = self._records[origin]
        damage = record.damage
        test = record.ending(Way.TESTED)
        if test and self.is_backward(origin.node.tensor):
            if not any(one.fate.way is Way.STORED for one in damage) and not self._hider(record):
                return self._judge_skipped(origin, record, test)
        is_plain_mask = origin.flavour == NEG_INF and is_literal(origin)
        if origin.is_given and (is_plain_mask or record.ending(Way.CONSUMED, Way.COMPARED)):
            damage = [one for one in damage if self._spoils(one)]
        if damage:
            # The loss says more than the weights do.
            worst = min(
                damage,
                key=lambda d: (
                    not d.is_sure,
                    self._step(d.taint),
                    self._table.at("ndim", d.taint.node.row) != 0,
                ),
            )
            return Judgement(origin, Severity.CAUSE, "", worst)
        return self._judge_contained(origin, record)

    def _spoils(self, damage: Damage) -> bool:
        """A mask that does its job may also be returned or stored. A loss that it reaches is spoilt."""
        taint = damage.taint
        while taint.kind in MOVES and len(taint.parents) == 1:
            taint = taint.parents[0]
        is_scalar = self._table.at("size", taint.node.row) == 1
        is_converted = taint.flavour not in (NEG_INF, VAGUE) and taint.kind not in MOVES
        is_learned = (
            damage.fate.way is Way.STORED and self._flow.kind(damage.fate.node) is Kind.UPDATE
        )
        return (is_scalar and taint.kind not in MOVES) or is_converted or is_learned

    def _judge_contained(self, origin: Taint, record: Record) -> Judgement:
        def judged(severity: Severity, outcome: str, fate: Fate | None = None) -> Judgement:
            op_type = fate and self.case.part.graph.op_types[self._flow.op_of(fate.node.tensor)]
            return Judgement(origin, severity, outcome.format(op=op_type), None, fate and fate.node)

        consumed = record.ending(Way.CONSUMED, Way.COMPARED)
        if origin.kind is Kind.UNINITIALIZED:
            return judged(Severity.HARMLESS, "uninitialized memory, overwritten before it is read")
        if origin.is_given and record.damage and not consumed:
            return judged(Severity.WARNING, "it looks like a mask, but is kept and never absorbed")
        if origin.is_given:
            outcome = (
                "a mask, absorbed by {op}"
                if consumed
                else "an infinite constant that reaches nothing"
            )
            return judged(Severity.HARMLESS, outcome, consumed)
        if hider := self._hider(record) or self._concealer(origin, record):
            return judged(
                Severity.WARNING, "{op} hides it: the result is finite, but it was changed", hider
            )
        if record.is_overshadowed:
            return judged(
                Severity.WARNING, "it is probably discarded, but the dump cannot prove it"
            )
        if tested := record.ending(Way.TESTED):
            return judged(
                Severity.WARNING,
                "the program tests for it with {op}, and goes on without it",
                tested,
            )
        if record.ending(Way.PASSED_UNSEEN) and not consumed:
            return judged(Severity.WARNING, "no recorded op takes it, but a nested function may")
        if not consumed:
            return judged(Severity.HARMLESS, "nothing uses it")
        forward = (f for _, f in record.endings if not self.is_backward(f.node.tensor))
        consumed = next((fate for fate in forward if fate.way is Way.CONSUMED), consumed)
        is_mask = self._flow.kind(consumed.node) in _MASK_TAKERS
        return judged(
            Severity.HARMLESS,
            "it serves as a mask, absorbed by {op}" if is_mask else "{op} never selects it",
            consumed,
        )

    def _hider(self, record: Record) -> Fate | None:
        """A select that replaces a value because it is not finite."""
        examined = {
            fate.node.tensor for _, fate in record.endings if fate.way in (Way.TESTED, Way.COMPARED)
        }
        for _, fate in record.endings if examined else ():
            if fate.way is Way.CONSUMED and self._flow.kind(fate.node) in (Kind.SELECT, Kind.FILL):
                waiting = self._flow.operands(fate.node)
                while waiting:
                    node = waiting.pop()
                    if node.tensor in examined:
                        return fate
                    if self._flow.kind(node) in (Kind.COMPARE, Kind.COPY) and len(waiting) < 64:
                        waiting += self._flow.operands(node)
        return None

    def _concealer(self, origin: Taint, record: Record) -> Fate | None:
        """An op that made a finite number of it, other than by choosing or by taking it as a mask."""
        for taint, fate in record.endings:
            kind = self._flow.kind(fate.node)
            if fate.way is Way.COMPARED:
                return fate
            is_as_mask = kind in _MASK_TAKERS and taint.flavour in (NEG_INF, VAGUE)
            if is_as_mask and origin.kind is not Kind.MATMUL:
                continue
            is_discarded = origin.kind in PARTIAL and self.is_backward(fate.node.tensor)
            is_discarded |= kind is Kind.EXTREME and taint.flavour == NEG_INF
            if fate.way is Way.CONSUMED and kind not in MOVES and not is_discarded:
                return fate
        return None

    def _judge_skipped(self, origin: Taint, record: Record, test: Fate) -> Judgement:
        """Under loss scaling, gradients overflow on purpose, and that step's update is skipped."""
        rows = self.case.part.rows_of(origin.node.tensor)
        steps, is_bad = self._table["step"][rows], self._table["health"][rows] == Health.BAD
        last_clean = max(set(steps.tolist()) - set(steps[is_bad].tolist()), default=-1)
        stuck_for = len(set(steps[steps > last_clean].tolist()))
        index, operands = scene(self.case, origin)
        explanation = explain(origin, self._flow.row(origin.node), index, operands)
        is_scaling = explanation.is_overflow or origin.kind not in PARTIAL
        if stuck_for >= (MOST_SKIPPED_STEPS if is_scaling else 1):
            taint = next(taint for taint, fate in record.endings if fate is test)
            outcome = "every update is skipped, however far the loss scale falls"
            return Judgement(origin, Severity.CAUSE, outcome, Damage(taint, test, True))
        if is_scaling:
            outcome = "loss scaling overflows on purpose, and skips the update"
            return Judgement(origin, Severity.HARMLESS, outcome, None, test.node)
        return Judgement(origin, Severity.WARNING, "the update was skipped", None, test.node)

    def _step(self, taint: Taint) -> int:
        return int(self._table.at("step", taint.node.row))
