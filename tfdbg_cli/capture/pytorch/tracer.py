"""Turns each op into rows: its operands just before it runs, and its results just after."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from tfdbg_cli.capture.catalog import Op
from tfdbg_cli.capture.journal import Journal
from tfdbg_cli.capture.pytorch.collectives import Collectives
from tfdbg_cli.capture.pytorch.memory import Memories, Spot, Variable
from tfdbg_cli.capture.pytorch.names import Names
from tfdbg_cli.capture.pytorch.operands import ALIAS, Operands
from tfdbg_cli.capture.pytorch.places import Place, Places
from tfdbg_cli.capture.pytorch.results import Results
from tfdbg_cli.capture.pytorch.rows import Rows
from tfdbg_cli.capture.pytorch.runs import Run
from tfdbg_cli.capture.pytorch.schemas import Schema, tensors_in
from tfdbg_cli.capture.stacks import frames_from
from tfdbg_cli.capture.watching import WATCH
from tfdbg_cli.model.source import Owner, owner_of
from tfdbg_cli.model.table import UNKNOWN, Role

_CHEAP_TO_COPY = 1 << 14  # Elements. A larger operand is saved only once its op has gone wrong.
_current_node, _current_graph_task = (
    torch._C._current_autograd_node,
    torch._C._current_graph_task_id,
)


class Tracer:
    def __init__(self, journal: Journal, on_call: Callable[[Module, str], None]) -> None:
        self.journal = journal
        self.memories = Memories()
        self._locate = self.memories.locate
        self.names = Names(self.memories)
        self.places = Places(journal.catalog, self.names, on_call)
        self.rows = Rows(journal)
        self.find_new_state: Callable[[], bool] = lambda: False
        self._operands = Operands(self.rows, self.memories)
        self._results = Results(self.rows, self.memories, self._operands)
        self.collectives = Collectives(
            self.rows, self.memories, self.places, self._operands, self._results
        )
        self._in_model_until = 0  # The serial after the last row of a module or a backward pass.
        self._last_changed_view = False

    def before(self, schema: Schema, runs: list[Run], frame: FrameType | None) -> bool:
        """Whether the op is to be recorded."""
        places = self.places
        node = _current_node() and places.backward_node(frame)
        if node is None:
            if schema.is_idle:
                return False
            place = places.at(frame)
            if place.is_importing or not self.journal.is_wanted:
                return False
        elif (leaf := getattr(node, "variable", None)) is None and schema.is_idle:
            return False
        if self.collectives.in_flight and not self.collectives.make_way(schema, runs):
            return False
        op = places.backward_op(node, schema) if node and leaf is None else None
        for run in runs:
            run.operands += map(self._locate, run.reads)
            if node is None:
                self._place_forward(schema, run, place)
            else:
                run.op = op or self._accumulating(schema, run, leaf)
            if schema.is_uninitialized:
                run.is_scratch = not frame or owner_of(frame.f_code.co_filename) == Owner.FRAMEWORK
            if not schema.is_view:
                self._read_operands(run)
        if node is None and runs and not runs[0].is_update:
            self._tie(runs[0])
        return bool(runs)

    def after(self, schema: Schema, runs: list[Run], result: Any) -> None:
        results = [result] if isinstance(result, Tensor) else list(tensors_in(result))
        if schema.fills_first_result_only:
            del results[1:]
        for run in runs:
            if schema.is_entry or run.is_scratch:  # It gets a row only if it is read as it is.
                self._locate(result).memory.origin = run.op
            elif schema.is_view:
                self._results.add_views(schema, run, results)
            else:
                own = results[run.element :][:1] if schema.is_over_lists else results
                self._results.add_computed(schema, run, own)
        self.journal.position += 1
        if run.op.module or _current_graph_task() >= 0:
            self._in_model_until = self.journal.serial

    def mark_result(self, tensor: Tensor, frame: FrameType) -> None:
        """Of a scaled loss, which may overflow on purpose, the loss itself."""
        self.collectives.use([tensor])
        journal, unscaled = self.journal, self._results.unscaled
        op = journal.catalog.op("backward", ALIAS, None, self.places.stack_at(frame))
        row = self._operands.row_of(self._locate(tensor), op, 0)
        row = unscaled.get(row.serial, row)
        if not journal.rows or row.serial < journal.rows[0].serial:  # It is written already.
            row = journal.add(op, 0, row.kind, row.stats, [row])
        row.role = row.role or Role.RESULT
        unscaled.clear()

    def mark_state(self, tensor: Tensor, variable: Variable) -> None:
        """State that an update has only just made is known for what it is when that has ended."""
        row = self._locate(tensor).row
        if row and row.step == self.journal.step and row.subject == variable.subject:
            row.role = Role.STATE
            self.journal.set_variable(row, variable.name)

    def watch(self, name: str, tensor: Tensor, frame: FrameType) -> None:
        self.collectives.use([tensor])
        catalog, spot = self.journal.catalog, self._locate(tensor)
        op = catalog.op(name, WATCH, None, catalog.stack(frames_from(frame)))
        source = self._operands.row_of(spot, op, 0)
        if self.rows.is_at_hand(spot):
            source = self._operands.correct(spot, source, op, 0)
        self.rows.add(op, 0, spot, self.rows.assess(op, spot), [source]).role = Role.RESULT
        self.journal.position += 1
        self._in_model_until = self.journal.serial

    def start_of_feeding(self, call_start: int) -> int:
        """The serial from which the latest rows only prepare the next call of the model."""
        start, derived = max(self._in_model_until, call_start), set[int]()
        for row in self.journal.rows:
            if row.serial >= self._in_model_until and any(
                call_start <= serial < self._in_model_until or serial in derived
                for serial in row.edges[::2]
            ):
                derived.add(row.serial)
                start = row.serial + 1
        return start

    def _place_forward(self, schema: Schema, run: Run, place: Place) -> None:
        optimizer = self.places.optimizer
        if optimizer and (place.path or torch.is_grad_enabled()):  # This is its closure.
            optimizer = None
        run.is_update = is_update = optimizer is not None
        if (is_update or run.targets or run.element is not None) and not schema.tracks:
            run.subject = self._subject(run)
            if run.subject is None and run.targets and is_update and self.find_new_state():
                run.subject = self._subject(run)
        run.op = self.places.forward_op(place, schema, run.subject, optimizer)
        run.is_scaling = place.is_scaling

    def _accumulating(self, schema: Schema, run: Run, leaf: Any) -> Op:
        """The op that puts a gradient into `.grad`, named after the parameter."""
        variable = self.names.variable(leaf)
        name, module = (variable.name, variable.module) if variable else ("leaf", None)
        source = run.operands[-1].row if run.operands else None
        stack = source.op.stack if source else UNKNOWN
        run.subject = variable.name if variable else None
        return self.journal.catalog.op(f"{name}.grad/{schema.name}", schema.type, module, stack)

    def _read_operands(self, run: Run) -> None:
        inputs = run.inputs
        for spot in run.operands:
            inputs.append(self._operands.row_of(spot, run.op, len(inputs)))
        if run.targets and (run.op.is_armed or not run.is_update):
            self._save_first_operand(run)

    def _save_first_operand(self, run: Run) -> None:
        """If the op is about to overwrite it."""
        target = run.targets[0]
        if run.reads and target is run.reads[0] and target.is_floating_point():
            spot = run.operands[0]
            is_cheap = spot.geometry.size <= _CHEAP_TO_COPY and self.rows.is_at_hand(spot)
            if run.op.is_armed or is_cheap:
                run.first_operand = target.clone()

    def _tie(self, run: Run) -> None:
        """After a write through a view, new autograd nodes may belong to that write."""
        may_own_node = not self._last_changed_view or any(
            spot.tensor.requires_grad for spot in run.operands
        )
        self.places.tie(run.op, may_own_node=may_own_node)
        self._last_changed_view = bool(run.targets) and run.targets[0]._is_view()

    def _subject(self, run: Run) -> str | None:
        """The variable that an op writes, or the parameter for whose sake it runs."""
        spots: list[Spot] = run.operands
        if run.targets and not (spots and spots[0].tensor is run.targets[0]):
            spots = [self._locate(run.targets[0]), *spots]
        for spot in spots if run.is_update or run.element is not None else spots[:1]:
            if spot.memory.variables and (variable := spot.memory.variable_at(spot.geometry)):
                return variable.subject if run.is_update else variable.name
            if spot.row and spot.row.subject:
                return spot.row.subject
        return None
