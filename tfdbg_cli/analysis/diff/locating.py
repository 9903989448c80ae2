"""Which elements of one pair differ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.diff.comparison import Comparison
from tfdbg_cli.analysis.diff.elements import differing, distances
from tfdbg_cli.analysis.diff.gaps import Basis, Bounds
from tfdbg_cli.analysis.diff.judging import SPIKE_FACTOR
from tfdbg_cli.analysis.diff.matching import Standing
from tfdbg_cli.analysis.diff.rounding import SWAMPED_ABOVE
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.view import BLOCK_ELEMENTS, TensorView


class Tally(NamedTuple):
    total: int
    first: list[int]  # Positions in row-major order.
    worst: int | None


def can_overlay(comparison: Comparison, pair: int) -> bool:
    gap = comparison.gaps[pair]
    return bool(gap["basis"] == Basis.VALUES and not gap["reshaped"])


class Overlay(NamedTuple):
    """Two values of one shape, laid over each other."""

    a: TensorView
    b: TensorView
    bounds: Bounds
    masks_agree: bool

    @classmethod
    def of(cls, comparison: Comparison, pair: int) -> Overlay:
        gap = comparison.gaps[pair]
        a, b = comparison.a[pair].view(), comparison.b[pair].view()
        if a.shape != b.shape:
            flat = b
            b = TensorView.row_major(lambda at, n: flat.stretch(at, at + n), b.dtype, a.shape)
        if comparison.bounds:
            return cls(a, b, comparison.bounds, masks_agree=False)
        # If the whole is beyond its limit, then at least one element is beyond these bounds.
        is_beyond = comparison.standings[pair] in (Standing.DIFFERENT, Standing.SWAMPED)
        rtol = min(comparison.limits[pair], SWAMPED_ABOVE) * (0.5 if is_beyond else SPIKE_FACTOR)
        return cls(a, b, Bounds(rtol, rtol * np.nan_to_num(gap["rms"])), masks_agree=True)

    def differs(self, own: Array, theirs: Array) -> Array:
        """For the same elements of both values, in arrays of any one shape."""
        return differing(own, theirs, self.bounds, masks_agree=self.masks_agree)

    def differs_at(self, positions: Array) -> Array:
        """For ascending positions, which are read in their unbroken runs."""
        runs = np.split(positions, np.flatnonzero(np.diff(positions) != 1) + 1)
        found = [self.differs_in(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
        return np.concatenate([np.zeros(0, bool), *found])

    def tally(self, most: int) -> Tally:
        total, first, worst, largest = 0, list[int](), None, -1.0
        for start, own, theirs in self._blocks():
            hits = np.flatnonzero(self.differs(own, theirs))
            total += len(hits)
            first += (start + hits[: most - len(first)]).tolist()
            if len(hits) and (apart := distances(own[hits], theirs[hits])).max() > largest:
                worst, largest = start + int(hits[apart.argmax()]), apart.max()
        return Tally(total, first, worst)

    def differs_in(self, start: int, stop: int) -> Array:
        return self.differs(self.a.stretch(start, stop), self.b.stretch(start, stop))

    def _blocks(self) -> Iterator[tuple[int, Array, Array]]:
        starts = range(0, self.a.size, BLOCK_ELEMENTS)
        return zip(starts, self.a.blocks(), self.b.blocks(), strict=True)
