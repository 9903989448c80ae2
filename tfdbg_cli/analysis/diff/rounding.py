"""How far apart rounding alone could have put two tensors.

That is the rounding of the op itself, plus the error that its inputs were measured to have, times
the factor by which the op can amplify it. All errors are relative to the norm.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.diff.gaps import MASK_BELOW, Basis, precision_of
from tfdbg_cli.analysis.diff.matching import AGREEING, SIDES, A, Matching, Standing
from tfdbg_cli.analysis.diff.pairing import NONE
from tfdbg_cli.analysis.diff.stretch import Stretch
from tfdbg_cli.analysis.op_kinds import MOVES, PARTIAL, Kind, is_discontinuous, is_watch
from tfdbg_cli.model.dtypes import Array

K = Kind
SWAMPED_ABOVE = 0.3  # Hardly one digit is right.

MARGIN = 4  # A limit over the error that is to be expected.
_TYPICAL = 0.625  # The difference of two roundings, in roundoffs.
_FLOAT32_FLOOR, _FLOAT64_FLOOR = 1e-5, 1e-10  # Libraries differ by this much in a single op.
MOST_CREEP = 16  # Without ops, the error may grow from tensor to tensor to this many floors.
_FADING, _MOST_GROWTH = 0.9, 1.5  # Of an error that only fingerprints show, from op to op.
_LEAST_FOR_EDITS = 1e-4  # Two formulas for one thing differ by more than two libraries do.
_MOST_FOR_EDITS = 0.1  # Where the code differs, that is the likelier cause of a larger error.
_DEEPEST = 60

_UNKNOWN_GAIN = 8
_MILD_GAIN = 3  # Of a cube; and of a norm, which lifts small rows with their errors.
_UNKNOWN = frozenset({K.OTHER, K.CALL, K.LOOP, K.BRANCH})
_EXPONENTIAL = frozenset({K.EXP, K.SOFTMAX, K.CROSS_ENTROPY})
# The result of these may be far smaller than their inputs, whose errors it keeps in full.
_CANCELLING = frozenset({
    K.ADD, K.SUBTRACT, K.SUM, K.MEAN, K.EXTREME, K.PICK, K.SELECT, K.FILL, K.CLAMP, K.BOUNDED,
    K.NORMALIZE, K.OTHER,
})  # fmt: skip


class Drift(NamedTuple):
    """The largest errors that rounding has explained so far."""

    noise: float = 0
    state: float = 0  # In earlier steps, even where it swamped a value.


class _Heritage(NamedTuple):
    noise: float = 0  # The error of the nearest ancestors that agree.
    roundoff: float = 0  # The coarsest on the way from them.
    gain: float = 1  # The largest on that way.
    rescaling: float = 0  # How far their norms differ.


def floor_of(roundoff: Array) -> Array:
    """What any computed tensor is allowed."""
    wide = np.where(roundoff < 2.0**-30, _FLOAT64_FLOOR, _FLOAT32_FLOOR)
    return np.where(roundoff == 0, 0, np.maximum(MARGIN * _TYPICAL * roundoff, wide))


def least_limits(matching: Matching) -> Array:
    """What each pair is allowed whatever its inputs. A value that is only read has no excuse."""
    roundoffs, is_source = [], np.ones(len(matching.gaps), bool)
    for stretch, places in zip(matching.sides, matching.pairs, strict=False):
        codes, dtypes = stretch.rows(places).labels("dtype")
        roundoffs.append(np.array([precision_of(name).roundoff for name in (*dtypes, None)])[codes])
        is_source &= stretch.labels.is_source[stretch.tensors[places]]
    floors = floor_of(coarser := np.maximum(*roundoffs))
    converted = np.where(roundoffs[0] == roundoffs[1], 0, coarser)
    return np.where(is_source, np.maximum(converted, np.minimum(floors, _FLOAT32_FLOOR)), floors)


def noise_of(matching: Matching, pair: int) -> float:
    """For integers, a few wrong indices matter more than their norm says."""
    gap = matching.gaps[pair]
    size = matching.sides[A].at("size", matching.place(A, pair))
    share = gap["outside"] / size if size > 0 else 0
    return float(max(gap["error"], gap["estimate"], math.sqrt(share)))


class Rounding:
    """Ask for the limits in A's order: each depends on the standings of those before it."""

    def __init__(self, matching: Matching, before: Drift) -> None:
        self._matching, self._state = matching, before.state
        self.noise_so_far = before.noise
        self._heritages: dict[tuple[int, int], _Heritage] = {}

    def limit(self, pair: int) -> float:
        matching, least = self._matching, float(self._matching.limits[pair])
        ends = matching.ends(pair)
        if all(stretch.is_leaf(place) for stretch, place in ends):
            return max(least, self._carried(*ends[A]) * bool(least))
        if any(side.is_bare(place) for side, place in ends) and not matching.input_pairs(pair):
            return self._creeping(pair, least)
        noise, roundoff, gain, _ = self._inherited(pair)
        if any(stretch.kind(place) is Kind.RANDOM for stretch, place in ends):
            return max(least, MARGIN * noise)
        is_edited = matching.is_edited(pair)
        if not least or any(_is_unbounded(*end) for end in ends):
            if not least and any(stretch.takes_unseen(place) for stretch, place in ends):
                return 0
            inputs = set(matching.input_pairs(pair)) - {NONE}
            follows_difference = Standing.DIFFERENT in matching.standings[list(inputs)]
            if noise and not (is_edited or follows_difference):
                return math.inf
            if not least:
                return math.sqrt(MARGIN * gain * noise)  # The share of elements that may flip.
        own = _TYPICAL * max(roundoff, *(_roundoff(*end) for end in ends))
        own_gain, cancellation = self._amplification(pair)
        least = max(least, float(floor_of(np.array(roundoff))))
        limit = MARGIN * max(max(gain, own_gain) * noise + own, cancellation * (noise + own))
        if not is_edited and MARGIN * cancellation * least > SWAMPED_ABOVE:
            return math.inf  # It is 0 in theory, as is the gradient of a bias before a batch norm.
        if is_edited and all(stretch.kind(place) is not Kind.SUM for stretch, place in ends):
            limit = min(limit, max(_MOST_FOR_EDITS, MARGIN * noise))
        return max(least, limit, _LEAST_FOR_EDITS * (is_edited and least >= _FLOAT32_FLOOR))

    def limit_of_rescaling(self, pair: int) -> float:
        """Rounding errors point every way, so they hardly move the norm of a tensor, unless a few
        elements make up most of it. A wrong factor moves it in full."""
        matching, heritage = self._matching, self._inherited(pair)
        ends, limit = matching.ends(pair), float(matching.limits[pair])
        row = matching.row(A, pair)
        peak, norm = row.field("max_abs"), row.field("norm")
        if not (peak and norm):
            return math.inf
        roundoff = max(heritage.roundoff, *(_roundoff(*end) for end in ends))
        own = max(float(floor_of(np.array(roundoff))), _LEAST_FOR_EDITS)
        gain, cancellation = self._amplification(pair)
        inherited = MARGIN * max(heritage.gain, gain) * heritage.rescaling
        return float(cancellation * max(inherited, own) + limit * (peak / norm + limit))

    def _amplification(self, pair: int) -> tuple[float, float]:
        """The op's gain and its cancellation, each on the side where it is larger."""
        gains = (self._gain(side, self._matching.place(side, pair)) for side in SIDES)
        return max(gains), max(self._cancellation(side, pair) for side in SIDES)

    def _carried(self, stretch: Stretch, place: int) -> float:
        if stretch.takes_state(place):
            return MARGIN * self._state
        is_constant = stretch.kind(place) is Kind.CONSTANT
        return 0 if is_constant else min(MARGIN * self._state, SWAMPED_ABOVE / MARGIN)

    def _creeping(self, pair: int, least: float) -> float:
        """Bare arrays are taken to be computed from those before them. Two sets of 16-bit
        weights are not, and their floor is already as large as what training changes."""
        dtypes = {stretch.dtype(place) for stretch, place in self._matching.ends(pair)}
        if len(dtypes) == 1 and least > _FLOAT32_FLOOR:
            return least
        return min(least + (MARGIN - 1) * self.noise_so_far, MOST_CREEP * least)

    def _inherited(self, pair: int) -> _Heritage:
        own, theirs = (self._above(s, self._matching.place(s, pair), 0) for s in SIDES)
        return _Heritage(*map(max, own, theirs))

    def _above(self, side: int, place: int, depth: int) -> _Heritage:
        stretch = self._matching.sides[side]
        heritages = [self._of(side, source, depth + 1) for source in stretch.inputs(place)]
        state = self._state if stretch.takes_state(place) else 0
        unseen = self.noise_so_far if stretch.takes_unseen(place) else 0
        outside = max(state, unseen)
        return _Heritage(*map(max, _Heritage(), _Heritage(outside, rescaling=outside), *heritages))

    def _of(self, side: int, place: int, depth: int) -> _Heritage:
        if (side, place) not in self._heritages:
            if depth > _DEEPEST:
                return _Heritage()
            self._heritages[side, place] = _Heritage()  # A graph may have cycles.
            self._heritages[side, place] = self._find_heritage(side, place, depth)
        return self._heritages[side, place]

    def _find_heritage(self, side: int, place: int, depth: int) -> _Heritage:
        matching = self._matching
        stretch, pair = matching.sides[side], matching.pair_at(side, place)
        if pair == NONE or matching.standings[pair] not in (*AGREEING, Standing.SWAMPED):
            noise, roundoff, gain, rescaling = self._above(side, place, depth)
            roundoff = max(roundoff, _roundoff(stretch, place))
            gain = max(gain, self._gain(side, place))
            return _Heritage(max(noise, _TYPICAL * roundoff), roundoff, gain, rescaling)
        noise = self._likely_noise(side, place, depth)
        return _Heritage(noise, rescaling=float(matching.gaps["rescaling"][pair]))

    def _likely_noise(self, side: int, place: int, depth: int) -> float:
        """Of a pair that agrees. Without values, what was measured is only part of the evidence."""
        matching = self._matching
        stretch, pair = matching.sides[side], matching.pair_at(side, place)
        seen, gap = noise_of(matching, pair), matching.gaps[pair]
        if gap["basis"] == Basis.VALUES or matching.standings[pair] == Standing.SWAMPED:
            return seen
        above = self._above(side, place, depth)
        roundoffs = {_roundoff(*end) for end in matching.ends(pair)}
        rounds = stretch.kind(place) not in MOVES and bool(seen or above.noise)
        own = _TYPICAL * max(roundoffs) * (rounds or len(roundoffs) > 1)
        if gap["basis"] == Basis.STATISTICS:  # They show only a small part of an error.
            return max(seen, math.hypot(above.noise, own * rounds))
        if _is_unbounded(stretch, place) or not _roundoff(stretch, place):
            return max(seen, above.noise)
        gain = max(above.gain, self._gain(side, place), self._cancellation(side, pair))
        # One fingerprint may be small by chance, or large from a fault that was just missed.
        credible = min(seen, _MOST_GROWTH * gain * (above.noise + own))
        return float(max(gap["error"], credible, _FADING * above.noise, own))

    def _gain(self, side: int, place: int) -> float:
        """An exponential turns its operand's absolute error into a relative one."""
        stretch = self._matching.sides[side]
        if stretch.kind(place) in (Kind.NORMALIZE, Kind.POWER):
            return _MILD_GAIN
        if stretch.kind(place) not in _EXPONENTIAL:
            is_unknown = stretch.kind(place) in _UNKNOWN and not is_watch(stretch.op_type(place))
            return _UNKNOWN_GAIN if is_unknown else 1
        levels = [self._level(side, source) for source in stretch.operands(place)]
        is_attention = len(levels) > 2  # Its scores are the products of the first two.
        level = math.prod(levels[: 1 + is_attention]) if levels else math.nan
        return _UNKNOWN_GAIN if math.isnan(level) else min(1 + 2 * level, 2 * _UNKNOWN_GAIN)

    def _cancellation(self, side: int, pair: int) -> float:
        """How much larger the result would be if its terms did not cancel."""
        stretch, place = self._matching.ends(pair)[side]
        kind, size = stretch.kind(place), stretch.at("size", place)
        rms = self._matching.gaps["rms"][pair]
        if not (kind in _CANCELLING or kind is Kind.MATMUL) or not rms > 0:
            return 1
        terms = sorted(
            (stretch.at("size", source), level)
            for source in stretch.operands(place)
            if _roundoff(stretch, source) and (level := self._level(side, source)) > 0
        )
        if kind is Kind.NORMALIZE and not stretch.slot(place):  # What cancels is the mean.
            summary = stretch.row((stretch.operands(place) or [place])[0]).summary()
            return math.hypot(1, (summary.mean or 0) / (summary.std or math.inf))
        if kind is Kind.MATMUL and len(terms) > 1 and size > 0:
            (size_x, x), (size_y, y) = terms[-2:]
            whole = x * y * (size_x * size_y / size) ** 0.25
        elif kind is Kind.SUM and terms and size > 0:
            whole = terms[-1][1] * math.sqrt(terms[-1][0] / size)
        else:
            whole = max((level for _, level in terms), default=0)
        return float(max(1, whole / rms))

    def _level(self, side: int, place: int) -> float:
        """The root mean square; NaN if it is unknown, or would be that of a mask."""
        pair, row = self._matching.pair_at(side, place), self._matching.sides[side].row(place)
        if pair != NONE:
            level = float(self._matching.gaps["rms"][pair])
        else:
            level = (row.field("norm") or 0) / math.sqrt(row.size or 1)
        is_mask = (
            level > -MASK_BELOW / 100
            and row.field("max_abs") == -(row.field("min") or 0) >= -MASK_BELOW
        )
        return math.nan if is_mask else level


def _roundoff(stretch: Stretch, place: int) -> float:
    return precision_of(stretch.dtype(place)).roundoff


def _is_unbounded(stretch: Stretch, place: int) -> bool:
    """Near a pole or a jump, the smallest change of an input can make any change at all."""
    kind = stretch.kind(place)
    if kind in (Kind.DIVIDE, Kind.POWER) and (arguments := stretch.row(place).arguments):
        exponent = arguments.get("exponent")
        if "other" in arguments or (
            isinstance(exponent, int | float) and 1 <= exponent <= _MILD_GAIN
        ):
            return bool(arguments.get("rounding_mode"))
    return kind in PARTIAL or kind is Kind.UPDATE or is_discontinuous(stretch.op_type(place))
