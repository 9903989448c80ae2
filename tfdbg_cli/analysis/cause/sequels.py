"""One fault breeds others. Those are no causes of their own, but notes on the first."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from tfdbg_cli.analysis.cause.fates import Way
from tfdbg_cli.analysis.cause.findings import Finding, Related
from tfdbg_cli.analysis.cause.gradients import Gradients
from tfdbg_cli.analysis.cause.investigation import Investigation
from tfdbg_cli.analysis.cause.taints import NAN, Taint
from tfdbg_cli.analysis.op_kinds import INNOCENT, PARTIAL, READS, Kind

_NEAREST = 400  # Ancestors that are searched for the damage of an earlier cause.


class _Cause(NamedTuple):
    origin: Taint
    finding: Finding
    is_overflow: bool
    ops: set[str]  # Its own, and those of its sequels.


class Sequels:
    def __init__(self, case: Investigation) -> None:
        self._case, self._flow = case, case.flow
        self._gradients = case.part.derived(Gradients)
        self._causes: list[_Cause] = []

    def add_cause(self, origin: Taint, finding: Finding, is_overflow: bool) -> None:
        self._causes.append(_Cause(origin, finding, is_overflow, {self._op(origin)}))

    def attach(self, origin: Taint) -> bool:
        """If an origin follows from one of the causes so far, note it there."""
        upstream = self._damage_upstream(origin) if self._causes else set()
        for cause in self._causes:
            if self._shares_an_input(cause.origin, origin):
                role = "from the same input"
            elif cause.ops & upstream or self._comes_after(cause, origin):
                role = "followed by"
            else:
                continue
            cause.ops.add(self._op(origin))
            cause.finding.related.append(Related(role, self._flow.row(origin.node)))
            return True
        return False

    def _shares_an_input(self, first: Taint, second: Taint) -> bool:
        """Bad data shows in every op that reads it, and log(0) makes 1/0 in its gradient."""
        if first.kind is second.kind is Kind.LOAD:
            return self._flow.row(first.node).source == self._flow.row(second.node).source
        if second.kind in PARTIAL and not self._gradients.is_backward(second.node):
            return False
        return self._step(first) == self._step(second) and bool(
            self._suspect_inputs(first) & self._suspect_inputs(second)
        )

    def _suspect_inputs(self, origin: Taint) -> set[tuple[int, int]]:
        nodes = self._flow.operands(origin.node) if origin.kind in PARTIAL else origin.feeds.unseen
        return {self._case.calls.original(node)[:2] for node in nodes}

    def _comes_after(self, cause: _Cause, origin: Taint) -> bool:
        is_backward = self._gradients.is_backward(origin.node)
        if is_backward and origin.feeds.unseen and origin.kind not in PARTIAL:
            return True  # No data comes in there, so it holds an older value.
        if self._step(cause.origin) == self._step(origin):
            # Gradients mean nothing once the forward pass has failed.
            return is_backward and not self._gradients.is_backward(cause.origin.node)
        # A run that diverges overflows in one op after another.
        is_computed = origin.kind not in PARTIAL | INNOCENT and not origin.is_given
        return cause.is_overflow and origin.flavour != NAN and (is_computed or origin.kind in READS)

    def _damage_upstream(self, origin: Taint) -> set[str]:
        """The ops behind the bad values that its inputs were or may be made from, masks aside."""
        flow, case = self._flow, self._case
        ancestors = case.calls.ancestors(origin.node, lambda node: not flow.is_bad(node))
        rows = [node.row for node in itertools.islice(ancestors, _NEAREST) if flow.is_bad(node)]
        if origin.kind not in PARTIAL:
            rows += [feed.row for feed in origin.feeds.bad if feed.is_guess]
        if origin.kind in READS and not flow.names_its_edges(origin.node):
            rows += self._stored_in_step_of(origin)  # Its write may have been traced later.
        return {
            self._op(root)
            for row in rows
            for taint in case.taints_of(row)
            if not taint.is_mask_like and not case.goes_only_to_selects(taint)
            for root in taint.roots
        }

    def _stored_in_step_of(self, origin: Taint) -> list[int]:
        start, stop, _ = self._flow.step_at(origin.node.row)
        return [
            row
            for row, fates in self._case.fates.items()
            if start <= row < stop and any(fate.way is Way.STORED for fate in fates)
        ]

    def _op(self, origin: Taint) -> str:
        return self._flow.op_name(origin.node)

    def _step(self, origin: Taint) -> int:
        return self._flow.fact("step", origin.node)
