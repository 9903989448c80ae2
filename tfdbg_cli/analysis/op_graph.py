"""The dataflow as a graph of ops, in which all the executions of an op are one vertex."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from tfdbg_cli.analysis.dataflow import Dataflow
from tfdbg_cli.analysis.neighbours import Edge
from tfdbg_cli.analysis.op_kinds import Kind, is_transfer, kind_of_op
from tfdbg_cli.analysis.rollup import Rollup, Stretch, Tally
from tfdbg_cli.model.part import Part

Operands = dict[int, list[tuple[int, int]]]  # By op: an input's place, and an op that filled it.
Sources = dict[int, list[int]]  # By op: the ops that feed it.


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
    operands = _operands(stretch)
    edges: dict[Edge, Sources] = {
        Edge.DATA: {op: [source for _, source in own] for op, own in operands.items()},
        Edge.CONTROL: dict(enumerate(graph.op_controls)),
        Edge.CALL: _across_calls(part, operands),
    }
    if ops is None:
        ops = set(operands) if stretch.is_whole else _ops_in(stretch, edges[Edge.DATA])
    # What a device received, it took straight from the sender. Where that is lost, it stays.
    sent = {
        op: own for op, own in edges[Edge.DATA].items() if own and is_transfer(graph.op_types[op])
    }
    names, shown = graph.op_names, ops - sent.keys()
    vertices: dict[str, Vertex] = {}
    for op in sorted(shown):
        vertex = vertices.setdefault(names[op], Vertex(part, op))
        vertex.tally = Tally.total([vertex.tally, rollup.of_op(op)])
        for edge, sources in edges.items():
            joined = (far for near in sources.get(op, ()) for far in sent.get(near, [near]))
            if found := [names[other] for other in joined if other in shown]:
                vertex.sources[edge] = list(dict.fromkeys(vertex.sources[edge] + found))
    return list(vertices.values())


def _operands(stretch: Stretch) -> Operands:
    """An eager op has every input that its executions in the stretch named."""
    part, rows = stretch
    op_of, tensors = part.graph.tensor_ops, part.table["tensor"]
    static = {
        op: list(enumerate(map(op_of.item, inputs)))
        for op, inputs in enumerate(part.graph.op_inputs)
    }
    edges = np.arange(part.edge_starts[rows.start], part.edge_starts[rows.stop])
    owners, targets = part.derived(Dataflow).edge_owners[edges], part.edge_targets[edges]
    sources = np.where(targets < 0, ~targets, tensors[np.maximum(targets, 0)])
    places = edges - part.edge_starts[owners]
    named = defaultdict(list)
    columns = op_of[tensors[owners]].tolist(), places.tolist(), op_of[sources].tolist()
    for op, place, source in dict.fromkeys(zip(*columns, strict=True)):
        named[op].append((place, source))
    return static | named


def _across_calls(part: Part, operands: Operands) -> Sources:
    """From a call's arguments to its function's parameters, and from the results to the call."""
    graph, op_of = part.graph, part.graph.tensor_ops.item
    sources = defaultdict[int, list[int]](list)
    for op, scopes in enumerate(graph.op_callees):
        for scope in scopes:
            sources[op] += map(op_of, graph.scope_results[scope])
            first = (
                1 if kind_of_op(graph.op_types[op]) is Kind.BRANCH else 0
            )  # After the condition.
            parameters = dict(enumerate(graph.scope_parameters[scope], first))
            for place, argument in operands[op]:
                if place in parameters:
                    sources[op_of(parameters[place])].append(argument)
    return sources


def _ops_in(stretch: Stretch, inputs: Sources) -> set[int]:
    """Those that ran and what they took; and all of a static graph that ran, recorded or not."""
    part, rows = stretch
    flow = part.derived(Dataflow)
    firsts = np.unique(part.table["tensor"][rows], return_index=True)[1] + rows.start
    nodes = list(map(flow.node, firsts.tolist()))
    ran = {flow.op_of(node.tensor) for node in nodes}
    static = {flow.scope(node) for node in nodes if not flow.names_its_edges(node)}
    unrecorded = {op for op, scope in enumerate(part.graph.op_scopes) if scope in static}
    return ran | unrecorded | {source for op in ran for source in inputs[op]}
