"""The rows of an op that has just run."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from tfdbg_cli.capture.journal import Row, Stats, is_birth
from tfdbg_cli.capture.pytorch import algebra, snapshots
from tfdbg_cli.capture.pytorch.memory import MOST_WRITES, Memories, Spot
from tfdbg_cli.capture.pytorch.operands import Operands
from tfdbg_cli.capture.pytorch.rows import Rows, is_on_purpose
from tfdbg_cli.capture.pytorch.runs import Run
from tfdbg_cli.capture.pytorch.schemas import Schema
from tfdbg_cli.model.table import Role

_STATE = int(Role.STATE)


class Results:
    def __init__(self, rows: Rows, memories: Memories, operands: Operands) -> None:
        self._rows, self._journal = rows, rows.journal
        self._locate, self._operands = memories.locate, operands
        self.unscaled: dict[int, Row] = {}  # By serial: the loss that a GradScaler multiplied.

    def add_views(self, schema: Schema, run: Run, views: Sequence[Tensor]) -> None:
        base, rows = run.operands[0], self._rows
        for slot, tensor in enumerate(views):
            view = self._locate(tensor)
            if view.memory is not base.memory:  # As `reshape` may, it has copied.
                run.inputs = [self._operands.row_of(base, run.op, 0)]
                self.add_computed(schema, run, views)
                return
            inputs, source = self._operands.behind_view(base, view, run.op)
            if inputs:
                known = self._inherited(schema, source, base, view) if source else None
                found = rows.assess(run.op, view, known)
                row = rows.add(run.op, slot, view, found, inputs, run.arguments)
                row.subject = run.subject
                if inputs[0].is_garbage:
                    row.is_garbage = all(one.is_garbage or not one.stats[0] for one in inputs)
                view.memory.add_view(view, row)
                if schema.is_idle:  # It stores a gradient, which `.grad` then shows as it is.
                    view.memory.views[view.geometry] = row

    def add_computed(self, schema: Schema, run: Run, results: Sequence[Tensor]) -> None:
        targets, rows = run.targets, self._rows
        if not targets:
            spots = list(map(self._locate, results))
        elif schema.is_in_place and _returns_its_operand(run, results):
            spots = run.operands[:1]  # It has not moved.
        else:
            returned = set(map(id, results))
            others = [target for target in targets if id(target) not in returned]
            spots = list(map(self._locate, [*results, *others]))
        if schema.may_not_wait and run.operands and ("non_blocking", True) in run.arguments:
            rows.await_copy(run.operands[0], spots[0])
        added: list[Row] = []
        is_born = False
        for spot in spots:
            known = self._foreseen(schema, run, spot) if schema.may_be_foreseen else None
            found = rows.assess(run.op, spot, known)
            if found[0][0] > 0 and not (is_born or schema.is_uninitialized):
                is_born = self._is_to_blame(run, found[0])
            row = rows.add(run.op, len(added), spot, found, run.inputs, run.arguments)
            row.subject, row.is_garbage = run.subject, schema.is_uninitialized
            added.append(row)
            self._note(row, spot, targets)
        if run.is_scaling and run.inputs and added:
            loss = run.inputs[0]
            self.unscaled[added[0].serial] = self.unscaled.get(loss.serial, loss)
        if is_born:
            self._keep_evidence(run, [(r, s.tensor) for r, s in zip(added, spots, strict=True)])

    def _note(self, row: Row, spot: Spot, targets: list[Tensor]) -> None:
        memory = spot.memory
        # An op may hand back its operand without saying so.
        if memory.views and id(spot.tensor) not in map(id, targets):
            memory.add_view(spot, row)
            return
        if memory.variables and (variable := memory.variable_at(spot.geometry)):
            row.role, row.subject = _STATE, variable.subject
            self._journal.set_variable(row, variable.name)
        memory.write(spot, row)
        if len(memory.parts) > MOST_WRITES:
            self._operands.merge_writes(spot, row)

    def _inherited(self, schema: Schema, source: Row, base: Spot, view: Spot) -> Stats | None:
        """What a view's statistics must be, if that follows from its base's."""
        journal, stats = self._journal, source.stats
        if source.reason >= 0 or view.geometry.dtype is not base.geometry.dtype:
            return None
        if source.is_garbage:
            return self._rows.count_garbage(view)
        if stats is journal.finite or (journal.is_terse and not stats[0]):
            return journal.finite
        if not schema.keeps_elements or view.elements is not view.tensor:
            return None
        size, has_fingerprint = view.geometry.size, self._rows.meter.has_fingerprint
        if size == base.geometry.size and (schema.keeps_order or not has_fingerprint):
            return stats
        if stats[0] or size <= snapshots.LARGEST or not has_fingerprint or stats[4] != stats[4]:
            return None
        return self._rows.meter.rearranged(stats, view.tensor)

    def _foreseen(self, schema: Schema, run: Run, result: Spot) -> Stats | None:
        if schema.is_uninitialized:
            return self._rows.count_garbage(result)
        if result.geometry.size < algebra.LEAST_SIZE or not run.is_update:
            return None
        if len(run.operands) != 1 or result.elements is not result.tensor:
            return None
        if run.operands[0].geometry.kind_on_cpu != result.geometry.kind_on_cpu:
            return None
        operand, names = run.inputs[0].stats, self._rows.meter.names
        return algebra.foresee(schema.type, run.arguments, operand, result.tensor, names)

    def _is_to_blame(self, run: Run, stats: Stats) -> bool:
        if not is_birth(stats, run.inputs) or is_on_purpose(run.arguments):
            return False
        for position, spot in self._intact_operands(run):
            if self._rows.is_at_hand(spot):
                row = run.inputs[position]
                run.inputs[position] = self._operands.correct(spot, row, run.op, position)
        return is_birth(stats, run.inputs)

    def _intact_operands(self, run: Run) -> list[tuple[int, Spot]]:
        overwritten = [self._locate(target).memory for target in run.targets]
        return [(i, spot) for i, spot in enumerate(run.operands) if spot.memory not in overwritten]

    def _keep_evidence(self, run: Run, outputs: list[tuple[Row, Tensor]]) -> None:
        values = {position: spot.tensor for position, spot in self._intact_operands(run)}
        if run.first_operand is not None:
            values[0] = run.first_operand
        self._rows.keep_evidence(run.op, [(run.inputs[i], values[i]) for i in values] + outputs)
        is_lost = bool(run.operands) and 0 not in values and not run.inputs[0].has_value
        run.op.is_armed = is_lost and not run.op.has_evidence


def _returns_its_operand(run: Run, results: Sequence[Tensor]) -> bool:
    """And writes nothing else, as most in-place ops do."""
    if len(results) != 1 or len(run.targets) != 1 or not run.operands:
        return False
    return run.operands[0].elements is results[0] is run.targets[0]
