"""Turns judgements into findings: one per op, with its scene, its reason and its chain."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Iterable

from tfdbg_cli.analysis.cause.blame import Damage
from tfdbg_cli.analysis.cause.court import Judgement, Severity
from tfdbg_cli.analysis.cause.elements import Elements
from tfdbg_cli.analysis.cause.fates import Way
from tfdbg_cli.analysis.cause.findings import IN_THE_BACKWARD, MOST_FINDINGS, Finding, Related
from tfdbg_cli.analysis.cause.gradients import Gradients
from tfdbg_cli.analysis.cause.investigation import Investigation
from tfdbg_cli.analysis.cause.reasons import (
    GUARD_ROOT,
    LOST,
    MASKED_TARGET,
    THROUGH_WHERE,
    Explanation,
    explain,
)
from tfdbg_cli.analysis.cause.sequels import Sequels
from tfdbg_cli.analysis.cause.taints import POS_INF, VAGUE, Taint
from tfdbg_cli.analysis.cause.trends import growth_before
from tfdbg_cli.analysis.cause.variables import variable_name
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import (
    INNOCENT,
    MOVES,
    PARTIAL,
    READS,
    SELECTS,
    Kind,
    averages_over_targets,
)

_MASKED_BY = "masked by"
_COPIES = (Kind.CONSTANT, Kind.COPY, Kind.REARRANGE, Kind.CAST)


class WriteUp:
    def __init__(self, case: Investigation) -> None:
        self._case, self._flow, self._part = case, case.flow, case.part
        self._gradients, self._elements = case.part.derived(Gradients), case.part.derived(Elements)
        self._first_child: dict[Taint, Taint] = {}
        for taint in itertools.chain.from_iterable(case.taints.values()):
            for parent in taint.parents:
                self._first_child.setdefault(parent, taint)

    def findings(self, judgements: Iterable[Judgement]) -> dict[Severity, list[Finding]]:
        """An op that is to blame many times is one finding, at its gravest and earliest."""
        by_op = defaultdict[str, list[Judgement]](list)
        for judgement in sorted(judgements, key=self._precedence):
            by_op[self._flow.op_name(judgement.origin.node)].append(judgement)
        findings: dict[Severity, list[Finding]] = {severity: [] for severity in Severity}
        sequels = Sequels(self._case)
        for lead, *rest in by_op.values():
            if len(findings[lead.severity]) == MOST_FINDINGS:
                continue
            if lead.severity is not Severity.HARMLESS and sequels.attach(lead.origin):
                continue
            finding, explanation = self._write(lead)
            alike = [j.origin.node.row for j in (lead, *rest) if j.severity is lead.severity]
            finding.steps = self._case.steps_like(alike)
            findings[lead.severity].append(finding)
            if lead.severity is Severity.CAUSE:
                sequels.add_cause(lead.origin, finding, explanation.is_overflow)
        masks = {row for c in findings[Severity.CAUSE] for r, row in c.related if r == _MASKED_BY}
        findings[Severity.HARMLESS] = [f for f in findings[Severity.HARMLESS] if f.row not in masks]
        return findings

    def _precedence(self, judgement: Judgement) -> tuple[int, ...]:
        """A graph may run a gradient before the forward op that it belongs to."""
        flow, node = self._flow, judgement.origin.node
        may_be_early = judgement.severity is Severity.CAUSE and not flow.names_its_edges(node)
        goes_last = may_be_early and self._gradients.is_backward(node)
        return -judgement.severity, flow.fact("step", node), goes_last, node.row

    def _write(self, judgement: Judgement) -> tuple[Finding, Explanation]:
        origin, severity, outcome, ending, damage = judgement
        path = _shortest_path(origin, damage.taint) if damage else [origin]
        shown, scene = self._to_show(path), self._elements.scene(origin)
        explanation = explain(origin, self._flow.row(origin.node), scene)
        if damage and self._may_be_lost(origin):
            explanation = LOST
        elif origin.is_literal and any(map(self._is_loss_of_logits, path)):
            explanation = MASKED_TARGET
        index, operands = scene if shown is origin else self._elements.scene(shown)
        finding = Finding(self._flow.row(shown.node), explanation.reason, explanation.remedy)
        finding.index, finding.operands = index, operands
        finding.is_certain = _is_certain(path, damage) and explanation is not LOST
        if severity is Severity.HARMLESS:
            finding.remedy = None
            if origin.is_given or origin.kind is Kind.UNINITIALIZED or origin.feeds.unseen:
                finding.reason = ""
        finding.reason = "; ".join(filter(None, (finding.reason, outcome)))
        for mask in dict.fromkeys(root for parent in origin.masks for root in parent.roots):
            finding.related.append(Related(_MASKED_BY, self._flow.row(self._applied(mask).node)))
        if ending and ending.is_recorded:
            finding.related.append(Related("ends at", self._flow.row(ending)))
        if self._gradients.is_backward(shown.node):
            forward = self._gradients.forward_of(shown.node) if shown is origin else origin.node
            self._name_forward_op(finding, forward)
        if damage:
            self._describe_damage(
                finding, path[path.index(shown) if shown in path else 0 :], damage
            )
        if damage and (explanation.is_overflow or origin.kind in READS):
            finding.growth_began = growth_before(self._part, origin.node.row)
        if finding.growth_began is not None:
            finding.reason += f"; the growth began at step {finding.growth_began}"
        return finding, explanation

    def _to_show(self, path: list[Taint]) -> Taint:
        """The op that the user would call the origin."""
        origin = path[0]
        if origin.is_given and origin.kind is Kind.CONSTANT:
            return self._applied(origin)
        # A NaN that where() discards comes back through the gradient of the branch not taken.
        computing = (taint for taint in path[1:] if taint.kind not in MOVES)
        onward = itertools.takewhile(lambda t: self._gradients.is_backward(t.node), computing)
        if self._is_discarded(origin.node) and (backward := list(itertools.islice(onward, 3))):
            return next((taint for taint in backward if taint.kind in PARTIAL), backward[0])
        return origin

    def _is_loss_of_logits(self, taint: Taint) -> bool:
        is_loss = taint.kind is Kind.CROSS_ENTROPY
        is_loss |= averages_over_targets(self._flow.op_type(taint.node))
        return is_loss and taint.flavour == POS_INF

    def _applied(self, mask: Taint) -> Taint:
        """For a constant, the op that puts it into the data."""
        taint = mask
        while taint.kind in _COPIES and taint in self._first_child:
            taint = self._first_child[taint]
        return taint if taint.kind in (*SELECTS, Kind.ADD, Kind.SUBTRACT, Kind.JOIN) else mask

    def _is_discarded(self, node: Node) -> bool:
        """Whether a select took this forward value, and left its NaN and Inf out."""
        takers = (fate.node for fate in self._case.fates.get(node.row, ()))
        is_left_out = any(
            self._flow.kind(n) in SELECTS and not self._flow.is_bad(n) for n in takers
        )
        return is_left_out and not self._gradients.is_backward(node)

    def _name_forward_op(self, finding: Finding, forward: Node | None) -> None:
        if forward is None:
            return
        row = self._flow.row(forward)
        finding.related.append(Related("the backward of", row))
        finding.source = row.source or finding.source
        finding.reason = f"{IN_THE_BACKWARD} {row.op_type}: {finding.reason}"
        if self._flow.kind(forward) is Kind.SQRT and row.health == "ok":
            finding.remedy = GUARD_ROOT
        if self._is_discarded(forward):
            finding.reason += f", {THROUGH_WHERE.reason}"
            finding.remedy = THROUGH_WHERE.remedy

    def _describe_damage(self, finding: Finding, path: list[Taint], damage: Damage) -> None:
        ends = (path[0], path[-1])
        finding.chain = [self._flow.row(t.node) for t in path if t in ends or t.kind not in MOVES]
        finding.has_inferred_links = damage.fate.is_guess or any(
            child.parents[parent].is_inferred and child.kind is not Kind.CALL
            for parent, child in itertools.pairwise(path)
            if parent in child.parents
        )
        if damage.fate.way is Way.STORED:
            finding.damage = variable_name(self._case.calls, damage.fate.node)
            finding.is_stored = True
        elif damage.fate.way is Way.RETURNED:
            finding.damage = "a result"

    def _may_be_lost(self, origin: Taint) -> bool:
        """Whether what fed it may have been among the records that the dump has lost."""
        is_cut = any(
            problem.loses_tensors and not problem.offset for problem in self._part.problems
        )
        if not is_cut or not (origin.feeds.unseen or origin.kind in READS):
            return False
        is_early = self._flow.fact("step", origin.node) <= self._part.table.at("step", 0) + 1
        return origin.kind in INNOCENT or (is_early and origin.kind not in PARTIAL)


def _is_certain(path: list[Taint], damage: Damage | None) -> bool:
    origin = path[0]
    if origin.feeds.unseen or origin.is_fallback or (origin.masks and origin.flavour == VAGUE):
        return False
    return damage is None or damage.is_sure


def _shortest_path(origin: Taint, end: Taint) -> list[Taint]:
    onward, waiting = {end: end}, deque([end])
    while waiting and origin not in onward:
        taint = waiting.popleft()
        for parent in taint.parents:
            if parent not in onward and origin in parent.origins:
                onward[parent] = taint
                waiting.append(parent)
    path = [origin]
    while path[-1] is not end:
        path.append(onward.get(path[-1], end))
    return path
