"""Which elements go on which line, by the rules of NumPy's `repr`.

A position is an element's index in the flattened tensor. A cell is what is printed for a run of
positions: one element, or an ellipsis. Lines come in blocks that can each be worked out alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text.tensor.words import (
    BLOCK_WORDS,
    SEPARATOR,
    PrintOptions,
    Speller,
    Words,
    speller_for,
)

OPENING = "array("
ELLIPSIS = "..."
_ENDLESS = 1 << 40  # NumPy accepts np.inf as a line width.
_MOST_KEPT = 1 << 25  # Bytes of words, from the pass that lays them out.


class Grid:
    """The arithmetic of brackets and blank lines, for a shape with no empty axis."""

    def __init__(self, shape: tuple[int, ...], line_width: float) -> None:
        self.ndim, self.size = len(shape), math.prod(shape)
        self.row_length = shape[-1] if shape else 1
        # How many elements a bracket of each axis encloses.
        self.spans = [math.prod(shape[axis:]) for axis in range(self.ndim)]
        # For cells and their separators. Every line leaves room for all the brackets and a ")".
        self.room = (
            int(min(line_width, _ENDLESS)) - len(OPENING) - 2 * self.ndim - 1 + len(SEPARATOR)
        )

    def brackets_at(self, positions: Array) -> Array:
        """How many brackets close just before each position, and so how many open at it."""
        return sum((positions % span == 0 for span in self.spans), np.zeros(len(positions), int))

    def blank_lines_before(self, position: int) -> int:
        return sum(position // span for span in self.spans[1:-1])

    def wrap(self, positions: Array, offsets: Array) -> Array:
        """The cell that starts each line when lines are filled greedily, then the cell count."""
        count = len(offsets) - 1
        rows = positions[:-1] // self.row_length
        row_ends = np.append(np.flatnonzero(rows[1:] != rows[:-1]) + 1, count)  # As cells.
        fitting = offsets.searchsorted(offsets[:-1] + self.room, "right") - 1
        following = np.minimum(fitting, row_ends.repeat(np.diff(row_ends, prepend=0)))
        following_of = np.maximum(following, np.arange(1, count + 1)).data
        starts, cell = [0], 0
        while cell < count:
            cell = following_of[cell]
            starts.append(cell)
        return np.array(starts)


@dataclass(frozen=True)
class Block:
    """Consecutive lines that hold cells. Blank lines are the gaps in `rows`."""

    read_values: Callable[[], Array]  # The elements shown.
    elements: Array  # The cell of each of them.
    words: Words
    positions: Array  # Where each cell begins, then where the last one ends.
    starts: Array  # The first cell of each line, then the cell count.
    rows: Array  # The number of each line.
    folded: Array  # For each line, how many inner axes its ellipsis stands for.


class Layout(Protocol):
    num_blocks: int

    def origin(self, number: int) -> tuple[int, int]:
        """The line and the position at which a block starts."""

    def block(self, number: int) -> Block: ...


def _rows(grid: Grid, first_row: int, line_ends: Array) -> Array:
    heights = np.maximum(grid.brackets_at(line_ends[:-1]), 1)
    return np.append(first_row, first_row + heights.cumsum())


def full_layout(view: TensorView, grid: Grid, options: PrintOptions) -> Layout:
    speller = speller_for(view, options)
    return (_Ragged if speller.width is None else _Even)(view.buffered(), grid, speller)


class _Full:
    """Every element is shown."""

    def __init__(self, view: TensorView, grid: Grid, speller: Speller) -> None:
        self._view, self._grid, self._speller = view, grid, speller

    def _spelled(self, start: int, stop: int) -> Words:
        return self._speller.spell(self._view.stretch(start, stop))

    def _block(self, first_row: int, bounds: Array, words: Words) -> Block:
        """Its lines begin at these positions, and it ends at the last. The words may go on."""
        start, stop = int(bounds[0]), int(bounds[-1])
        cells, read = np.arange(stop - start + 1), partial(self._view.stretch, start, stop)
        words = Words(words.text, words.offsets[: len(cells)])
        rows = _rows(self._grid, first_row, bounds[1:])
        return Block(read, cells[:-1], words, cells + start, bounds - start, rows, rows * 0)


class _Even(_Full):
    """Words of one width: any line is found by arithmetic."""

    def __init__(self, view: TensorView, grid: Grid, speller: Speller) -> None:
        super().__init__(view, grid, speller)
        fitting = grid.room // ((speller.width or 0) + len(SEPARATOR))
        self._per_line = min(max(fitting, 1), grid.row_length)
        self._lines_per_row = -(-grid.row_length // self._per_line)
        self._lines = grid.size // grid.row_length * self._lines_per_row
        self._block_lines = max(BLOCK_WORDS // self._per_line, 1)
        self.num_blocks = -(-self._lines // self._block_lines)

    def _position_of(self, lines: Array) -> Array:
        rows, within = np.divmod(lines, self._lines_per_row)
        return np.asarray(rows * self._grid.row_length + within * self._per_line)

    def origin(self, number: int) -> tuple[int, int]:
        line = number * self._block_lines
        position = int(self._position_of(np.array(line)))
        return line + self._grid.blank_lines_before(position), position

    def block(self, number: int) -> Block:
        first = number * self._block_lines
        lines = np.arange(first, min(first + self._block_lines, self._lines) + 1)
        bounds = self._position_of(lines)
        words = self._spelled(int(bounds[0]), int(bounds[-1]))
        return self._block(self.origin(number)[0], bounds, words)


class _Ragged(_Full):
    """Words of many widths: one pass notes where each block starts."""

    def __init__(self, view: TensorView, grid: Grid, speller: Speller) -> None:
        super().__init__(view, grid, speller)
        self._origins: list[tuple[int, int]] = []
        self._kept: dict[int, tuple[Array, Words]] = {}  # The first blocks, by position.
        lines = position = size = 0
        while position < grid.size:
            self._origins.append((lines + grid.blank_lines_before(position), position))
            bounds, words = self._lines_from(position)
            if (size := size + len(words.text) + words.offsets.nbytes) <= _MOST_KEPT:
                self._kept[position] = bounds, words
            lines, position = lines + len(bounds) - 1, int(bounds[-1])
        self.num_blocks = len(self._origins)

    def _lines_from(self, start: int) -> tuple[Array, Words]:
        longest_line = min(max(self._grid.room, 1), self._grid.row_length)
        stop = min(start + BLOCK_WORDS + longest_line, self._grid.size)
        words = self._spelled(start, stop)
        bounds = start + self._grid.wrap(np.arange(start, stop + 1), words.offsets)
        is_last = stop == self._grid.size  # Otherwise, the last line may go on.
        return bounds if is_last else bounds[:-1], words

    def origin(self, number: int) -> tuple[int, int]:
        return self._origins[number]

    def block(self, number: int) -> Block:
        first_row, position = self._origins[number]
        return self._block(first_row, *(self._kept.get(position) or self._lines_from(position)))


class Elided:
    """Only both ends of each long axis are read and shown, in one block."""

    num_blocks = 1

    def __init__(self, view: TensorView, grid: Grid, options: PrintOptions, most: int) -> None:
        self._view, self._grid, self._options = view, grid, options
        edge = options["edgeitems"]
        # How many indices each axis keeps at its start and at its end.
        self._kept = [(edge, edge) if n > 2 * edge else (n, 0) for n in view.shape]
        # Many short axes would still show too much, so the outer ones keep only their first index.
        for axis in range(view.ndim):
            if math.prod(map(sum, self._kept)) > most:
                self._kept[axis] = (1, 0)

    def origin(self, number: int) -> tuple[int, int]:
        return 0, 0

    def block(self, number: int) -> Block:
        values = self._corners(self._view, 0).reshape(-1)
        spelled = iter(speller_for(TensorView.of(values), self._options).spell(values))
        beginnings, folded = np.array(list(self._cells(0, 0))).T
        words = Words.of([next(spelled) if axes < 0 else ELLIPSIS for axes in folded.tolist()])
        positions = np.append(beginnings, self._grid.size)
        starts = self._grid.wrap(positions, words.offsets)
        rows = _rows(self._grid, 0, positions[starts[1:]])
        elements = np.flatnonzero(folded < 0)
        folded = folded[starts[:-1]].clip(0)
        return Block(lambda: values, elements, words, positions, starts, rows, folded)

    def _corners(self, view: TensorView, axis: int) -> Array:
        if axis == view.ndim:
            return view.read()
        (head, tail), outer = self._kept[axis], (slice(None),) * axis
        ends = [slice(head), slice(-tail, None)] if tail else [slice(head)]
        return np.concatenate([self._corners(view[(*outer, end)], axis + 1) for end in ends], axis)

    def _cells(self, position: int, axis: int) -> Iterator[tuple[int, int]]:
        """Each cell's position, and how many axes lie inside it: -1 unless it is an ellipsis."""
        if axis == self._grid.ndim:
            yield position, -1
            return
        (head, tail), length = self._kept[axis], self._view.shape[axis]
        step = self._grid.spans[axis] // length
        for index in range(head):
            yield from self._cells(position + index * step, axis + 1)
        if head + tail < length:
            yield position + head * step, self._grid.ndim - axis - 1
        for index in range(length - tail, length):
            yield from self._cells(position + index * step, axis + 1)
