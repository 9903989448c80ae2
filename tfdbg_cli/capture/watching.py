"""`Recorder.watch` for whatever NumPy can read."""

from __future__ import annotations

import math
from types import FrameType
from typing import Any

import numpy as np

from tfdbg_cli.capture.journal import Journal, Stats
from tfdbg_cli.capture.selection import Candidate
from tfdbg_cli.capture.stacks import frames_from
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.fingerprint import fingerprint
from tfdbg_cli.model.statistics import is_measurable, summarize
from tfdbg_cli.model.table import Role
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.store.recording import MEASURES

WATCH = "Watch"


def watch_array(journal: Journal, name: str, given: Any, caller: FrameType) -> None:
    op = journal.catalog.op(name, WATCH, None, journal.catalog.stack(frames_from(caller)))
    obstacle = None
    try:
        array = np.asarray(given)
    except Exception:  # A JAX tracer, say, which has no value yet.
        array = np.empty((), object)
    if not is_measurable(array.dtype):
        obstacle = f"A {type(given).__name__} is not an array of numbers."
    candidate = Candidate(name, WATCH, None, journal.position, array.ndim == 0, obstacle)
    reason = journal.selection.reason_to_skip(candidate)
    journal.position += 1
    stats = journal.unknown if reason else _measure(array, MEASURES[journal.options.mode])
    row = journal.add(op, 0, ("object" if obstacle else array.dtype.name, array.shape, ""), stats)
    row.role = Role.RESULT
    if reason:
        row.reason = journal.catalog.reason(reason)
    elif journal.options.mode == "full":
        journal.store(row, _bytes_of(array), is_bulk=True)
    if row.is_bad and not row.has_value and journal.wants_evidence(op, array.nbytes):
        journal.hold(row, _bytes_of(array))


def _measure(array: Array, names: tuple[str, ...]) -> Stats:
    summary = summarize(array, thorough=bool(names))
    found = dict.fromkeys(names, math.nan)
    if names and summary.bad < array.size:
        low, high, mean, std = (
            float(getattr(summary, name)) for name in ("min", "max", "mean", "std")
        )
        found.update(min=low, max=high, mean=mean, std=std, max_abs=max(-low, high))
        found["norm"] = math.sqrt(array.size - summary.bad) * math.hypot(mean, std)
    if "fingerprint" in names:
        found["fingerprint"] = fingerprint(TensorView.of(array).blocks())
    counts = (summary.nan, summary.neg_inf, summary.pos_inf)
    return (int(summary.bad > 0), *counts, *(found[name] for name in names))


def _bytes_of(array: Array) -> Array:
    """A copy, in row-major order and this machine's byte order."""
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    return np.array(array, dtype, order="C").reshape(-1).view(np.uint8)
