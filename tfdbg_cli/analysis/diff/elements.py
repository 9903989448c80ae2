"""Compares stored values: two large ones a block at a time, or many small pairs at once."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tfdbg_cli.analysis.diff.gaps import MASK_BELOW, Basis, Bounds, lowest_of, unmeasured
from tfdbg_cli.model.dtypes import Array, kind_of
from tfdbg_cli.model.statistics import as_real, is_measurable
from tfdbg_cli.model.view import BLOCK_ELEMENTS, TensorView

_BLOCK_LENGTH = 2 * BLOCK_ELEMENTS  # Each block costs some dozens of small NumPy calls.
_SAFE_NORMS = (3e-8, 1e15)  # Those whose squares float32 holds with no loss at either end.

_BLOCK = np.dtype(
    [
        *((name, np.int64) for name in ("outside", "not_finite")),  # As in GAP.
        ("counted", np.int64),  # The elements that the norms cover.
        *((name, np.float64) for name in ("norm_a", "norm_b", "distance", "cosine", "largest")),
        ("magnitude", np.float64),  # Of the element that differs most.
    ]
)


@np.errstate(all="ignore")
def measure(a: TensorView, b: TensorView, bounds: Bounds | None) -> Array:
    """One GAP, of two values with equally many elements."""
    if is_measurable(a.dtype) and is_measurable(b.dtype):
        blocks = np.zeros((max(-(-a.size // _BLOCK_LENGTH), 1), 1), _BLOCK)
        for number, (x, y) in enumerate(_blocks(a, b)):
            blocks[number] = _compare(x[None], y[None], bounds)
        return _summed(blocks)
    gap = unmeasured(1)
    gap["outside"] = sum(np.count_nonzero(differing(x, y, Bounds())) for x, y in _blocks(a, b))
    gap["basis"], gap["error"] = Basis.VALUES, np.sqrt(gap["outside"] / max(a.size, 1))
    return gap


@np.errstate(all="ignore")
def measure_stacks(a: Array, b: Array, bounds: Bounds | None) -> Array:
    """A GAP for each row of two matrices of numbers."""
    return _summed(_compare(a, b, bounds)[None])


def _summed(blocks: Array) -> Array:
    """The GAP of each column of blocks."""
    gaps = unmeasured(blocks.shape[1])
    gaps["basis"] = Basis.VALUES
    for name in ("outside", "not_finite"):
        gaps[name] = blocks[name].sum(axis=0)
    norm_a, norm_b, distance = (
        np.hypot.reduce(blocks[n]) for n in ("norm_a", "norm_b", "distance")
    )
    worst = blocks[blocks["largest"].argmax(axis=0), np.arange(len(gaps))]
    norm, is_apart = np.maximum(norm_a, norm_b), worst["largest"] > 0
    gaps["rms"] = norm / np.sqrt(blocks["counted"].sum(axis=0))
    gaps["largest"] = np.where(gaps["not_finite"], np.inf, worst["largest"])
    ratios = {
        "error": distance / norm,
        "rescaling": np.abs(norm_a - norm_b) / norm,
        "spike": worst["largest"] / (worst["magnitude"] + gaps["rms"]),
    }
    for name, ratio in ratios.items():  # It is NaN where the norms leave float64.
        gaps[name] = np.where(is_apart, np.fmin(ratio, 2), 0)
    weights = (blocks["norm_a"] / norm_a) * (blocks["norm_b"] / norm_b)
    cosine = np.where(is_apart, (blocks["cosine"] * weights).sum(axis=0).clip(-1, 1), 1)
    gaps["cosine"] = np.where(np.minimum(norm_a, norm_b) > 0, cosine, np.nan)
    return gaps


def differing(a: Array, b: Array, bounds: Bounds, *, masks_agree: bool = False) -> Array:
    """Which elements of two arrays lie outside the bounds. Equal NaN and Inf do not."""
    if not (is_measurable(a.dtype) and is_measurable(b.dtype)):
        return np.asarray((a.astype(object) != b.astype(object)) & ((a == a) | (b == b)))
    if _is_exact(a) and _is_exact(b) and not any(bounds):
        return np.asarray(_numbers(a) != _numbers(b))
    with np.errstate(all="ignore"):
        x, y = _wide(a), _wide(b)
        is_close = np.isclose(x, y, bounds.rtol, bounds.atol, equal_nan=True)
        return np.asarray(~(is_close | _both_masked(a, b, x, y) if masks_agree else is_close))


def distances(a: Array, b: Array) -> Array:
    """Between elements that differ. It is infinite to NaN, and the same between any two strings."""
    if not (is_measurable(a.dtype) and is_measurable(b.dtype)):
        return np.ones(len(a))
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(np.abs(_wide(a) - _wide(b)), nan=np.inf, posinf=np.inf))


def _blocks(a: TensorView, b: TensorView) -> Iterator[tuple[Array, Array]]:
    if a.shape == b.shape and a.strides == b.strides:
        a, b = a.in_storage_order(), b.in_storage_order()
    return zip(a.blocks(_BLOCK_LENGTH), b.blocks(_BLOCK_LENGTH), strict=True)


def _compare(a: Array, b: Array, bounds: Bounds | None) -> Array:
    """A _BLOCK for each row. Most take the quick way, in their own precision."""
    is_exact = _is_exact(a) and _is_exact(b)
    masks_agree = bounds is None and not is_exact
    if kind_of(a.dtype) == kind_of(b.dtype) == "f":
        blocks = _norms(x := as_real(a), as_real(b))
        if len(odd := np.flatnonzero(~_is_ordinary(x, blocks))):
            blocks[odd] = _compare_any(a[odd], b[odd], masks_agree=masks_agree)
    else:
        blocks = _compare_any(a, b, masks_agree=masks_agree)
    if is_exact or (bounds is not None and blocks["largest"].any()):
        blocks["outside"] = np.count_nonzero(differing(a, b, bounds or Bounds()), axis=1)
    return blocks


def _is_ordinary(x: Array, blocks: Array) -> Array:
    """Whether there are no masks, NaN, Inf or extreme magnitudes."""
    (low, high), norms = _SAFE_NORMS, (blocks["norm_a"], blocks["norm_b"])
    is_ordinary = (np.minimum(*norms) > low) & (np.maximum(*norms) < high)
    if (norms[0] >= -MASK_BELOW).any():
        is_ordinary &= x.min(axis=1) > MASK_BELOW
    return np.asarray(is_ordinary)


def _compare_any(a: Array, b: Array, *, masks_agree: bool) -> Array:
    x, y = _wide(a), _wide(b)
    is_finite = np.isfinite(x) & np.isfinite(y)
    agrees = ((x == y) | (np.isnan(x) & np.isnan(y))) & ~is_finite
    if masks_agree:
        agrees |= _both_masked(a, b, x, y)
    is_counted = is_finite & ~agrees
    x, y = np.where(is_counted, x, 0), np.where(is_counted, y, 0)
    peaks = np.maximum(np.abs(x), np.abs(y)).max(axis=1).clip(max=np.finfo(float).max)
    scales = np.ldexp(1.0, np.frexp(peaks)[1] - 1)  # A power of two divides exactly.
    blocks = _norms(x / scales[:, None], y / scales[:, None])
    for name in ("norm_a", "norm_b", "distance", "magnitude"):
        blocks[name] *= scales
    blocks["largest"] = np.abs(x - y).max(axis=1)  # Scaling may have flushed a tiny one to 0.
    blocks["outside"] = blocks["not_finite"] = np.count_nonzero(~(is_finite | agrees), axis=1)
    blocks["counted"] = np.count_nonzero(is_counted, axis=1)
    return blocks


def _norms(x: Array, y: Array) -> Array:
    blocks, difference = np.zeros(len(x), _BLOCK), x - y
    a, b, distance = np.sqrt([np.vecdot(v, v).real for v in (x, y, difference)], dtype=float)
    product = a * b - (distance**2 - (a - b) ** 2) / 2  # Where x is near y, this keeps more digits.
    if (is_far := distance >= a / 2).any():
        product = np.where(is_far, np.vecdot(x, y).real, product)
    blocks["norm_a"], blocks["norm_b"], blocks["distance"] = a, b, distance
    blocks["counted"], blocks["cosine"] = x.shape[1], np.where(a * b, product / (a * b), 0)
    at = np.arange(len(x)), np.abs(difference, out=difference).real.argmax(axis=1)
    blocks["largest"], blocks["magnitude"] = difference[at].real, np.maximum(abs(x[at]), abs(y[at]))
    return blocks


def _both_masked(a: Array, b: Array, x: Array, y: Array) -> Array:
    if "c" in (x.dtype.kind, y.dtype.kind):
        return np.zeros(x.shape, bool)
    is_lowest = (x <= lowest_of(a.dtype.name)) & (y <= lowest_of(b.dtype.name))
    return np.asarray(is_lowest | ((x == y) & (x <= MASK_BELOW)))


def _is_exact(array: Array) -> bool:
    return kind_of(array.dtype) in "biu"


def _numbers(array: Array) -> Array:
    return array if array.dtype.kind == "c" else as_real(array)


def _wide(array: Array) -> Array:
    return _numbers(array).astype(np.complex128 if array.dtype.kind == "c" else np.float64)
