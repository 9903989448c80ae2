"""tfdbg's two tables of counts and statistics."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfdbg_cli.model.dtypes import kind_of
from tfdbg_cli.model.statistics import MOMENTS, Summary, is_measurable, summarize
from tfdbg_cli.text.rich import RichTextLines

_FLOAT_COUNTS = {
    "nan": "nan",
    "-inf": "neg_inf",
    "-": "negative",
    "0": "zero",
    "+": "positive",
    "+inf": "pos_inf",
}
_INTEGER_COUNTS = {"-": "negative", "0": "zero", "+": "positive"}
_COUNTS = {"b": {"False": "zero", "True": "positive"}, "i": _INTEGER_COUNTS, "u": _INTEGER_COUNTS}


def numeric_summary(tensor: object) -> RichTextLines:
    """Counts by sign, and the statistics of the finite elements."""
    if not isinstance(tensor, np.ndarray | np.generic):
        return summary_lines(Summary(size=0), None)
    return summary_lines(summarize(tensor), tensor.dtype)


def summary_lines(summary: Summary, dtype: np.dtype[Any] | None) -> RichTextLines:
    """The tables for what is known of a tensor. A count of zero is left out; an unknown is "?"."""
    if summary.size == 0:
        return RichTextLines("No numeric summary available due to empty tensor.")
    if dtype is None:
        dtype = np.dtype(np.float64)
    if not is_measurable(dtype):
        return RichTextLines(f"No numeric summary available due to tensor dtype: {dtype}.")
    kind = kind_of(dtype)
    fields = _COUNTS.get(kind, _FLOAT_COUNTS)
    counts = {title: getattr(summary, field) for title, field in fields.items()}
    lines = _table({title: n for title, n in counts.items() if n != 0}, {"total": summary.size})
    moments = {name: rounded_statistic(getattr(summary, name), name, dtype) for name in MOMENTS}
    if kind != "b" and any(value is not None for value in moments.values()):
        lines += _table(moments)
    if kind == "c":
        lines.append("Complex elements are measured by their magnitude.")
    return RichTextLines(lines)


def rounded_statistic(value: float | None, name: str, dtype: np.dtype[Any]) -> object:
    """The statistic in a type that prints no more digits than the tensor's elements have."""
    if value is None:
        return None
    is_element = name in ("min", "max")
    if kind_of(dtype) in "biu":
        return int(value) if is_element and float(value).is_integer() else value
    if np.issubdtype(dtype, np.inexact):
        dtype = np.finfo(dtype).dtype
    elif not is_element:  # A mean of bfloat16 or float8 would be too coarse in its type.
        dtype = np.dtype(np.float32)
    with np.errstate(over="ignore"):
        rounded = dtype.type(value)
    return rounded if dtype.itemsize < 8 and np.isfinite(rounded) else value


def _table(*groups: dict[str, Any]) -> list[str]:
    """A line of titles over a line of values. The columns of a group share one width."""
    titles = values = "|"
    for group in filter(None, groups):
        cells = ["?" if value is None else str(value) for value in group.values()]
        width = max(map(len, [*group, *cells])) + 1
        titles += "".join(title.rjust(width) for title in group) + " |"
        values += "".join(cell.rjust(width) for cell in cells) + " |"
    return [titles, values]
