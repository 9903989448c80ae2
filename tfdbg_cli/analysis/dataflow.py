"""Edges between executions: which value fed which, in the same step and iteration."""

from __future__ import annotations

import bisect
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.op_kinds import Kind, kind_of_op
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.packed import Groups
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.table import UNKNOWN, Health

NO_ROW = -1


class Node(NamedTuple):
    """A tensor in one execution of its op, whether or not that was recorded."""

    tensor: int
    row: int
    at: int  # When it was made: its own row, or else that of a neighbour.

    @property
    def is_recorded(self) -> bool:
        return self.row != NO_ROW


class Step(NamedTuple):
    start: int
    stop: int
    rows: Mapping[int, list[int]]  # By tensor.


class Dataflow:
    """Edges within one function or one eager program. `Calls` crosses between them."""

    def __init__(self, part: Part) -> None:
        self.part, self.graph = part, part.graph
        self._tensors = part.table["tensor"]
        self._op_types, self._op_inputs = part.graph.op_types, part.graph.op_inputs
        self.op_of: Callable[[int], int] = part.graph.tensor_ops.item
        self._step = lru_cache(maxsize=8)(self._index_step)

    def node(self, row: int) -> Node:
        return Node(self._tensors.item(row), row, row)

    def row(self, node: Node) -> Row:
        return Row(self.part, node.row)

    def kind(self, node: Node) -> Kind:
        return kind_of_op(self._op_types[self.op_of(node.tensor)])

    def op_type(self, node: Node) -> str:
        return self._op_types[self.op_of(node.tensor)]

    def op_name(self, node: Node) -> str:
        return self.graph.op_names[self.op_of(node.tensor)]

    def slot(self, node: Node) -> int:
        """Which of its op's outputs it is."""
        return int(self.graph.tensor_slots.item(node.tensor))

    def fact(self, column: str, node: Node) -> int:
        """A count or a code from the table, as it stands."""
        return int(self.part.table.at(column, node.row)) if node.is_recorded else UNKNOWN

    def is_bad(self, node: Node) -> bool:
        return self.fact("health", node) == Health.BAD

    def scope(self, node: Node) -> int:
        return self.graph.op_scopes[self.op_of(node.tensor)]

    def step_at(self, row: int) -> Step:
        return self._step(self.part.table.at("step", row)) if len(self._tensors) else Step(0, 0, {})

    def operands(self, node: Node) -> list[Node]:
        """The inputs of the op, in its own order."""
        if node.is_recorded and (named := self._named_operands(node.row)):
            return named
        inputs = self._op_inputs[self.op_of(node.tensor)]
        kind = self.kind(node)
        if kind is Kind.MERGE:  # It passes on whichever input arrived last.
            arrived = [self.latest(tensor, node.at) for tensor in inputs]
            if any(operand.is_recorded for operand in arrived):
                return [max(arrived, key=lambda operand: operand.row)]
        return [self._operand(tensor, node, kind) for tensor in inputs]

    def consumers(self, node: Node) -> list[Node]:
        """The outputs of the ops that took this value."""
        if self.names_its_edges(node):
            return self._named_consumers(node)
        return [
            consumer
            for op in self.consuming_ops(node.tensor)
            for tensor in self.graph.outputs(op)
            for consumer in self._executions_fed(tensor, node)
        ]

    def names_its_edges(self, node: Node) -> bool:
        """Whether it belongs to eager code, where each execution says what it took."""
        return self.scope(node) in self._scopes_with_named_edges

    def first_use(self, outsider: Node) -> int:
        """The first row of eager code to take a tensor that has no row of its own."""
        targets, rows = self._edges_by_target
        return int(rows[np.searchsorted(targets, ~outsider.tensor)])

    def consuming_ops(self, tensor: int) -> list[int]:
        return list(dict.fromkeys(self._op_inputs.holders.get(tensor, ())))

    def latest(self, tensor: int, at: int) -> Node:
        """The last execution up to a row, in that row's step."""
        rows = self.step_at(at).rows.get(tensor, [])
        place = bisect.bisect_right(rows, at)
        return self.node(rows[place - 1]) if place else Node(tensor, NO_ROW, at)

    def earliest(self, tensor: int, at: int) -> Node:
        """The first execution from a row on, in that row's step."""
        rows = self.step_at(at).rows.get(tensor, [])
        place = bisect.bisect_left(rows, at)
        return self.node(rows[place]) if place < len(rows) else Node(tensor, NO_ROW, at)

    def _operand(self, tensor: int, consumer: Node, kind: Kind) -> Node:
        step = self.step_at(consumer.at)
        rows, own = step.rows.get(tensor, []), step.rows.get(consumer.tensor, [])
        # Iterations may overlap in time, so ops that ran equally often are paired by count. A
        # loop's Switch passes on all but the last of its inputs.
        spare = len(rows) - len(own)
        if consumer.is_recorded and (
            spare == 0 or (spare == 1 and kind is Kind.SWITCH and own[1:])
        ):
            return self.node(rows[bisect.bisect_left(own, consumer.row)])
        found = self.latest(tensor, consumer.at)
        if rows and not found.is_recorded and (len(rows) == 1 or not self.has_functions):
            return self.node(rows[0])  # A graph may record a tensor after its consumer.
        return found

    def _executions_fed(self, tensor: int, operand: Node) -> list[Node]:
        step = self.step_at(operand.at)
        rows, own = step.rows.get(tensor, []), step.rows.get(operand.tensor, [])
        if not (rows and operand.is_recorded):
            return [self.earliest(tensor, operand.at)]
        place = bisect.bisect_left(own, operand.row)
        start = bisect.bisect_left(rows, operand.row) if place else 0
        stop = bisect.bisect_left(rows, own[place + 1]) if own[place + 1 : place + 2] else None
        candidates = map(self.node, sorted({*rows[start:stop], *rows[place : place + 1]}))
        return [node for node in candidates if operand in self.operands(node)]

    def _named_operands(self, row: int) -> list[Node]:
        starts = self.part.edge_starts
        targets = self.part.edge_targets[starts.item(row) : starts.item(row + 1)].tolist()
        return [self.node(to) if to >= 0 else Node(~to, NO_ROW, row) for to in targets]

    def _named_consumers(self, node: Node) -> list[Node]:
        targets, rows = self._edges_by_target
        target = node.row if node.is_recorded else ~node.tensor
        first, last = np.searchsorted(targets, [target, target + 1]).tolist()
        return list(map(self.node, dict.fromkeys(rows[first:last].tolist())))

    @cached_property
    def edge_owners(self) -> Array:
        """For each named edge, the row that it feeds."""
        counts: Array = np.diff(self.part.edge_starts.astype(np.int64))
        fed = np.flatnonzero(counts)
        return np.repeat(fed, counts[fed])

    @cached_property
    def _edges_by_target(self) -> tuple[Array, Array]:
        order = np.argsort(self.part.edge_targets, kind="stable")
        return self.part.edge_targets[order].astype(np.int64), self.edge_owners[order]

    @cached_property
    def _scopes_with_named_edges(self) -> set[int]:
        scopes = self.graph.tensor_scopes[self._tensors[self.edge_owners]]
        return set(np.flatnonzero(np.bincount(scopes)).tolist())

    @cached_property
    def has_functions(self) -> bool:
        return any(self.graph.scope_parameters) or any(self.graph.scope_results)

    def _index_step(self, step: int) -> Step:
        steps = self.part.table["step"]
        start, stop = bisect.bisect_left(steps, step), bisect.bisect_right(steps, step)
        return Step(start, stop, Groups(self._tensors[start:stop], np.arange(start, stop)))


def input_rows(row: Row) -> list[Row]:
    """The nearest recorded values that fed a row, across calls and ops that left no row."""
    from tfdbg_cli.analysis.calls import Calls

    calls = row.part.derived(Calls)
    return _nearest_rows(row, lambda node: [link.node for link in calls.sources(node)])


def consumer_rows(row: Row) -> list[Row]:
    """The nearest recorded values that a row fed."""
    from tfdbg_cli.analysis.calls import Calls

    return _nearest_rows(row, row.part.derived(Calls).sinks)


def _nearest_rows(row: Row, neighbours: Callable[[Node], Iterable[Node]]) -> list[Row]:
    flow = row.part.derived(Dataflow)
    waiting, seen, found = deque(neighbours(flow.node(row.index))), set(), []
    while waiting:
        node = waiting.popleft()
        if node not in seen:
            seen.add(node)
            if not node.is_recorded:
                waiting.extendleft(reversed(list(neighbours(node))))
            elif flow.slot(node) != NO_OUTPUT:
                found.append(flow.row(node))
    return found
