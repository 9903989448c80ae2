"""`graph`: the dataflow graph, as DOT or JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import click

from tfdbg_cli.analysis.dataflow import Dataflow
from tfdbg_cli.analysis.neighbours import Edge
from tfdbg_cli.analysis.op_graph import Vertex, op_graph
from tfdbg_cli.analysis.rollup import Stretch
from tfdbg_cli.analysis.tree import tree
from tfdbg_cli.commands.arguments import OP, Pick, pick_options
from tfdbg_cli.commands.frames import frame_json
from tfdbg_cli.commands.op_lookup import Execution, find_execution, stretches
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Result
from tfdbg_cli.commands.session import Session
from tfdbg_cli.commands.surroundings import JSON_PREFIXES
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.part import Part
from tfdbg_cli.text import phrases
from tfdbg_cli.text.document import Document
from tfdbg_cli.text.rich import RichTextLines

_DEFAULT_DEPTH = 2
_WIDEST_LABEL = 300
_FILLS = {"bad": "#f4a6a6", "ok": "#ffffff", None: "#e4e4e4"}
_EDGE_STYLES = {Edge.DATA: "", Edge.CONTROL: " [style=dotted]", Edge.CALL: " [style=dashed]"}
# Graphviz would read "\N" as the node's name, and "&lt;" as "<".
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_PIECE = re.compile(".{1,1000}")  # It refuses a string of over 16 kB, unless that comes in pieces.


@command("graph")
@click.argument("node", type=OP, required=False)
@click.option(
    "-d",
    "--depth",
    type=click.IntRange(min=1),
    metavar="N",
    help="Edges around NODE; 2 by default.",
)
@pick_options
def graph(session: Session, node: str | None, depth: int | None, pick: Pick) -> Result:
    """Export the dataflow graph as DOT, or with --json as JSON.

    It is the whole graph, one --step of it, or the neighbourhood of NODE. Ops that held NaN or
    Inf are red, and those of unknown health grey. To draw it: graph | dot -Tsvg > graph.svg
    """
    dump = session.dump
    if node is not None:
        return Export(_neighbourhood(find_execution(dump, node, pick), depth or _DEFAULT_DEPTH))
    if (depth, pick.number, pick.iteration) != (None, None, None):
        raise click.UsageError("--depth, --number and --iteration need a NODE")
    return Export([vertex for stretch in stretches(dump, pick) for vertex in op_graph(stretch)])


def _neighbourhood(execution: Execution, depth: int) -> list[Vertex]:
    (part, root), flow = execution, execution.part.derived(Dataflow)
    branches = tree(part, root, "inputs", depth, with_control=True)
    branches += tree(part, root, "consumers", depth, with_control=True)
    ops = {execution.op, *(flow.op_of(branch.neighbour.node.tensor) for branch in branches)}
    step = flow.step_at(root.at)
    return op_graph(Stretch(part, slice(step.start, step.stop)), ops)


@dataclass
class Export(Result):
    vertices: list[Vertex]

    @property
    def _note(self) -> str | None:
        unknown = sum(not vertex.part.graph.op_types[vertex.op] for vertex in self.vertices)
        count = phrases.plural(unknown, "node")
        return (
            f"The dump holds no graph for {count}: their inputs are unknown." if unknown else None
        )

    def json(self) -> Json:
        return {"nodes": list(map(_record, self.vertices)), "note": self._note}

    def document(self, display: Display) -> Document:
        head = ["digraph dataflow {", '  node [shape=box, style="rounded,filled"];']
        note = [f"  // {self._note}"] if self._note else []
        return RichTextLines([*head, *note, *self._statements(), "}"])

    def _statements(self) -> Iterator[str]:
        has_parts = len({vertex.part for vertex in self.vertices}) > 1
        for vertex in self.vertices:
            graph, prefix = vertex.part.graph, _prefix(vertex.part) if has_parts else ""
            name = prefix + graph.op_names[vertex.op]
            op_type = graph.op_types[vertex.op] or phrases.UNKNOWN
            label = _quoted(name[-_WIDEST_LABEL:], op_type[-_WIDEST_LABEL:])
            yield f'  {_quoted(name)} [label={label}, fillcolor="{_FILLS[vertex.tally.health]}"];'
            for edge, sources in vertex.sources.items():
                for source in sources:
                    yield f"  {_quoted(prefix + source)} -> {_quoted(name)}{_EDGE_STYLES[edge]};"


def _record(vertex: Vertex) -> Json:
    part, graph, op = vertex.part, vertex.part.graph, vertex.op
    return {
        "name": graph.op_names[op],
        "op_type": graph.op_types[op] or None,
        **{f"{JSON_PREFIXES[edge]}inputs": names for edge, names in vertex.sources.items()},
        "health": vertex.tally.health,
        "run": part.label or None,
        "rank": part.rank,
        "module": graph.op_modules[op],
        "source": frame_json(part.source.user_frame(graph.op_stacks[op])),
    }


def _prefix(part: Part) -> str:
    rank = "" if part.rank is None else f" rank {part.rank}"
    return f"{printable(part.label)}{rank}: ".lstrip()


def _quoted(*lines: str) -> str:
    pieces = (
        '" + "'.join(piece.translate(_ESCAPES) for piece in _PIECE.findall(line)) for line in lines
    )
    return '"' + "\\n".join(pieces) + '"'
