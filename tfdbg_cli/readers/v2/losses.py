"""What a v2 file set lacks. Its writer drops records without leaving any mark."""

from __future__ import annotations

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.readers.v2 import EVENT_FILES, PROGRAM_FILES
from tfdbg_cli.readers.v2.eager import Executions
from tfdbg_cli.readers.v2.files import EXECUTIONS, TRACES, FileSet
from tfdbg_cli.readers.v2.functions import Functions
from tfdbg_cli.readers.v2.stacks import Stacks
from tfdbg_cli.readers.v2.timeline import Traces

DEFAULT_BUFFER = 1000

_WITHOUT = {
    "metadata": "the run id and TensorFlow's version are unknown",
    "source_files": "source lines are unknown",
    "stack_frames": "source lines are unknown",
    "graphs": "op types and inputs inside functions are unknown",
    EXECUTIONS: "eager ops and function results are lost",
    TRACES: "the tensors inside functions are lost",
}


def report_missing_context(files: FileSet, stacks: Stacks, functions: Functions) -> None:
    for suffix in ("metadata", *PROGRAM_FILES, *EVENT_FILES):
        if files.size(suffix) is None and not (suffix == EXECUTIONS and files.borrows_program):
            files.report(suffix, f"the file is missing, so {_WITHOUT[suffix]}")
    for suffix, is_wanting in (
        ("metadata", files.size("metadata") == 0),
        ("source_files", stacks.has_unknown_files),
        ("stack_frames", stacks.has_dangling_ids),
        ("graphs", functions.has_dangling_ids),
    ):
        size = files.size(suffix)
        if is_wanting and size is not None and not files.damage[suffix]:
            state = "lacks records that others refer to, so some" if size else "is empty, so"
            files.report(suffix, f"the file {state} {_WITHOUT[suffix]}", size)


def has_orphaned_frames(
    files: FileSet, stacks: Stacks, eager_frames: dict[str, float], executions: Executions
) -> bool:
    """A frame is written just before the first record that uses it, and is never dropped.

    So one that nothing uses, or that is older than the first execution and not on its stack, was
    written for an execution that is gone. `eager_frames` are those that no graph op uses.
    """
    if files.borrows_program or files.damage["graphs"] or files.damage[EXECUTIONS]:
        return False
    start = executions.times[0] if len(executions) else -np.inf
    older = {id for id, time in eager_frames.items() if 0 < time < start}
    orphans = stacks.unused_frames() or older - executions.first_frame_ids()
    return bool(files.size("graphs") and orphans)


def report_dropped_records(
    files: FileSet, executions: Executions, traces: Traces, traces_before: Array, is_orphaned: bool
) -> bool:
    """Whether any were dropped that `circular_buffer_size=-1` would have kept."""
    calls = np.flatnonzero(executions.is_call)
    traced_scopes = set(traces.scope_of[np.flatnonzero(np.bincount(traces.tensors))].tolist())
    leaves_traces = np.array(
        [c is not None and c.scope in traced_scopes for c in executions.callees], bool
    )
    lengths = np.diff(traces_before[calls], prepend=0)
    silent_calls = int(((lengths == 0) & leaves_traces[executions.templates[calls]]).sum())
    # A buffer drops the oldest traces, so it has dropped none if the first call is complete.
    scopes = [c.scope for t in executions.templates[calls[:2]] if (c := executions.callees[t])]
    starts_whole = len(scopes) == 2 and scopes[0] == scopes[1] and lengths[0] == lengths[1] > 0

    dropped = False
    for suffix, noun, count, other, has_signs in (
        (EXECUTIONS, "executions", len(executions), len(traces.tensors), is_orphaned),
        (TRACES, "traces", len(traces.tensors), len(executions), silent_calls > 0),
    ):
        looks_full = count == DEFAULT_BUFFER or (count == other >= 100 and count % 10 == 0)
        if looks_full and not (suffix == TRACES and starts_whole and not dropped):
            message = f"exactly {count:,} {noun} are here, "
            message += "a sign that the circular buffer dropped earlier ones"
        elif (
            files.size(suffix) == 0
            and (has_signs or not other)
            and not (suffix == EXECUTIONS and files.borrows_program)
        ):
            message = "the file is empty: its writer was killed, or has not flushed its buffer yet"
        elif has_signs and files.size(suffix) and not files.damage[suffix]:
            message = f"some {noun} are missing: dropped by a circular buffer, or never flushed"
        else:
            continue
        files.report(suffix, message, 0)
        dropped = True
    return dropped
