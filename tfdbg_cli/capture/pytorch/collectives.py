"""The rows of a collective: what a rank sends as it is issued, and what it gets once that is there.

The recorder never waits for one, which could change the order of a program's work or deadlock it.
A program must itself wait before it uses a result, so a result is measured just before its first
use. That also puts its row in the same place in every step, however long the network took.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from tfdbg_cli.capture.catalog import Op
from tfdbg_cli.capture.journal import Row
from tfdbg_cli.capture.pytorch.geometry import Geometry
from tfdbg_cli.capture.pytorch.memory import Memories, Memory, Spot
from tfdbg_cli.capture.pytorch.operands import Operands
from tfdbg_cli.capture.pytorch.places import Places
from tfdbg_cli.capture.pytorch.results import Results
from tfdbg_cli.capture.pytorch.rows import Rows
from tfdbg_cli.capture.pytorch.runs import Run
from tfdbg_cli.capture.pytorch.schemas import Schema, tensors_in
from tfdbg_cli.capture.pytorch.transfers import Transfer, Transfers

_MOST_IN_FLIGHT = 1024  # Past this, the program has abandoned the oldest.


@dataclass(eq=False)
class _Flight:
    schema: Schema
    transfer: Transfer
    op: Op
    sent: list[Row]
    is_awaited_at_once: bool
    work: Any = None
    tensors: list[Tensor] = field(default_factory=list)  # Those that it fills.
    spans: list[tuple[Memory, Geometry]] = field(default_factory=list)


class Collectives:
    def __init__(
        self, rows: Rows, memories: Memories, places: Places, operands: Operands, results: Results
    ) -> None:
        self._rows, self._journal, self._memories = rows, rows.journal, memories
        self._places, self._operands, self._results = places, operands, results
        self._transfers = Transfers()
        self._issuing: dict[int, _Flight] = {}  # By thread.
        self.in_flight: list[_Flight] = []

    def before(self, schema: Schema, given: Mapping[str, Any], frame: FrameType | None) -> None:
        self._issuing.pop(threading.get_ident(), None)  # The last one may have raised.
        transfer = self._transfers.of(schema.name, given)
        if not self._journal.is_wanted:
            return
        if transfer is None:
            for tensor in tensors_in(given.get("tensors")):
                self._memories.forget(tensor)
            return
        self.use([*transfer.sent, *(transfer.received or ())])
        op = self._op(schema, frame)
        sent = [self._send(op, transfer, *numbered) for numbered in enumerate(transfer.sent)]
        for tensor in transfer.received or ():
            self._note_replacement(op, tensor, transfer)
        flight = _Flight(schema, transfer, op, sent, not given.get("async_op", True))
        self._issuing[threading.get_ident()] = flight

    def after(self, schema: Schema, result: Any) -> None:
        if schema.name == "wait_tensor":
            self.use([result])
        flight = self._issuing.pop(threading.get_ident(), None)
        if flight is None:
            return
        received = flight.transfer.received
        for tensor in tensors_in(result) if received is None else received:
            spot = self._memories.locate(tensor)
            # Autograd and `swap_tensors` go by how many references a tensor has.
            flight.tensors.append(tensor.detach() if spot.elements is tensor else tensor)
            flight.spans.append((spot.memory, spot.geometry))
        if not flight.tensors:
            return
        flight.transfer = flight.transfer._replace(sent=[], received=None)
        work = result[-1] if isinstance(result, tuple) else result
        is_on_stream = flight.is_awaited_at_once and not flight.tensors[0].is_cpu
        if isinstance(work, torch.ScriptObject) and not is_on_stream:
            flight.work = torch.distributed.Work.unbox(work)
        self.in_flight = [*self.in_flight[-_MOST_IN_FLIGHT:], flight]

    def make_way(self, schema: Schema, runs: list[Run]) -> bool:
        """Before any other op. False if it must pass unrecorded, as a result has yet to come."""
        self._land([one for one in self.in_flight if one.is_awaited_at_once and _is_over(one)])
        filling = self._filling(tensor for run in runs for tensor in run.reads + run.targets)
        if filling and (schema.is_view or self._is_delivery(schema, runs[0], filling[0])):
            return False
        self._land(filling)
        return True

    def use(self, tensors: Iterable[Tensor]) -> None:
        if self.in_flight:
            self._land(self._filling(tensors))

    def land_finished(self) -> None:
        """Those that no op has used, such as a loss that is only printed."""
        self._land([flight for flight in self.in_flight if _is_over(flight)])

    def _is_delivery(self, schema: Schema, run: Run, flight: _Flight) -> bool:
        """Gloo reduces and scatters in a buffer of its own, and copies from that in `wait`."""
        if schema.name != "copy_" or "reduce_scatter" not in flight.schema.name or not run.reads:
            return False
        source = self._memories.locate(run.reads[0]).memory
        is_result = any(source is memory for memory, _ in flight.spans)
        return not (is_result or source.whole or source.parts or source.origin)

    def _op(self, schema: Schema, frame: FrameType | None) -> Op:
        places, node = self._places, self._places.backward_node(frame)
        if node is not None and not hasattr(node, "variable"):
            return places.backward_op(node, schema)
        if node is not None or torch._C._current_graph_task_id() >= 0:  # From a gradient's hook.
            stack = places.at(frame).stack(self._journal.catalog)
            return self._journal.catalog.op(f"bucket.grad/{schema.name}", schema.type, None, stack)
        op = places.forward_op(places.at(frame), schema, None)
        places.tie(op)
        return op

    def _send(self, op: Op, transfer: Transfer, position: int, tensor: Tensor) -> Row:
        spot, rows = self._memories.locate(tensor), self._rows
        source = self._operands.row_of(spot, op, position)
        if rows.is_at_hand(spot):
            source = self._operands.correct(spot, source, op, position)
        row = self._hand_over(op, "sent", spot, source, transfer)
        self._journal.sequences[row.serial] = transfer.sequence
        return row

    def _note_replacement(self, op: Op, tensor: Tensor, transfer: Transfer) -> None:
        """NaN or Inf that no op takes would pass for a result, though it is only overwritten."""
        spot = self._memories.locate(tensor)
        is_suspect = spot.row and spot.row.stats[0] and not spot.row.is_garbage
        if spot.row and is_suspect and id(tensor) not in map(id, transfer.sent):
            self._hand_over(op, "replaced", spot, spot.row, transfer)

    def _hand_over(self, op: Op, how: str, spot: Spot, source: Row, transfer: Transfer) -> Row:
        own = self._journal.catalog.op(f"{op.name}.{how}", f"c10d.{how}", op.module, op.stack)
        found = self._rows.assess(own, spot, source.stats if source.reason < 0 else None)
        row = self._rows.add(own, 0, spot, found, [source], transfer.arguments())
        row.is_garbage = source.is_garbage
        return row

    def _filling(self, tensors: Iterable[Tensor]) -> list[_Flight]:
        """Those that write where these tensors lie. One buffer may be reduced piece by piece."""
        spots = list(map(self._memories.locate, tensors))
        return [
            flight
            for flight in self.in_flight
            if any(
                spot.memory is memory and spot.geometry.overlaps(geometry)
                for memory, geometry in flight.spans
                for spot in spots
            )
        ]

    def _land(self, flights: list[_Flight]) -> None:
        if not flights:
            return
        self.in_flight = [flight for flight in self.in_flight if flight not in flights]
        for flight in flights if self._journal.is_wanted else ():
            for slot, tensor in enumerate(flight.tensors):
                spot = self._memories.locate(tensor)
                if spot.geometry.stop <= spot.storage.nbytes():
                    self._receive(flight, slot, tensor)  # Unless it was freed, as FSDP does.

    def _receive(self, flight: _Flight, slot: int, tensor: Tensor) -> None:
        transfer = flight.transfer
        run = Run([], [tensor], transfer.arguments(slot))
        run.op = flight.op
        run.inputs = transfer.own_share(flight.sent, slot, len(flight.tensors))
        self._results.add_computed(flight.schema, run, [tensor])
        if row := self._memories.locate(tensor).row:
            self._journal.sequences[row.serial] = transfer.sequence


def _is_over(flight: _Flight) -> bool:
    """And has not failed, which leaves its tensors half filled."""
    if flight.work is None:
        return flight.is_awaited_at_once
    if not flight.work.is_completed():
        return False
    try:
        flight.work.get_future().value()
    except RuntimeError:
        return "recv" in flight.schema.name  # That has no future to ask.
    return True
