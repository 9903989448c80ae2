"""What a v2 file set lacks. Its writer drops records without leaving any mark."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from tfdbg_cli.model.builder import GraphBuilder
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.readers.v2 import EVENT_FILES, PROGRAM_FILES
from tfdbg_cli.readers.v2.eager import Executions
from tfdbg_cli.readers.v2.endings import Endings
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


class _Gap(IntEnum):
    """Where a file lacks records that the other files imply."""

    NONE = 0
    AT_THE_END = 1  # They may still lie in the writer's buffer.
    IN_THE_MIDDLE = 2


class Losses:
    """Examines the steps that have not settled, and remembers what it saw of the others."""

    def __init__(
        self, files: FileSet, stacks: Stacks, functions: Functions, graph: GraphBuilder
    ) -> None:
        self._endings = Endings(graph)
        self._files, self._stacks, self._functions = files, stacks, functions
        self._eager_frames = stacks.unused_frames()  # Those that no graph op uses.
        self._frames_before_start: dict[str, float] = {}
        self._latest_execution = -np.inf
        self._traced_scopes: set[int] = set()
        self._starts_whole = False
        self._trace_gaps: Array = np.empty(0, np.int8)  # By execution.
        self._settled_trace_gap = _Gap.NONE
        self._settled, self._counts = dict.fromkeys(EVENT_FILES, 0), dict.fromkeys(EVENT_FILES, 0)

    def examine(self, executions: Executions, traces: Traces, traces_before: Array) -> None:
        for suffix, count in ((EXECUTIONS, len(executions)), (TRACES, len(traces.tensors))):
            self._counts[suffix] = self._settled[suffix] + count
        self._latest_execution = np.fmax.reduce(executions.times, initial=self._latest_execution)
        self._endings.examine(executions, traces, traces_before)
        calls = np.flatnonzero(executions.is_call)
        traced = np.flatnonzero(np.bincount(traces.tensors))
        self._traced_scopes.update(traces.scope_of[traced].tolist())
        leaves_traces = np.array(
            [c is not None and c.scope in self._traced_scopes for c in executions.callees], bool
        )
        lengths = np.diff(traces_before[calls], prepend=0)
        silent = calls[(lengths == 0) & leaves_traces[executions.templates[calls]]]
        self._trace_gaps = np.zeros(len(executions), np.int8)
        self._trace_gaps[silent] = _Gap.AT_THE_END + (traces_before[silent] < len(traces.tensors))
        if len(executions) and not self._settled[EXECUTIONS]:
            start, first = executions.times[0], executions.first_frame_ids()
            self._frames_before_start = {
                id: time
                for id, time in self._eager_frames.items()
                if 0 < time < start and id not in first
            }
            # A buffer drops the oldest traces, so it has dropped none if the first call is whole.
            callees = [executions.callee(call) for call in calls[:2]]
            scopes = [callee.scope for callee in callees if callee]
            is_repeated = len(scopes) == 2 and scopes[0] == scopes[1]
            self._starts_whole = is_repeated and lengths[0] == lengths[1] > 0

    def settle(self, executions: int, traces: int) -> None:
        """So many of the records that were last examined will not be again."""
        self._settled[EXECUTIONS] += executions
        self._settled[TRACES] += traces
        gap = self._trace_gaps[:executions].max(initial=self._settled_trace_gap)
        self._settled_trace_gap = _Gap(gap)

    def report(self, problems: list[Problem]) -> bool:
        """Whether records were dropped that `circular_buffer_size=-1` would have kept."""
        dropped = list(self._dropped_records())
        problems += [*self._missing_context(), *dropped]
        return bool(dropped)

    def _missing_context(self) -> Iterator[Problem]:
        files = self._files
        for suffix in ("metadata", *PROGRAM_FILES, *EVENT_FILES):
            if files.size(suffix) is None and not (suffix == EXECUTIONS and files.borrows_program):
                message = f"the file is missing, so {_WITHOUT[suffix]}"
                # A writer makes all its files before it writes any event.
                yield files.problem(suffix, message, None, not any(self._counts.values()))
        for suffix, is_wanting in (
            ("metadata", files.size("metadata") == 0),
            ("source_files", self._stacks.has_unknown_files),
            ("stack_frames", self._stacks.has_dangling_ids),
            ("graphs", self._functions.has_dangling_ids),
        ):
            size = files.size(suffix)
            if is_wanting and size is not None and not files.damage[suffix]:
                state = "lacks records that others refer to, so some" if size else "is empty, so"
                yield files.problem(suffix, f"the file {state} {_WITHOUT[suffix]}", size, True)

    def _execution_gap(self) -> _Gap:
        """A frame is written just before the first record that uses it, and is never dropped.

        So one that nothing uses, or that is older than the first execution and not on its stack,
        was written for an execution that is gone.
        """
        files = self._files
        if files.borrows_program or files.damage["graphs"] or not files.size("graphs"):
            return _Gap.NONE
        orphans = self._stacks.unused_frames() | self._frames_before_start
        if not orphans:
            return _Gap.NONE
        is_passed = min(orphans.values()) < self._latest_execution
        return _Gap.IN_THE_MIDDLE if is_passed else _Gap.AT_THE_END

    def _dropped_records(self) -> Iterator[Problem]:
        files, dropped = self._files, False
        trace_gap = _Gap(self._trace_gaps.max(initial=self._settled_trace_gap))
        trace_gap = max(trace_gap, _Gap(self._endings.lacks_traces))
        for suffix, noun, other, gap in (
            (EXECUTIONS, "executions", self._counts[TRACES], self._execution_gap()),
            (TRACES, "traces", self._counts[EXECUTIONS], trace_gap),
        ):
            count, damage = self._counts[suffix], files.damage[suffix]
            # Both buffers have one size, so a full one holds no fewer records than the other.
            looks_full = count == DEFAULT_BUFFER >= other
            looks_full |= count == other >= 100 and count % 10 == 0
            is_explained = any(gap == _Gap.AT_THE_END or not one.is_at_end for one in damage)
            may_heal = gap != _Gap.IN_THE_MIDDLE
            if looks_full and not (suffix == TRACES and self._starts_whole and not dropped):
                message, may_heal = f"exactly {count:,} {noun} are here, ", False
                message += "a sign that the circular buffer dropped earlier ones"
            elif (
                files.size(suffix) == 0
                and (gap or not other)
                and not (suffix == EXECUTIONS and files.borrows_program)
            ):
                message = (
                    "the file is empty: its writer was killed, or has not flushed its buffer yet"
                )
            elif gap and files.size(suffix) and not is_explained:
                message = f"some {noun} are missing: dropped by a circular buffer, "
                message += "never flushed, or cut off"
            elif suffix == EXECUTIONS and self._endings.lacks_execution and not damage:
                message = "a call left traces but no execution: the file was cut off, "
                message += "or the call raised or ran on another thread"
            else:
                continue
            yield files.problem(suffix, message, 0, may_heal)
            dropped = True
