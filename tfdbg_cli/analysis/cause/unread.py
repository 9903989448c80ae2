"""An update can overflow inside its variable, and only a later read would show it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.cause.findings import UnreadVariable
from tfdbg_cli.analysis.cause.unmeasured import Type, Unmeasured
from tfdbg_cli.analysis.cause.variables import variable_name, variable_of
from tfdbg_cli.analysis.dataflow import Dataflow, Node
from tfdbg_cli.analysis.op_kinds import Kind
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import Health


def unread_variables(part: Part) -> list[UnreadVariable]:
    calls = part.derived(Calls)
    updates = sorted(_last_updates(part), key=lambda update: update.at)
    last_updates = {variable_of(calls, update) or update.tensor: update for update in updates}
    reads = _last_reads(part) if updates else {}
    return [
        UnreadVariable(
            variable_name(calls, update),
            calls.flow.op_name(update),
            part.source.user_frame(part.graph.op_stacks[calls.flow.op_of(update.tensor)]),
        )
        for variable, update in last_updates.items()
        if not any(_is_after(calls, read, update) for read in reads.get(variable, ()))
    ]


def _last_updates(part: Part) -> Iterator[Node]:
    """Those of floats whose result was not measured, in the last step that ran each update op."""
    flow, unmeasured = part.derived(Dataflow), part.derived(Unmeasured)
    for tensor, node in unmeasured.nodes.items():
        if flow.kind(node) is Kind.UPDATE and unmeasured.types[tensor] is not Type.EXACT:
            yield from _in_its_step(flow, node)


def _last_reads(part: Part) -> dict[Hashable, list[Node]]:
    """By variable, in the last step that ran each read op."""
    calls, reads = part.derived(Calls), defaultdict[Hashable, list[Node]](list)
    for last in part.derived(Unmeasured).recorded:
        if calls.flow.kind(last) in (Kind.READ, Kind.VARIABLE):
            for read in _in_its_step(calls.flow, last):
                if calls.flow.fact("health", read) != Health.UNKNOWN:
                    reads[variable_of(calls, read)].append(read)
    return reads


def _in_its_step(flow: Dataflow, node: Node) -> list[Node]:
    rows = flow.step_at(node.at).rows.get(node.tensor, ())
    return list(map(flow.node, rows)) or [node]


def _is_after(calls: Calls, read: Node, update: Node) -> bool:
    flow = calls.flow
    is_beside = flow.scope(read) == flow.scope(update) and calls.scopes.is_in_function(update)
    if update.is_recorded or not is_beside:
        return read.row > update.at
    # An update in a function leaves no row, but runs in the order of the function's ops.
    is_later_op = flow.op_of(read.tensor) > flow.op_of(update.tensor)
    return is_later_op and flow.step_at(read.row).start == flow.step_at(update.at).start
