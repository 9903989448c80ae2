"""Puts traces and executions on one timeline, and gives each its step."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.builder import Interned
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.readers.v2.eager import Executions
from tfdbg_cli.readers.v2.functions import Function
from tfdbg_cli.readers.v2.inner_loops import is_inner_loop
from tfdbg_cli.readers.v2.steps import Rhythm, find_rhythm


class Traces(NamedTuple):
    tensors: Array
    times: Array
    scope_of: Array  # By tensor.


class Timeline(NamedTuple):
    traces_before: Array  # By execution: how many traces precede it.
    execution_steps: Array
    trace_steps: Array
    rhythm: Rhythm | None


def build_timeline(
    executions: Executions,
    traces: Traces,
    functions: dict[int, Function],
    numbers: Interned[object],
    rhythm: Rhythm | None,
) -> Timeline:
    """`functions` goes by scope, and `numbers` by site. Without a rhythm, one is looked for."""
    # A call is recorded when it returns, and so after its own traces.
    ends = np.searchsorted(_never_back(traces.times), _never_back(executions.times), "right")
    sites = executions.sites(numbers)
    unrecorded = _unrecorded_calls(executions, ends, traces, functions)
    places = np.searchsorted(ends, [end for end, _ in unrecorded], "right")
    if unrecorded:  # They become events too, so that steps are found among them as well.
        ends = np.insert(ends, places, [end for end, _ in unrecorded])
        sites = np.insert(sites, places, [numbers[function.name] for _, function in unrecorded])
    is_call = np.insert(executions.is_call, places, True)
    is_recorded = np.insert(np.ones(len(executions), bool), places, False)

    traced = np.zeros(len(sites), np.int64)
    traced[is_call] = np.diff(ends[is_call], prepend=0)
    rhythm = rhythm or find_rhythm(
        sites, traced, lambda turns: is_inner_loop(executions, turns[is_recorded])
    )
    steps = np.maximum(rhythm.turns(sites), 0) if rhythm else np.zeros(len(sites), np.int32)
    last = steps[-1] if len(steps) else rhythm.first_step if rhythm else 0
    gaps = np.diff(ends, prepend=0, append=len(traces.tensors))
    trace_steps = np.repeat(np.concatenate([steps, [last]]).astype(np.int32), gaps)
    return Timeline(ends[is_recorded], steps[is_recorded], trace_steps, rhythm)


def _never_back(times: Array) -> Array:
    """Threads write slightly out of order, and file order is what counts."""
    if (times[1:] >= times[:-1]).all() and (times[:1] >= 0).all():
        return times
    latest: Array = np.fmax.accumulate(times)
    return np.asarray(np.fmax(latest, 0, out=latest))  # A first time that is NaN would sort last.


def _unrecorded_calls(
    executions: Executions, ends: Array, traces: Traces, functions: dict[int, Function]
) -> list[tuple[int, Function]]:
    """Calls that left traces but no execution: each one's end among the traces, and its function.

    Such a call raised, was dropped from the buffer, or ran in a Session or on a worker. An op at
    the top of a function runs once per call, so each repeat of one begins another.
    """
    calls = np.flatnonzero(executions.is_call)
    bounds = [0, *ends[calls].tolist(), len(traces.tensors)]
    callees = [executions.callee(call) for call in calls.tolist()]
    found = []
    for number in _suspect_stretches(bounds, callees):
        start, stop = bounds[number : number + 2]
        tensors = traces.tensors[start:stop]
        scopes = traces.scope_of[tensors]
        is_last = number == len(callees)
        root = _outermost(scopes, functions) if is_last else callees[number]
        if root is None or not (own := np.flatnonzero(scopes == root.scope)).size:
            continue
        repeats = np.flatnonzero(tensors == tensors[own[0]])
        # What a call traces before its first op of its own, it traces in every call.
        if len(repeats) > 1:
            lead = min(int(own[0]), int(repeats[1] - own[own < repeats[1]][-1]) - 1)
            found += [(start + repeat - lead, root) for repeat in repeats[1:].tolist()]
        if is_last:
            found.append((stop, root))
    return found


def _suspect_stretches(bounds: list[int], callees: list[Function | None]) -> list[int]:
    """Those before a recorded call that are longer than its function's shortest, and the last."""
    lengths, shortest = np.diff(bounds).tolist(), dict[int, int]()
    for callee, length in zip(callees[1:], lengths[1:], strict=False):
        if callee:
            shortest[callee.scope] = min(length, shortest.get(callee.scope, length))
    suspects = [
        number
        for number, callee in enumerate(callees)
        if callee and lengths[number] > shortest.get(callee.scope, 0)
    ]
    return [*suspects, len(callees)]


def _outermost(scopes: Array, functions: dict[int, Function]) -> Function | None:
    """Not part of a loop, nor run by an input pipeline on its own threads."""
    counts = np.bincount(scopes)
    present = [functions[scope] for scope in np.flatnonzero(counts).tolist()]
    called = [f for f in present if f.role is None and not f.is_pipeline]
    return min(called, key=lambda f: (f.depth, -counts[f.scope]), default=None)
