"""The row behind each operand. Where no op made just that tensor, one is made on the spot."""

from __future__ import annotations

import math

import torch

from tfdbg_cli.capture.catalog import Op
from tfdbg_cli.capture.journal import Row, Stats
from tfdbg_cli.capture.pytorch.memory import Memories, Spot, Variable, responsible
from tfdbg_cli.capture.pytorch.rows import Rows
from tfdbg_cli.capture.pytorch.schemas import is_uninitialized

PLACEHOLDER = "Placeholder"
ALIAS = "Alias"  # A tensor whose memory was written through other tensors.

_LARGEST_BATCH = 1 << 22  # Elements. More than this is a data set, and is measured only once.
_LAST_POSITION = 7  # The elements of a long list are all one input, read many times.


class Operands:
    def __init__(self, rows: Rows, memories: Memories) -> None:
        self._rows, self._journal, self._memories = rows, rows.journal, memories
        self._catalog = rows.journal.catalog
        self._variables: dict[str, Op] = {}

    def row_of(self, spot: Spot, reader: Op, position: int) -> Row:
        row, memory = spot.row, spot.memory
        if row and row.is_garbage:
            row = self._unless_filled_unseen(spot, row, reader, position)
        if row and row.step == self._journal.step and (row.variable or not memory.variables):
            return row
        row = row or memory.views.get(spot.geometry)  # An op may read one tensor twice.
        variable = memory.variables.get(spot.geometry)
        if variable and row is memory.views.get(spot.geometry):  # And not a view of it.
            return self._of_variable(spot, variable, row, reader)
        if row is None:
            return self._derive(spot, reader, position)
        if row.step != self._journal.step and row.op.type == PLACEHOLDER:  # It may be refilled.
            is_data_set = spot.geometry.size > _LARGEST_BATCH and row.reason < 0
            row = self._from_outside(spot, reader, position, row.stats if is_data_set else None)
            memory.views[spot.geometry] = row
        return row

    def behind_view(self, base: Spot, view: Spot, op: Op) -> tuple[list[Row], Row | None]:
        """The inputs of a view, and the row of its base if it has one.

        A view of outside data has none, and is outside data itself. So a batch that is cut from a
        data set is what gets measured, and in its own step.
        """
        memory, row = base.memory, base.row
        if memory.variables and base.geometry in memory.variables and not memory.is_freed:
            row = self.row_of(base, op, 0)
        elif not (memory.whole or memory.parts):
            return [], None
        return ([row], row) if row else (self._sources(view)[0], None)

    def correct(self, spot: Spot, row: Row, reader: Op, position: int) -> Row:
        """Before an op is blamed: has NumPy or another thread spoiled its operand unseen?"""
        if row.stats[0] or row.reason >= 0 or spot.elements is not spot.tensor:
            return row
        stats = self._rows.meter.measure(spot.tensor)
        if stats[0]:
            spot.memory.origin = None
            row = self._from_outside(spot, reader, position, stats)
            spot.memory.write(spot, row)
        return row

    def merge_writes(self, spot: Spot, last: Row) -> None:
        """A buffer that is filled slot by slot gets one row for all its writes so far."""
        elements = spot.elements
        everything = torch.empty(0, dtype=elements.dtype, device=elements.device)
        whole = self._memories.locate(everything.set_(elements.untyped_storage()))
        spot.memory.write(whole, self._derive(whole, last.op, _LAST_POSITION))
        spot.memory.write(spot, last)

    def _unless_filled_unseen(self, spot: Spot, row: Row, reader: Op, position: int) -> Row:
        """Custom kernels are handed empty tensors, and write to them behind PyTorch's back."""
        counts = self._rows.count_garbage(spot)
        if counts is None or counts[:4] == tuple(row.stats[:4]):
            return row
        spot.memory.origin = None
        row = self._from_outside(spot, reader, position)
        spot.memory.write(spot, row)
        return row

    def _of_variable(self, spot: Spot, variable: Variable, row: Row | None, reader: Op) -> Row:
        """A parameter or buffer has a row under its own name in each step that reads it."""
        is_optimizer_state = variable.subject != variable.name
        if row and row.variable and (is_optimizer_state or row.step == self._journal.step):
            return row
        op = self._variables.get(variable.name)
        if op is None:
            op = self._catalog.op(variable.name, variable.type, variable.module, reader.stack)
            self._variables[variable.name] = op
        sources, origin = [row] if row else self._sources(spot)[0], spot.memory.origin
        if not sources and origin and is_uninitialized(origin.type):
            sources = [self._from_outside(spot, reader, 0)]
        has_measures = row and row.reason < 0 and not math.isnan(row.stats[-1])
        new = self._add(op, spot, sources, row.stats if row and has_measures else None)
        if row and row.op is op:  # It is unchanged, so it still comes from the same write.
            new.edges = row.edges
        new.subject = variable.subject
        self._journal.set_variable(new, variable.name)
        spot.memory.write(spot, new)
        if new.is_bad and not new.edges:
            self._rows.keep_evidence(op, [(new, spot.tensor)])
        return new

    def _derive(self, spot: Spot, reader: Op, position: int) -> Row:
        sources, is_covered, is_exact = self._sources(spot)
        if not sources:
            row = self._from_outside(spot, reader, position)
        elif is_exact:
            row = sources[0]
        else:
            unclean = [source for source in sources if source.stats[0]]
            is_settled = is_covered and not unclean and spot.geometry.size > _LARGEST_BATCH
            name = f"{reader.name}.operand_{min(position, _LAST_POSITION)}"
            op = self._catalog.op(name, ALIAS, reader.module, reader.stack)
            found = self._rows.assess(op, spot, self._journal.finite if is_settled else None)
            if found[0][0] > 0 and not unclean:  # What is wrong lies between the writes.
                row = self._from_outside(spot, reader, position, found[0])
            else:
                row = self._rows.add(op, 0, spot, found, sources)
                row.is_garbage = bool(unclean) and all(source.is_garbage for source in unclean)
        spot.memory.add_view(spot, row)
        return row

    def _sources(self, spot: Spot) -> tuple[list[Row], bool, bool]:
        """The rows that wrote what a tensor shows; whether they wrote all of it; and just it."""
        writes, is_covered = spot.memory.writes_under(spot.geometry)
        if writes and writes[-1][0] is spot.geometry:
            return [writes[-1][1]], True, True
        is_in_doubt = len(writes) > 1 and any(row.is_bad for _, row in writes)
        if is_in_doubt and self._rows.is_at_hand(spot):
            writes = responsible(spot.elements, writes)
        return [row for _, row in writes], is_covered, False

    def _from_outside(
        self, spot: Spot, reader: Op, position: int, stats: Stats | None = None
    ) -> Row:
        """It is named by the op that first reads it, and shows the line that made it if known."""
        origin, position = spot.memory.origin or reader, min(position, _LAST_POSITION)
        if spot.memory.origin and is_uninitialized(origin.type):
            row = self._add(origin, spot, [], self._rows.count_garbage(spot))
            row.is_garbage = True
            return row
        op = reader.children.get((position, origin))
        if op is None:
            site = (reader.name, position)
            name = self._catalog.name("additional_input", site, always_numbered=True)
            op = self._catalog.op(name, PLACEHOLDER, origin.module, origin.stack, origin.site)
            reader.children[position, origin] = op
        row = self._add(op, spot, [], stats)
        if row.is_bad and (op.is_armed or self._rows.is_at_hand(spot)):
            self._rows.keep_evidence(op, [(row, spot.tensor)])
        return row

    def _add(self, op: Op, spot: Spot, sources: list[Row], known: Stats | None) -> Row:
        return self._rows.add(op, 0, spot, self._rows.assess(op, spot, known), sources)
