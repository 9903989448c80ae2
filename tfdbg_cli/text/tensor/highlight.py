"""Choosing the elements to highlight."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfdbg_cli.model.dtypes import Array, kind_of
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.statistics import as_real, is_measurable
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text.rich import FontAttr

DEFAULT_TENSOR_ELEMENT_HIGHLIGHT_FONT_ATTR = "bold"

_RANGE = r"\[[^\[\]]+\]|nan"
_RANGE_LIST = rf"(?:{_RANGE})(?:,(?:{_RANGE}))*"


@dataclass
class HighlightOptions:
    """Which elements to style: `criterion` maps an array to a boolean array of its shape."""

    criterion: Callable[[Array], Array]
    description: str | None = None
    font_attr: FontAttr = DEFAULT_TENSOR_ELEMENT_HIGHLIGHT_FONT_ATTR

    def tally(self, matches: int, size: int) -> str:
        """The count that follows a tensor's label."""
        what = f"({self.description})" if self.description else ""
        share = matches / size * 100 if size else 0
        return f"Highlighted{what}: {matches} of {size} element(s) ({share:.2f}%)"


def count_matches(view: TensorView | Array, options: HighlightOptions) -> int:
    """How many elements meet an elementwise criterion, in bounded memory."""
    blocks = TensorView.of(view).in_storage_order().blocks()
    return sum(int(np.count_nonzero(options.criterion(block))) for block in blocks)


def parse_ranges(text: str) -> HighlightOptions:
    """Closed ranges: `[lo,hi]`, `lo,hi` or `[[a,b],[c,d]]`. The range `nan` selects NaN.

    Complex elements are judged by their magnitude.
    """
    compact = re.sub(r"\s*([\[\],])\s*", r"\1", text.strip().lower())
    if listed := re.fullmatch(rf"\[({_RANGE_LIST})\]|({_RANGE_LIST})", compact):
        pairs = [pair.strip("[]") for pair in re.findall(_RANGE, listed[1] or listed[2])]
    else:
        pairs = [compact]
    ranges = [_parse_range(pair, text) for pair in pairs]

    def in_ranges(values: Array) -> Array:
        hits = np.zeros(values.shape, bool)
        if is_measurable(values.dtype):
            with np.errstate(all="ignore"):
                real = as_real(values.reshape(-1)).reshape(values.shape)
                for low, high in ranges:
                    hits |= _between(real, low, high, values.dtype)
        return hits

    return HighlightOptions(in_ranges, text)


def _parse_range(pair: str, text: str) -> tuple[float, float]:
    if pair in ("nan", "nan,nan"):
        return math.nan, math.nan
    try:
        low, high = map(_parse_bound, pair.split(","))
    except ValueError:
        forms = "[low,high], [[a,b],[c,d]] or nan"
        raise UserError(f"cannot read the range {text!r}: write {forms}") from None
    if not low <= high:
        raise UserError(f"the range {text!r} is empty: give the lower bound first, and nan alone")
    return low, high


def _parse_bound(word: str) -> float:
    # Integers stay exact, since a float cannot tell large ones apart.
    return int(word) if re.fullmatch(r"[-+]?\d{1,20}", word) else float(word)


def _between(real: Array, low: float, high: float, dtype: np.dtype[Any]) -> Array:
    if math.isnan(low):
        return np.asarray(np.isnan(real))
    if real.dtype.kind != "f":
        return np.asarray((real >= low) & (real <= high))
    if kind_of(dtype) == "f":
        low, high = min(low, _as_stored(low, dtype)), max(high, _as_stored(high, dtype))
    return np.asarray((real >= np.float64(low)) & (real <= np.float64(high)))


def _as_stored(bound: float, dtype: np.dtype[Any]) -> float:
    """The element that is printed as the bound, if there is one: float32's 0.1 is above 0.1."""
    nearest = dtype.type(float(bound))
    alike = float(str(nearest)) == bound or math.isclose(nearest, bound, rel_tol=2**-24)
    return float(nearest) if alike else bound
