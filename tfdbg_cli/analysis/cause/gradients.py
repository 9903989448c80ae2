"""Telling the backward pass from the forward one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cache

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import PARTIAL, Kind, forward_name, is_gradient, is_named_exactly
from tfdbg_cli.model.part import Part

_NEAREST = 24  # Ancestors of an eager op that are asked.


class Gradients:
    def __init__(self, part: Part) -> None:
        self._part, self._calls = part, part.derived(Calls)
        self._flow = self._calls.flow
        self._is_gradient_op = cache(self._is_named_as_gradient)

    def is_backward(self, node: Node) -> bool:
        """Eager ops of one line may swap names from step to step, so there the inputs count too."""
        nodes = [node]
        if self._flow.names_its_edges(node) and not is_named_exactly(self._flow.op_type(node)):
            nodes += itertools.islice(self._calls.ancestors(node), _NEAREST)
        return any(self._is_gradient_op(self._flow.op_of(one.tensor)) for one in nodes)

    def _is_named_as_gradient(self, op: int) -> bool:
        graph = self._part.graph
        functions = (frame.function for frame in self._part.source.stack(graph.op_stacks[op]))
        return is_gradient(graph.op_names[op], graph.op_types[op], functions)

    def forward_of(self, gradient: Node) -> Node | None:
        """The partial function that a gradient is the slope of, or any op that its name gives."""
        if is_named_exactly(self._flow.op_type(gradient)):
            name = forward_name(self._flow.op_name(gradient))
            named = (node for node in self._by_name(gradient) if self._flow.op_name(node) == name)
            return min(named, key=self._flow.slot, default=None)
        for node in itertools.chain(self._by_name(gradient), self._by_operands(gradient)):
            is_partial = node.is_recorded and self._flow.kind(node) in PARTIAL
            if is_partial and not self.is_backward(node):
                return node
        return None

    def _by_name(self, gradient: Node) -> list[Node]:
        flow, name = self._flow, forward_name(self._flow.op_name(gradient))
        if name is None:
            return []
        graph, ran = flow.graph, flow.step_at(gradient.at).rows
        ops = graph.op_names.ending_in(name)
        ops = [op for op in ops if f"/{graph.op_names[op]}".endswith((f"/{name}", f":{name}"))]
        named = [flow.latest(t, gradient.at) for op in ops for t in graph.outputs(op) if t in ran]
        return sorted(named, key=lambda node: (flow.is_bad(node), node.row), reverse=True)

    def _by_operands(self, gradient: Node) -> Iterator[Node]:
        """A slope is worked out from the op's input, or from its result."""
        flow, step = self._flow, self._flow.step_at(gradient.at)
        operands = flow.operands(gradient)
        operands += [self._calls.original(operand) for operand in operands]
        takers = [
            taker
            for operand in operands
            for taker in flow.consumers(
                operand if operand.is_recorded else operand._replace(at=step.start)
            )
            if taker.at < step.stop
        ]
        uses_result = flow.kind(gradient) in (Kind.SQRT_GRADIENT, Kind.DIVIDE)
        yield from (*operands[::-1], *takers) if uses_result else (*takers, *operands)
