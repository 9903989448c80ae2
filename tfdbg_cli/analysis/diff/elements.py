"""Compares two stored values, a block at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.diff.gaps import MASK_BELOW, Basis, Bounds, lowest_of, unmeasured
from tfdbg_cli.model.dtypes import Array, kind_of
from tfdbg_cli.model.statistics import as_real, is_measurable
from tfdbg_cli.model.view import TensorView

_SAFE_SQUARES = (1e-15, 1e30)  # Sums of squares that float32 holds with no loss at either end.


class _Block(NamedTuple):
    outside: int = 0
    not_finite: int = 0
    counted: int = 0  # The elements that the norms cover.
    norm_a: float = 0
    norm_b: float = 0
    distance: float = 0
    cosine: float = 0
    largest: float = 0
    magnitude: float = 0  # Of the element that differs most.


def measure(a: TensorView, b: TensorView, bounds: Bounds | None) -> Array:
    """One GAP, of two values with equally many elements."""
    gap = unmeasured(1)
    gap["basis"] = Basis.VALUES
    with np.errstate(all="ignore"):
        blocks = [_compare(x, y, bounds) for x, y in _blocks(a, b)] or [_Block()]
    whole = dict(zip(_Block._fields, zip(*blocks, strict=True), strict=True))
    gap["outside"], gap["not_finite"] = sum(whole["outside"]), sum(whole["not_finite"])
    norm_a, norm_b, distance = (math.hypot(*whole[n]) for n in ("norm_a", "norm_b", "distance"))
    if not (is_measurable(a.dtype) and is_measurable(b.dtype)):
        gap["error"] = math.sqrt(sum(whole["outside"]) / max(a.size, 1))
        return gap
    worst = max(blocks, key=lambda block: block.largest)
    rms = max(norm_a, norm_b) / math.sqrt(sum(whole["counted"]) or 1)
    gap["rms"], gap["largest"] = rms, math.inf if gap["not_finite"] else worst.largest
    if worst.largest:
        error = distance / max(norm_a, norm_b)
        gap["error"] = error if error <= 2 else 2  # Also where the norms leave float64.
        gap["spike"] = min(2, worst.largest / (worst.magnitude + rms))
    if norm_a and norm_b:
        shares = (k.cosine * (k.norm_a / norm_a) * (k.norm_b / norm_b) for k in blocks)
        gap["cosine"] = max(-1, min(1, sum(shares))) if worst.largest else 1
    return gap


def differing(a: Array, b: Array, bounds: Bounds, *, masks_agree: bool = False) -> Array:
    """Which elements of two flat arrays lie outside the bounds. Equal NaN and Inf do not."""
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
    return zip(a.blocks(), b.blocks(), strict=True)


def _compare(a: Array, b: Array, bounds: Bounds | None) -> _Block:
    if not (is_measurable(a.dtype) and is_measurable(b.dtype)):
        return _Block(int(np.count_nonzero(differing(a, b, Bounds()))))
    is_exact = _is_exact(a) and _is_exact(b)
    block = None
    if kind_of(a.dtype) == kind_of(b.dtype) == "f":
        block = _compare_ordinary(as_real(a), as_real(b))
    block = block or _compare_any(a, b, masks_agree=bounds is None and not is_exact)
    if is_exact or (bounds is not None and block.largest):
        return block._replace(outside=int(np.count_nonzero(differing(a, b, bounds or Bounds()))))
    return block


def _compare_ordinary(x: Array, y: Array) -> _Block | None:
    """The quick way, unless there are masks, NaN, Inf or extreme magnitudes."""
    low, high = _SAFE_SQUARES
    block = _norms(x, y)
    is_safe = all(low < norm**2 < high for norm in (block.norm_a, block.norm_b))
    is_masked = block.norm_a >= -MASK_BELOW and x.min() <= MASK_BELOW
    return block if is_safe and not is_masked else None


def _compare_any(a: Array, b: Array, *, masks_agree: bool) -> _Block:
    x, y = _wide(a), _wide(b)
    is_finite = np.isfinite(x) & np.isfinite(y)
    agrees = ((x == y) | (np.isnan(x) & np.isnan(y))) & ~is_finite
    if masks_agree:
        agrees |= _both_masked(a, b, x, y)
    not_finite = int(np.count_nonzero(~(is_finite | agrees)))
    x, y = x[is_finite & ~agrees], y[is_finite & ~agrees]
    scale = float(max(np.abs(x).max(initial=0), np.abs(y).max(initial=0)))
    if not scale:
        return _Block(not_finite, not_finite, len(x))
    scale = math.ldexp(1, math.frexp(min(scale, np.finfo(float).max))[1] - 1)  # Divides exactly.
    block = _norms(x / scale, y / scale)
    lengths = ("norm_a", "norm_b", "distance", "magnitude")
    scaled = {name: getattr(block, name) * scale for name in lengths}
    largest = float(np.abs(x - y).max())  # Scaling may have flushed a tiny difference to 0.
    return block._replace(outside=not_finite, not_finite=not_finite, largest=largest, **scaled)


def _norms(x: Array, y: Array) -> _Block:
    difference = x - y
    norm_a, norm_b, distance = (math.sqrt(np.vdot(v, v).real) for v in (x, y, difference))
    cosine = 0.0
    if norm_a * norm_b and distance < norm_a / 2:  # Near 1, this keeps more digits.
        cosine = 1 - (distance**2 - (norm_a - norm_b) ** 2) / (2 * norm_a * norm_b)
    elif norm_a * norm_b:
        cosine = float(np.vdot(x, y).real) / (norm_a * norm_b)
    at = int(np.abs(difference, out=difference).real.argmax())
    largest, magnitude = float(difference[at].real), float(max(abs(x[at]), abs(y[at])))
    return _Block(0, 0, len(x), norm_a, norm_b, distance, cosine, largest, magnitude)


def _both_masked(a: Array, b: Array, x: Array, y: Array) -> Array:
    if "c" in (x.dtype.kind, y.dtype.kind):
        return np.zeros(len(x), bool)
    is_lowest = (x <= lowest_of(a.dtype.name)) & (y <= lowest_of(b.dtype.name))
    return np.asarray(is_lowest | ((x == y) & (x <= MASK_BELOW)))


def _is_exact(array: Array) -> bool:
    return kind_of(array.dtype) in "biu"


def _numbers(array: Array) -> Array:
    return array if array.dtype.kind == "c" else as_real(array)


def _wide(array: Array) -> Array:
    return _numbers(array).astype(np.complex128 if array.dtype.kind == "c" else np.float64)
