"""A series of numbers as one line of bars."""

from __future__ import annotations

import itertools

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.text.rich import RichLine

_BARS = "▁▂▃▄▅▆▇█"
BAD_MARK, UNKNOWN_MARK = "!", "?"
_LOG_SCALE_ABOVE = 1000  # The ratio of the largest value to the smallest.


def sparkline(values: Array, width: int) -> RichLine:
    """Inf draws as "!" and NaN, for unknown, as "?". A bar that covers many shows their worst."""
    values = np.asarray(values, np.float64)
    if len(values) > width:
        starts = np.linspace(0, len(values), max(width, 1), endpoint=False).astype(np.int64)
        has_bad = np.logical_or.reduceat(np.isinf(values), starts)
        values = np.where(has_bad, np.inf, np.maximum.reduceat(values, starts))
    is_finite = np.isfinite(values)
    heights = np.zeros(len(values), np.int64)
    heights[is_finite] = _heights(values[is_finite])
    marks = np.where(np.isnan(values), UNKNOWN_MARK, BAD_MARK)
    line = RichLine()
    drawn = np.where(is_finite, np.array(list(_BARS))[heights], marks).tolist()
    for style, run in itertools.groupby(drawn, {BAD_MARK: "bad", UNKNOWN_MARK: "unknown"}.get):
        line += RichLine("".join(run), style)
    return line


def _heights(values: Array) -> Array:
    if not len(values):
        return values
    positive = values[values > 0]
    if values.min() >= 0 and len(positive) and positive.max() / _LOG_SCALE_ABOVE > positive.min():
        values = np.log(np.maximum(values, positive.min() / 2))
    low, high = values.min() / 2, values.max() / 2  # Halved, so that the span cannot overflow.
    return np.asarray(np.rint((values / 2 - low) / ((high - low) or 1) * (len(_BARS) - 1)))
