"""`graph`: the dataflow graph, as DOT or JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

import click
import numpy as np

from tfdbg_cli.analysis.dataflow import Dataflow
from tfdbg_cli.analysis.neighbours import Neighbours
from tfdbg_cli.analysis.op_kinds import is_transfer
from tfdbg_cli.analysis.rollup import Rollup, step_span, worst
from tfdbg_cli.commands.arguments import OP, Pick, pick_options
from tfdbg_cli.commands.op_lookup import find_execution, parts_picked
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Result
from tfdbg_cli.commands.session import Session
from tfdbg_cli.commands.source import frame_json
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.part import Part
from tfdbg_cli.text.document import Document
from tfdbg_cli.text.rich import RichTextLines

_FILLS = {"bad": "#f4a6a6", "ok": "#ffffff", None: "#e4e4e4"}
_EDGE_STYLES = {"inputs": "", "control_inputs": " [style=dotted]", "call_inputs": " [style=dashed]"}


@command("graph")
@click.argument("node", type=OP, required=False)
@click.option(
    "-d",
    "--depth",
    type=click.IntRange(min=0),
    default=2,
    help="How far around NODE; 2 by default.",
)
@pick_options
def graph(session: Session, node: str | None, depth: int, pick: Pick) -> Result:
    """Export the dataflow graph as DOT, or with --json as JSON.

    It is the whole graph, one --step of it, or the neighbourhood of NODE. Ops that held NaN or
    Inf are red, and those of unknown health grey. To draw it: graph | dot -Tsvg > graph.svg
    """
    dump = session.dump
    if node is None:
        parts = parts_picked(dump, pick)
        nodes = [n for part in parts for n in _nodes(part, step_span(part, pick.step), None)]
        if pick.step is not None and not nodes:
            raise UserError(f"the dump has no step {pick.step}")
        return Export(nodes)
    execution = find_execution(dump, node, pick)
    part, around = execution.part, execution.part.derived(Neighbours)
    ops = {execution.op}
    for direction in (around.inputs, around.consumers):
        tree = around.tree(execution.node, partial(direction, with_control=False), depth)
        ops.update(
            part.graph.tensor_ops[[branch.neighbour.node.tensor for branch in tree]].tolist()
        )
    start, stop, _ = around.calls.flow.step_at(execution.node.at)
    return Export(_nodes(part, slice(start, stop), ops))


def _nodes(part: Part, span: slice, chosen: set[int] | None) -> list[Json]:
    """Ops that share a name, as in a function traced twice, are one node."""
    graph, rollup = part.graph, Rollup.of(part, span)
    edges = {"inputs": _data_edges(part, span), "call_inputs": _call_edges(part)}
    edges["control_inputs"] = dict(enumerate(graph.op_controls))
    if chosen is None:
        chosen = (
            set(range(len(graph.op_names)))
            if span == slice(None)
            else _ops_in(part, span, edges["inputs"])
        )
    chosen = {op for op in chosen if not is_transfer(graph.op_types[op])}
    nodes: dict[str, Json] = {}
    for op in sorted(chosen):
        fresh = {
            "name": graph.op_names[op],
            "op_type": graph.op_types[op] or None,
            "health": rollup.health(op),
            "run": part.label,
            "rank": part.rank,
            "module": graph.op_modules[op],
            "source": frame_json(part.source.user_frame(graph.op_stacks[op])),
        }
        node = nodes.setdefault(graph.op_names[op], fresh)
        if rollup.rows[op]:
            node["health"] = worst([node["health"] or rollup.health(op), rollup.health(op)])
        for key, sources in edges.items():
            names = [graph.op_names[other] for other in sources.get(op, ()) if other in chosen]
            node[key] = list(dict.fromkeys([*node.get(key, ()), *names]))
    return list(nodes.values())


def _data_edges(part: Part, span: slice) -> dict[int, list[int]]:
    """By op. Those of eager code are all that its executions named."""
    graph, owners = part.graph, part.derived(Dataflow).edge_owners
    ops, tensors = graph.tensor_ops.astype(np.int64), part.table["tensor"]
    edges = {op: ops[inputs].tolist() for op, inputs in enumerate(graph.op_inputs)}
    start, stop, _ = span.indices(len(part.table))
    inside = (owners >= start) & (owners < stop)
    targets = part.edge_targets[inside].astype(np.int64)
    sources = ops[np.where(targets < 0, ~targets, tensors[np.maximum(targets, 0)])]
    pairs = ops[tensors[owners[inside]]] * len(edges) + sources
    named: dict[int, list[int]] = {}
    for pair in pairs[np.sort(np.unique(pairs, return_index=True)[1])].tolist():
        named.setdefault(pair // len(edges), []).append(pair % len(edges))
    edges |= named
    return {
        op: [
            far
            for near in near_ops
            for far in (edges[near] if is_transfer(graph.op_types[near]) else [near])
        ]
        for op, near_ops in edges.items()
    }


def _call_edges(part: Part) -> dict[int, list[int]]:
    """From a call's arguments to its function's parameters, and from the results to the call."""
    graph, ops = part.graph, part.graph.tensor_ops
    edges: dict[int, list[int]] = {}
    for op, scopes in enumerate(graph.op_callees):
        for scope in scopes:
            edges.setdefault(op, []).extend(ops[graph.scope_results[scope]].tolist())
            parameters, arguments = graph.scope_parameters[scope], graph.op_inputs[op]
            skipped = graph.op_types[op].endswith(("If", "Case"))  # The condition.
            for parameter, argument in zip(parameters, arguments[skipped:], strict=False):
                edges.setdefault(int(ops[parameter]), []).append(int(ops[argument]))
    return edges


def _ops_in(part: Part, span: slice, inputs: dict[int, list[int]]) -> set[int]:
    """Those that ran in a step and what they took; of a static graph that ran, all."""
    graph, flow = part.graph, part.derived(Dataflow)
    start, stop, _ = span.indices(len(part.table))
    if start == stop:
        return set()
    firsts = [flow.node(rows[0]) for rows in flow.step_at(start).rows.values()]
    ran = {flow.op_of(node.tensor) for node in firsts}
    static = {flow.scope(node) for node in firsts if not flow.names_its_edges(node)}
    whole = {op for op, scope in enumerate(graph.op_scopes) if scope in static}
    return ran | whole | {other for op in ran for other in inputs[op]}


class Export(Result):
    def __init__(self, nodes: list[Json]) -> None:
        self._nodes = nodes

    def json(self) -> Json:
        return {"nodes": self._nodes}

    def document(self, display: Display) -> Document:
        lines = ["digraph dataflow {", '  node [shape=box, style="rounded,filled"];']
        return RichTextLines([*lines, *self._statements(), "}"])

    def _statements(self) -> Iterator[str]:
        has_parts = len({(node["run"], node["rank"]) for node in self._nodes}) > 1
        for node in self._nodes:
            rank = "" if node["rank"] is None else f" rank {node['rank']}"
            prefix = f"{node['run']}{rank}: " if has_parts else ""
            own = _quoted([prefix + node["name"]])
            label = _quoted([prefix + node["name"], node["op_type"] or "?"])
            yield f'  {own} [label={label}, fillcolor="{_FILLS[node["health"]]}"];'
            for key, style in _EDGE_STYLES.items():
                yield from (f"  {_quoted([prefix + name])} -> {own}{style};" for name in node[key])


def _quoted(lines: Iterable[str]) -> str:
    return '"' + "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"') for line in lines) + '"'
