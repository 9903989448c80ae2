"""Turns each op into rows: its operands just before it runs, and its results just after."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from tfdbg_cli.capture.catalog import Op
from tfdbg_cli.capture.journal import Journal, Row, Stats, is_birth
from tfdbg_cli.capture.pytorch.memory import Memories, Variable, elements_of, geometry_of
from tfdbg_cli.capture.pytorch.names import Names
from tfdbg_cli.capture.pytorch.operands import Operands
from tfdbg_cli.capture.pytorch.places import Places
from tfdbg_cli.capture.pytorch.rows import Rows, is_on_purpose, is_strided
from tfdbg_cli.capture.pytorch.schemas import Call, Schema, tensors_in
from tfdbg_cli.capture.stacks import frames_from
from tfdbg_cli.capture.watching import WATCH
from tfdbg_cli.model.table import UNKNOWN, Health, Role

_CHEAP_TO_COPY = 1 << 14  # Elements. A larger operand is saved only once its op has gone wrong.
_LAST_POSITION = 7  # The elements of a long list are all one input, read many times.
_STATE, _RESULT = int(Role.STATE), int(Role.RESULT)


class Run(NamedTuple):
    """A call that is under way."""

    call: Call
    op: Op
    inputs: list[Row]
    saved: dict[int, Tensor]  # By position: copies of the operands that it overwrites.
    subject: str | None
    is_scaling: bool


class Tracer:
    def __init__(self, journal: Journal, on_call: Callable[[Module, str], None]) -> None:
        self.journal = journal
        self.memories = Memories()
        self.names = Names(self.memories)
        self.places = Places(journal.catalog, self.names, on_call)
        self.rows = Rows(journal)
        self.in_model_until = 0  # The serial after the last row of a module or a backward pass.
        self._operands = Operands(self.rows, self.memories)
        self._unscaled: dict[int, Row] = {}  # By serial: what a GradScaler multiplied.
        self._last_changed_view = False
        self.find_new_state: Callable[[], bool] = lambda: False

    def before(self, schema: Schema, calls: list[Call], frame: FrameType | None) -> list[Run]:
        """Nothing, if the op is to pass unrecorded."""
        node, place, op = self.places.backward_node(frame), None, None
        if schema.is_idle and not hasattr(node, "variable"):
            return []
        if node is None:
            place = self.places.at(frame)
            if place.is_importing or not self.journal.is_wanted:
                return []
        elif hasattr(node, "variable"):
            return [self._accumulating(schema, call, node.variable) for call in calls]
        else:
            op = self.places.backward_op(node, schema)
        runs = []
        for call in calls:
            subject = None
            if place is not None:
                if call.targets or call.element is not None or self.places.optimizer:
                    subject = self._subject(schema, call)
                op = self.places.forward_op(place, schema, subject)
            assert op
            runs.append(self._start(schema, call, op, subject, bool(place and place.is_scaling)))
        if place is not None and runs:
            self._tie(runs[0])
        return runs

    def after(self, schema: Schema, runs: list[Run], result: Any) -> None:
        results = [result] if type(result) is Tensor else list(tensors_in(result))
        for run in runs:
            element = run.call.element
            own = results if not schema.is_over_lists else results[element:][:1]
            if schema.is_entry:
                self.memories.of(elements_of(result)).origin = run.op
            elif schema.is_view:
                self._add_views(schema, run, own)
            else:
                self._add_results(schema, run, own)
        self.journal.position += 1
        if runs[0].op.module or torch._C._current_graph_task_id() >= 0:
            self.in_model_until = self.journal.serial

    def mark_result(self, tensor: Tensor, frame: FrameType) -> None:
        """Of a scaled loss, which may overflow on purpose, the loss itself."""
        stack = self.journal.catalog.stack(self.places.at(frame).frames)
        reader = self.journal.catalog.op("backward", "backward", None, stack)
        row = self._operands.row_of(tensor, reader, 0)
        row = self._unscaled.get(row.serial, row)
        if not self.journal.rows or row.serial < self.journal.rows[0].serial:  # It is written.
            op = self.journal.catalog.op("backward.operand_0", "Alias", None, stack)
            row = self.journal.add(op, 0, row.kind, row.stats, [row])
        row.role = row.role or _RESULT
        self._unscaled.clear()

    def mark_state(self, tensor: Tensor, variable: Variable) -> None:
        """An optimizer's new state is known for what it is only when the update has ended."""
        row = self.memories.of(tensor).row_of(tensor, geometry_of(tensor))
        if row and row.step == self.journal.step and row.subject == variable.subject:
            row.role = _STATE
            self.journal.set_variable(row, variable.name)

    def watch(self, name: str, tensor: Tensor, frame: FrameType) -> None:
        catalog = self.journal.catalog
        op = catalog.op(name, WATCH, None, catalog.stack(frames_from(frame)))
        source = self._operands.row_of(tensor, op, 0)
        if self.rows.is_at_hand(tensor):
            source = self._operands.correct(tensor, source, op, 0)
        self.rows.add(op, 0, tensor, self.rows.assess(op, tensor), [source]).role = _RESULT
        self.journal.position += 1
        self.in_model_until = self.journal.serial

    def start_of_feeding(self, call_start: int) -> int:
        """The serial from which the latest rows only prepare the next call of the model."""
        start, derived = max(self.in_model_until, call_start), set[int]()
        for row in self.journal.rows:
            if row.serial >= self.in_model_until and any(
                call_start <= serial < self.in_model_until or serial in derived
                for serial in row.edges[::2]
            ):
                derived.add(row.serial)
                start = row.serial + 1
        return start

    def _start(
        self, schema: Schema, call: Call, op: Op, subject: str | None, is_scaling: bool
    ) -> Run:
        if schema.is_view or schema.is_entry:
            return Run(call, op, [], {}, subject, False)
        row_of = self._operands.row_of
        inputs = [row_of(t, op, min(i, _LAST_POSITION)) for i, t in enumerate(call.operands)]
        saved = {}
        for target in call.targets:
            is_cheap = target.numel() <= _CHEAP_TO_COPY and self.rows.is_at_hand(target)
            if (is_cheap or op.is_armed) and target.is_floating_point():
                saved.update({i: t.clone() for i, t in enumerate(call.operands) if t is target})
        return Run(call, op, inputs, saved, subject, is_scaling)

    def _accumulating(self, schema: Schema, call: Call, leaf: Tensor) -> Run:
        """The op that puts a gradient into `.grad`, named after the parameter."""
        variable = self.names.variable(leaf)
        name, module = (variable.name, variable.module) if variable else ("leaf", None)
        source = self._known_row(call.operands[-1]) if call.operands else None
        stack = source.op.stack if source else UNKNOWN
        op = self.journal.catalog.op(f"{name}.grad/{schema.name}", schema.type, module, stack)
        return self._start(schema, call, op, variable and name, False)

    def _tie(self, run: Run) -> None:
        """After a write through a view, new autograd nodes may belong to that write."""
        may_own_node = not self._last_changed_view or any(
            t.requires_grad for t in run.call.operands
        )
        self.places.tie(run.op, may_own_node=may_own_node)
        self._last_changed_view = bool(run.call.targets) and run.call.targets[0]._is_view()

    def _subject(self, schema: Schema, call: Call) -> str | None:
        """The variable that an op writes, or the parameter for whose sake it runs."""
        if schema.tracks:
            return None
        subject = self._known_subject(call)
        if subject is None and call.targets and self.places.optimizer and self.find_new_state():
            return self._known_subject(call)
        return subject

    def _known_subject(self, call: Call) -> str | None:
        is_per_parameter = self.places.optimizer or call.element is not None
        for tensor in call.targets + call.operands if is_per_parameter else call.targets:
            elements = elements_of(tensor)
            if variable := self.memories.of(elements).variable_at(geometry_of(elements)):
                return variable.subject if self.places.optimizer else variable.name
            if (row := self._known_row(tensor)) and row.subject:
                return row.subject
        return None

    def _known_row(self, tensor: Tensor) -> Row | None:
        elements = elements_of(tensor)
        return self.memories.of(elements).row_of(tensor, geometry_of(elements))

    def _add_views(self, schema: Schema, run: Run, views: Sequence[Tensor]) -> None:
        base = run.call.operands[0]
        memory = self.memories.of(elements_of(base))
        for slot, view in enumerate(views):
            if self.memories.of(elements_of(view)) is not memory:  # As `reshape` may, it copied.
                inputs = [self._operands.row_of(base, run.op, 0)]
                self._add_results(schema, run._replace(inputs=inputs), views)
                return
            inputs, source = self._operands.behind_view(base, view, run.op)
            if not inputs:
                continue
            found = self.rows.assess(run.op, view, self._inherited(schema, source, base, view))
            row = self.rows.add(run.op, slot, view, found, inputs, run.call.arguments)
            row.subject = run.subject
            row.is_garbage = inputs[0].is_garbage and all(
                one.is_garbage or not one.stats[0] for one in inputs
            )
            self._operands.note_view(view, row)

    def _inherited(
        self, schema: Schema, source: Row | None, base: Tensor, view: Tensor
    ) -> Stats | None:
        """What a view's statistics must be, if that follows from its base's."""
        journal = self.journal
        if source is None or source.reason >= 0 or view.dtype is not base.dtype:
            return None
        if source.stats is journal.finite or (journal.is_terse and not source.stats[0]):
            return journal.finite
        if not schema.keeps_elements or not is_strided(view):
            return None
        is_as_large = view.numel() == base.numel()
        if is_as_large and (schema.keeps_order or not self.rows.meter.has_fingerprint):
            return source.stats
        if source.stats[0] or not (is_as_large or self.rows.meter.has_fingerprint):
            return None
        return self.rows.meter.rearranged(source.stats, view)

    def _add_results(self, schema: Schema, run: Run, results: Sequence[Tensor]) -> None:
        call, op, inputs = run.call, run.op, run.inputs
        outputs = [*results, *(t for t in call.targets if not any(t is r for r in results))]
        added, is_born = [], False
        for slot, tensor in enumerate(outputs):
            found = self.rows.assess(op, tensor)
            if found[0][0] == Health.BAD and not schema.is_uninitialized and not is_born:
                is_born = is_birth(found[0], inputs) and not is_on_purpose(call.arguments)
                is_born = is_born and self._is_to_blame(run, found[0])
            row = self.rows.add(op, slot, tensor, found, inputs, call.arguments)
            row.subject, row.is_garbage = run.subject, schema.is_uninitialized
            added.append((row, tensor))
            if call.targets and any(tensor is target for target in call.targets):
                self._note_state(row, tensor)
            elif self._is_alias(tensor, call):
                self._operands.note_view(tensor, row)
                continue
            self._operands.note_write(tensor, row)
        if run.is_scaling and inputs and added:
            self._unscaled[added[0][0].serial] = self._unscaled.get(inputs[0].serial, inputs[0])
        if is_born:
            self._keep_evidence(run, added)

    def _is_alias(self, tensor: Tensor, call: Call) -> bool:
        """An op may hand back its operand without saying so."""
        return bool(call.operands) and bool(self.memories.of(elements_of(tensor)).views)

    def _note_state(self, row: Row, tensor: Tensor) -> None:
        elements = elements_of(tensor)
        if variable := self.memories.of(elements).variable_at(geometry_of(elements)):
            row.role, row.subject = _STATE, variable.subject
            self.journal.set_variable(row, variable.name)

    def _is_to_blame(self, run: Run, stats: Stats) -> bool:
        for position, tensor in enumerate(run.call.operands):
            if self.rows.is_at_hand(tensor) and not self._is_overwritten(tensor, run.call):
                row, last = run.inputs[position], min(position, _LAST_POSITION)
                run.inputs[position] = self._operands.correct(tensor, row, run.op, last)
        return is_birth(stats, run.inputs)

    def _is_overwritten(self, operand: Tensor, call: Call) -> bool:
        memory = self.memories.of(elements_of(operand))
        return any(self.memories.of(elements_of(target)) is memory for target in call.targets)

    def _keep_evidence(self, run: Run, outputs: list[tuple[Row, Tensor]]) -> None:
        pairs, is_complete = [], True
        for position, (row, tensor) in enumerate(zip(run.inputs, run.call.operands, strict=False)):
            if position in run.saved or not self._is_overwritten(tensor, run.call):
                pairs.append((row, run.saved.get(position, tensor)))
            else:
                is_complete &= row.has_value
        self.rows.keep_evidence(run.op, pairs + outputs)
        run.op.is_armed = not (is_complete or run.op.has_evidence)
