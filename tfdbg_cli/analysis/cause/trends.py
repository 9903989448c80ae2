"""Warnings from the magnitudes of finite values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.cause.findings import Finding
from tfdbg_cli.analysis.cause.gradients import Gradients
from tfdbg_cli.analysis.dataflow import Dataflow
from tfdbg_cli.analysis.op_kinds import MOVES, SHIFTS, Kind
from tfdbg_cli.model import fields
from tfdbg_cli.model.dtypes import Array, is_float
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.table import Health, Stored

EXPLOSION = 1e4  # Both the factor by which a magnitude must grow, and the size that it must reach.
_LEAST_STEPS = 3
_LEAST_SPEEDUP = 30  # Over the second half of the growth. A running total only doubles.
_LEAST_PACE = 1.25  # Per step.
FLOAT16_LARGEST = 65504.0
_NEAR_LIMIT = 0.6 * FLOAT16_LARGEST


class Growth(NamedTuple):
    began: int  # The first step in which it was larger.
    row: int
    before: float
    after: float
    last_step: int


def magnitudes(part: Part) -> tuple[Array, Array]:
    """The finite float rows whose largest magnitude, or failing that their norm, is known."""
    table = part.table
    has_columns = any(f"row.{name}" in part.entries for name in ("max", "max_abs", "norm"))
    if not has_columns and not (table["stored"] == Stored.VALUE).any():
        return np.empty(0, np.int64), np.empty(0)
    may_be_float = np.array([*(name is None or is_float(name) for name in part.dtypes), True])
    rows = np.flatnonzero(may_be_float[table["dtype"]] & (table["health"] == Health.OK))
    sizes = fields.numbers(part, "max_abs", rows)
    sizes = np.where(np.isnan(sizes), table.take("norm", rows), sizes)
    return rows[~np.isnan(sizes)], sizes[~np.isnan(sizes)]


def growths(part: Part, until: int | None = None) -> list[Growth]:
    """The tensors that exploded, up to a row. The one that began first comes first."""
    rows, sizes = magnitudes(part)
    if until is not None:
        rows, sizes = rows[rows < until], sizes[rows < until]
    tensors = part.table["tensor"][rows]
    is_large = np.zeros(len(part.graph.tensor_ops), bool)
    is_large[tensors[sizes > EXPLOSION]] = True
    suspects = np.flatnonzero(is_large[tensors])
    suspects = suspects[np.argsort(tensors[suspects], kind="stable")]
    series = np.split(suspects, np.flatnonzero(np.diff(tensors[suspects])) + 1)
    found = (_growth(part, rows[one], sizes[one]) for one in series if len(one))
    return sorted(growth for growth in found if growth)


def _growth(part: Part, rows: Array, sizes: Array) -> Growth | None:
    steps = part.table.take("step", rows)
    if steps[0] == steps[-1]:  # A loop whose turns were not taken for steps.
        starts = np.arange(len(rows))
    else:
        starts = np.flatnonzero(np.diff(steps, prepend=-2))
    series = np.maximum.reduceat(sizes, starts)
    peak = int(series.argmax())
    start = _foot_of_the_climb(series, peak)
    is_long = peak - start >= _LEAST_STEPS - 1
    is_high = series[peak] / EXPLOSION >= series[start]
    is_steep = series[peak] / _LEAST_SPEEDUP > series[(start + peak) // 2]
    has_lasted = series[-1] > series[peak] / _LEAST_SPEEDUP
    if not (is_long and is_high and is_steep and has_lasted):
        return None
    # A slow drift or a lucky dip may come before it. The explosion is where the pace picks up.
    pace = np.diff(np.log(series[start : peak + 1]))
    first = start + 1 + int(np.argmax(pace > pace.mean() / 3))
    began, last = int(steps[starts[first]]), int(steps[starts[peak]])
    return Growth(
        began, int(rows[starts[first]]), float(series[first - 1]), float(series[peak]), last
    )


def _foot_of_the_climb(series: Array, peak: int) -> int:
    """Back from the peak for as long as it falls, over the odd step that does not."""

    def falls_by(back: int) -> bool:
        return bool(back <= foot and 0 < series[foot - back] * _LEAST_PACE**back < series[foot])

    foot = peak
    while foot and series[foot - 1] > 0 and (back := next(filter(falls_by, (1, 2)), 0)):
        foot -= back
    return foot


def growth_before(part: Part, row: int) -> int | None:
    """The step at which the growth began that ended in this row's overflow."""
    step = part.table.at("step", row)
    began = [g.began for g in growths(part, row) if g.began < step <= g.last_step + 1]
    # A few tensors may drift upwards before the rest, for reasons of their own.
    return began[len(began) // 4] if began else None


def trend_warnings(part: Part) -> Iterator[Finding]:
    exploded = [g for g in growths(part) if g.began < g.last_step]
    if exploded:
        first = exploded[len(exploded) // 4]
        others = f", and {len(exploded) - 1:,} more with it" if exploded[1:] else ""
        yield Finding(
            Row(part, first.row),
            f"growth explodes from step {first.began}: from {first.before:.3g} to "
            f"{first.after:.3g} by step {first.last_step}{others}",
            "Lower the learning rate, or clip the gradients.",
            growth_began=first.began,
        )
    yield from _near_float16_limit(part)


def _near_float16_limit(part: Part) -> Iterator[Finding]:
    if "float16" not in part.dtypes:
        return
    table = part.table
    is_half = table["dtype"] == part.dtypes.index("float16")
    rows = np.flatnonzero(is_half & (table["health"] == Health.OK))
    rows = rows[fields.numbers(part, "max_abs", rows) > _NEAR_LIMIT]
    for index in np.sort(rows[np.unique(table["tensor"][rows], return_index=True)[1]]).tolist():
        if not _is_large_on_purpose(row := Row(part, index)):
            reason = f"it reaches {row.field('max_abs'):,.0f}, close to float16's limit of 65,504"
            yield Finding(row, reason, "Compute it in float32 or bfloat16, or scale it down.")


def _is_large_on_purpose(row: Row) -> bool:
    """Masks use the lowest number, and loss scaling drives gradients to the limit."""
    flow = row.part.derived(Dataflow)
    node = flow.node(row.index)
    kind = flow.kind(node)
    is_passed_on = (kind in MOVES and kind not in (Kind.INPUT, Kind.LOAD)) or kind is Kind.CLAMP
    is_lowest = (
        row.field("max_abs") > 0.99 * FLOAT16_LARGEST and (row.field("max") or 0) < _NEAR_LIMIT
    )
    is_mask = is_lowest and (kind in SHIFTS or kind is Kind.MULTIPLY)
    return is_passed_on or is_mask or row.part.derived(Gradients).is_backward(node)
