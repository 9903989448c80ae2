"""Counts and moments of tensors: measured in blocks, accumulated in float64, merged exactly."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from tfdbg_cli.model.dtypes import Array, kind_of, widen
from tfdbg_cli.model.view import TensorView

Columns = dict[str, Array]

BAD_COUNTS = ("nan", "neg_inf", "pos_inf")
SIGN_COUNTS = ("negative", "zero", "positive")
MOMENTS = ("min", "max", "mean", "std")

_LARGEST = sys.float_info.max  # Nothing measured from finite elements is rounded up to Inf.


@dataclass(frozen=True)
class Summary:
    """What is known of a tensor's elements; None where it is not.

    Signs and moments cover the finite elements. A complex tensor is measured by its magnitudes,
    and a boolean one as 0 and 1.
    """

    size: int | None = None
    nan: int | None = None
    neg_inf: int | None = None
    negative: int | None = None
    zero: int | None = None
    positive: int | None = None
    pos_inf: int | None = None
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None

    @property
    def bad(self) -> int:
        """How many elements are known to be NaN or infinite."""
        return (self.nan or 0) + (self.neg_inf or 0) + (self.pos_inf or 0)


def is_measurable(dtype: np.dtype[Any]) -> bool:
    return kind_of(dtype) in "biufc"


def summarize(tensor: TensorView | Array | np.generic, *, thorough: bool = True) -> Summary:
    """Measure a tensor of any size. Unless `thorough`, only NaN, Inf, min and max are."""
    view = TensorView.of(tensor)
    if not is_measurable(view.dtype):
        return Summary(view.size)
    return summarize_blocks(view.in_storage_order().blocks(), thorough=thorough)


def summarize_blocks(blocks: Iterable[Array], *, thorough: bool = True) -> Summary:
    measured = [_measure_block(block, thorough) for block in blocks if block.size]
    if not measured:
        return Summary(0, 0, 0, 0, 0, 0, 0)
    if len(measured) == 1:
        only = {key: n.item() if isinstance(n, np.generic) else n for key, n in measured[0].items()}
        return Summary(**{key: value for key, value in only.items() if value == value})  # Not NaN.
    parts = {key: np.array([one[key] for one in measured]) for key in measured[0]}
    fields = {key: int(parts[key].sum()) for key in parts if key not in MOMENTS}
    finite = parts["size"] - parts["nan"] - parts["neg_inf"] - parts["pos_inf"]
    if not finite.any():
        return Summary(**fields)
    known = {key: parts[key][finite > 0] for key in MOMENTS if key in parts}
    moments = {"min": known["min"].min().item(), "max": known["max"].max().item()}
    if thorough:
        moments |= _pool(finite[finite > 0], known["mean"], known["std"])
    return Summary(**fields, **moments)


def _measure_block(block: Array, thorough: bool) -> dict[str, Any]:
    if not thorough and block.dtype.char in "fd":  # The usual case, in two calls that free the GIL.
        low, high = float(np.minimum.reduce(block)), float(np.maximum.reduce(block))
        if math.isfinite(low) and math.isfinite(high):
            return {"size": block.size, **dict.fromkeys(BAD_COUNTS, 0), "min": low, "max": high}
    return {key: one[0] for key, one in measure(block[np.newaxis], thorough=thorough).items()}


def _pool(counts: Array, means: Array, stds: Array) -> dict[str, float]:
    """The mean and deviation of several groups together, by the law of total variance."""
    scale = float(_scale_for(np.maximum(np.abs(means).max(), stds.max())))
    weights, means, stds = counts / counts.sum(), means / scale, stds / scale
    mean = float(means[0] + (weights * (means - means[0])).sum())
    variance = (weights * (stds**2 + (means - mean) ** 2)).sum()
    return {"mean": mean * scale, "std": min(math.sqrt(variance) * scale, _LARGEST)}


def measure(matrix: Array, *, thorough: bool = True) -> Columns:
    """Measure each row of a matrix with at least one column, giving an array per Summary field.

    A row is one block of a large tensor, or one of many small tensors. The moments of a row with
    no finite element are NaN.
    """
    with np.errstate(all="ignore"):
        values = as_real(matrix)
        rows, width = values.shape
        low, high = values.min(axis=1), values.max(axis=1)
        columns = {"size": np.full(rows, width)} | {key: np.zeros(rows, int) for key in BAD_COUNTS}
        clean = np.isfinite(low).all() and np.isfinite(high).all()
        if not clean:
            low, high = _count_non_finite(values, columns)
        columns |= {"min": low, "max": high}
        if thorough:
            finite = width - columns["nan"] - columns["neg_inf"] - columns["pos_inf"]
            negative = _count(values < 0) - columns["neg_inf"]
            zero = _count(values == 0)
            columns |= {"negative": negative, "zero": zero, "positive": finite - negative - zero}
            columns |= _mean_and_std(values, low, high, None if clean else finite)
        return columns


def as_real(matrix: Array) -> Array:
    """The numbers that stand for the elements, in a type that NumPy computes with quickly."""
    if matrix.dtype.kind == "b":
        return matrix.astype(np.uint8)
    if matrix.itemsize < 4 and matrix.dtype.name.startswith("float"):
        return _every_value(matrix.dtype).take(matrix.view(f"u{matrix.itemsize}"))
    if matrix.dtype.kind != "c":
        return widen(matrix)
    magnitude = np.minimum(np.abs(matrix.astype(np.complex128)), _LARGEST)
    magnitude[np.isinf(matrix)] = np.inf
    magnitude[np.isneginf(matrix.real) | np.isneginf(matrix.imag)] = -np.inf
    magnitude[np.isnan(matrix)] = np.nan
    return np.asarray(magnitude)


@cache
def _every_value(dtype: np.dtype[Any]) -> Array:
    """By bit pattern. Looking a small float up is up to ten times faster than converting it."""
    return widen(np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype))


def _count(mask: Array) -> Array:
    if len(mask) == 1:  # Without an axis, NumPy counts ten times faster.
        return np.array([np.count_nonzero(mask)])
    return np.asarray(np.count_nonzero(mask, axis=1))


def _count_non_finite(values: Array, columns: Columns) -> tuple[Array, Array]:
    """Fill in the three counts, and return the finite extremes."""
    is_nan = np.isnan(values)
    columns["nan"] = _count(is_nan)
    values = values * 1  # Quiets signalling NaNs, which fmin would not skip.
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    if np.isinf(low).any() or np.isinf(high).any():
        columns["neg_inf"] = _count(values == -np.inf)
        columns["pos_inf"] = _count(values == np.inf)
        values += values * 0  # Inf becomes NaN, with no branch per element.
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    return low, high


def _mean_and_std(values: Array, low: Array, high: Array, finite_counts: Array | None) -> Columns:
    wide = values.astype(np.float64)
    counts = values.shape[1] if finite_counts is None else finite_counts
    if finite_counts is not None:
        finite = np.isfinite(values)
        wide.view(np.int64)[...] *= finite  # Zeroes the others; NaN * 0.0 would stay NaN.
    scale: Array | float = 1.0
    if values.itemsize >= 8 and values.dtype.kind == "f":  # Its squares may leave float64.
        scale = _scale_for(np.fmax(np.abs(low), np.abs(high)))
        wide /= scale[:, np.newaxis]
    mean = np.clip(wide.sum(axis=1) / counts, low / scale, high / scale)
    wide -= mean[:, np.newaxis]
    if finite_counts is not None:
        wide *= finite
    std = np.sqrt(np.einsum("ij,ij->i", wide, wide) / counts)
    return {"mean": mean * scale, "std": np.minimum(std * scale, _LARGEST)}


def _scale_for(magnitude: Array) -> Array:
    """A power of two near the magnitude, so that dividing by it is exact."""
    return np.asarray(np.ldexp(1.0, np.frexp(magnitude)[1] - 1))
