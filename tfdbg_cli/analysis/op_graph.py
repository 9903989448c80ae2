"""The dataflow as a graph of ops, in which all the executions of an op are one vertex."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tfdbg_cli.analysis.dataflow import Dataflow
from tfdbg_cli.analysis.neighbours import Edge
from tfdbg_cli.analysis.op_kinds import Kind, is_transfer, kind_of_op
from tfdbg_cli.analysis.rollup import Rollup, Stretch, Tally
from tfdbg_cli.model.packed import Groups
from tfdbg_cli.model.part import Part

Sources = Mapping[int, list[int]]  # By op: the ops that feed it.


@dataclass
class Vertex:
    """Ops that share a name, as in a function traced twice, are one."""

    part: Part
    op: int  # The first of them.
    tally: Tally = field(default_factory=Tally)
    sources: dict[Edge, list[str]] = field(default_factory=lambda: {edge: [] for edge in Edge})


def op_graph(stretch: Stretch, ops: set[int] | None = None) -> list[Vertex]:
    """These ops, or else those of the stretch, with the edges among them."""
    part, graph, rollup = stretch.part, stretch.part.graph, Rollup(stretch, ops)
    operands = _Operands(stretch)
    if ops is None:
        ops = set(range(len(graph.op_names))) if stretch.is_whole else _ops_in(stretch, operands)
    edges: dict[Edge, Sources] = {
        Edge.DATA: {op: operands.sources(op) for op in ops},
        Edge.CONTROL: graph.op_controls.filled(),
        Edge.CALL: _across_calls(part, operands),
    }

    def senders(op: int) -> list[int]:
        """What a device received, it took straight from the sender. If that is lost, it stays."""
        return operands.sources(op) if is_transfer(graph.op_types[op]) else []

    names, shown = graph.op_names, {op for op in ops if not senders(op)}
    vertices: dict[str, Vertex] = {}
    for op in sorted(shown):
        vertex = vertices.setdefault(names[op], Vertex(part, op))
        vertex.tally = Tally.total([vertex.tally, rollup.of_op(op)])
        for edge, sources in edges.items():
            joined = (far for near in sources.get(op, ()) for far in senders(near) or [near])
            if found := [names[other] for other in joined if other in shown]:
                vertex.sources[edge] = list(dict.fromkeys(vertex.sources[edge] + found))
    return list(vertices.values())


class _Operands:
    """An eager op has every input that its executions in the stretch named."""

    def __init__(self, stretch: Stretch) -> None:
        part, rows = stretch
        self._graph = part.graph
        op_of, tensors = part.graph.tensor_ops, part.table["tensor"]
        edges = np.arange(part.edge_starts[rows.start], part.edge_starts[rows.stop])
        owners, targets = part.derived(Dataflow).edge_owners[edges], part.edge_targets[edges]
        self._sources = op_of[np.where(targets < 0, ~targets, tensors[np.maximum(targets, 0)])]
        self._places = edges - part.edge_starts[owners]
        self._edges_by_op = Groups(op_of[tensors[owners]], np.arange(len(edges)))

    def of(self, op: int) -> list[tuple[int, int]]:
        """Pairs of an input's place, and an op that filled it."""
        if edges := self._edges_by_op.get(op):
            columns = self._places[edges].tolist(), self._sources[edges].tolist()
            return list(dict.fromkeys(zip(*columns, strict=True)))
        return list(enumerate(map(self._graph.tensor_ops.item, self._graph.op_inputs[op])))

    def sources(self, op: int) -> list[int]:
        return [source for _, source in self.of(op)]


def _across_calls(part: Part, operands: _Operands) -> Sources:
    """From a call's arguments to its function's parameters, and from the results to the call."""
    graph, op_of = part.graph, part.graph.tensor_ops.item
    sources = defaultdict[int, list[int]](list)
    for op, scopes in graph.op_callees.filled().items():
        for scope in scopes:
            sources[op] += map(op_of, graph.scope_results[scope])
            first = int(kind_of_op(graph.op_types[op]) is Kind.BRANCH)  # After the condition.
            parameters = dict(enumerate(graph.scope_parameters[scope], first))
            for place, argument in operands.of(op):
                if place in parameters:
                    sources[op_of(parameters[place])].append(argument)
    return sources


def _ops_in(stretch: Stretch, operands: _Operands) -> set[int]:
    """Those that ran and what they took; and all of a static graph that ran, recorded or not."""
    part, rows = stretch
    flow = part.derived(Dataflow)
    firsts = np.unique(part.table["tensor"][rows], return_index=True)[1] + rows.start
    nodes = list(map(flow.node, firsts.tolist()))
    ran = {flow.op_of(node.tensor) for node in nodes}
    static = {flow.scope(node) for node in nodes if not flow.names_its_edges(node)}
    unrecorded = {op for op, scope in enumerate(part.graph.op_scopes) if scope in static}
    return ran | unrecorded | {source for op in ran for source in operands.sources(op)}
