"""`ni`, `li` and `lo`: what feeds this op, and what does it feed?"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click
import numpy as np

from tfdbg_cli.analysis.neighbours import (
    ACROSS_A_CALL,
    CONTROL,
    DATA,
    Branch,
    Neighbour,
    Neighbours,
)
from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.arguments import OP, Pick, pick_options
from tfdbg_cli.commands.op_lookup import Execution, find_execution
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.row_table import cell_texts, health_of, link_to, place_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.commands.source import frame_json, frame_line, stack_lines
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.statistics import BAD_COUNTS
from tfdbg_cli.text import phrases
from tfdbg_cli.text.document import Document, Lazy, Stack
from tfdbg_cli.text.rich import MenuItem, RichLine, RichTextLines

_DEEPEST_INDENT = 24  # Past this the number says the depth, or a long chain would fill gigabytes.
_MARKS = {DATA: "", CONTROL: "(Ctrl) ", ACROSS_A_CALL: "(Call) "}

Lines = list[str | RichLine]


@command("ni", "node_info")
@click.argument("node", type=OP)
@click.option("-a", "--attributes", is_flag=True, help="Add the op's attributes.")
@click.option("-d", "--dumps", is_flag=True, help="Add its recorded tensors.")
@click.option("-t", "--traceback", is_flag=True, help="Add the stack that made it.")
@pick_options
def node_info(session: Session, node: str, pick: Pick, **sections: bool) -> Result:
    """Show an op with its inputs and consumers, and their health.

    NODE is an op, a tensor or an @ID. Health is that of one step: the one picked, or else the
    first in which the op went bad.
    """
    return NodeInfo(session.dump, find_execution(session.dump, node, pick), **sections)


def _tree_options(function: Callable[..., Result]) -> Callable[..., Result]:
    for decorate in reversed((
        click.argument("node", type=OP),
        click.option("-r", "--recursive", is_flag=True, help="Go on to the depth in `config`."),
        click.option("-d", "--depth", type=click.IntRange(min=0), help="Go on to this depth."),
        click.option("-c", "--control", is_flag=True, help="Follow control edges too."),
        click.option("-t", "--op_type", is_flag=True, help="Show op types."),
        pick_options,
    )):  # fmt: skip
        function = decorate(function)
    return function


@command("li", "list_inputs")
@_tree_options
def list_inputs(session: Session, **options: Any) -> Result:
    """Show the tree of what feeds an op."""
    return Tree(session, "inputs", **options)


@command("lo", "list_outputs")
@_tree_options
def list_outputs(session: Session, **options: Any) -> Result:
    """Show the tree of what an op feeds."""
    return Tree(session, "consumers", **options)


class _AboutAnOp(Result):
    def __init__(self, dump: Dump, execution: Execution) -> None:
        self._dump, (self._part, self._node), self._op = dump, execution, execution.op
        self._graph, self._around = self._part.graph, self._part.derived(Neighbours)
        self._name, self._type = self._graph.op_names[self._op], self._graph.op_types[self._op]
        self._source = self._part.source.user_frame(self._graph.op_stacks[self._op])

    def json(self) -> Json:
        inputs = self._around.inputs(self._node, with_control=True)
        consumers = self._around.consumers(self._node, with_control=True)
        data = self._records([Neighbour(self._node)])[0] | {"source": frame_json(self._source)}
        data |= {"step": self._step, "module": self._graph.op_modules[self._op]}
        for prefix, edge in (("", DATA), ("control_", CONTROL), ("call_", ACROSS_A_CALL)):
            for key, neighbours in (("inputs", inputs), ("consumers", consumers)):
                data[prefix + key] = self._records([n for n in neighbours if n.edge == edge])
        del data["edge"]
        return data

    @property
    def _step(self) -> int | None:
        return Row(self._part, self._node.at).step if len(self._part.table) else None

    def _records(self, neighbours: Sequence[Neighbour]) -> list[Json]:
        """An op that only passes a value on has that value's health."""
        graph, calls = self._graph, self._around.calls
        seen = np.array([calls.recorded_source(node).row for node, _ in neighbours], np.int64)
        rows = Rows([self._part], seen[seen >= 0])
        fields = ("id", "health", *BAD_COUNTS)
        measured = iter(zip(*map(rows.values, fields), strict=True))
        records = []
        for (node, edge), row in zip(neighbours, seen.tolist(), strict=True):
            op, has_output = (
                graph.tensor_ops[node.tensor],
                graph.tensor_slots[node.tensor] != NO_OUTPUT,
            )
            record = {
                "name": graph.op_names[op],
                "op_type": graph.op_types[op] or None,
                "edge": edge,
            }
            record["tensor"] = graph.tensor_names[node.tensor] if has_output else None
            record |= zip(fields, next(measured) if row >= 0 else [None] * len(fields), strict=True)
            records.append(record if node.is_recorded else {**record, "id": None})
        return records

    def _entries(
        self, neighbours: Sequence[Neighbour], verb: str, with_types: bool = True
    ) -> list[RichLine]:
        """For each: its type, its name as a link to itself, and its health as one to its value."""
        entries = []
        for record in self._records(neighbours):
            id, tensor = record["id"], record["tensor"] or ""
            step = "" if self._step is None else f" --step {self._step}"
            target = (
                f"@{id}"
                if id is not None
                else lexer.quote(record["name"]) + step + self._scope_options
            )
            shown = record["name"] if tensor.endswith(":0") or not tensor else tensor
            op_type = f"[{record['op_type'] or phrases.UNKNOWN}] " if with_types else ""
            entry = op_type + RichLine(shown, MenuItem(None, f"{verb} {target}"))
            if tensor:
                health = phrases.health_text(*(record[key] for key in ("health", *BAD_COUNTS)))
                link = [] if id is None else [MenuItem(None, f"pt @{id}")]
                entry += "  " + RichLine(health, [phrases.HEALTH_STYLES[record["health"]], *link])
            entries.append(entry)
        return entries

    @property
    def _scope_options(self) -> str:
        if len(self._dump.parts) == 1:
            return ""
        rank = "" if self._part.rank is None else f" --rank {self._part.rank}"
        return f" --run {lexer.quote(self._part.label)}{rank}"

    @property
    def _place(self) -> str:
        if self._node.is_recorded:
            return place_of(Row(self._part, self._node.row), with_run=len(self._dump.runs) > 1)
        return "" if self._step is None else f"step {self._step}"

    def _gaps(self) -> Lines:
        if self._type:
            return []
        why = "its graph is missing" if self._step is not None else "this format holds no graph"
        return ["", RichLine(f"Its type, inputs and consumers are unknown: {why}.", "unknown")]


class NodeInfo(_AboutAnOp):
    def __init__(
        self, dump: Dump, execution: Execution, attributes: bool, dumps: bool, traceback: bool
    ) -> None:
        super().__init__(dump, execution)
        self._attributes = (
            self._part.backing.attributes(self._part, self._op) if attributes else None
        )
        self._dumps = self._own_rows() if dumps else None
        self._stack = (
            self._part.source.stack(self._graph.op_stacks[self._op]) if traceback else None
        )

    def _own_rows(self) -> Rows:
        is_own = self._graph.tensor_ops[self._part.table["tensor"]] == self._op
        return Rows([self._part], np.flatnonzero(is_own & (self._part.table["hidden"] == 0)))

    def _inside(self) -> Rows:
        return Rows([self._part], np.array(self._around.calls.rows_inside(self._node), np.int64))

    def json(self) -> Json:
        from tfdbg_cli.commands.json_output import row_list

        data = super().json() | {"device": self._device}
        if callees := self._callees:
            data |= {"functions": callees, "body": row_list(self._inside())}
        if self._attributes is not None:
            data["attributes"] = self._attributes
        if self._stack is not None:
            data["traceback"] = list(map(frame_json, self._stack))
        return data if self._dumps is None else data | {"dumps": row_list(self._dumps)}

    @property
    def _device(self) -> str | None:
        if self._node.is_recorded:
            return Row(self._part, self._node.row).device
        device = self._graph.op_devices[self._op]
        return self._part.devices[device] if device >= 0 else None

    @property
    def _callees(self) -> list[str]:
        return list(
            dict.fromkeys(self._graph.scope_names[s] for s in self._graph.op_callees[self._op])
        )

    def document(self, display: Display) -> Document:
        row = Row(self._part, self._node.row) if self._node.is_recorded else None
        has_value = row and self._graph.tensor_slots[row.tensor] != NO_OUTPUT
        facts = {
            "Op": self._type or phrases.UNKNOWN,
            "Device": self._device,
            "Module": self._graph.op_modules[self._op],
            "Source": self._source and frame_line(self._part, self._source),
            "At": self._place,
            "Value": row and has_value and link_to(row) + "  " + health_of(row),
            "Runs": self._callees and self._body_line(),
        }
        lines: Lines = ["Node " + RichLine(self._name, "bold"), ""]
        lines += [f"  {title}: " + fact for title, fact in facts.items() if fact]  # type: ignore[operator]
        lines += self._gaps()
        for noun, neighbours in (
            ("input", self._around.inputs),
            ("recipient", self._around.consumers),
        ):
            lines += self._section(noun, neighbours(self._node, with_control=True))
        if self._attributes is not None:
            listed = [f"  {name}: {value}" for name, value in self._attributes.items()]
            lines += ["", "Node attributes:", *(listed or ["  None are recorded."])]
        if self._stack is not None:
            lines += ["", "Traceback of node construction:", *stack_lines(self._part, self._stack)]
        if self._dumps is None:
            return text_of(lines)
        lines += ["", f"{len(self._dumps)} dumped tensor(s):"]
        return Stack(text_of(lines), Lazy(len(self._dumps), partial(self._dump_lines, self._dumps)))

    def _body_line(self) -> RichLine:
        inside = self._inside()
        line = RichLine(", ".join(self._callees[:4]))
        if not len(inside):
            return line + ", which left no tensors here"
        return (
            line
            + f", which left {phrases.plural(len(inside), 'tensor')}, from "
            + link_to(inside[0])
            + " to "
            + link_to(inside[-1])
        )

    def _section(self, noun: str, neighbours: list[Neighbour]) -> Lines:
        data, control, beyond = ([n for n in neighbours if n.edge == edge] for edge in _MARKS)
        lines: Lines = ["", f"  {len(data)} {noun}(s) + {len(control)} control {noun}(s):"]
        for title, group in (
            (f"{noun}(s)", data),
            (f"control {noun}(s)", control),
            ("across a call", beyond),
        ):
            if group:
                lines += [
                    f"    {len(group)} {title}:",
                    *("      " + e for e in self._entries(group, "ni")),
                ]
        return lines

    def _dump_lines(self, dumps: Rows, begin: int, end: int) -> RichTextLines:
        rows, lines = dumps[begin:end], []
        for row, time, health in zip(
            rows, cell_texts(rows, "time"), cell_texts(rows, "health"), strict=True
        ):
            watch = self._graph.tensor_watches[row.tensor]
            facts = [
                f"Slot {self._graph.tensor_slots[row.tensor]}",
                watch,
                f"{time.strip('[]')} ms",
            ]
            title = RichLine(" @ ".join(filter(None, facts)), MenuItem(None, f"pt @{row.id}"))
            lines.append("  " + title + f"  step {phrases.number_text(row.step)}  {health}")
        return text_of(lines)


class Tree(_AboutAnOp):
    def __init__(
        self,
        session: Session,
        direction: str,
        node: str,
        pick: Pick,
        recursive: bool,
        depth: int | None,
        control: bool,
        op_type: bool,
    ) -> None:
        super().__init__(session.dump, find_execution(session.dump, node, pick))
        if depth is None:
            depth = session.settings["graph_recursion_depth"] if recursive else 1
        self._direction, self._depth, self._with_control, self._with_types = (
            direction,
            depth,
            control,
            op_type,
        )
        neighbours = partial(getattr(self._around, direction), with_control=control)
        self._branches = self._around.tree(self._node, neighbours, depth)

    def json(self) -> Json:
        names, branches = (
            self._graph.op_names,
            [b for b in self._branches if not b.is_repeat or b.depth == 1],
        )
        records = self._records([branch.neighbour for branch in branches])
        for record, branch in zip(records, branches, strict=True):
            record |= {
                "depth": branch.depth,
                "of": names[self._graph.tensor_ops[branch.parent.tensor]],
            }
        return super().json() | {self._direction: records}

    def document(self, display: Display) -> Document:
        title = "Inputs to" if self._direction == "inputs" else "Recipients of"
        terms = [
            f"Depth limit = {self._depth}",
            "control edges included" * self._with_control,
            self._place,
        ]
        head = (
            f'{title} node "'
            + RichLine(self._name, "bold")
            + f'" ({", ".join(filter(None, terms))}):'
        )
        edges = {branch.neighbour.edge for branch in self._branches}
        legend = {
            "(d): recursion depth = d.": True,
            "(Ctrl): a control edge.": CONTROL in edges,
            "(Call): across the border of a function, loop or branch.": ACROSS_A_CALL in edges,
            "[Op]: the op's type.": self._with_types,
            "^: its own neighbours are listed elsewhere in this tree.": any(
                b.is_repeat for b in self._branches
            ),
            "...: there is more beyond the depth limit.": any(b.is_cut for b in self._branches),
        }
        foot = ["", "Legend:", *(f"  {text}" for text, applies in legend.items() if applies)]
        body = Lazy(
            len(self._branches), lambda begin, end: text_of(self._lines(self._branches[begin:end]))
        )
        return Stack(
            text_of([head]),
            body,
            text_of([*(foot if self._branches else ["  [None]"]), *self._gaps()]),
        )

    def _lines(self, branches: list[Branch]) -> Lines:
        verb = "li" if self._direction == "inputs" else "lo"
        verb += (
            " -c" * self._with_control
            + " -t" * self._with_types
            + f" -d {self._depth}" * (self._depth != 1)
        )
        entries = self._entries([branch.neighbour for branch in branches], verb, self._with_types)
        return [
            "|  " * min(b.depth - 1, _DEEPEST_INDENT)
            + f"|- ({b.depth}) {_MARKS[b.neighbour.edge]}"
            + entry
            + "  ^" * b.is_repeat
            + "  ..." * b.is_cut
            for b, entry in zip(branches, entries, strict=True)
        ]
