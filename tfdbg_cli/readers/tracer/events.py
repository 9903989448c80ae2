"""The event files of the summary modes: every tensor's signatures in one array, or its value."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Location
from tfdbg_cli.model.statistics import Columns, summarize
from tfdbg_cli.model.table import Stored, from_records
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.readers.tensorflow import records, tensors
from tfdbg_cli.readers.tensorflow.schema import parse
from tfdbg_cli.readers.tracer import reasons
from tfdbg_cli.readers.tracer.signatures import UNWRITTEN, signature_rows
from tfdbg_cli.readers.tracer.trace import Trace, step_numbers
from tfdbg_cli.store.ranges import read_bytes

MOST_CORES = 16_384

_CACHE = "tensor_tracer_summary"
_TAG = re.compile(rf"{_CACHE}/(.+?)(?:\.([0-9a-f]{{32}}))?")


class _Event(NamedTuple):
    offset: int
    length: int
    step: int
    time: float
    name: str  # Of a tensor, or _CACHE.
    graph: str | None  # The hash that the report's file name ends in.
    value: Array  # Its first axis is the core.


def peek(path: str, size: int) -> tuple[str | None, int]:
    """Which graph a file is of, and how many cores it holds."""
    try:
        first = next(_events(path, size, lambda damage: None), None)
    except DamageError:  # Scanning the file will say so.
        first = None
    return (first.graph, len(first.value)) if first else (None, 1)


def _events(path: str, size: int, report: records.Report) -> Iterator[_Event]:
    for offset, payload in records.each_record(path, size, report):
        try:
            event = parse("Event", payload)
            for value in event.summary.values[:1]:
                if tag := _TAG.fullmatch(value.tag):
                    array = tensors.decode(value.tensor)
                    if not (array.ndim and 0 < len(array) <= MOST_CORES) or array.dtype.hasobject:
                        raise DamageError("an event holds no numbers for any core")
                    yield _Event(
                        offset, len(payload), event.step, event.wall_time, tag[1], tag[2], array
                    )
        except DamageError as error:
            report(records.Damage(offset - records.HEADER, f"{error}; it was skipped", True))


def read(trace: Trace) -> Columns:
    core, caches, values = trace.origin.rank or 0, list[_Event](), _Values(trace)
    first, strays = None, []
    for event in _events(
        trace.path, trace.file.size, lambda d: trace.complain(d.offset, d.message)
    ):
        first = first or event
        is_cache = event.name == _CACHE
        fits = (
            event.value.ndim == 3 and event.value.shape == first.value.shape
            if is_cache
            else core < len(event.value)
        )
        if event.graph != first.graph or not fits:
            strays.append(event.offset - records.HEADER)
        elif is_cache:
            caches.append(event._replace(value=event.value[core].astype(np.float32)))
        else:
            values.add(event, core)
    if strays:
        trace.complain(
            strays[0], f"{len(strays):,} event(s) are of another graph, and were skipped"
        )
    return _from_caches(trace, caches) if caches else values.columns()


def _from_caches(trace: Trace, events: list[_Event]) -> Columns:
    cache = np.stack([event.value for event in events])
    if cache.shape[1:] != (trace.report.width, len(trace.report.signatures)):
        trace.set_report_aside("it lists other tensors or signatures")
    names = list(map(trace.name_at, range(cache.shape[1])))
    steps = step_numbers([event.step for event in events])
    columns = signature_rows(trace, names, trace.report.signatures, cache, steps, is_cleared=False)
    return columns | {"time": np.repeat([event.time for event in events], len(names))}


class _Values:
    """full_tensor_summary: an event per tensor and step, from a variable that is never cleared."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._records: list[dict[str, Any]] = []
        self._names: list[str] = []
        self._checksums: dict[str, int] = {}
        self._global_steps: list[int] = []
        self._in_step: set[str] = set()

    def add(self, event: _Event, core: int) -> None:
        trace, builder, value = self._trace, self._trace.builder, np.asarray(event.value[core])
        if self._global_steps[-1:] != [event.step] or event.name in self._in_step:
            self._global_steps.append(event.step)
            self._in_step.clear()
        self._in_step.add(event.name)
        checksum = zlib.crc32(value.tobytes())
        is_unchanged = self._checksums.get(event.name) == checksum
        self._checksums[event.name] = checksum
        record: dict[str, Any] = {"time": event.time}
        record |= {"step": len(self._global_steps) - 1, "dtype": builder.dtypes[value.dtype.name]}
        record |= {"shape": builder.shapes[value.shape], "ndim": value.ndim, "size": value.size}
        if value.size and (value == UNWRITTEN).all():
            record["reason"] = builder.reasons[reasons.NOT_WRITTEN]
        elif is_unchanged and trace.around(event.name).is_conditional:
            record["reason"] = builder.reasons[reasons.STALE]
        else:
            summary = summarize(value, thorough=False)
            record |= {"nan": summary.nan, "neg_inf": summary.neg_inf, "pos_inf": summary.pos_inf}
            record |= {
                "stored": Stored.VALUE,
                "offset": event.offset,
                "length": event.length,
                "piece": core,
            }
        self._records.append(record)
        self._names.append(event.name)

    def columns(self) -> Columns:
        if not self._records:
            return {}
        columns = from_records(self._records)
        columns["step"] = step_numbers(self._global_steps)[columns["step"]]
        return self._trace.in_graph_order(columns, self._names)


def decode(path: str, location: Location) -> TensorView:
    values = parse("Event", read_bytes(path, location.offset, location.length)).summary.values
    if not values:
        raise DamageError(f"{path} has changed since it was indexed")
    return TensorView.of(tensors.decode(values[0].tensor))[location.piece]
