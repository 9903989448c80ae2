"""How far apart the two tensors of a pair are, and how well that is known."""

from __future__ import annotations

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array, is_float, numpy_dtype

# An attention mask is a large negative number, and would dwarf whatever it is added to.
MASK_BELOW = -1e4


class Basis(IntEnum):
    """The most that both dumps hold."""

    NOTHING = 0
    COUNTS = 1  # Shapes and counts of NaN, Inf or signs. They can show a difference, never a match.
    STATISTICS = 2
    FINGERPRINT = 3
    VALUES = 4


class Bounds(NamedTuple):
    """A tolerance for each element, as in `np.isclose`."""

    rtol: float = 0
    atol: float = 0


GAP = np.dtype(
    [
        ("basis", np.int8),
        ("reshaped", bool),
        # Elements that differ whatever the rounding: in NaN or Inf, as integers, or by Bounds.
        ("outside", np.int64),
        ("not_finite", np.int64),  # Those of them that are NaN or Inf on either side.
        # The norm of the difference over the larger norm. From statistics, the least it can be.
        ("error", np.float64),
        ("estimate", np.float64),  # That ratio as fingerprints give it: right only on average.
        ("rescaling", np.float32),  # The difference of the norms, over the larger.
        ("largest", np.float64),  # The largest difference of an element.
        ("spike", np.float64),  # That, over the element's magnitude plus `rms`.
        ("cosine", np.float64),
        ("rms", np.float64),  # The larger root mean square; NaN if no element is a number.
    ]
)


def unmeasured(count: int) -> Array:
    gaps = np.zeros(count, GAP)
    gaps["largest"] = gaps["cosine"] = gaps["rms"] = np.nan
    return gaps


def best_error(gaps: Array) -> Array:
    """The relative error to show: Inf where shapes or NaN differ, and NaN where it is unknown."""
    error = np.maximum(gaps["error"], np.minimum(gaps["estimate"], 2))
    error = np.where(gaps["basis"] > Basis.COUNTS, error, np.nan)
    return np.where(gaps["reshaped"] | (gaps["not_finite"] > 0), np.inf, error)


class Precision(NamedTuple):
    roundoff: float  # The largest relative error of one rounding; 0 for an exact type.
    tiniest: float  # The smallest number that has all its digits.
    largest: float


@cache
def precision_of(dtype: str | None) -> Precision:
    """A dump that names no dtype is taken to hold float32."""
    if dtype is not None and not is_float(dtype):
        return Precision(0, 0, np.inf)
    finfo = np.finfo
    if numpy_dtype(dtype or "float32").type.__module__ != "numpy":
        from ml_dtypes import finfo  # type: ignore[assignment]
    facts = finfo(numpy_dtype(dtype or "float32"))
    return Precision(float(facts.eps) / 2, float(facts.smallest_normal), float(facts.max))


def lowest_of(dtype: str | None) -> float:
    """From here down, a number stands for -inf, as a dtype's own minimum does in a mask."""
    return min(-0.99 * precision_of(dtype).largest, MASK_BELOW)
