"""A tensor of any size and rank as a grid. Only the cells on the screen are read."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from functools import partial
from typing import ClassVar

import numpy as np

from tfdbg_cli.analysis import seeking
from tfdbg_cli.analysis.elements import Position, is_not_finite
from tfdbg_cli.frontends.tui.cells import Cells, cell_texts, exact_text
from tfdbg_cli.frontends.tui.jobs import NotReady
from tfdbg_cli.frontends.tui.pane import SEEK, Host, Pane, clamp
from tfdbg_cli.frontends.tui.plane import Plane, Window
from tfdbg_cli.frontends.tui.surface import Area, Text
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.statistics import is_measurable
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text import phrases
from tfdbg_cli.text.rich import RichLine
from tfdbg_cli.text.tensor import HighlightOptions
from tfdbg_cli.text.width import width_of

_GAP = 2
_MOST_PLACES = 17


class Grid(Pane):
    contexts: ClassVar[tuple[str, ...]] = ("grid",)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.plane = Plane.of(())
        self.ranges: HighlightOptions | None = None
        self.places = 4
        self.read_cells = read_cells
        self._key: Hashable = None
        self._open: Callable[[], TensorView]
        self._left, self._cell_width = 0, 1
        self._shown: tuple[Window, Cells] | None = None

    def show(self, key: Hashable, open_view: Callable[[], TensorView]) -> None:
        """The cursor stays where it is if the shape does, to follow one element through the run."""
        if key != self._key:
            self._key, self._open, self._shown, self._cell_width = key, open_view, None, 1

    @property
    def idle_actions(self) -> list[str]:
        least_ranks = {"step": 3, "turn_axis": 2}
        return [action for action, rank in least_ranks.items() if len(self.plane.shape) < rank]

    def _adopt(self, view: TensorView) -> None:
        if view.shape != self.plane.shape:
            self.plane, self.top, self._left = Plane.of(view.shape), 0, 0

    def draw(self, area: Area, has_focus: bool) -> None:
        view = self.host.jobs.ask(("view", self._key), self._open)
        self._adopt(view)
        if not view.size:
            self.count = 0
            area.write(1, 0, "This tensor has no elements.", "dim")
            return
        if view.ndim > 2 and area.height > 2:
            area.write(1, 0, self.plane.caption())
            area = area.part(0, 1)
        has_heading = view.ndim > 0 and area.height > 1
        body = area.part(0, 1) if has_heading else area
        try:
            self._read(view, body)
        except NotReady:
            if self._shown is None:
                raise
        assert self._shown is not None
        window, cells = self._shown
        if has_heading:
            self._draw_heading(area, window)
        self._draw_cells(body, window, cells, has_focus)

    def _read(self, view: TensorView, area: Area) -> None:
        """Columns only ever widen, so that scrolling does not make them jitter."""
        while True:
            window = self._lay_out(area)
            places, ranges = self.places, self.ranges
            key = "cells", self._key, window, places, ranges and ranges.description
            cells = self.host.jobs.ask(key, partial(self.read_cells, view, window, places, ranges))
            width = max(cells.width, len(self.plane.column_label(window.columns[-1])))
            if width <= self._cell_width:
                self._shown = window, cells
                return
            self._cell_width = width

    def _lay_out(self, area: Area) -> Window:
        fitting = max((area.width - self._margin) // (self._cell_width + _GAP), 1)
        self.plane = self.plane.folded(fitting)
        (self.count, columns), (row, column) = self.plane.extent, self.plane.cursor
        self.height = max(area.height, 1)
        self.reveal(row)
        if not self._left - 1 <= column <= self._left + fitting:
            self._left = column - fitting // 2
        self._left = clamp(min(max(self._left, column - fitting + 1), column), columns - fitting)
        return self.plane.window(self.top, self._left, self.height, fitting)

    @property
    def _margin(self) -> int:
        """The columns that the row labels take."""
        shape, axes = self.plane.shape, self.plane.axes
        return 1 + len(str(shape[axes[0]] - 1)) if shape else 0

    def _cell_area(self, area: Area, x: int, y: int) -> Area:
        step = self._cell_width + _GAP
        return area.part(self._margin + x * step + 1, y, step - 1, 1)

    def _draw_heading(self, area: Area, window: Window) -> None:
        for x, column in enumerate(window.columns):
            style = "key" if column == self.plane.cursor[1] else "accent"
            self._cell_area(area, x, 0).write_right(0, self.plane.column_label(column), style)
        if window.columns.start:
            area.write(self._margin - 1, 0, "‹", "accent")  # noqa: RUF001
        if window.columns.stop < self.plane.extent[1]:
            area.write(area.width - 1, 0, "›", "accent")  # noqa: RUF001

    def _draw_cells(self, area: Area, window: Window, cells: Cells, has_focus: bool) -> None:
        across, width = len(window.columns), self._cell_width + _GAP
        row = self.plane.cursor[0]
        for y, number in enumerate(window.rows):
            if self.plane.shape:
                label = str(number * self.plane.fold).rjust(self._margin)
                area.write(0, y, label, "key" if number == row else "accent")
            texts = cells.texts[y * across : (y + 1) * across]
            line = area.part(self._margin, y, height=1)
            line.write(0, 0, "".join([" " * (width - width_of(text)) + text for text in texts]))
            for x, style in enumerate(cells.styles[y * across : (y + 1) * across]):
                if style:
                    line.write((x + 1) * width - width_of(texts[x]), 0, texts[x], style)
            self.mark_matches(line)
        if (place := window.place_of(self.plane)) is not None:
            cursor = self._cell_area(area, place % across, place // across)
            if not has_focus:
                cursor = cursor.part(cursor.width - width_of(cells.texts[place]), 0)
            cursor.tint("cursor" if has_focus else "resting underline")

        def click() -> None:
            x, y = area.surface.pointer
            self.plane = self.plane.at(
                window.rows.start + y - area.top,
                window.columns[clamp((x - area.left - self._margin) // width, across - 1)],
            )

        area.on_click(click)

    def status(self) -> Text:
        if self._shown is None:
            return ""
        window, cells = self._shown
        if (place := window.place_of(self.plane)) is None:
            return ""
        index = phrases.index_text(self.plane.index) + " = " if self.plane.shape else ""
        style = "bad" if "bad" in cells.styles[place] else "bold"
        return index + RichLine(exact_text(cells.values[place : place + 1]), style)

    def move(self, down: int) -> None:
        row, column = self.plane.cursor
        self.plane = self.plane.at(row + down, column)

    def move_sideways(self, right: int) -> bool:
        before, (row, column) = self.plane, self.plane.cursor
        self.plane = self.plane.at(row, column + right)
        return self.plane != before

    def go_to_side(self, direction: int) -> None:
        self.move_sideways(direction * self.plane.extent[1])

    def turn_axis(self, which: int) -> None:
        self.plane, self.top, self._left = self.plane.with_next_axis(which), 0, 0

    def choose_stepped_axis(self) -> None:
        self.plane = self.plane.with_next_stepped_axis()

    def step(self, by: int) -> None:
        self.plane = self.plane.stepped(by)

    def change_precision(self, by: int) -> None:
        self.places = clamp(self.places + by, _MOST_PLACES)
        self._shown, self._cell_width = None, 1
        self.host.say(phrases.plural(self.places, "decimal place"))

    def highlight(self, ranges: HighlightOptions | None) -> None:
        self.ranges = ranges
        if ranges is not None:
            self.host.say(f"Highlighted {ranges.description}; * goes to the next such element.")

    def open_prompt(self, text: str) -> None:
        self.host.open_prompt(text)

    def go_to(self, index: Position) -> None:
        self._seek(lambda view, _: _flat_position(view.shape, index), "")

    def next_bad(self, direction: int) -> None:
        self._seek_next(is_not_finite, direction, "this tensor has no NaN or Inf")

    def first_bad(self) -> None:
        self._seek(lambda view, _: _next_hit(view, is_not_finite, 0, 1) or 0, "")

    def next_marked(self, direction: int) -> None:
        if self.ranges is None:
            raise UserError("nothing is highlighted; H sets a range")
        absent = f"no element is in {self.ranges.description}"
        self._seek_next(self.ranges.criterion, direction, absent)

    def search(self, pattern: re.Pattern[str], direction: int) -> None:
        places = self.places

        def matches(values: Array) -> Array:
            return np.array([bool(pattern.search(text)) for text in cell_texts(values, places)])

        self._seek_next(matches, direction, f"no element matches {pattern.pattern}")

    def go_to_extreme(self, sign: int) -> None:
        self._seek(
            lambda view, _: seeking.extreme(view, sign) if is_measurable(view.dtype) else None,
            "this tensor has no finite number",
        )

    def _seek_next(self, wanted: Callable[[Array], Array], direction: int, absent: str) -> None:
        self._seek(lambda view, at: _next_hit(view, wanted, at + direction, direction), absent)

    def _seek(self, find: Callable[[TensorView, int], int | None], absent: str) -> None:
        """`find` takes the cursor's flat position, and gives the one to go to."""
        key, open_view, plane = self._key, self._open, self.plane

        def work() -> tuple[TensorView, int | None]:
            view = open_view()
            is_here = view.size and view.shape == plane.shape
            return view, find(view, _flat_position(view.shape, plane.index) if is_here else 0)

        def arrive(found: tuple[TensorView, int | None]) -> None:
            view, position = found
            if position is None:
                self.host.say(f"{absent[0].upper()}{absent[1:]}.")
            elif key == self._key and view.size:
                self._adopt(view)
                self.plane = self.plane.at_index(np.unravel_index(position, view.shape))

        self.host.jobs.run(SEEK, "Searching", work, arrive)

    def save(self, path: str) -> None:
        """The two axes on show, in full."""
        from tfdbg_cli.commands.values import Value

        open_view, plane, session = self._open, self.plane, self.host.session

        def work() -> str:
            view = open_view()
            shown = plane if plane.shape == view.shape else Plane.of(view.shape)  # Not drawn yet.
            value = Value(shown.of_view(view) if view.size else view, "", str(view.dtype))
            value.save(session, path)
            return f"Saved {phrases.shape_text(value.view.shape)} to {value.saved}"

        self.host.jobs.run(f"save {path}", "Saving", work, self.host.say)


def read_cells(
    view: TensorView, window: Window, places: int, ranges: HighlightOptions | None
) -> Cells:
    return Cells.of(window.read(view), places, ranges)


def _next_hit(
    view: TensorView, wanted: Callable[[Array], Array], start: int, direction: int
) -> int | None:
    return seeking.seek(view.size, start, direction, lambda a, b: wanted(view.stretch(a, b)))


def _flat_position(shape: tuple[int, ...], index: Position) -> int:
    if len(index) != len(shape) or not all(-n <= i < n for i, n in zip(index, shape, strict=True)):
        raise UserError(f"a tensor of shape {shape} has no element {phrases.index_text(index)}")
    return int(np.ravel_multi_index(index, shape, mode="wrap"))
