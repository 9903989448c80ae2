"""How `ni`, `li` and `lo` put an op's neighbours into JSON and into lines."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.neighbours import Edge, Neighbour, Neighbours
from tfdbg_cli.analysis.op_kinds import Kind
from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.frames import frame_json, writer_options
from tfdbg_cli.commands.op_lookup import Execution
from tfdbg_cli.commands.result import Json
from tfdbg_cli.commands.row_text import place_of
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.statistics import BAD_COUNTS
from tfdbg_cli.text import phrases
from tfdbg_cli.text.rich import RichLine, linked

_HEALTH = ("health", *BAD_COUNTS)
_OF_A_ROW = ("id", "step", "iteration", *_HEALTH)
JSON_PREFIXES = {Edge.DATA: "", Edge.CONTROL: "control_", Edge.CALL: "call_"}


class Surroundings:
    def __init__(self, dump: Dump, execution: Execution) -> None:
        self.part, self.node, self.op = execution.part, execution.node, execution.op
        self._dump, self._graph = dump, self.part.graph
        self.around = self.part.derived(Neighbours)
        self.name, self.op_type = self._graph.op_names[self.op], self._graph.op_types[self.op]
        self.source = self.part.source.user_frame(self._graph.op_stacks[self.op])
        self.row = Row(self.part, self.node.row) if self.node.is_recorded else None
        self._moment = Row(self.part, self.node.at) if len(self.part.table) else None
        self._step = self._moment.step if self._moment else None

    @cached_property
    def inputs(self) -> list[Neighbour]:
        return self.around.inputs(self.node, with_control=True)

    @cached_property
    def consumers(self) -> list[Neighbour]:
        return self.around.consumers(self.node, with_control=True)

    @property
    def place(self) -> str:
        if self._moment is None:
            return ""
        scopes = self._graph.op_scopes  # An op outside a loop may be placed by a row inside it.
        with_iteration = scopes[self._moment.op] == scopes[self.op]
        with_run = self._dump.has_several_runs
        return place_of(self._moment, with_run=with_run, with_iteration=with_iteration)

    @property
    def gap(self) -> str | None:
        """What the dump does not say of the op's inputs."""
        if not self.op_type:
            return f"This {self.part.format} dump holds no graph for it: its inputs are unknown."
        if self.around.calls.is_unmatched_parameter(self.node):
            return "The dump does not record what was passed for this parameter."
        if self.around.flow.kind(self.node) is Kind.CALL and not self.row:
            has_inputs = self._graph.op_inputs[self.op] or not self._graph.op_callees[self.op]
            return None if has_inputs else "The dump does not record the arguments of this call."
        return None

    def json(self) -> Json:
        (data,) = self.records([Neighbour(self.node)])
        del data["edge"]
        data |= {"step": self._step, "run": self._moment and self._moment.run}
        data |= {"rank": self.part.rank, "module": self._graph.op_modules[self.op]}
        data |= {"source": frame_json(self.source), "note": self.gap}
        for key, neighbours in (("inputs", self.inputs), ("consumers", self.consumers)):
            for edge, prefix in JSON_PREFIXES.items():
                data[prefix + key] = self.records([n for n in neighbours if n.edge is edge])
        return data

    def records(self, neighbours: Sequence[Neighbour]) -> list[Json]:
        """An op that left no row, but only passes a value on, has the row of that value."""
        graph, calls = self._graph, self.around.calls
        rows = np.array([calls.recorded_source(node).row for node, _ in neighbours], np.int64)
        recorded = Rows([self.part], rows[rows >= 0])
        facts = zip(*map(recorded.values, _OF_A_ROW), strict=True)
        names, types, tensor_names = graph.op_names, graph.op_types, graph.tensor_names
        slots, records = graph.tensor_slots, []
        for (node, edge), row in zip(neighbours, rows.tolist(), strict=True):
            op = self.around.op(node)
            record: Json = {"name": names[op], "op_type": types[op] or None, "edge": edge.value}
            has_value = slots.item(node.tensor) != NO_OUTPUT
            record["tensor"] = tensor_names[node.tensor] if has_value else None
            record |= (
                zip(_OF_A_ROW, next(facts), strict=True) if row >= 0 else dict.fromkeys(_OF_A_ROW)
            )
            records.append(record)
        return records

    def entries(
        self, neighbours: Sequence[Neighbour], verb: str, *, with_types: bool = True
    ) -> list[RichLine]:
        """Each name is a link that runs `verb` on it, and each health one to the value."""
        entries = []
        for (node, _), record in zip(neighbours, self.records(neighbours), strict=True):
            # The health is that of one output, so the name must say which.
            shown = record["tensor"] if self._graph.outputs(self.around.op(node))[1:] else None
            entry = linked(shown or record["name"], f"{verb} {self._target(node, record)}")
            if with_types:
                entry = f"[{record['op_type'] or phrases.UNKNOWN}] " + entry
            if record["tensor"] or record["health"]:
                entry += "  " + health_link(record)
            if elsewhere := self._elsewhere(node, record):
                entry += RichLine(f"  ({elsewhere})", "dim")
            entries.append(entry)
        return entries

    def _target(self, node: Node, record: Json) -> str:
        if node.is_recorded:
            return f"@{record['id']}"
        name = lexer.quote(record["tensor"] or record["name"])
        if self._moment is None:
            return name + writer_options(self.part)
        return f"{name} --near @{Row(self.part, node.at).id}"

    def _elsewhere(self, node: Node, record: Json) -> str:
        """When a neighbour ran, unless that goes without saying."""
        if not node.is_recorded:
            return ""
        if record["step"] != self._step:
            return f"step {record['step']}"
        ran_once = len(self.around.flow.step_at(node.at).rows[node.tensor]) == 1
        is_ours = ran_once or record["iteration"] == self._iteration
        return "" if is_ours else f"iteration {record['iteration']}"

    @cached_property
    def _iteration(self) -> int | None:
        return self.row.iteration if self.row else None


def health_link(record: Json) -> RichLine:
    text = phrases.health_text(*(record[key] for key in _HEALTH))
    style = phrases.HEALTH_STYLES[record["health"]]
    return (
        RichLine(text, style)
        if record["id"] is None
        else linked(text, f"pt @{record['id']}", style)
    )
