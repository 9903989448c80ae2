"""A tensor of any size, shrunk to a grid in which no NaN or Inf gets lost."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.elements import position_in
from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.statistics import BAD_COUNTS, as_real
from tfdbg_cli.model.view import BLOCK_ELEMENTS, TensorView

REDUCTIONS = ("mean", "max_abs", "max", "min")


class Layout(NamedTuple):
    """The elements in row-major order as a matrix, and the patch of it that a cell covers.

    The last axis longer than 1 runs across, and those before it run down. A lone axis wraps.
    """

    size: int
    leading: tuple[int, ...]  # The lengths of the axes that run down; none if it wraps.
    width: int
    cell_height: int
    cell_width: int

    @classmethod
    def fit(cls, shape: tuple[int, ...], most_rows: int, most_columns: int) -> Layout:
        """For a shape with at least one element."""
        size, long_axes = math.prod(shape), [axis for axis, n in enumerate(shape) if n > 1]
        if len(long_axes) < 2:
            stretch = -(-size // (most_rows * most_columns))
            return cls(size, (), min(size, stretch * most_columns), 1, stretch)
        leading, width = shape[: long_axes[-1]], shape[long_axes[-1]]
        return cls(size, leading, width, -(-size // width // most_rows), -(-width // most_columns))

    @property
    def rows(self) -> int:
        return -(-self.size // (self.width * self.cell_height))

    @property
    def columns(self) -> int:
        return -(-self.width // self.cell_width)

    def row_start(self, row: int) -> tuple[int, ...]:
        """The index at which a row of cells begins, along the axes that run down."""
        if not self.leading:
            return (row * self.width,)
        return position_in(self.leading, row * self.cell_height)


@dataclass(frozen=True)
class Heatmap:
    layout: Layout
    values: Array  # For each cell, from its finite elements; NaN if it has none.
    bad: dict[str, Array]  # For each of BAD_COUNTS, the count in each cell.


def shrink(view: TensorView, layout: Layout, reduction: str) -> Heatmap:
    grid = (layout.rows, layout.columns)
    combine = {"mean": np.add, "min": np.minimum}.get(reduction, np.maximum)
    neutral = {"mean": 0.0, "min": np.inf}.get(reduction, -np.inf)
    values = np.full(grid, neutral)
    seen, bad = np.zeros(grid, np.int64), {name: np.zeros(grid, np.int64) for name in BAD_COUNTS}
    # Summing float64 could overflow. Dividing by a power of two first loses no digit.
    scale = 2.0 ** (layout.cell_height * layout.cell_width - 1).bit_length()
    scale = scale if reduction == "mean" and view.dtype.itemsize >= 8 else 1
    with progress.task("Shrinking", view.size, " elements") as advance, np.errstate(all="ignore"):
        for top, left, tile in _tiles(view.buffered(), layout):
            rows, downs = _cells(top, tile.shape[0], layout.cell_height)
            columns, acrosses = _cells(left, tile.shape[1], layout.cell_width)
            cells, finite = (rows, columns), np.isfinite(tile)
            heights = np.diff(downs, append=tile.shape[0])
            seen[cells] += np.outer(heights, np.diff(acrosses, append=tile.shape[1]))
            if not finite.all():
                masks = (np.isnan(tile), tile == -np.inf, tile == np.inf)
                for name, mask in zip(BAD_COUNTS, masks, strict=True):
                    bad[name][cells] += _reduce(np.add, mask.astype(np.int64), downs, acrosses)
                tile = np.where(finite, tile, neutral)
            tile = tile.astype(np.float64) / scale if scale > 1 else tile.astype(np.float64)
            if reduction == "max_abs":
                tile = np.where(finite, np.abs(tile), neutral)
            values[cells] = combine(values[cells], _reduce(combine, tile, downs, acrosses))
            advance(tile.size)
        finite_counts = seen - sum(bad.values())
        if reduction == "mean":
            values = np.nan_to_num(values / finite_counts * scale)
        return Heatmap(layout, np.where(finite_counts > 0, values, np.nan), bad)


def _tiles(view: TensorView, layout: Layout) -> Iterator[tuple[int, int, Array]]:
    """Bounded pieces of the matrix, each with its first row and column."""
    width, start = layout.width, 0
    while start < view.size:
        top, left = divmod(start, width)
        room = min(BLOCK_ELEMENTS, view.size - start)
        shape = (room // width, width) if width <= room else (1, min(room, width - left))
        yield top, left, as_real(view.stretch(start, start + math.prod(shape))).reshape(shape)
        start += math.prod(shape)


def _cells(first: int, length: int, cell: int) -> tuple[slice, Array]:
    """Along one axis: the cells that a tile touches, and where in the tile each begins."""
    touched = slice(first // cell, (first + length - 1) // cell + 1)
    return touched, np.maximum(np.arange(touched.start, touched.stop) * cell - first, 0)


def _reduce(combine: np.ufunc, tile: Array, downs: Array, acrosses: Array) -> Array:
    # Whole rows are combined first, and with `reduce`, since only that loop is vectorised.
    bands = [combine.reduce(band) for band in np.split(tile, downs[1:])]
    return np.asarray(combine.reduceat(np.stack(bands), acrosses, axis=1))
