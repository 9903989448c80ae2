"""From what the user typed to one execution of an op, recorded or not, or to a stretch of rows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import click
import numpy as np

from tfdbg_cli.analysis.dataflow import NO_ROW, Dataflow, Node
from tfdbg_cli.analysis.neighbours import Neighbours
from tfdbg_cli.analysis.op_kinds import Kind
from tfdbg_cli.analysis.rollup import Stretch
from tfdbg_cli.analysis.selection import health
from tfdbg_cli.commands.arguments import OP, Pick, pick_options
from tfdbg_cli.commands.result import Result
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.choice import Choice
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.suggest import did_you_mean
from tfdbg_cli.model.table import Health

_MOST_NAMED = 6


class Execution(NamedTuple):
    part: Part
    node: Node

    @property
    def op(self) -> int:
        return int(self.part.graph.tensor_ops[self.node.tensor])


def execution_argument(function: Callable[..., Result]) -> Callable[..., Result]:
    """Adds NODE and the options that choose among its executions, and passes on the one meant."""

    @click.argument("node", type=OP)
    @click.option("--near", metavar="@ID", help="The one in the step and iteration of this row.")
    @pick_options
    @functools.wraps(function)
    def with_execution(
        session: Session, node: str, near: str | None, pick: Pick, **rest: Any
    ) -> Result:
        if near is None:
            return function(session, find_execution(session.dump, node, pick), **rest)
        if pick != Pick() or not near.startswith("@"):
            raise click.UsageError("--near takes an @ID, and no other option that picks")
        return function(session, _execution_near(session.dump, node, session.dump[near]), **rest)

    return with_execution


def most_telling(rows: Rows) -> Row:
    """The first that went bad, on whichever worker that was; failing that, the first."""
    bad = rows[health(rows) == Health.BAD]
    return bad[int(bad.column("step").argmin())] if len(bad) else rows[0]


def find_execution(dump: Dump, name: str, pick: Pick) -> Execution:
    if name.startswith("@"):
        return _execution_of(pick.rows(dump, name)[0])
    chosen = dict(stretches(dump, pick))
    part, tensors = _candidates(dump, list(chosen), name)[0]
    if _has_rows(dump, name, pick):
        found = _execution_of(most_telling(pick.rows(dump, name)))
    else:
        found = _unrecorded(Stretch(part, chosen[part]), tensors, name, pick)
    is_whole_op = pick.number is None and found.part.graph.ops_named(name)
    return _main_output(found) if is_whole_op else found


def stretches(dump: Dump, pick: Pick) -> list[Stretch]:
    """The rows of the run, rank and step that were picked. There must be some."""
    choice, parts = pick.choice._replace(iteration=None), dump.parts
    found = {part: slice(0, len(part.table)) for part in choice.parts(parts)}
    if choice.run is not None or choice.step is not None:
        every_row = Rows(parts, np.arange(sum(len(part.table) for part in parts)))
        rows = (
            choice.among(every_row)
            if choice.step is None
            else choice.some_of(every_row, "the dump")
        )
        # A graph that left no rows has no steps.
        found = {p: own for p, own in found.items() if not own.stop and choice.step is None}
        found |= {
            part: slice(int(own[0]), int(own[-1]) + 1)
            for part, _, own in rows.by_part()
            if len(own)
        }
    return [Stretch(part, rows) for part, rows in found.items()]


def _execution_of(row: Row) -> Execution:
    return Execution(row.part, Node(row.tensor, row.index, row.index))


def _unrecorded(stretch: Stretch, tensors: list[int], name: str, pick: Pick) -> Execution:
    """It left no row there, so the rows around it have to say which execution is meant."""
    part, rows = stretch
    for witnesses in _witnesses(part, tensors):
        found = np.flatnonzero(witnesses[rows]) + rows.start
        if len(found):
            at = _moment(Rows([part], found), name, pick)
            return Execution(part, Node(_nearest_in_scope(part, tensors, at), NO_ROW, at))
    return Execution(part, Node(tensors[0], NO_ROW, 0))


def _main_output(execution: Execution) -> Execution:
    """The first output that is bad, or else the first that is known."""
    part, around = execution.part, execution.part.derived(Neighbours)
    if around.flow.kind(execution.node) is Kind.SWITCH:  # Only one output fires at a time.
        return execution

    def interest(output: Node) -> tuple[bool, bool]:
        value = around.calls.recorded_source(output)
        return value.is_recorded and Row(part, value.row).health == "bad", output.is_recorded

    return Execution(part, max(around.outputs(execution.node) or [execution.node], key=interest))


def _execution_near(dump: Dump, name: str, row: Row) -> Execution:
    ((part, tensors),) = _candidates(dump, [row.part], name)
    tensor = _nearest_in_scope(part, tensors, row.index)
    return Execution(part, part.derived(Neighbours).nearest(tensor, row.index))


def _candidates(dump: Dump, parts: list[Part], name: str) -> list[tuple[Part, list[int]]]:
    """The tensors that go by a name, in each part. They must all be of ops with one name."""
    found: dict[str, dict[Part, list[int]]] = {}
    for part in parts:
        graph = part.graph
        for tensor in graph.tensors_named(name):
            op_name = graph.op_names[graph.tensor_ops[tensor]]
            found.setdefault(op_name, {}).setdefault(part, []).append(tensor)
    if not found:
        known = dict.fromkeys(op_name for part in parts for op_name in part.graph.op_names)
        where = "" if len(parts) == len(dump.parts) else " there"
        raise UserError(f"no op{where} is named {name}{did_you_mean(name, known)}")
    exact = [known for known in found if f"{name}:".startswith(f"{known}:")]
    if len(found) > 1 and not exact:
        raise UserError(f"{name} could be any of {', '.join(sorted(found)[:_MOST_NAMED])}")
    return list(found[max(exact or found, key=len)].items())


def _has_rows(dump: Dump, name: str, pick: Pick) -> bool:
    try:
        dump.find(name, step=pick.step, run=pick.run, rank=pick.rank)
    except UserError:
        return False
    return True


def _witnesses(part: Part, tensors: list[int]) -> Iterator[Array]:
    """Masks of the rows that can place an op which left none, the best first."""
    graph, flow, column = part.graph, part.derived(Dataflow), part.table["tensor"]
    ops = list(map(flow.op_of, tensors))
    scopes = graph.tensor_scopes
    yield np.isin(scopes, [scope for op in ops for scope in graph.op_callees[op]])[column]
    named = np.zeros(len(column), bool)
    named[flow.edge_owners[np.isin(part.edge_targets, ~np.array(tensors))]] = True
    yield named
    yield np.isin(column, [tensor for op in ops for tensor in graph.op_inputs[op]])
    takers = (op for tensor in tensors for op in flow.consuming_ops(tensor))
    yield np.isin(column, [output for op in takers for output in graph.outputs(op)])
    yield np.isin(scopes, scopes[tensors])[column]
    yield np.ones(len(column), bool)


def _moment(witnesses: Rows, name: str, pick: Pick) -> int:
    """The last row of the iteration that was picked, or else of the first step that went bad."""
    rows = Choice(iteration=pick.iteration).some_of(witnesses, name)
    if pick.number is not None:
        raise UserError(f"{name} left no dumps for -n to pick from; use --step or --iteration")
    step = rows.parts[0].table.at("step", most_telling(rows).index)
    return int(rows.positions[rows.column("step") == step][-1])


def _nearest_in_scope(part: Part, tensors: list[int], at: int) -> int:
    """Of namesakes in several traces of a function, the one whose trace ran nearest to a row."""
    if len(tensors) == 1:
        return tensors[0]
    scopes = part.graph.tensor_scopes

    def distance(tensor: int) -> int:
        rows = np.flatnonzero((scopes == scopes[tensor])[part.table["tensor"]])
        return int(np.abs(rows - at).min(initial=len(part.table)))

    by_scope = {int(scopes[tensor]): tensor for tensor in reversed(tensors)}
    return min(sorted(by_scope.values()), key=distance)
