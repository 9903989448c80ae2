"""The row behind each operand. Where no op made just that tensor, one is made on the spot."""

from __future__ import annotations

import torch
from torch import Tensor

from tfdbg_cli.capture.catalog import Op
from tfdbg_cli.capture.journal import Row, Stats
from tfdbg_cli.capture.pytorch.memory import (
    MOST_WRITES,
    Geometry,
    Memories,
    Memory,
    Variable,
    elements_of,
    geometry_of,
    is_dense,
    responsible,
    span_of,
)
from tfdbg_cli.capture.pytorch.rows import Rows, is_strided

PLACEHOLDER = "Placeholder"
ALIAS = "Alias"  # A tensor whose memory was written through other tensors.

_LARGEST_BATCH = 1 << 22  # Elements. More than this is a data set, and is measured only once.


class Operands:
    def __init__(self, rows: Rows, memories: Memories) -> None:
        self._rows, self._journal, self._memories = rows, rows.journal, memories
        self._catalog = rows.journal.catalog
        self._variables: dict[str, Op] = {}

    def row_of(self, tensor: Tensor, reader: Op, position: int) -> Row:
        elements = elements_of(tensor)
        memory, geometry = self._memories.of(elements), geometry_of(elements)
        row = memory.row_of(tensor, geometry)
        variable = memory.variables.get(geometry) if memory.variables else None
        if variable and row is memory.views.get(geometry):  # And not a view of it.
            return self._of_variable(tensor, memory, geometry, variable, row, reader)
        if row is None:
            return self._derive(tensor, memory, geometry, reader, position)
        if row.step != self._journal.step and row.op.type == PLACEHOLDER:  # It may be refilled.
            stats = row.stats if tensor.numel() > _LARGEST_BATCH and row.reason < 0 else None
            row = self._from_outside(tensor, memory, reader, position, stats)
            memory.rename(geometry, row)
        return row

    def behind_view(self, base: Tensor, view: Tensor, op: Op) -> tuple[list[Row], Row | None]:
        """The inputs of a view, and the row of its base if it has one.

        A view of outside data has none, and is outside data itself. So a batch that is cut from a
        data set is what gets measured, and in its own step.
        """
        elements = elements_of(base)
        memory, geometry = self._memories.of(elements), geometry_of(elements)
        if geometry in memory.variables:
            row = self.row_of(base, op, 0)
            return [row], row
        if not memory.writes and not memory.variables:
            return [], None
        if known := memory.row_of(base, geometry):
            return [known], known
        return self._sources(view, memory, geometry_of(elements_of(view)))[0], None

    def correct(self, tensor: Tensor, row: Row, reader: Op, position: int) -> Row:
        """Before an op is blamed: has NumPy or another thread spoiled its operand unseen?"""
        if row.stats[0] or row.reason >= 0 or not is_strided(tensor):
            return row
        stats = self._rows.meter.measure(tensor)
        if not stats[0]:
            return row
        memory = self._memories.of(tensor)
        row = self._from_outside(tensor, memory, reader, position, stats)
        memory.write(geometry_of(tensor), row)
        return row

    def note_write(self, tensor: Tensor, row: Row) -> None:
        elements = elements_of(tensor)
        memory, geometry = self._memories.of(elements), geometry_of(elements)
        size = elements.untyped_storage().nbytes()
        if elements.nbytes >= size and (elements.is_contiguous() or is_dense(geometry)):
            memory.fill(geometry, row, size)
            return
        memory.write(geometry, row)
        if len(memory.writes) > MOST_WRITES:  # A buffer that is filled slot by slot.
            whole = torch.empty(0, dtype=elements.dtype, device=elements.device)
            whole.set_(elements.untyped_storage())
            geometry = geometry_of(whole)
            memory.fill(geometry, self._derive(whole, memory, geometry, row.op, -1), size)
            memory.write(geometry_of(elements), row)

    def note_view(self, tensor: Tensor, row: Row) -> None:
        elements = elements_of(tensor)
        self._memories.of(elements).add_view(tensor, geometry_of(elements), row)

    def _of_variable(
        self,
        tensor: Tensor,
        memory: Memory,
        geometry: Geometry,
        variable: Variable,
        row: Row | None,
        reader: Op,
    ) -> Row:
        """A parameter or buffer has a row under its own name in each step that reads it."""
        if row and row.variable:
            is_optimizer_state = variable.subject != variable.name
            if row.step == self._journal.step or is_optimizer_state:
                return row
        op = self._variables.get(variable.name)
        if op is None:
            op = self._catalog.op(variable.name, variable.type, variable.module, reader.stack)
            self._variables[variable.name] = op
        if row is None:
            sources, stats = self._sources(tensor, memory, geometry)[0], None
        else:
            has_numbers = row.stats is not self._journal.finite and row.reason < 0
            stats = row.stats if has_numbers else None
            if stats and self._rows.meter.has_fingerprint and stats[-1] != stats[-1]:
                stats = None
            sources = [row]
        new = self._add(op, tensor, sources, stats)
        if len(sources) == 1 and sources[0].op is op:  # Unchanged: it still comes from that write.
            new.edges = sources[0].edges
        new.subject = variable.subject
        self._journal.set_variable(new, variable.name)
        memory.rename(geometry, new)
        if not any(write.row is new for write in memory.writes):
            memory.write(geometry, new)
        if new.is_bad and not sources:
            self._rows.keep_evidence(op, [(new, tensor)])
        return new

    def _derive(
        self, tensor: Tensor, memory: Memory, geometry: Geometry, reader: Op, position: int
    ) -> Row:
        sources, is_covered = self._sources(tensor, memory, geometry)
        if len(sources) == 1 and memory.writes[-1][::3] == (geometry, sources[0]):
            return sources[0]
        stats: Stats | None = None
        if not sources:
            row = self._from_outside(tensor, memory, reader, position)
        else:
            is_clean = not any(source.stats[0] for source in sources)
            if is_clean and is_covered and tensor.numel() > _LARGEST_BATCH:
                stats = self._journal.finite
            name = f"{reader.name}.operand_{position}" if position >= 0 else f"{reader.name}.buffer"
            op = self._catalog.op(name, ALIAS, reader.module, reader.stack)
            row = self._add(op, tensor, sources, stats)
            row.is_garbage = all(source.is_garbage for source in sources if source.stats[0])
            row.is_garbage &= not is_clean
            if row.is_bad and is_clean:
                row = self._from_outside(tensor, memory, reader, position, row.stats)
        memory.add_view(tensor, geometry, row)
        return row

    def _sources(
        self, tensor: Tensor, memory: Memory, geometry: Geometry
    ) -> tuple[list[Row], bool]:
        """The rows that wrote what a tensor shows, and whether they wrote all of it."""
        writes, is_covered = memory.writes_under(geometry)
        if writes and writes[-1].geometry == geometry:
            return [writes[-1].row], True
        is_in_doubt = len(writes) > 1 and any(write.row.is_bad for write in writes)
        if is_in_doubt and self._rows.is_at_hand(tensor) and span_of(geometry)[1]:
            writes = responsible(elements_of(tensor), writes)
        return [write.row for write in writes], is_covered

    def _from_outside(
        self, tensor: Tensor, memory: Memory, reader: Op, position: int, stats: Stats | None = None
    ) -> Row:
        """It is named by the op that first reads it, and shows the line that made it if known."""
        origin = memory.origin or reader
        op = reader.children.get((position, origin))
        if op is None:
            name = self._catalog.name(
                "additional_input", (reader.name, position), always_numbered=True
            )
            op = self._catalog.op(name, PLACEHOLDER, origin.module, origin.stack, origin.site)
            reader.children[position, origin] = op
        row = self._add(op, tensor, [], stats)
        if row.is_bad and (op.is_armed or self._rows.is_at_hand(tensor)):
            self._rows.keep_evidence(op, [(row, tensor)])
        return row

    def _add(self, op: Op, tensor: Tensor, sources: list[Row], known: Stats | None) -> Row:
        return self._rows.add(op, 0, tensor, self._rows.assess(op, tensor, known), sources)
