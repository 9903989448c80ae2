"""The two files that grow with a run, of eager executions and of graph traces, as columns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.progress import Advance
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import join, narrowed, reorder
from tfdbg_cli.model.workers import Workers
from tfdbg_cli.readers.tensorflow.merging import columns_of
from tfdbg_cli.readers.tensorflow.records import (
    HEADER,
    TRAILER,
    Batch,
    Bulky,
    Damage,
    Report,
    read_batches,
)
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.wire import unpack_varints
from tfdbg_cli.readers.v2 import values
from tfdbg_cli.readers.v2.templates import Group, Templates

_TIME, _INPUT_IDS, _OUTPUT_IDS = (1,), (9, 4), (9, 5)


@dataclass
class Events:
    """Four tables in file order. In each, `record` is the offset of the record it came from."""

    # For an execution, its message. For a trace, its graph's id, op, slot and device.
    templates: list[Any] = field(default_factory=list)
    # Also `template`, `time` and `bytes`; and for a trace, the columns of its one tensor.
    records: Columns = field(default_factory=dict)
    # Executions only. The first two have an `id`; the last has `ordinal` and a tensor's columns.
    inputs: Columns = field(default_factory=dict)
    outputs: Columns = field(default_factory=dict)
    tensors: Columns = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.records.get("record", ()))

    def followed_by(self, later: Events) -> Events:
        if not len(self) or not len(later):
            return self if len(self) else later
        pairs = {name: [dict(getattr(each, name)) for each in (self, later)] for name in _TABLES}
        return Events(later.templates, **{name: _in_file_order(pairs[name]) for name in _TABLES})

    def split(self, count: int) -> tuple[Events, Events]:
        """So many records, and the rest."""
        if count in (0, len(self)):
            return (self, Events(self.templates)) if count else (Events(self.templates), self)
        head, rest = Events(self.templates), Events(self.templates)
        for name in _TABLES:
            if table := getattr(self, name):
                cut = np.count_nonzero(table["record"] < self.records["record"][count])
                setattr(head, name, {key: column[:cut] for key, column in table.items()})
                setattr(rest, name, {key: column[cut:].copy() for key, column in table.items()})
        return head, rest


_TABLES = ("records", "inputs", "outputs", "tensors")
_Chunks = dict[str, list[Columns]]


class EventReader:
    """`kind` is the field of DebugEvent that the file holds: "execution" or "trace"."""

    def __init__(self, kind: str, builder: PartBuilder, report: Report) -> None:
        self._kind, self._builder, self._report = kind, builder, report
        self._templates = Templates(values.PLAN, _traces if kind == "trace" else _executions)
        self.modes: set[int] = set()
        self._blocks: _Chunks = {}

    def read(self, path: str, start: int, size: int, advance: Advance, workers: Workers) -> Events:
        """Templates keep their numbers from one read to the next."""
        bulky, self._blocks = [], {name: [] for name in _TABLES}
        for found in read_batches(path, size, self._report, start):
            if isinstance(found, Bulky):
                bulky.append(found)
                continue
            self._add_block(self._groups(found, advance))
        if bulky:
            from tfdbg_cli.readers.v2.bulky import stream_all

            self._add_block(
                stream_all(path, bulky, self._templates, self._report, advance, workers)
            )
        tables = {name: _in_file_order(blocks) for name, blocks in self._blocks.items()}
        return Events(self._templates.digests, **tables)

    def _groups(self, batches: Iterator[Batch], advance: Advance) -> Iterator[tuple[Group, None]]:
        for batch in batches:
            yield from ((group, None) for group in self._templates.split(batch, self._report))
            advance(batch.payloads.size)

    def _add_block(self, groups: Iterator[tuple[Group, values.Measure | None]]) -> None:
        chunks: _Chunks = {name: [] for name in _TABLES}
        for group, measured in groups:
            try:
                for name, chunk in list(self._tabulate(group, measured)):
                    chunks[name].append(chunk)
            except DamageError as error:
                for offset in group.offsets.tolist():
                    self._report(Damage(offset - HEADER, f"{error}; the record was skipped", True))
        for name in _TABLES:
            self._blocks[name].append(_in_file_order(chunks[name]))

    def _tabulate(
        self, group: Group, measured: values.Measure | None
    ) -> Iterator[tuple[str, Columns]]:
        event = parse("DebugEvent", group.sample)
        if not event.HasField(self._kind) or group.templates[0] < 0:
            raise DamageError(f"no {self._kind} is in it")
        self.modes.add(values.mode_of(event))
        records = {"record": group.offsets, "template": group.templates, "time": _times(group)}
        records["bytes"] = narrowed(np.array(group.length + HEADER + TRAILER))
        if self._kind == "trace":
            yield "records", records | values.describe(group, event, 0, self._builder, measured)
            return
        yield "records", records
        yield "inputs", _ids(group, _INPUT_IDS)
        yield "outputs", _ids(group, _OUTPUT_IDS)
        for piece in range(len(event.execution.tensors)):
            columns = values.describe(group, event, piece, self._builder, measured)
            yield "tensors", {"record": group.offsets, "ordinal": np.array(piece), **columns}


def _executions(templates: list[bytes]) -> list[Message | None]:
    def execution(template: bytes) -> Message | None:
        with suppress(DamageError):
            return parse("DebugEvent", template).execution
        return None

    return list(map(execution, templates))


def _traces(templates: list[bytes]) -> list[Any]:
    columns, invalid = columns_of("TraceEvents", templates)
    defaults = {"graph_id": "", "op": "", "slot": 0, "device": ""}
    traces: list[Any] = list(zip(*(columns[k].single(v) for k, v in defaults.items()), strict=True))
    for number in invalid:
        traces.insert(number, None)
    return traces


def _times(group: Group) -> Array:
    for cut in group.cuts:
        if cut.path == _TIME and cut.stop - cut.start == 8:
            return group.field(cut).view("<f8")[:, 0].copy()
    return np.array(np.nan)


def _ids(group: Group, path: tuple[int, ...]) -> Columns:
    pieces = [group.field(cut) for cut in group.cuts if cut.path == path]
    none = np.empty((len(group.offsets), 0), np.uint8)
    counts, ids = unpack_varints(np.concatenate([none, *pieces], axis=1))
    return {"record": np.repeat(group.offsets, counts), "id": ids}


def _in_file_order(chunks: list[Columns]) -> Columns:
    columns = join([chunk for chunk in chunks if chunk])
    if columns and (columns["record"][1:] < columns["record"][:-1]).any():
        reorder(columns, np.argsort(columns["record"], kind="stable"))
    return columns
