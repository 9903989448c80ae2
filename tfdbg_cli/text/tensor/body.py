"""A tensor's values as a document: lines are formatted when they are asked for."""

from __future__ import annotations

import operator
import re
import sys
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text.rich import Annotations, FontAttr, RichTextLines, Segment
from tfdbg_cli.text.tensor.highlight import HighlightOptions
from tfdbg_cli.text.tensor.layout import OPENING, Block, Elided, Grid, Layout, full_layout
from tfdbg_cli.text.tensor.words import NUMPY_DEFAULTS, SEPARATOR, PrintOptions, printing

METADATA_KEY = "tensor_metadata"
BEGIN_INDICES_KEY = "i0"
OMITTED_INDICES_KEY = "omitted"

ELIDE_ABOVE = 2000
_MOST_WHEN_ELIDED = 10_000  # More than NumPy shows of any tensor up to rank 5.

# Given some elements and their positions in the flattened tensor, says which to style.
Selector = Callable[[Array, Array], Array]


class Location(NamedTuple):
    """Where an element is printed. It has no columns if an ellipsis stands for it."""

    is_omitted: bool  # Whether its whole line is an ellipsis.
    row: int
    start: int | None
    end: int | None


class Metadata(dict[str, Any]):
    """tfdbg's annotation of dtype and shape, which also knows the text that it describes."""

    text: ArrayText


class ArrayText:
    """The lines of `repr(array)` under the given print options."""

    def __init__(
        self,
        view: TensorView,
        options: PrintOptions,
        styles: Sequence[tuple[Selector, FontAttr]] = (),
        most_when_elided: int = sys.maxsize,
    ) -> None:
        self._view, self._options, self._styles = view, options, styles
        self._most_when_elided = most_when_elided
        self._grid = Grid(view.shape, options["linewidth"])
        self._block = lru_cache(maxsize=2)(lambda number: self._layout.block(number))
        self.is_elided = view.size > options["threshold"]

    def num_lines(self) -> int:
        return self._ending[0] + len(self._ending[1])

    def slice(self, begin: int, end: int) -> RichTextLines:
        metadata = Metadata(dtype=self._view.dtype, shape=self._view.shape)
        metadata.text = self
        text = RichTextLines([], annotations={METADATA_KEY: metadata})
        last_row, ending = self._ending
        end = min(end, self.num_lines())
        if begin >= end:
            return text
        text.lines = [""] * (end - begin)
        if self._view.size:
            for number in range(self._block_at(begin, 0), self._block_at(end - 1, 0) + 1):
                self._draw(self._block(number), begin, end, text)
        for row in range(max(last_row, begin), end):
            text.lines[row - begin] = ending[row - last_row]
            text.annotate_later(partial(self._annotate_ending, row - begin))
        return text

    def locate(self, indices: Sequence[int]) -> Location:
        """Where an element is. Raises ValueError if the tensor has no such element."""
        return self.locate_all([indices])[0]

    def locate_all(self, many: Sequence[Sequence[int]]) -> list[Location]:
        """Where several elements are, given in ascending order."""
        positions = np.array([self._position_of(indices) for indices in many])
        if (np.diff(positions) < 0).any():
            raise ValueError("Input indices sets are not in ascending order.")
        found: list[Location] = []
        while len(found) < len(positions):
            block = self._block(self._block_at(positions[len(found)], 1))
            inside = positions[len(found) : positions.searchsorted(block.positions[-1])]
            cells = block.positions.searchsorted(inside, "right") - 1
            lines, starts, ends = self._columns(block, cells)
            columns = np.where(_is_element(block, cells), [starts, ends], np.array(None))
            omitted = _is_ellipsis(block, lines)
            found += map(Location, omitted.tolist(), block.rows[lines].tolist(), *columns.tolist())
        return found

    def _position_of(self, indices: Sequence[int]) -> int:
        shape = self._view.shape
        if len(indices) != len(shape):
            raise ValueError(
                f"Dimensions mismatch: requested: {len(indices)}; actual: {len(shape)}"
            )
        position = 0
        for index, length in zip(indices, shape, strict=True):
            if index >= length:
                raise ValueError("Indices exceed tensor dimensions.")
            if index < 0:
                raise ValueError("Indices contain negative value(s).")
            position = position * length + operator.index(index)
        return position

    @cached_property
    def _layout(self) -> Layout:
        if self.is_elided and self._view.ndim:
            return Elided(self._view, self._grid, self._options, self._most_when_elided)
        return full_layout(self._view, self._grid, self._options)

    def _block_at(self, place: int, field: int) -> int:
        """The block that holds a line (field 0) or a position (field 1)."""
        layout = self._layout
        numbers = range(layout.num_blocks)
        return bisect_right(numbers, place, key=lambda number: layout.origin(number)[field]) - 1

    @cached_property
    def _last_block(self) -> Block:
        return self._block(self._layout.num_blocks - 1)

    @cached_property
    def _ending(self) -> tuple[int, list[str]]:
        """The number of the last line of values, and the text from that line on."""
        if not self._view.size:
            with printing(self._options):
                return 0, repr(self._view.read()).split("\n")
        block = self._last_block
        (line,) = self._lines(block, np.array([len(block.rows) - 1]))
        row, extras = int(block.rows[-1]), self._extras()
        if not extras:
            return row, [line.removesuffix(",") + ")"]
        if len(f"{line} {extras})") <= self._options["linewidth"]:
            return row, [f"{line} {extras})"]
        return row, [line, f"{' ' * len(OPENING)}{extras})"]

    def _extras(self) -> str:
        """What NumPy notes after the values, such as "dtype=int8". It varies with the version."""
        threshold, blank = 0 if self.is_elided else 1, {"all": lambda _: "_"}
        with printing(self._options, threshold=threshold, linewidth=sys.maxsize, formatter=blank):
            notes = re.search(r"((?:shape|dtype)=.*)\)", repr(np.zeros(1, self._view.dtype)))
        return notes[1].replace("shape=(1,)", f"shape={self._view.shape}") if notes else ""

    def _draw(self, block: Block, begin: int, end: int, text: RichTextLines) -> None:
        """Put the block's lines from `begin` to `end` into the text, which starts at `begin`."""
        lines = np.arange(*block.rows.searchsorted([begin, end]))
        if not len(lines):
            return
        rows, drawn = block.rows[lines] - begin, self._lines(block, lines)
        if rows[-1] - rows[0] < len(rows):  # No blank line between them.
            text.lines[rows[0] : rows[-1] + 1] = drawn
        else:
            for row, line in zip(rows.tolist(), drawn, strict=True):
                text.lines[row] = line
        firsts = block.positions[block.starts[lines]]
        text.annotate_later(partial(self._annotate, rows, firsts, _is_ellipsis(block, lines)))
        if self._styles:
            text.font_attr_segs |= self._segments(block, lines, begin)

    def _lines(self, block: Block, lines: Array) -> list[str]:
        ndim, folded = self._grid.ndim, block.folded[lines]
        bounds = block.starts[lines[0] : lines[-1] + 2]
        brackets = self._grid.brackets_at(block.positions[bounds])
        indents = [" " * (len(OPENING) + ndim - n) for n in range(ndim + 1)]
        openings = [indent + "[" * n for n, indent in enumerate(indents)]
        heads = np.array(openings, object)[brackets[:-1]]
        for line in np.flatnonzero(folded):  # An ellipsis opens none of the axes it stands for.
            heads[line] = heads[line][: -folded[line]]
        if block.positions[bounds[0]] == 0:
            heads[0] = OPENING + heads[0][len(OPENING) :]
        tails = np.array(["]" * n + "," for n in range(ndim + 1)], object)[brackets[1:] - folded]
        words, offsets = block.words.text, block.words.offsets[bounds]
        parts = (heads, offsets[:-1], offsets[1:] - len(SEPARATOR), tails)
        return [
            f"{head}{words[start:stop]}{tail}"
            for head, start, stop, tail in zip(*(part.tolist() for part in parts), strict=True)
        ]

    def _columns(self, block: Block, cells: Array) -> tuple[Array, Array, Array]:
        """The line of each cell within the block, and the columns where it starts and ends."""
        lines = block.starts.searchsorted(cells, "right") - 1
        shift = len(OPENING) + self._grid.ndim - block.words.offsets[block.starts[lines]]
        starts, ends = block.words.spans(cells)
        return lines, starts + shift, ends + shift

    def _segments(self, block: Block, lines: Array, begin: int) -> dict[int, list[Segment]]:
        shown = slice(*block.elements.searchsorted(block.starts[[lines[0], lines[-1] + 1]]))
        cells, values = block.elements[shown], block.read_values()[shown]
        segments: dict[int, list[Segment]] = {}
        for select, attr in self._styles:
            hits = cells[np.asarray(select(values, block.positions[cells]), bool)]
            if len(hits):
                within, starts, ends = self._columns(block, hits)
                spans: list[Segment] = list(zip(starts.tolist(), ends.tolist(), repeat(attr)))
                firsts = np.flatnonzero(np.diff(within, prepend=-1))  # Of each line's hits.
                rows = (block.rows[within[firsts]] - begin).tolist()
                for row, (a, b) in zip(rows, pairwise([*firsts.tolist(), None]), strict=True):
                    segments[row] = segments[row] + spans[a:b] if row in segments else spans[a:b]
        return segments

    def _annotate(self, rows: Array, positions: Array, omitted: Array) -> Annotations:
        if not self._view.ndim:
            return {}
        indices = np.transpose(np.unravel_index(positions, self._view.shape)).tolist()
        keys = np.where(omitted, OMITTED_INDICES_KEY, BEGIN_INDICES_KEY).tolist()
        return {row: {key: at} for row, key, at in zip(rows.tolist(), keys, indices, strict=True)}

    def _annotate_ending(self, row: int) -> Annotations:
        """As in tfdbg, a line that holds only the dtype repeats the note of the line above."""
        if not self._view.size:
            return {row: {BEGIN_INDICES_KEY: [0] * self._view.ndim}}
        block = self._last_block
        omitted = _is_ellipsis(block, np.array([len(block.rows) - 1]))
        return self._annotate(np.array([row]), block.positions[block.starts[-2:-1]], omitted)


def _is_element(block: Block, cells: Array) -> Array:
    return np.asarray(block.elements.take(block.elements.searchsorted(cells), mode="clip") == cells)


def _is_ellipsis(block: Block, lines: Array) -> Array:
    """Which lines hold nothing else."""
    if len(block.elements) == block.starts[-1]:
        return np.zeros(len(lines), bool)
    firsts = block.starts[lines]
    return np.asarray((block.starts[lines + 1] == firsts + 1) & ~_is_element(block, firsts))


class TensorText(ArrayText):
    """What `pt` prints of a tensor of any size, in bounded memory.

    Marks are judged a flat block at a time, so their criteria must be elementwise.
    """

    def __init__(
        self,
        tensor: TensorView | Array,
        *,
        show_all: bool = False,
        width: int = 75,
        marks: Sequence[HighlightOptions] = (),
        styles: Sequence[tuple[Selector, FontAttr]] = (),
    ) -> None:
        threshold = sys.maxsize if show_all else ELIDE_ABOVE
        options = {**NUMPY_DEFAULTS, "threshold": threshold, "linewidth": width}
        styles = [*((_selector(mark), mark.font_attr) for mark in marks), *styles]
        super().__init__(TensorView.of(tensor), options, styles, _MOST_WHEN_ELIDED)


def _selector(mark: HighlightOptions) -> Selector:
    return lambda values, _: mark.criterion(values)
