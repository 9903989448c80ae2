"""Making the row of one tensor: choosing, measuring and perhaps storing it."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, float32

from tfdbg_cli.capture.catalog import Op
from tfdbg_cli.capture.journal import Arguments, Journal, Kind, Row, Stats, is_birth
from tfdbg_cli.capture.pytorch import measuring, snapshots
from tfdbg_cli.capture.pytorch.geometry import dtype_name
from tfdbg_cli.capture.pytorch.measuring import Meter, bytes_of, can_be_bad, wait_for
from tfdbg_cli.capture.pytorch.memory import Spot
from tfdbg_cli.capture.pytorch.schemas import is_uninitialized
from tfdbg_cli.capture.selection import Candidate
from tfdbg_cli.model.table import UNKNOWN

_STORABLE = ("float", "bfloat", "complex64", "complex128", "int", "uint", "bool")
_ORDINARY = frozenset({Tensor, torch.nn.Parameter})

Assessment = tuple[Stats, str | None]  # With the reason, if the tensor is skipped.


class Rows:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.meter = Meter(journal.options.mode)
        self._counter = Meter("nan-inf")
        self._snapshots = snapshots.Snapshots(self.meter.names)
        self._is_full = journal.options.mode == "full"
        self._always_waits = self._is_full or journal.options.sync
        self._host = measuring.HOST
        self._unsettled: list[tuple[Row, Sequence[Row]]] = []

    def is_at_hand(self, spot: Spot) -> bool:
        """Whether its numbers are read at once."""
        return self._always_waits or spot.memory.device == self._host

    def assess(self, op: Op, spot: Spot, known: Stats | None = None) -> Assessment:
        """Measure a tensor, unless it is skipped or its statistics are `known`."""
        tensor, journal = spot.tensor, self.journal
        is_usual = (
            spot.geometry.dtype is float32
            and spot.elements is tensor
            and spot.memory.device == self._host
            and type(tensor) in _ORDINARY
        )
        reason = None if is_usual else _obstacle(tensor)
        if journal.selection.rules:
            facts = (op.name, op.type, op.module, journal.position, not tensor.dim(), reason)
            reason = journal.selection.reason_to_skip(Candidate(*facts))
        if reason is None:
            if is_usual and not known and 0 < spot.geometry.size <= snapshots.LARGEST:
                known = self._snapshots.take(spot)
            try:
                return known or self._measure(op, spot), None
            except (RuntimeError, TypeError) as error:  # No kernel for this dtype, or no memory.
                reason = f"It could not be measured: {str(error).partition(chr(10))[0][:200]}"
        may_be_bad = can_be_bad(tensor.dtype) and not tensor.is_meta
        return journal.unknown if may_be_bad else journal.finite, reason

    def add(
        self,
        op: Op,
        slot: int,
        spot: Spot,
        assessment: Assessment,
        inputs: Sequence[Row] = (),
        arguments: Arguments = (),
    ) -> Row:
        tensor, journal, (stats, reason) = spot.tensor, self.journal, assessment
        is_usual = spot.elements is tensor and spot.memory.device == "cpu"
        kind = spot.geometry.kind_on_cpu if is_usual else _kind_of(spot)
        row = journal.add(op, slot, kind, stats, inputs, arguments)
        if reason:
            row.reason = journal.catalog.reason(reason)
        elif stats[0] == UNKNOWN:
            self._unsettled.append((row, inputs))
        elif self._is_full and _is_storable(tensor) and not is_uninitialized(op.type):
            journal.store(row, bytes_of(tensor), is_bulk=True)
        return row

    def await_copy(self, source: Spot, copy: Spot) -> None:
        """Main memory is read at once, and holds garbage until a device's copy has arrived."""
        if copy.tensor.is_cpu and not _obstacle(source.tensor):
            wait_for(source.tensor.device)

    def count_garbage(self, spot: Spot) -> Stats | None:
        """The magnitudes of uninitialized memory mean nothing, so only NaN and Inf are counted."""
        tensor = spot.tensor
        if _obstacle(tensor) or not self.is_at_hand(spot) or tensor.element_size() < 2:
            return None
        return self._count(spot)

    def keep_evidence(self, op: Op, pairs: Sequence[tuple[Row, Tensor]]) -> None:
        """Copy the values around an op that made NaN or Inf."""
        wanted = [
            (row, tensor)
            for row, tensor in pairs
            if not row.has_value and row.reason < 0 and _is_storable(tensor)
        ]
        if self.journal.wants_evidence(op, sum(tensor.nbytes for _, tensor in wanted)):
            for row, tensor in wanted:
                self.journal.hold(row, bytes_of(tensor), is_awaited=op.is_armed)
            op.has_evidence |= op.is_armed
        op.is_armed = False

    def settle(self) -> None:
        """Complete every row. Ops that turn out to have made NaN or Inf keep evidence next time."""
        self._snapshots.complete()
        if self.meter.is_waiting:
            with torch._C._DisableTorchDispatch():
                self.meter.fetch()
        for row, inputs in self._unsettled:
            op = row.op
            op.has_run = True
            op.has_been_bad |= row.is_bad
            if row.is_bad and not row.is_garbage and not is_on_purpose(row.arguments):
                op.is_armed |= is_birth(row.stats, inputs) and not op.has_evidence
        self._unsettled = []

    def _measure(self, op: Op, spot: Spot) -> Stats:
        tensor = spot.tensor
        if spot.elements is not tensor:
            return self._count(spot)
        if op.is_armed or self.is_at_hand(spot):
            return self.meter.measure(tensor)
        return self.meter.measure_later(tensor, exactly=op.has_been_bad or not op.has_run)

    def _count(self, spot: Spot) -> Stats:
        """Also for a sparse tensor, since the moments of its stored elements are not its own."""
        return (*self._counter.measure(spot.elements), *self.journal.finite[4:])


def is_on_purpose(arguments: Arguments) -> bool:
    """An op that is handed an infinity is making a mask."""
    return any(type(value) is float and abs(value) == torch.inf for _, value in arguments)


def _obstacle(tensor: Tensor) -> str | None:
    if tensor.is_meta:
        return "It is a meta tensor, which has no elements."
    if tensor.is_quantized:
        return "It is quantized."
    if tensor.is_mkldnn:
        return "It is in oneDNN's private layout."
    if type(tensor) not in _ORDINARY and torch._C._dispatch_keys(tensor).has(
        torch._C.DispatchKey.Python
    ):
        return f"It is a {type(tensor).__name__}, which keeps its elements to itself."
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        return "It is part of a CUDA graph."
    return None


def _is_storable(tensor: Tensor) -> bool:
    name = dtype_name(tensor.dtype)
    is_strided = tensor.layout is torch.strided and not tensor.is_nested
    return is_strided and name.startswith(_STORABLE) and not name.endswith("_x2")


def _kind_of(spot: Spot) -> Kind:
    tensor = spot.tensor
    shape = (tensor.size(0),) if tensor.is_nested else tuple(tensor.shape)
    return dtype_name(tensor.dtype), shape, spot.memory.device
