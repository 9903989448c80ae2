"""How a tensor's finite elements are spread, counted a block at a time."""

from __future__ import annotations

import itertools
import math
import sys
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.statistics import as_real
from tfdbg_cli.model.view import TensorView

USUAL_BINS = 16
_LARGEST, _SMALLEST = sys.float_info.max, math.ulp(0.0)


class Bin(NamedTuple):
    """From `low` up to `high`, which only the last bin includes. If they are equal, one value."""

    low: float
    high: float
    elements: int


def even_bins(view: TensorView, low: float, high: float, count: int | None = None) -> list[Bin]:
    """Bins of one width between the finite extremes: `count` of them, or some with round edges."""
    is_whole = as_real(np.empty(0, view.dtype)).dtype.kind in "iu"
    if count is None and is_whole and high - low < 2 * USUAL_BINS and max(-low, high) < 2**52:
        values = range(int(low), int(high) + 1)
        return list(map(Bin, values, values, _count(view, [*values, values.stop])))
    # Fractions, because the span of a float64 tensor may overflow, or be below its precision.
    start, span = Fraction(low), Fraction(high) - Fraction(low)
    if count is None and span:
        width = _round_up(span / USUAL_BINS)
        start = start // width * width
        count = math.ceil((Fraction(high) - start) / width)
        span = count * width
    exact = (start + span * number / (count or 1) for number in range((count or 1) + 1))
    limit = Fraction(_LARGEST)
    edges = sorted({float(min(max(edge, -limit), limit)) for edge in exact})
    edges = edges if len(edges) > 1 else edges * 2
    return list(map(Bin, edges, edges[1:], _count(view, edges)))


def magnitude_bins(view: TensorView, count: int | None = None) -> list[Bin]:
    """Bins by sign and power of ten, with one for zero. Decades merge until about `count` fit."""
    powers = [_SMALLEST, *(float(f"1e{power}") for power in range(-323, 309)), _LARGEST]
    edges = [*(-power for power in reversed(powers)), 0.0, *powers]
    # A negative power of ten belongs with the magnitudes above it, as a positive one does.
    cuts = [edges[0], *(math.nextafter(e, 0) if e < 0 else e for e in edges[1:])]
    bins = list(map(Bin, edges, edges[1:], _count(view, cuts)))
    negative, positive = _trimmed(bins[: len(powers) - 1]), _trimmed(bins[len(powers) + 1 :])
    zeros = bins[len(powers)].elements
    stride = math.ceil((len(negative) + len(positive)) / (count or 2 * USUAL_BINS)) or 1
    middle = [Bin(0, 0, zeros)] if zeros else []
    return [*_merged(negative, stride), *middle, *_merged(positive, stride)]


def _round_up(width: Fraction) -> Fraction:
    """To 1, 2 or 5 times a power of ten."""
    power = Fraction(10) ** (len(str(width.numerator)) - len(str(width.denominator)) - 1)
    return next(power * step for step in (1, 2, 5, 10, 20, 50, 100) if power * step >= width)


def _count(view: TensorView, edges: list[float]) -> list[int]:
    cuts = np.array([*edges[:-1], math.nextafter(edges[-1], math.inf)], np.float64)
    below: Array = np.zeros(len(cuts), np.int64)
    with progress.task("Counting", view.size, " elements") as advance, np.errstate(all="ignore"):
        for block in view.in_storage_order().blocks():
            below += _below(as_real(block), cuts)
            advance(len(block))
    counts: list[int] = np.diff(below).tolist()
    return counts


def _below(values: Array, cuts: Array) -> Array:
    """How many values lie below each cut. Either way beats looking up each value."""
    if values.dtype != np.float32 or len(cuts) > 2 * USUAL_BINS:
        return np.sort(values * 1).astype(np.float64).searchsorted(cuts)
    near = cuts.astype(np.float32)
    ceilings = np.where(near < cuts, np.nextafter(near, np.float32(np.inf)), near)
    return np.array([np.count_nonzero(values < ceiling) for ceiling in ceilings])


def _trimmed(bins: list[Bin]) -> list[Bin]:
    used = [number for number, one in enumerate(bins) if one.elements]
    return bins[used[0] : used[-1] + 1] if used else []


def _merged(bins: list[Bin], stride: int) -> list[Bin]:
    bounds = itertools.pairwise([*range(0, len(bins), stride), len(bins)])
    return [
        Bin(bins[start].low, bins[stop - 1].high, sum(one.elements for one in bins[start:stop]))
        for start, stop in bounds
    ]
