"""Turns judgements into findings: one per op, with its scene, its reason and its chain."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable

from tfdbg_cli.analysis.cause.elements import scene
from tfdbg_cli.analysis.cause.fates import Way
from tfdbg_cli.analysis.cause.findings import Finding, Related
from tfdbg_cli.analysis.cause.gradients import forward_of, is_backward
from tfdbg_cli.analysis.cause.investigation import Investigation
from tfdbg_cli.analysis.cause.lineage import Taint
from tfdbg_cli.analysis.cause.reasons import explain
from tfdbg_cli.analysis.cause.trends import growth_before
from tfdbg_cli.analysis.cause.verdicts import Damage, Judgement, Severity
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import MOVES, PARTIAL, Kind

MOST_FINDINGS = 200  # Of each severity, in one part.
_MASKED_BY = "masked by"


class WriteUp:
    def __init__(self, case: Investigation) -> None:
        self._case, self._flow, self._part = case, case.flow, case.part
        self._children = defaultdict[Taint, list[Taint]](list)
        for taints in case.taints.values():
            for taint in taints:
                for parent in taint.parents:
                    self._children[parent].append(taint)

    def findings(self, judgements: Iterable[Judgement]) -> dict[Severity, list[Finding]]:
        """An op that is to blame many times is one finding, at its gravest and earliest."""
        by_op = defaultdict[str, list[Judgement]](list)
        for judgement in judgements:
            by_op[self._part.graph.op_names[self._op(judgement.origin.node)]].append(judgement)
        leading: dict[Severity, list[tuple[Judgement, int]]] = {
            severity: [] for severity in Severity
        }
        for same in by_op.values():
            lead = max(same, key=lambda j: (j.severity, bool(j.damage and j.damage.is_sure)))
            rows = [j.origin.node.row for j in same if j.severity is lead.severity]
            leading[lead.severity].append((lead, self._case.steps_like(rows)))
        findings = {}
        for severity, leads in leading.items():
            leads.sort(key=lambda lead: self._precedence(lead[0]))
            findings[severity] = self._write_all(leads[:MOST_FINDINGS])
        blamed = {
            related.row
            for cause in findings[Severity.CAUSE]
            for related in cause.related
            if related.role == _MASKED_BY
        }
        findings[Severity.HARMLESS] = [
            f for f in findings[Severity.HARMLESS] if f.row not in blamed
        ]
        return findings

    def _precedence(self, judgement: Judgement) -> tuple[bool, int, bool, int]:
        """A Session may run a gradient before the forward op that it belongs to."""
        node, damage = judgement.origin.node, judgement.damage
        step = self._part.table.at("step", node.row)
        is_doubtful = damage is not None and not damage.is_sure
        return is_doubtful, step, self._is_backward(node), node.row

    def _write_all(self, leads: list[tuple[Judgement, int]]) -> list[Finding]:
        """One bug may have two origins, as when log(0) makes 1/0 in its gradient."""
        findings: list[Finding] = []
        by_operand: dict[tuple[int, ...], Finding] = {}
        for judgement, steps in leads:
            node = judgement.origin.node
            is_partial = judgement.origin.kind in PARTIAL
            suspects = self._flow.operands(node) if is_partial else judgement.origin.feeds.unseen
            step = self._part.table.at("step", node.row)
            keys = [(step, *self._case.calls.original(suspect)[:2]) for suspect in suspects]
            twin = next((by_operand[key] for key in keys if key in by_operand), None)
            if twin and (self._is_backward(node) or not is_partial):
                twin.related.append(Related("from the same input", self._flow.row(node)))
                continue
            findings.append(self._write(judgement, steps))
            by_operand |= dict.fromkeys(keys, findings[-1])
        return findings

    def _write(self, judgement: Judgement, steps: int) -> Finding:
        origin, damage = judgement.origin, judgement.damage
        path = self._path(origin, damage.taint) if damage else [origin]
        shown = self._to_show(origin, path)
        index, operands = scene(self._case, shown)
        row = self._flow.row(shown.node)
        explanation = explain(
            origin,
            self._flow.row(origin.node),
            *(scene(self._case, origin) if shown is not origin else (index, operands)),
        )
        needs_no_reason = (
            origin.is_given or origin.kind is Kind.UNINITIALIZED or origin.feeds.unseen
        )
        is_by_design = judgement.severity is Severity.HARMLESS and needs_no_reason
        reasons = [judgement.outcome] if is_by_design else [explanation.reason, judgement.outcome]
        finding = Finding(
            row, "; ".join(filter(None, reasons)), index=index, operands=operands, steps=steps
        )
        finding.is_certain = not origin.feeds.unseen and (damage is None or damage.is_sure)
        if judgement.severity is not Severity.HARMLESS:
            finding.remedy = explanation.remedy
        for mask in dict.fromkeys(o for parent in origin.masks for o in parent.origins):
            finding.related.append(Related(_MASKED_BY, self._flow.row(self._applied(mask).node)))
        if judgement.ending and judgement.ending.is_recorded:
            finding.related.append(Related("ends at", self._flow.row(judgement.ending)))
        if self._is_backward(shown.node):
            self._name_forward_op(finding, shown, origin)
        if damage:
            self._describe_damage(
                finding, path[path.index(shown) :] if shown in path else path, damage
            )
            if explanation.is_overflow or origin.kind in (Kind.READ, Kind.VARIABLE):
                finding.growth_began = growth_before(self._part, origin.node.row)
            if finding.growth_began is not None:
                finding.reason += f"; the growth began at step {finding.growth_began}"
            if self._may_be_lost(origin):
                finding.reason = "the origin is earlier, among records that were dropped, or it was born here or fed in"
                finding.remedy, finding.is_certain = "Record again, keeping every record.", False
        return finding

    def _to_show(self, origin: Taint, path: list[Taint]) -> Taint:
        """The op that the user would call the origin."""
        if origin.is_given and origin.kind is Kind.CONSTANT:
            return self._applied(origin)
        # A NaN that where() discards comes back through the gradient of the branch not taken.
        computing = [taint for taint in path[1:] if taint.kind not in (Kind.COPY, Kind.REARRANGE)]
        if computing and self._is_backward(computing[0].node) and self._is_discarded(origin.node):
            backward = [taint for taint in computing[:3] if self._is_backward(taint.node)]
            return next((taint for taint in backward if taint.kind in PARTIAL), backward[0])
        return origin

    def _applied(self, mask: Taint) -> Taint:
        """For a constant, the op that puts it into the data."""
        taint = mask
        while (
            taint.kind in (Kind.CONSTANT, Kind.COPY, Kind.REARRANGE, Kind.CAST)
            and self._children[taint]
        ):
            taint = self._children[taint][0]
        return (
            taint
            if taint.kind in (Kind.SELECT, Kind.FILL, Kind.ADD, Kind.SUBTRACT, Kind.JOIN)
            else mask
        )

    def _is_discarded(self, node: Node) -> bool:
        fates = self._case.fates.get(node.row, [])
        kinds = [self._flow.kind(f.node) for f in fates if f.node.row not in self._case.taints]
        return not self._is_backward(node) and (Kind.SELECT in kinds or Kind.FILL in kinds)

    def _name_forward_op(self, finding: Finding, shown: Taint, origin: Taint) -> None:
        is_own = shown is origin
        forward = forward_of(self._case.calls, shown.node) if is_own else origin.node
        if forward is None:
            return
        row = self._flow.row(forward)
        finding.related.append(Related("the backward of", row))
        finding.source = row.source or finding.source
        finding.reason = f"in the backward of {row.op_type}: {finding.reason}"
        if self._is_discarded(forward):
            finding.reason += ", through the branch not taken"
            finding.remedy = (
                "where() differentiates both branches: make the input safe before the op."
            )

    def _describe_damage(self, finding: Finding, path: list[Taint], damage: Damage) -> None:
        ends = (path[0], path[-1])
        finding.chain = [self._flow.row(t.node) for t in path if t in ends or t.kind not in MOVES]
        finding.has_inferred_links = any(
            feed.is_inferred and child.kind is not Kind.CALL and feed.row == parent.node.row
            for parent, child in zip(path, path[1:], strict=False)
            for feed in child.feeds.bad
        )
        if damage.fate.way is Way.STORED:
            finding.damage = self._case.calls.variable_name(damage.fate.node)
        elif damage.fate.way is Way.RETURNED:
            finding.damage = "a result"

    def _may_be_lost(self, origin: Taint) -> bool:
        """Whether what fed it may have been among the records that the dump has lost."""
        is_early = (
            self._part.table.at("step", origin.node.row) <= self._part.table.at("step", 0) + 1
        )
        lacks_input = origin.feeds.unseen or origin.kind in (Kind.READ, Kind.VARIABLE)
        is_cut = any(
            problem.loses_tensors and not problem.offset for problem in self._part.problems
        )
        could_not_make_it = origin.kind in MOVES or origin.kind is Kind.BOUNDED
        return bool(
            is_cut
            and lacks_input
            and (could_not_make_it or (is_early and origin.kind not in PARTIAL))
        )

    def _path(self, origin: Taint, end: Taint) -> list[Taint]:
        """The shortest."""
        onward: dict[Taint, Taint] = {}
        waiting = deque([end])
        while waiting and origin not in onward and origin is not end:
            taint = waiting.popleft()
            for parent in taint.parents:
                if parent not in onward and origin in parent.origins:
                    onward[parent] = taint
                    waiting.append(parent)
        path = [origin]
        while path[-1] is not end:
            path.append(onward.get(path[-1], end))
        return path

    def _op(self, node: Node) -> int:
        return self._flow.op_of(node.tensor)

    def _is_backward(self, node: Node) -> bool:
        return is_backward(self._part, self._op(node))
