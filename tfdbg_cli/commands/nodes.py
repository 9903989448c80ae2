"""`ni`: what is this op, what feeds it, and what does it feed?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import click
import numpy as np

from tfdbg_cli.analysis.neighbours import Edge, Neighbour
from tfdbg_cli.commands.frames import frame_json, frame_line, stack_lines
from tfdbg_cli.commands.op_lookup import Execution, execution_argument, most_telling
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.row_table import cell_texts, moments, places
from tfdbg_cli.commands.row_text import health_of, link_to
from tfdbg_cli.commands.session import Session
from tfdbg_cli.commands.surroundings import Surroundings, health_link
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.source import Frame
from tfdbg_cli.text import phrases
from tfdbg_cli.text.document import Document, Lazy, Stack
from tfdbg_cli.text.rich import Line, RichLine, RichTextLines, linked

_MOST_FUNCTIONS_NAMED = 4


@command("ni", "node_info")
@click.option("-a", "--attributes", is_flag=True, help="Add the op's attributes.")
@click.option("-d", "--dumps", is_flag=True, help="Add its recorded tensors.")
@click.option("-t", "--traceback", is_flag=True, help="Add the stack that made it.")
@execution_argument
def node_info(
    session: Session, execution: Execution, attributes: bool, dumps: bool, traceback: bool
) -> Result:
    """Show an op, its inputs and consumers, and their health.

    NODE is an op, a tensor or an @ID. Health is that of one execution: the one picked, or else
    the first in which the op went bad.
    """
    return NodeInfo(Surroundings(session.dump, execution), attributes, dumps, traceback)


@dataclass
class NodeInfo(Result):
    about: Surroundings
    with_attributes: bool = False
    with_dumps: bool = False
    with_traceback: bool = False

    def json(self) -> Json:
        from tfdbg_cli.commands.json_output import row_list

        data = self.about.json() | {"device": self._device}
        data["outputs"] = self.about.records(self._outputs)
        if self._functions:
            data |= {"functions": self._functions, "body": row_list(self._body)}
        if self.with_attributes:
            data["attributes"] = self._attributes
        if self.with_traceback:
            data["traceback"] = list(map(frame_json, self._stack))
        if self.with_dumps:
            data["dumps"] = row_list(self._dumps)
        return data

    def document(self, display: Display) -> Document:
        head = text_of(list(self._lines()))
        return Stack(head, Lazy(len(self._dumps), self._dump_lines)) if self.with_dumps else head

    def _lines(self) -> Iterator[Line]:
        about = self.about
        yield from ("Node " + RichLine(about.name, "bold"), "")
        yield from (f"  {title}: " + fact for title, fact in self._facts() if len(fact))
        if about.gap:
            yield from ("", "  " + RichLine(about.gap, "unknown"))
        for noun, neighbours in (("input", about.inputs), ("recipient", about.consumers)):
            if neighbours or about.op_type:
                yield from self._section(noun, neighbours)
        if len(self._outputs) > 1:
            yield from ("", f"  {len(self._outputs)} output(s):")
            yield from ("    " + e for e in about.entries(self._outputs, "ni", with_types=False))
        if self.with_attributes:
            listed = [f"  {name}: {value}" for name, value in self._attributes.items()]
            yield from ("", "Node attributes:", *(listed or ["  The dump records none."]))
        if self.with_traceback:
            yield from ("", "Traceback of node construction:")
            yield from stack_lines(about.part, self._stack)
        if self.with_dumps:
            yield from ("", f"{len(self._dumps)} dumped tensor(s):")

    def _facts(self) -> Iterator[tuple[str, Line]]:
        about = self.about
        yield "Op", about.op_type or phrases.UNKNOWN
        yield "Device", self._device or ""
        yield "Module", about.part.graph.op_modules[about.op] or ""
        yield "Source", frame_line(about.part, about.source) if about.source else ""
        yield "At", about.place
        yield "Value", self._value_line()
        yield "Runs", self._body_line() if self._functions else ""

    def _value_line(self) -> Line:
        about = self.about
        (record,) = about.records([Neighbour(about.node)])
        if not record["tensor"]:
            return ""
        if about.row:
            return link_to(about.row) + "  " + health_of(about.row)
        if record["id"] is not None:
            return f"not recorded, but the same as @{record['id']}  " + health_link(record)
        because = about.part.why_unrecorded(about.node.tensor)
        return RichLine("not recorded.", "unknown") + f" {because}".rstrip()

    def _body_line(self) -> RichLine:
        body, functions = self._body, self._functions
        more = ", ..." if len(functions) > _MOST_FUNCTIONS_NAMED else ""
        line = RichLine(", ".join(functions[:_MOST_FUNCTIONS_NAMED]) + more + ", which left ")
        if not len(body):
            return line + "no tensors here"
        ids = body.numbers("id")
        listing = f'lt --where "id >= {ids.min():.0f} and id <= {ids.max():.0f}"'
        line += linked(phrases.plural(len(body), "tensor"), listing)
        first = most_telling(body)
        if first.health == "bad":
            line += "; first bad: " + linked(first.name, f"ni @{first.id}")
        return line

    def _section(self, noun: str, neighbours: list[Neighbour]) -> Iterator[Line]:
        groups = {edge: [n for n in neighbours if n.edge is edge] for edge in Edge}
        titles = {Edge.DATA: f"{noun}(s)", Edge.CONTROL: f"control {noun}(s)"}
        yield ""
        yield f"  {' + '.join(f'{len(groups[edge])} {title}' for edge, title in titles.items())}:"
        for edge, group in groups.items():
            if group:
                yield f"    {len(group)} {titles.get(edge, 'across a call')}:"
                yield from ("      " + entry for entry in self.about.entries(group, "ni"))

    def _dump_lines(self, begin: int, end: int) -> RichTextLines:
        rows, graph = self._dumps[begin:end], self.about.part.graph
        times, endings = cell_texts(rows, "time"), moments(rows, places(self._dumps))
        lines = []
        for row, time, ending in zip(rows, times, endings, strict=True):
            slot, watch = graph.tensor_slots[row.tensor], graph.tensor_watches[row.tensor]
            when = "" if time == phrases.UNKNOWN else f"{time.strip('[]')} ms"
            title = " @ ".join(filter(None, [f"Slot {slot}", watch, when]))
            lines.append("  " + link_to(row, title) + "  " + ending)
        return text_of(lines)

    @property
    def _device(self) -> str | None:
        part, row = self.about.part, self.about.row
        device = part.graph.op_devices[self.about.op]
        return (row and row.device) or (part.devices[device] if device >= 0 else None)

    @cached_property
    def _outputs(self) -> list[Neighbour]:
        slots = self.about.part.graph.tensor_slots
        outputs = self.about.around.outputs(self.about.node)
        return [Neighbour(node) for node in outputs if slots[node.tensor] != NO_OUTPUT]

    @property
    def _attributes(self) -> dict[str, object]:
        part, row = self.about.part, self.about.row
        return {**part.backing.attributes(part, self.about.op), **(row.arguments if row else {})}

    @property
    def _stack(self) -> list[Frame]:
        part = self.about.part
        return part.source.stack(part.graph.op_stacks[self.about.op])

    @cached_property
    def _functions(self) -> list[str]:
        graph = self.about.part.graph
        return list(dict.fromkeys(graph.scope_names[s] for s in graph.op_callees[self.about.op]))

    @cached_property
    def _body(self) -> Rows:
        part, rows = self.about.part, np.array(self.about.around.body(self.about.node), np.int64)
        return Rows([part], rows[part.table["hidden"][rows] == 0])

    @cached_property
    def _dumps(self) -> Rows:
        """Also those of its namesakes, as in a function traced twice."""
        part, graph = self.about.part, self.about.part.graph
        name = self.about.name
        ops = [op for op in graph.ops_named(name) if graph.op_names[op] == name]
        is_own = np.isin(graph.tensor_ops, ops)[part.table["tensor"]]
        return Rows([part], np.flatnonzero(is_own & (part.table["hidden"] == 0)))
