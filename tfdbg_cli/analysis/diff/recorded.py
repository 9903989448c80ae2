"""Compares tensors by what was recorded of them, where at least one has no value."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tfdbg_cli.analysis.diff.gaps import Basis, Bounds, lowest_of, unmeasured
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.fingerprint import fingerprint
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.statistics import BAD_COUNTS, SIGN_COUNTS, is_measurable
from tfdbg_cli.model.table import Health, Stored

# A fingerprint gives the true error times a normal random number, which is seldom larger than this.
FINGERPRINT_SPREAD = 3

_FIELDS = ("size", "min", "max", "max_abs", "mean", "std", "norm", *BAD_COUNTS, *SIGN_COUNTS)
_MOST_SIGNS_CHANGED = 0.05  # Rounding changes the sign of only those elements that are near 0.


def measure(rows_a: Rows, rows_b: Rows, bounds: Bounds | None) -> Array:
    """A GAP for each pair. No statistic can move by more than the elements have."""
    gaps = unmeasured(len(rows_a))
    for rows in (rows_a, rows_b):
        rows.measure(*_FIELDS)
    a, b = ({name: rows.numbers(name) for name in _FIELDS} for rows in (rows_a, rows_b))
    a["fingerprint"] = _fingerprints(rows_a, rows_b)
    b["fingerprint"] = _fingerprints(rows_b, rows_a)
    with np.errstate(all="ignore"):
        moved = {name: np.abs(a[name] - b[name]) for name in a}
        size, norm = np.fmax(a["size"], b["size"]), np.fmax(a["norm"], b["norm"])
        finite = size - sum(np.nan_to_num(a[name]) for name in BAD_COUNTS)
        peak, rms = np.fmax(a["max_abs"], b["max_abs"]), norm / np.sqrt(finite)
        shift = np.fmax(moved["mean"], moved["std"])
        # Without a norm, the mean is judged against the largest element, or else against itself.
        level = _first_known(rms, peak, np.fmax(np.abs(a["mean"]), np.abs(b["mean"])))
        rescaling = np.minimum(_ratio(moved["norm"], norm), 1)  # Unless a norm is forged.
        error = np.fmax(rescaling, _ratio(shift, level))
        largest = np.fmax(np.fmax(moved["min"], moved["max"]), moved["max_abs"])
        spike = _ratio(largest, _first_known(peak, np.abs(a["min"]), np.abs(a["max"])))
        estimate = _ratio(moved["fingerprint"], norm)

    low_a, low_b = (
        a["min"] <= _by_dtype(rows_a, lowest_of),
        b["min"] <= _by_dtype(rows_b, lowest_of),
    )
    is_masked = low_a | low_b
    has_magnitudes = (np.isfinite(error) | np.isfinite(spike) | (finite == 0)) & ~is_masked
    health_a, health_b = rows_a.column("health"), rows_b.column("health")
    has_health = (health_a != Health.UNKNOWN) & (health_b != Health.UNKNOWN)
    has_fingerprint = has_magnitudes & np.isfinite(estimate)
    gaps["basis"] = np.select(
        [has_fingerprint, has_magnitudes, has_health],
        [Basis.FINGERPRINT, Basis.STATISTICS, Basis.COUNTS],
    )
    # Statistics are summed in float32, and the more so the less exactly.
    slack = 2.0**-24 * (16 + np.sqrt(np.nan_to_num(size)))
    ratios = {"error": error, "rescaling": rescaling, "spike": spike, "estimate": estimate}
    for name, ratio in ratios.items():
        gaps[name] = np.where(has_magnitudes & (ratio > slack) & np.isfinite(ratio), ratio, 0)
    gaps["rms"] = np.where(has_magnitudes, level, np.nan)

    counts = np.nan_to_num([moved[name] for name in BAD_COUNTS]).max(axis=0)
    not_finite = np.maximum(counts, has_health & (health_a != health_b))
    # In a mask, -inf and a dtype's lowest number are the same thing.
    only_masks = is_masked & (moved["nan"] == 0) & (moved["pos_inf"] == 0) & (bounds is None)
    both_masked = (low_a | (a["neg_inf"] > 0)) & (low_b | (b["neg_inf"] > 0))
    gaps["not_finite"] = np.where(only_masks & both_masked, 0, not_finite)
    signs = np.nan_to_num([moved[name] for name in SIGN_COUNTS]).max(axis=0)
    allowed = 0 if bounds == Bounds() else 1 + _MOST_SIGNS_CHANGED * size
    is_like = _by_dtype(rows_a, str) == _by_dtype(rows_b, str)
    is_telling = (gaps["basis"] == Basis.COUNTS) & is_like & (bounds is None or not any(bounds))
    signs *= is_telling & (signs > allowed)
    gaps["outside"] = np.maximum(gaps["not_finite"], signs)
    if bounds is not None:
        with np.errstate(all="ignore"):
            least = np.maximum(gaps["error"], gaps["estimate"] / FINGERPRINT_SPREAD)
            is_outside = least > bounds.rtol + np.nan_to_num(bounds.atol / level)
            is_outside |= gaps["spike"] > bounds.rtol + np.nan_to_num(bounds.atol / peak)
        gaps["outside"] = np.maximum(gaps["outside"], is_outside)
    return gaps


def _ratio(difference: Array, scale: Array) -> Array:
    return np.where(difference == 0, 0, difference / scale)


def _first_known(*choices: Array) -> Array:
    return np.select([~np.isnan(choice) for choice in choices], choices, np.nan)


def _by_dtype(rows: Rows, fact: Callable[[str | None], object]) -> Array:
    codes, dtypes = rows.labels("dtype")
    return np.asarray(np.array(list(map(fact, [*dtypes, None])))[codes])


def _fingerprints(rows: Rows, others: Rows) -> Array:
    """A stored value is given one where its partner has one."""
    known = rows.column("fingerprint").astype(np.float64)
    wanted = np.isnan(known) & np.isfinite(others.column("fingerprint"))
    for place in np.flatnonzero(wanted & (rows.column("stored") == Stored.VALUE)).tolist():
        try:
            view = rows[place].view()
            known[place] = fingerprint(view.blocks()) if is_measurable(view.dtype) else np.nan
        except DamageError:
            pass  # Measuring its statistics has reported it.
    return known
