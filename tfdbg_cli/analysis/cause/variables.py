"""Which variable a read or a write works on."""

from __future__ import annotations

from collections.abc import Hashable

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import Kind


def variable_of(calls: Calls, access: Node) -> Hashable:
    """As a key; None if the dump does not say."""
    flow, handle = calls.flow, _handle(calls, access)
    if handle is None:
        return None
    is_named = flow.kind(handle) is Kind.VARIABLE and not flow.names_its_edges(handle)
    return flow.op_name(handle) if is_named else (handle.tensor, handle.row)


def variable_name(calls: Calls, access: Node) -> str:
    """Its name or, where the dump has none, where it was made or used."""
    flow = calls.flow
    if name := flow.graph.tensor_variables[access.tensor]:
        return name
    if isinstance(key := variable_of(calls, access), str):
        return key
    handle = _handle(calls, access)
    if handle and handle.is_recorded and (source := flow.row(handle).source):
        return f"the variable made at {source}"
    return f"the variable of {flow.op_name(access)}"


def _handle(calls: Calls, access: Node) -> Node | None:
    is_variable = calls.flow.kind(access) is Kind.VARIABLE
    operands = [access] if is_variable else calls.flow.operands(access)
    handle = calls.original(operands[0]) if operands else None
    return None if handle is None or handle.tensor in calls.scopes.parameter_places else handle
