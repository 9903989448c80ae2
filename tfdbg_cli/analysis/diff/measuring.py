"""The gaps of pairs, each from the most that both dumps hold."""

from __future__ import annotations

import numpy as np

from tfdbg_cli.analysis.diff import elements, recorded
from tfdbg_cli.analysis.diff.gaps import Bounds, unmeasured
from tfdbg_cli.analysis.diff.stretch import Stretch
from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.table import UNKNOWN, Stored
from tfdbg_cli.model.workers import Load

_WORTH_A_THREAD = 1 << 16  # Elements per value.
_SECONDS_PER_ELEMENT = 5e-9


class Ruler:
    """Measures pairs of one step. No two values are read twice."""

    def __init__(
        self, a: Stretch, b: Stretch, bounds: Bounds | None, advance: progress.Advance
    ) -> None:
        self._a, self._b, self._bounds, self._advance = a, b, bounds, advance
        self._known: dict[tuple[int, int], Array] = {}
        self.advanced = 0

    def gaps(self, places_a: Array, places_b: Array) -> Array:
        a, b = self._a.rows(places_a), self._b.rows(places_b)
        gaps = unmeasured(len(a))
        has_values = (a.column("stored") == Stored.VALUE) & (b.column("stored") == Stored.VALUE)
        is_resized = _differ(a, b, "size")
        if len(rest := np.flatnonzero(~has_values & ~is_resized)):
            gaps[rest] = recorded.measure(a[rest], b[rest], self._bounds)
        if len(whole := np.flatnonzero(has_values & ~is_resized)):
            keys = list(zip(places_a[whole].tolist(), places_b[whole].tolist(), strict=True))
            sizes, workers = a[whole].column("size"), self._a.part.workers.local()
            workers = workers if sizes.mean() > _WORTH_A_THREAD else workers._replace(jobs=1)
            seconds = (sizes * _SECONDS_PER_ELEMENT).tolist()
            with workers.map(self._of_values, keys, seconds, Load.ARRAYS) as measured:
                gaps[whole] = np.concatenate(list(measured))
        gaps["reshaped"] = is_resized | _differ(a, b, "ndim") | _differ_in_shape(a, b)
        return gaps

    def _of_values(self, places: tuple[int, int]) -> Array:
        if places not in self._known:
            own, theirs = self._a.row(places[0]), self._b.row(places[1])
            try:
                self._known[places] = elements.measure(own.view(), theirs.view(), self._bounds)
            except DamageError:
                for row in (own, theirs):
                    row.summary()  # This reports the damage among the problems of the right dump.
                self._known[places] = unmeasured(1)
            if self.advanced < len(self._a):
                self.advanced += 1
                self._advance(1)
        return self._known[places]


def _differ(a: Rows, b: Rows, column: str) -> Array:
    own, theirs = a.column(column), b.column(column)
    return np.asarray((own != theirs) & (own != UNKNOWN) & (theirs != UNKNOWN))


def _differ_in_shape(a: Rows, b: Rows) -> Array:
    """A shape that is only partly known contradicts none."""
    codes = a.column("shape").astype(np.int64) + 1 << 32 | b.column("shape").astype(np.int64) + 1
    _, firsts, which = np.unique(codes, return_index=True, return_inverse=True)
    shapes = zip(a[firsts].values("shape"), b[firsts].values("shape"), strict=True)
    differs = [x != y and all(s is not None and None not in s for s in (x, y)) for x, y in shapes]
    return np.asarray(
        np.array(differs, bool)[which]
        & (a.column("shape") != UNKNOWN)
        & (b.column("shape") != UNKNOWN)
    )
