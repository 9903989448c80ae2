"""Whether each pair of a step agrees."""

from __future__ import annotations

import numpy as np

from tfdbg_cli.analysis.diff.arguments import ARGUMENT_RTOL
from tfdbg_cli.analysis.diff.gaps import Basis, Bounds, best_error
from tfdbg_cli.analysis.diff.matching import AGREEING, SIDES, Matching, Standing
from tfdbg_cli.analysis.diff.pairing import NONE
from tfdbg_cli.analysis.diff.recorded import FINGERPRINT_SPREAD
from tfdbg_cli.analysis.diff.rounding import (
    MARGIN,
    SWAMPED_ABOVE,
    Drift,
    Rounding,
    least_limits,
    noise_of,
)
from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.table import UNKNOWN

SPIKE_FACTOR = 8  # One element may be off by this many times the limit of the whole.

_MOST_ARGUMENT_RTOL = 0.05  # An argument may itself be computed from a tensor, with its error.


def settle_roughly(
    matching: Matching, bounds: Bounds | None, drift: Drift, spread: float = FINGERPRINT_SPREAD
) -> None:
    """Give every pair a standing without looking at its inputs."""
    gaps, least = matching.gaps, least_limits(matching)
    matching.limits = np.maximum(least, min(MARGIN * drift.noise, SWAMPED_ABOVE) * (least > 0))
    is_outside = gaps["reshaped"] | (gaps["outside"] > 0)
    if bounds is None:
        is_outside |= (
            np.maximum(_surest(gaps, spread), gaps["spike"] / SPIKE_FACTOR) > matching.limits
        )
    is_equal = (best_error(gaps) == 0) & (gaps["spike"] == 0) & ~(gaps["largest"] > 0)
    matching.standings[:] = np.select(
        [is_outside, gaps["basis"] <= Basis.COUNTS, is_equal],
        [Standing.DIFFERENT, Standing.UNKNOWN, Standing.EQUAL],
        Standing.CLOSE,
    )


def settle(matching: Matching, bounds: Bounds | None, before: Drift) -> None:
    """Give every pair a standing, with the error of its inputs taken into account."""
    settle_roughly(matching, bounds, Drift(), spread=1)
    standings, gaps = matching.standings, matching.gaps
    if bounds is None:
        rounding = Rounding(matching, before)
        so_far = np.maximum.accumulate(np.where(standings == Standing.CLOSE, best_error(gaps), 0))
        is_certain = gaps["reshaped"] | (gaps["not_finite"] > 0) | (gaps["basis"] <= Basis.COUNTS)
        for pair in np.flatnonzero((standings == Standing.DIFFERENT) & ~is_certain).tolist():
            progress.checkpoint()
            rounding.noise_so_far = max(rounding.noise_so_far, so_far[pair])
            least, matching.limits[pair] = matching.limits[pair], rounding.limit(pair)
            standings[pair] = _standing(matching, pair)
            if standings[pair] == Standing.CLOSE and gaps["rescaling"][pair] > least > 0:
                limit = _spread(matching, pair) * rounding.limit_of_rescaling(pair)
                if gaps["rescaling"][pair] > limit:
                    standings[pair], matching.limits[pair] = Standing.DIFFERENT, limit
            if standings[pair] == Standing.CLOSE:
                rounding.noise_so_far = max(rounding.noise_so_far, noise_of(matching, pair))
    if not (bounds and any(bounds)):
        for pair in _with_other_amounts(matching):
            if _has_other_amount(matching, pair):
                if standings[pair] in AGREEING:
                    matching.unshown.add(pair)
                standings[pair] = Standing.DIFFERENT


def is_plainly_same(matching: Matching, bounds: Bounds | None) -> bool:
    """Whether all pairs agree so well that their inputs need no look. If so, they are settled."""
    settle_roughly(matching, bounds, Drift(), spread=1)
    return Standing.DIFFERENT not in matching.standings and not _with_other_amounts(matching)


def mark_sequels(matching: Matching, first: int, before: Drift) -> None:
    """After a real difference, the error in an op's inputs no longer excuses that of its output."""
    errors, standings = best_error(matching.gaps), matching.standings
    noise = max(before.noise, errors[:first][standings[:first] == Standing.CLOSE].max(initial=0))
    limits = np.maximum(least_limits(matching), MARGIN * noise)
    standings[first] = Standing.DIFFERENT
    is_excused = np.isin(standings, (Standing.CLOSE, Standing.SWAMPED)) & (errors > limits)
    downstream = {first}
    last_excused = np.flatnonzero(is_excused).max(initial=NONE)
    for pair in range(int(np.argmax(standings == Standing.DIFFERENT)), last_excused + 1):
        is_reached = not downstream.isdisjoint(matching.input_pairs(pair))
        if is_reached or standings[pair] == Standing.DIFFERENT:
            downstream.add(pair)
            if is_excused[pair]:
                standings[pair], matching.limits[pair] = Standing.DIFFERENT, limits[pair]


def drift_after(matching: Matching, before: Drift) -> Drift:
    errors, standings = best_error(matching.gaps), matching.standings
    noise = max(before.noise, errors[standings == Standing.CLOSE].max(initial=0))
    return Drift(
        noise, max(before.state, noise, errors[standings == Standing.SWAMPED].max(initial=0))
    )


def _surest(gaps: Array, spread: float) -> Array:
    return np.asarray(np.maximum(gaps["error"], gaps["estimate"] / spread))


def _spread(matching: Matching, pair: int) -> float:
    """Thousands of ops are unchanged, and none may be blamed by chance. Edits are few."""
    return 1 if matching.is_edited(pair) else FINGERPRINT_SPREAD


def _standing(matching: Matching, pair: int) -> Standing:
    gap, limit = matching.gaps[pair], matching.limits[pair]
    spread = _spread(matching, pair) if gap["estimate"] > limit else FINGERPRINT_SPREAD
    error = noise_of(matching, pair) if gap["outside"] else float(_surest(gap, spread))
    # The error of the inputs may lie in a few elements, and so then does that of the output.
    is_inherited = any(
        each == NONE or matching.standings[each] != Standing.EQUAL
        for each in matching.input_pairs(pair)
    )
    if error > limit or (not is_inherited and gap["spike"] > SPIKE_FACTOR * limit):
        return Standing.DIFFERENT
    return Standing.SWAMPED if error > SWAMPED_ABOVE else Standing.CLOSE


def _with_other_amounts(matching: Matching) -> list[int]:
    """The pairs whose arguments differ in a float. Each combination is looked at once."""
    own, theirs = (matching.rows(side).column("arguments").astype(np.int64) for side in SIDES)
    known = np.flatnonzero((own != UNKNOWN) & (theirs != UNKNOWN))
    _, firsts, which = np.unique(
        (own << 32 | theirs)[known], return_index=True, return_inverse=True
    )
    is_changed = [
        any(change.matters for change in matching.changed_arguments(pair))
        for pair in known[firsts].tolist()
    ]
    return list(known[np.array(is_changed, bool)[which]].tolist())


def _has_other_amount(matching: Matching, pair: int) -> bool:
    """A wrong epsilon is a difference even while it is too small to show in any value."""
    inputs = matching.input_pairs(pair)
    is_fed_alike = matching.has_same_inputs(pair) or (
        NONE not in inputs and np.isin(matching.standings[inputs], AGREEING).all()
    )
    if not (matching.has_same_op(pair) and is_fed_alike):
        return False
    if any(matching.standings[each] == Standing.DIFFERENT for each in inputs):
        return False  # It may be making up for them.
    noise = max((noise_of(matching, each) for each in inputs), default=0)
    rtol = min(max(ARGUMENT_RTOL, MARGIN * noise), _MOST_ARGUMENT_RTOL)
    return any(change.matters for change in matching.changed_arguments(pair, rtol))
