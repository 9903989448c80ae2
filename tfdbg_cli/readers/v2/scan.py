"""Indexes one v2 file set."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import Interned, PartBuilder
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import UNKNOWN, Entries, count_of, join, narrowed
from tfdbg_cli.model.workers import Workers
from tfdbg_cli.readers.format import Origin
from tfdbg_cli.readers.tensorflow.tensors import DTYPES
from tfdbg_cli.readers.v2.eager import Executions
from tfdbg_cli.readers.v2.events import Events
from tfdbg_cli.readers.v2.files import EXECUTIONS, TRACES, FileSet
from tfdbg_cli.readers.v2.functions import Functions
from tfdbg_cli.readers.v2.history import History
from tfdbg_cli.readers.v2.losses import Losses
from tfdbg_cli.readers.v2.reasons import explain
from tfdbg_cli.readers.v2.stacks import Stacks
from tfdbg_cli.readers.v2.steps import Rhythm
from tfdbg_cli.readers.v2.timeline import Timeline, Traces, build_timeline


def scan(origin: Origin, workers: Workers) -> Entries:
    with progress.task("Indexing", sum(file.size for file in origin.files)) as advance:
        assembler = Assembler(origin, advance, workers)
        eager, traced = assembler.files.columns(EXECUTIONS), assembler.files.columns(TRACES)
    stretch, builder = assembler.arrange(eager, traced), assembler.builder
    del traced
    return assembler.finish([assembler.rows(stretch, builder, History(), Counts())], builder)


class Stretch(NamedTuple):
    """The records of some whole steps, in order."""

    executions: Executions
    traces: Columns
    timeline: Timeline


class Counts(NamedTuple):
    """The rows that came before a stretch."""

    traced: int = 0
    eager: int = 0


class Piece(NamedTuple):
    """The rows of a stretch."""

    columns: Columns
    edge_counts: Array
    edge_targets: Array


class Assembler:
    """Reads the program once, and then makes rows of any stretch of the run."""

    def __init__(self, origin: Origin, advance: progress.Advance, workers: Workers) -> None:
        self.builder = builder = PartBuilder()
        builder.dtypes.update((name, code) for code, name in enumerate(DTYPES))
        self.files = files = FileSet(origin, builder, advance, workers)
        for event in files.events("metadata"):
            builder.facts |= {"tensorflow": event.metadata.version, "run_id": event.metadata.run_id}
        self._stacks = Stacks(files, builder)
        self._functions = Functions(files, self._stacks, builder)
        self.losses = Losses(files, self._stacks, self._functions, builder.graph)
        self._sites = Interned[object]()
        # By a trace's template.
        self._tensors: list[int] = []
        self._devices: list[int] = []

    def arrange(self, eager: Events, traced: Events, rhythm: Rhythm | None = None) -> Stretch:
        """With a `rhythm`, the events go on from the start of a step that was found by it."""
        executions, rows = self.executions(eager), self._trace_rows(traced)
        traces = Traces(rows["tensor"], rows["time"], self.builder.graph.tensor_scopes())
        functions = {function.scope: function for function in self._functions.by_id.values()}
        timeline = build_timeline(executions, traces, functions, self._sites, rhythm)
        self.losses.examine(executions, traces, timeline.traces_before)
        return Stretch(
            executions, rows, timeline._replace(trace_steps=narrowed(timeline.trace_steps))
        )

    def executions(self, events: Events) -> Executions:
        return Executions(events, self._stacks, self._functions)

    def rows(
        self, stretch: Stretch, builder: PartBuilder, history: History, before: Counts
    ) -> Piece:
        """The eager ops enter `builder` and `history`. The stretch's columns are used up."""
        executions, trace_rows, timeline = stretch
        trace_rows["step"] = timeline.trace_steps
        owners = executions.row_owners
        places = timeline.traces_before[owners] + np.arange(len(owners))
        eager_rows, counts, targets = executions.rows(
            timeline.execution_steps, places + sum(before), builder.graph, history
        )
        # The two files grow apart, so each numbers its own rows: traces even, executions odd.
        for odd, (suffix, rows) in enumerate(((TRACES, trace_rows), (EXECUTIONS, eager_rows))):
            first = 2 * before[odd] + odd
            rows["serial"] = np.arange(first, first + 2 * count_of(rows), 2, dtype=np.int32)
            rows["file"] = np.array(builder.files[self.files.name(suffix)], np.int8)
        is_trace = np.ones(len(timeline.trace_steps) + len(places), bool)
        is_trace[places] = False
        columns = join([trace_rows, eager_rows], [is_trace, places])
        edge_counts = np.zeros(count_of(columns), np.int32)
        edge_counts[places] = counts
        return Piece(columns, edge_counts, targets)

    def finish(self, pieces: Sequence[Piece], builder: PartBuilder) -> Entries:
        columns, builder.edge_counts, builder.edge_targets = pieces[0]
        if pieces[1:]:
            chunks, counts, targets = zip(*pieces, strict=True)
            columns = join(chunks)
            builder.edge_counts, builder.edge_targets = map(np.concatenate, (counts, targets))
        explain(columns, self.files.modes, self.losses.report(builder.problems), builder)
        return builder.finish(columns)

    def _trace_rows(self, events: Events) -> Columns:
        if new := events.templates[len(self._tensors) :]:
            *places, devices = zip(*new, strict=True)
            self._tensors += map(self._functions.traced_tensor, *places)
            known = {d: self.builder.devices[d] if d else UNKNOWN for d in dict.fromkeys(devices)}
            self._devices += map(known.__getitem__, devices)
        columns = {name: column for name, column in events.records.items() if name != "record"}
        templates = columns.pop("template", np.empty(0, np.int8))
        columns["tensor"] = narrowed(np.array(self._tensors, np.int32))[templates]
        columns["device"] = narrowed(np.array(self._devices, np.int32))[templates]
        columns.setdefault("time", np.empty(0))
        return columns
