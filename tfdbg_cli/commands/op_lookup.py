"""From a name that the user typed to one execution of an op, recorded or not."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.dataflow import NO_ROW, Dataflow, Node
from tfdbg_cli.analysis.selection import health
from tfdbg_cli.commands.arguments import Pick
from tfdbg_cli.model.dump import Dump, narrow
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.suggest import did_you_mean
from tfdbg_cli.model.table import Health


class Execution(NamedTuple):
    part: Part
    node: Node

    @property
    def op(self) -> int:
        return int(self.part.graph.tensor_ops[self.node.tensor])


def most_telling(rows: Rows) -> Row:
    """The first that went bad; failing that, the first."""
    return rows[int((health(rows) == Health.BAD).argmax())]


def find_execution(dump: Dump, name: str, pick: Pick) -> Execution:
    if name.startswith("@") or len(dump.rows_named(name)):
        rows = pick.rows(dump, name)
        if not name.startswith("@"):
            _refuse_ambiguity(
                name,
                [
                    (part, np.unique(part.table["tensor"][own]).tolist())
                    for part, _, own in rows.by_part()
                ],
            )
        row = most_telling(rows)
        return Execution(row.part, Node(row.tensor, row.index, row.index))
    for part in parts_picked(dump, pick):
        if tensors := part.graph.tensors_named(name):
            _refuse_ambiguity(name, [(part, tensors)])
            return Execution(part, Node(tensors[0], NO_ROW, _moment(dump, part, tensors[0], pick)))
    names = dict.fromkeys(known for part in dump.parts for known in part.graph.op_names)
    raise UserError(f"no op is named {name}{did_you_mean(name, names)}")


def parts_picked(dump: Dump, pick: Pick) -> list[Part]:
    parts = [
        part
        for part in dump.parts
        if pick.rank in (None, part.rank)
        and (pick.run is None or any(f"/{pick.run.strip('/')}/" in f"/{run}/" for run in part.runs))
    ]
    if not parts:
        raise UserError("the dump has no such run or rank; `info` lists them")
    return parts


def _refuse_ambiguity(name: str, found: list[tuple[Part, list[int]]]) -> None:
    names = {
        part.graph.op_names[part.graph.tensor_ops[t]] for part, tensors in found for t in tensors
    }
    if len(names) > 1 and not any(known in (name, name.rpartition(":")[0]) for known in names):
        raise UserError(f"{name} could be any of {', '.join(sorted(names)[:6])}")


def _moment(dump: Dump, part: Part, tensor: int, pick: Pick) -> int:
    """For an op that left no row: a row of its nearest neighbours, or else of its scope."""
    graph, flow = part.graph, part.derived(Dataflow)
    op = flow.op_of(tensor)
    taking = [t for taker in flow.consuming_ops(tensor) for t in graph.outputs(taker)]
    in_scope = np.array(graph.op_scopes)[graph.tensor_ops] == graph.op_scopes[op]
    for tensors in (graph.op_inputs[op][::-1], taking, np.flatnonzero(in_scope)):
        found = [np.empty(0, np.int64)] * len(dump.parts)
        found[part.number] = np.flatnonzero(np.isin(part.table["tensor"], tensors))
        if len(rows := Rows.of(dump.parts, found)):
            rows = narrow(rows, graph.op_names[op], step=pick.step, run=pick.run)
            chosen = most_telling(rows)
            return rows[rows.column("step") == part.table.at("step", chosen.index)][-1].index
    return 0
