"""An op's inputs and consumers as a user sees them: op by op, with device transfers joined up."""

from __future__ import annotations

import bisect
from collections.abc import Iterable
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import Kind, is_transfer
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.rows import Row


class Edge(Enum):
    DATA = "data"
    CONTROL = "control"
    CALL = "call"  # Across the border of a function, a loop or a branch.


class Neighbour(NamedTuple):
    node: Node
    edge: Edge = Edge.DATA


class Neighbours:
    def __init__(self, part: Part) -> None:
        self._part, self._graph = part, part.graph
        self.calls = part.derived(Calls)
        self.flow = self.calls.flow
        self._types, self._callees = part.graph.op_types, part.graph.op_callees

    def inputs(self, node: Node, *, with_control: bool) -> list[Neighbour]:
        flow, op, kind = self.flow, self.op(node), self.flow.kind(node)
        operands = flow.operands(node)
        if kind is Kind.MERGE:  # Also those that did not fire this time.
            operands = [flow.latest(tensor, node.at) for tensor in self._graph.op_inputs[op]]
        found = [Neighbour(self._before_transfer(operand)) for operand in operands]
        if kind is Kind.INPUT or self._callees[op]:
            beyond = (link.node for link in self.calls.sources(node) if link.node not in operands)
            found += [Neighbour(other, Edge.CALL) for other in self._one_per_op(beyond, node)]
        if with_control:
            awaited = (self._execution(other, node) for other in self._graph.op_controls[op])
            found += [Neighbour(self._before_transfer(other), Edge.CONTROL) for other in awaited]
        return found

    def consumers(self, node: Node, *, with_control: bool) -> list[Neighbour]:
        """Of all the op's outputs."""
        outputs = self.outputs(node)
        takers = [taker for output in outputs for taker in self._takers(output)]
        direct = [far for near in takers for far in self._after_transfer(near)]
        found = list(map(Neighbour, self._one_per_op(direct, node)))
        if self.flow.has_functions:
            known = set(map(self.op, direct))
            sinks = (sink for output in outputs for sink in self.calls.sinks(output))
            beyond = (sink for sink in sinks if self.op(sink) not in known)
            found += [Neighbour(other, Edge.CALL) for other in self._one_per_op(beyond, node)]
        if with_control:
            waiting = self._graph.op_controls.holders.get(self.op(node), ())
            found += [Neighbour(self._execution(other, node), Edge.CONTROL) for other in waiting]
        return found

    def outputs(self, node: Node) -> list[Node]:
        """All that the op made in this execution."""
        tensors = self._graph.outputs(self.op(node))
        return [node if t == node.tensor else self._sibling(t, node) for t in tensors]

    def body(self, node: Node) -> list[int]:
        """The rows that a call, a loop or a branch left inside, at any depth."""
        return self.calls.scopes.rows_inside(
            node, self._scopes_inside(self._callees[self.op(node)])
        )

    def nearest(self, tensor: int, at: int) -> Node:
        """The last execution up to a row or, failing that, the next one in its step."""
        latest = self.flow.latest(tensor, at)
        return latest if latest.is_recorded else self.flow.earliest(tensor, at)

    def op(self, node: Node) -> int:
        return self.flow.op_of(node.tensor)

    def _execution(self, op: int, near: Node) -> Node:
        return self._sibling(self._graph.outputs(op)[0], near)

    def _sibling(self, tensor: int, node: Node) -> Node:
        """Tensors that ran equally often are paired by count: they are dumped in any order."""
        rows = self.flow.step_at(node.at).rows
        own, other = rows.get(node.tensor, []), rows.get(tensor, [])
        if node.is_recorded and len(own) == len(other):
            return self.flow.node(other[bisect.bisect_left(own, node.row)])
        return self.nearest(tensor, node.at)

    def _takers(self, node: Node) -> list[Node]:
        """In a static graph, also those that this execution did not feed."""
        takers = self.flow.consumers(node)
        if self.flow.names_its_edges(node):
            return takers
        fed = set(map(self.op, takers))
        others = (op for op in self.flow.consuming_ops(node.tensor) if op not in fed)
        return takers + [self._execution(op, node) for op in others]

    def _after_transfer(self, node: Node) -> list[Node]:
        return self._takers(node) if is_transfer(self._types[self.op(node)]) else [node]

    def _before_transfer(self, node: Node) -> Node:
        senders = self.flow.operands(node) if is_transfer(self._types[self.op(node)]) else []
        return senders[0] if senders else node

    def _one_per_op(self, nodes: Iterable[Node], near: Node) -> list[Node]:
        """Of several executions or outputs: the first bad one, in the same step if it ran there."""
        by_op: dict[int, list[Node]] = {}
        for node in nodes:
            by_op.setdefault(self.op(node), []).append(node)
        step = self.flow.step_at(near.at)
        return [
            self._first_bad([n for n in own if step.start <= n.at < step.stop] or own[:1])
            for own in by_op.values()
        ]

    def _first_bad(self, nodes: list[Node]) -> Node:
        recorded = [node for node in nodes if node.is_recorded] or nodes[:1]
        if len(recorded) == 1:
            return recorded[0]
        return next((n for n in recorded if Row(self._part, n.row).health == "bad"), recorded[0])

    def _scopes_inside(self, outermost: list[int]) -> set[int]:
        found, waiting = set(outermost), list(outermost)
        while waiting:
            inner = self._called_from.get(waiting.pop(), set()) - found
            found |= inner
            waiting += inner
        return found

    @cached_property
    def _called_from(self) -> dict[int, set[int]]:
        called: dict[int, set[int]] = {}
        for op, callees in self._callees.filled().items():
            called.setdefault(self._graph.op_scopes[op], set()).update(callees)
        return called
