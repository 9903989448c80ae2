"""Telling the backward pass from the forward one."""

from __future__ import annotations

import re

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import PARTIAL, Kind
from tfdbg_cli.model.part import Part

# As the frameworks name the ops that they add, and the functions that add them.
_NAME = re.compile(r"(^|[/:])gradient(_tape|s(_\d+)?)/|[bB]ackward")
_FUNCTIONS = ("gradient", "gradients", "imperative_grad")


def is_backward(part: Part, op: int) -> bool:
    graph = part.graph
    if _NAME.search(graph.op_names[op]) or graph.op_types[op].endswith("Grad"):
        return True
    return any(frame.function in _FUNCTIONS for frame in part.source.stack(graph.op_stacks[op]))


def forward_of(calls: Calls, gradient: Node) -> Node | None:
    """The op that a gradient is the slope of: a partial function that made or took an operand."""
    flow = calls.flow
    operands = flow.operands(gradient)
    operands += [calls.original(operand) for operand in operands]
    takers = [
        taker
        for operand in operands
        for taker in flow.consumers(operand._replace(at=flow.step_at(gradient.at).start))
        if taker.at < flow.step_at(gradient.at).stop
    ]
    made_first = flow.kind(gradient) in (Kind.SQRT_GRADIENT, Kind.DIVIDE)
    for node in (*takers, *operands)[:: -1 if made_first else 1]:
        is_partial = node.is_recorded and flow.kind(node) in PARTIAL
        if is_partial and not is_backward(flow.part, flow.op_of(node.tensor)):
            return node
    return None
