"""An op's inputs and consumers as a user sees them: op by op, with device transfers joined up."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import Kind, is_transfer
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import Health

DATA, CONTROL, ACROSS_A_CALL = "data", "control", "call"


class Neighbour(NamedTuple):
    node: Node
    edge: str = DATA


class Branch(NamedTuple):
    """One line of a tree."""

    neighbour: Neighbour
    depth: int
    parent: Node
    is_repeat: bool  # Its op is expanded elsewhere in the tree.
    is_cut: bool  # It has neighbours beyond the depth limit.


class Neighbours:
    def __init__(self, part: Part) -> None:
        self.calls, self._part, self._graph = part.derived(Calls), part, part.graph
        self._flow = self.calls.flow

    def inputs(self, node: Node, *, with_control: bool) -> list[Neighbour]:
        flow, op = self._flow, self._op(node)
        operands = flow.operands(node)
        if flow.kind(node) is Kind.MERGE:  # Also those that did not fire this time.
            operands = [flow.latest(tensor, node.at) for tensor in self._graph.op_inputs[op]]
        found = [Neighbour(self._before_transfer(operand)) for operand in operands]
        beyond = (
            [link.node for link in self.calls.sources(node)]
            if flow.kind(node) is Kind.INPUT or self._graph.op_callees[op]
            else []
        )
        found += [
            Neighbour(other, ACROSS_A_CALL)
            for other in self._once_each(beyond)
            if other not in operands
        ]
        if with_control:
            found += [
                Neighbour(self.execution(other, node.at), CONTROL)
                for other in self._graph.op_controls[op]
            ]
        return found

    def consumers(self, node: Node, *, with_control: bool) -> list[Neighbour]:
        """Of all the op's outputs."""
        flow, op = self._flow, self._op(node)
        outputs = [
            node if tensor == node.tensor else self._sibling(tensor, node)
            for tensor in self._graph.outputs(op)
        ]
        direct = [taker for output in outputs for taker in self._after_transfers(output)]
        found = list(map(Neighbour, self._once_each(direct)))
        if flow.has_functions:
            known = set(map(self._op, direct))
            beyond = (sink for output in outputs for sink in self.calls.sinks(output))
            found += [
                Neighbour(n, ACROSS_A_CALL)
                for n in self._once_each(beyond)
                if self._op(n) not in known
            ]
        if with_control:
            waiting = self._part.derived(_control_consumers).get(op, ())
            found += [Neighbour(self.execution(other, node.at), CONTROL) for other in waiting]
        return found

    def execution(self, op: int, at: int) -> Node:
        """An op's first output, in the execution nearest to a row."""
        return self._nearest(self._graph.outputs(op)[0], at)

    def tree(
        self, root: Node, neighbours: Callable[[Node], list[Neighbour]], depth: int
    ) -> list[Branch]:
        """Depth first. Each op is expanded once, where it is nearest to the root."""
        children: dict[int, list[Branch]] = {self._op(root): []}
        waiting = deque([(root, 1)])
        while waiting and depth:
            parent, level = waiting.popleft()
            for neighbour in neighbours(parent):
                op = self._op(neighbour.node)
                is_new = op not in children
                is_cut = is_new and level == depth and bool(neighbours(neighbour.node))
                children[self._op(parent)].append(
                    Branch(neighbour, level, parent, not is_new, is_cut)
                )
                if is_new:
                    children[op] = []
                    if level < depth:
                        waiting.append((neighbour.node, level + 1))
        branches, stack = [], children[self._op(root)][::-1]
        while stack:
            branches.append(branch := stack.pop())
            if not branch.is_repeat:
                stack += reversed(children[self._op(branch.neighbour.node)])
        return branches

    def _after_transfers(self, node: Node) -> Iterable[Node]:
        flow = self._flow
        takers = flow.consumers(node)
        if not flow.names_its_edges(node):  # Also those that this execution did not feed.
            fed = set(map(self._op, takers))
            takers += [
                self.execution(op, node.at)
                for op in flow.consuming_ops(node.tensor)
                if op not in fed
            ]
        for taker in takers:
            is_hidden = is_transfer(self._graph.op_types[self._op(taker)])
            yield from flow.consumers(taker) if is_hidden else [taker]

    def _before_transfer(self, node: Node) -> Node:
        is_hidden = is_transfer(self._graph.op_types[self._op(node)])
        return next(iter(self._flow.operands(node)), node) if is_hidden else node

    def _sibling(self, tensor: int, node: Node) -> Node:
        is_later = self._graph.tensor_slots[tensor] > self._graph.tensor_slots[node.tensor]
        return self._flow.earliest(tensor, node.at) if is_later else self._nearest(tensor, node.at)

    def _nearest(self, tensor: int, at: int) -> Node:
        latest = self._flow.latest(tensor, at)
        return latest if latest.is_recorded else self._flow.earliest(tensor, at)

    def _once_each(self, nodes: Iterable[Node]) -> list[Node]:
        """One node for each op: a bad one if it has any."""
        by_op: dict[int, Node] = {}
        for node in nodes:
            known = by_op.setdefault(self._op(node), node)
            if known is not node and self._is_bad(node) and not self._is_bad(known):
                by_op[self._op(node)] = node
        return list(by_op.values())

    def _is_bad(self, node: Node) -> bool:
        return node.is_recorded and self._part.table.at("health", node.row) == Health.BAD

    def _op(self, node: Node) -> int:
        return self._flow.op_of(node.tensor)


def _control_consumers(part: Part) -> dict[int, list[int]]:
    waiting: dict[int, list[int]] = {}
    for op, controls in enumerate(part.graph.op_controls):
        for control in controls:
            waiting.setdefault(control, []).append(op)
    return waiting
