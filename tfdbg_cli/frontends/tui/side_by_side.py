"""Two runs: the report of `diff`, then their pairs above the two values of the chosen one."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Self

import numpy as np

from tfdbg_cli.analysis import seeking, selection
from tfdbg_cli.analysis.diff.causes import LETTERS
from tfdbg_cli.analysis.diff.comparison import Comparison
from tfdbg_cli.analysis.diff.locating import Overlay, can_overlay
from tfdbg_cli.analysis.diff.matching import SIDES, A, B, Standing
from tfdbg_cli.commands.diff import Compared
from tfdbg_cli.commands.diff_pair import facts_table, measures_line
from tfdbg_cli.commands.diff_tables import pair_table
from tfdbg_cli.commands.result import Display
from tfdbg_cli.frontends.tui.cells import Cells
from tfdbg_cli.frontends.tui.grid import Grid, read_cells
from tfdbg_cli.frontends.tui.pages import Page, draw_framed
from tfdbg_cli.frontends.tui.pane import SEEK, Host, Pane, clamp, cursor_style
from tfdbg_cli.frontends.tui.plane import Window
from tfdbg_cli.frontends.tui.reader import Content, Reader
from tfdbg_cli.frontends.tui.surface import Area, Text
from tfdbg_cli.frontends.tui.wrapping import line_of
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text.rich import RichLine
from tfdbg_cli.text.tensor import HighlightOptions
from tfdbg_cli.text.width import shortened

_REPORT, _PAIRS, _VALUES = "Report", "Pairs", "Values"


class PairList(Pane):
    contexts = ("pairs",)

    def __init__(self, host: Host, comparison: Comparison, chosen: int) -> None:
        super().__init__(host)
        self._comparison, self.chosen, self.count = comparison, chosen, len(comparison.a)
        self._table = pair_table(comparison, np.arange(self.count), None)

    def draw(self, area: Area, has_focus: bool) -> None:
        area.write(1, 0, line_of(self._table.slice(0, 1), 0))
        self.height = max(area.height - 1, 1)
        self.reveal(self.chosen)
        lines = self._table.slice(self.top + 1, self.top + 1 + self.height)
        for y in range(lines.num_lines()):
            line = area.part(0, y + 1, height=1)
            line.write(1, 0, line_of(lines, y))
            line.on_click(partial(setattr, self, "chosen", self.top + y))
            self.mark_matches(line)
        area.part(0, self.chosen - self.top + 1, height=1).tint(cursor_style(has_focus))

    def status(self) -> Text:
        return f"{self.chosen + 1:,} of {self.count:,}"

    def move(self, down: int) -> None:
        self.chosen = clamp(self.chosen + down, self.count - 1)

    def move_sideways(self, right: int) -> bool:
        return False

    def next_difference(self, direction: int) -> None:
        self._go_on(self._comparison.standings == Standing.DIFFERENT, direction, "no pair differs")

    def search(self, pattern: re.Pattern[str], direction: int) -> None:
        def arrive(wanted: Array) -> None:
            self._go_on(wanted, direction, f"no name matches {pattern.pattern}")

        work = partial(selection.having, self._comparison.a, "name", pattern.search)
        self.host.jobs.run(SEEK, "Searching", work, arrive)

    def _go_on(self, wanted: Array, direction: int, absent: str) -> None:
        start = self.chosen + direction
        found = seeking.seek(self.count, start, direction, lambda begin, end: wanted[begin:end])
        if found is None:
            raise UserError(absent)
        self.chosen = found


class PairGrid(Grid):
    """One value of a pair, with the elements marked that differ from the other's."""

    contexts = ("pairs", "grid")

    def show_side(self, side: int, key: object, overlay: Callable[[], Overlay]) -> None:
        def read(
            view: TensorView, window: Window, places: int, ranges: HighlightOptions | None
        ) -> Cells:
            cells, both = read_cells(view, window, places, ranges), overlay()
            for at in np.flatnonzero(both.differs(window.read(both.a), window.read(both.b))):
                cells.styles[at] = "marked bad"
            return cells

        self._overlay, self.read_cells = overlay, read
        self.show((key, side), lambda: overlay()[:2][side])

    def follow(self, leader: PairGrid) -> None:
        self.plane, self.top, self._left = leader.plane, leader.top, leader._left
        if self.places != leader.places:
            self.places, self._cell_width = leader.places, 1
        self._cell_width = leader._cell_width = max(self._cell_width, leader._cell_width)
        self.ranges = leader.ranges

    def next_marked(self, direction: int) -> None:
        (super().next_marked if self.ranges else self.next_difference)(direction)

    def next_difference(self, direction: int) -> None:
        overlay = self._overlay
        self._seek(
            lambda view, at: seeking.seek(
                view.size, at + direction, direction, overlay().differs_in
            ),
            "no element differs",
        )


class SideBySide(Page):
    context = "comparison"

    def __init__(self, host: Host, result: Compared, make: Callable[[Display], Content]) -> None:
        self._host, self._comparison = host, result.comparison
        first = self._comparison.first_pair if self._comparison.first else 0
        self._report, self._facts = Reader(host), Reader(host)
        self._report.show(make, make)
        self._list = PairList(host, self._comparison, first if result.pair is None else result.pair)
        self._grids = [PairGrid(host) for _ in SIDES]
        self._shown: int | None = None
        self.tab = _REPORT if result.pair is None else _VALUES

    def snapshot(self) -> Self:
        twin = copy.copy(self)
        twin._report, twin._facts = copy.copy(self._report), copy.copy(self._facts)
        twin._list, twin._grids = copy.copy(self._list), list(map(copy.copy, self._grids))
        return twin

    @property
    def tabs(self) -> dict[str, Pane]:
        comparison, pair = self._comparison, self._list.chosen
        if pair != self._shown:
            self._shown, key = pair, (comparison, pair)
            overlay = cache(partial(Overlay.of, comparison, pair))
            for side in SIDES:
                self._grids[side].show_side(side, key, overlay)
            self._facts.show(
                key, lambda _: Content(facts_table(comparison, pair, with_statistics=True))
            )
        values = self._grids[A] if can_overlay(comparison, pair) else self._facts
        return {_REPORT: self._report, _PAIRS: self._list, _VALUES: values}

    @property
    def pane(self) -> Pane:
        return self.tabs[self.tab]

    @property
    def idle_actions(self) -> Collection[str]:
        return ["step"] if self.tab == _REPORT else []

    def grid(self) -> Grid:
        if not isinstance(grid := self.tabs[_VALUES], Grid):
            raise UserError("the dumps do not both hold this value")
        self.tab = _VALUES
        return grid

    def step(self, by: int) -> None:
        self._list.move(by)

    def leave(self) -> None:
        self._host.travel(-1)

    def draw(self, area: Area, has_focus: bool) -> None:
        comparison, pair, values = self._comparison, self._list.chosen, self.tabs[_VALUES]
        paths = "  ".join(f"{LETTERS[s]}: {comparison.dumps[s].path}" for s in SIDES)
        title = RichLine(shortened(paths, area.width - 6), "bold")
        if self.tab == _REPORT:
            draw_framed(area, self._report, title, has_focus, self.draw_tabs)
            return
        above, below = area.part(0, 0, height=area.height // 2), area.part(0, area.height // 2)
        draw_framed(above, self._list, title, has_focus and self.tab == _PAIRS, self.draw_tabs)
        has_focus = has_focus and self.tab == _VALUES
        if values is self._facts:
            title = RichLine(shortened(measures_line(comparison, pair), area.width - 6), "bold")
            draw_framed(below, values, title, has_focus)
            return
        half = area.width // 2
        for side, rows in enumerate((comparison.a, comparison.b)):
            if side == B:
                self._grids[B].follow(self._grids[A])
            row = rows[pair]
            name = shortened(f"{row.name}  {row.dtype}", half - 9, keep_end=True)
            title = RichLine(f"{LETTERS[side]}: ", "key") + RichLine(name, "bold")
            draw_framed(below.part(side * half, 0, half), self._grids[side], title, has_focus)
