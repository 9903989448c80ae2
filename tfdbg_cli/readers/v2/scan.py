"""Indexes one v2 file set."""

from __future__ import annotations

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import UNKNOWN, Entries, count_of, join, narrowed, reorder
from tfdbg_cli.readers.format import Origin
from tfdbg_cli.readers.tensorflow.tensors import DTYPES
from tfdbg_cli.readers.v2 import losses
from tfdbg_cli.readers.v2.eager import Executions
from tfdbg_cli.readers.v2.events import Events
from tfdbg_cli.readers.v2.files import EXECUTIONS, TRACES, FileSet
from tfdbg_cli.readers.v2.functions import Functions
from tfdbg_cli.readers.v2.reasons import explain
from tfdbg_cli.readers.v2.stacks import Stacks
from tfdbg_cli.readers.v2.timeline import Traces, build_timeline
from tfdbg_cli.readers.v2.values import mode_of


def scan(origin: Origin, jobs: int) -> Entries:
    builder = PartBuilder()
    builder.dtypes.update((name, code) for code, name in enumerate(DTYPES))
    with progress.task("Indexing", sum(file.size for file in origin.files)) as advance:
        files = FileSet(origin, builder, advance, jobs)
        for event in files.events("metadata"):
            builder.facts |= {"tensorflow": event.metadata.version, "run_id": event.metadata.run_id}
        stacks = Stacks(files, builder)
        functions = Functions(files, stacks, builder)
        eager_events, trace_events = files.columns(EXECUTIONS), files.columns(TRACES)
    modes = {mode_of(event) for event in eager_events.templates + trace_events.templates}

    eager_frames = stacks.unused_frames()
    executions = Executions(eager_events, stacks, functions, builder)
    trace_rows = _trace_rows(trace_events, functions, builder)
    scope_of = np.array([builder.graph.scopes[key[0]] for key in builder.graph.tensors], np.int32)
    traces = Traces(trace_rows["tensor"], trace_rows["time"], scope_of)
    timeline = build_timeline(executions, traces, {f.scope: f for f in functions.by_id.values()})
    losses.report_missing_context(files, stacks, functions)
    is_orphaned = losses.has_orphaned_frames(files, stacks, eager_frames, executions)
    dropped = losses.report_dropped_records(
        files, executions, traces, timeline.traces_before, is_orphaned
    )
    del traces

    trace_rows["step"] = narrowed(timeline.trace_steps)
    eager_rows, edge_counts, edge_targets = executions.rows(timeline.execution_steps)
    # The two files grow apart, so each numbers its own rows: traces even, executions odd.
    for odd, (suffix, rows) in enumerate(((TRACES, trace_rows), (EXECUTIONS, eager_rows))):
        rows["serial"] = np.arange(odd, 2 * count_of(rows), 2, dtype=np.int32)
        rows["file"] = np.array(builder.files[files.name(suffix)], np.int8)
    places = timeline.traces_before[executions.row_owners] + np.arange(len(executions.row_owners))
    columns = _interleave(trace_rows, eager_rows, places)
    builder.edge_counts = np.zeros(count_of(columns), np.int32)
    builder.edge_counts[places] = edge_counts
    is_row = edge_targets >= 0
    edge_targets[is_row] = places[edge_targets[is_row]]
    builder.edge_targets = edge_targets
    explain(columns, modes, dropped, builder)
    return builder.finish(columns)


def _trace_rows(events: Events, functions: Functions, builder: PartBuilder) -> Columns:
    columns, traces = events.records, [event.trace for event in events.templates]
    columns.pop("record", None)
    templates = columns.pop("template", np.empty(0, np.int8))
    tensors = [functions.traced_tensor(trace) for trace in traces]
    devices = [builder.devices[trace.device] if trace.device else UNKNOWN for trace in traces]
    columns["tensor"] = narrowed(np.array(tensors, np.int32))[templates]
    columns["device"] = narrowed(np.array(devices, np.int32))[templates]
    columns.setdefault("time", np.empty(0))
    return columns


def _interleave(traces: Columns, eager: Columns, places: Array) -> Columns:
    """One table, with the eager rows at the given places."""
    trace_count = count_of(traces)
    columns = join([traces, eager])
    if trace_count and len(places):
        order = np.empty(trace_count + len(places), np.intp)
        is_trace = np.ones(len(order), bool)
        is_trace[places] = False
        order[is_trace], order[places] = np.arange(trace_count), np.arange(trace_count, len(order))
        reorder(columns, order)
    return columns
