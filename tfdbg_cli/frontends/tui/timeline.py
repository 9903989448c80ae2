"""The tensors, a row each. Only the rows on the screen are formatted or measured."""

from __future__ import annotations

import contextlib
import re
from abc import abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from tfdbg_cli.analysis import seeking, selection
from tfdbg_cli.commands.listing import sort_field
from tfdbg_cli.commands.row_table import cell_texts, is_numeric
from tfdbg_cli.frontends.tui.jobs import NotReady
from tfdbg_cli.frontends.tui.pane import SEEK, Host, Pane, clamp, cursor_style
from tfdbg_cli.frontends.tui.query import GAP, Selection, title_of
from tfdbg_cli.frontends.tui.surface import Area, Text
from tfdbg_cli.model import fields
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.table import Health
from tfdbg_cli.text import phrases
from tfdbg_cli.text.rich import RichLine
from tfdbg_cli.text.width import shortened, width_of

_WAITING = "…"
_LARGE_BYTES = 1 << 24


class RowList(Pane):
    """A list with a cursor, which picks the row that the other panes show."""

    contexts = ()

    def __init__(self, host: Host, chosen: Selection) -> None:
        super().__init__(host)
        self.selection = chosen
        self.cursor = 0
        self.row: Row | None = None
        self.is_listed = True  # Whether `row` is the one under the cursor.

    @abstractmethod
    def go_to(self, line: int) -> None: ...

    @abstractmethod
    def select(self, row: Row) -> None: ...

    @abstractmethod
    def next_bad(self, direction: int) -> None: ...

    def resume(self, old: RowList, row: Row | None) -> None:
        """Take over from the list of an earlier reading of the dump. `row` was selected there."""
        self.move(old.cursor)
        if row is not None:
            self.select(row)
        self.height, self.top = old.height, max(self.cursor - (old.cursor - old.top), 0)

    def move(self, down: int) -> None:
        if self.count:
            self.go_to(clamp(self.cursor + down, self.count - 1))

    def move_sideways(self, right: int) -> bool:
        return False

    def toggle(self) -> bool:
        """Open or close what is under the cursor, if it can be."""
        return False

    def _lines(self, area: Area) -> range:
        """Those that fit below the heading."""
        self.height = max(area.height - 1, 1)
        self.reveal(self.cursor)
        if not self.count:
            area.write(1, 0, "No tensors.", "dim")
        return range(self.count)[self.top : self.top + self.height]

    def _finish_line(self, line: Area, number: int, has_focus: bool) -> None:
        self.mark_matches(line)
        line.on_click(partial(self.go_to, number))
        if number == self.cursor and self.is_listed:
            line.write(0, 0, "▸", "" if has_focus else "key")
            line.tint(cursor_style(has_focus))

    def status(self) -> Text:
        place = f"{self.cursor + 1:,} of {self.count:,}" if self.count else ""
        if unjudged := self.selection.unjudged:
            return RichLine(f"{unjudged:,} not judged", "unknown") + f"  {place}".rstrip()
        return place

    def _report_no_bad(self, unknown: int) -> None:
        doubt = f", but {unknown:,} could not be judged" if unknown else ""
        self.host.say(f"No tensor in this list is known to hold NaN or Inf{doubt}.")


class Timeline(RowList):
    def __init__(self, host: Host, chosen: Selection) -> None:
        super().__init__(host, chosen)
        self.count = len(chosen.rows)
        self.move(0)

    def go_to(self, line: int) -> None:
        self.cursor, self.row, self.is_listed = line, self.selection.rows[line], True

    def select(self, row: Row) -> None:
        line = self.selection.rows.find(row)
        self.row, self.is_listed = row, line is not None
        self.cursor = self.cursor if line is None else line

    def draw(self, area: Area, has_focus: bool) -> None:
        lines = self._lines(area)
        if not lines:
            return
        widths = self.selection.columns_in(area.width - 2)
        window = self.selection.rows[lines.start : lines.stop]
        is_ready = self._measure(window, [column for column in widths if column in fields.NEEDS])
        has_heading, x = area.height > 1, 1
        body = area.part(0, 1) if has_heading else area
        for column, width in widths.items():
            is_number = is_numeric(column)
            if has_heading:
                self._draw_title(area.part(x, 0, width + 1, 1), column, width, is_number)
            for y, (text, style) in enumerate(_cells(window, column, is_ready)):
                if column == "op_type" and width < self.selection.widths[column]:
                    text = text.rpartition(".")[2]  # Its namespace, such as aten, says the least.
                text = shortened(text, width, keep_end=column in ("name", "run"))
                indent = width - width_of(text) if is_number else 0
                body.write(x + indent, y, text, style)
            x += width + GAP
        for y, number in enumerate(lines):
            self._finish_line(body.part(0, y, height=1), number, has_focus)

    def _measure(self, window: Rows, columns: list[str]) -> Array:
        """Which rows can be shown in full without reading. The rest are read in the background."""
        waiting = window[window.unmeasured(*columns)]
        if len(waiting):
            key = "measure", id(window.parts), window.positions.tobytes(), *columns
            with contextlib.suppress(NotReady, UserError):
                self.host.jobs.ask(key, lambda: _measure_small_first(waiting, columns))
        return np.asarray(~window.unmeasured(*columns))

    def _draw_title(self, area: Area, column: str, width: int, is_number: bool) -> None:
        request = self.selection.query.request
        title = title_of(column)
        if is_current := sort_field(request.sort_by) == sort_field(column):
            title += "↓" if request.reverse else "↑"
        indent = width - len(title) if is_number else 0
        area.write(indent, 0, title, "key" if is_current else "accent")
        area.on_click(f"sort {column}")

    def next_bad(self, direction: int) -> None:
        rows = self.selection.rows

        def give_up() -> None:
            self._report_no_bad(int(np.sum(rows.column("health") == Health.UNKNOWN)))

        self._seek(lambda some: selection.health(some) == Health.BAD, direction, give_up)

    def search(self, pattern: re.Pattern[str], direction: int) -> None:
        def matches(some: Rows) -> Array:
            names, types = (selection.having(some, f, pattern.search) for f in ("name", "op_type"))
            return np.asarray(names | types)

        absent = f"No name or op type matches {pattern.pattern}"
        self._seek(matches, direction, partial(self.host.say, absent))

    def _seek(
        self, wanted: Callable[[Rows], Array], direction: int, give_up: Callable[[], None]
    ) -> None:
        rows, start = self.selection.rows, self.cursor + direction

        def work() -> int | None:
            return seeking.seek(len(rows), start, direction, lambda a, b: wanted(rows[a:b]))

        def arrive(line: int | None) -> None:
            if line is None:
                return give_up()
            if (line - start) * direction < 0:
                self.host.say("Went round the end of the list.")
            return self.go_to(line)

        self.host.jobs.run(SEEK, "Searching", work, arrive)


def _cells(window: Rows, column: str, is_ready: Array) -> list[tuple[str, str]]:
    if column not in fields.NEEDS:
        style = "" if column in ("name", "step", "op_type") else "dim"
        return [(text, style) for text in cell_texts(window, column)]
    ready = window[is_ready]
    styles = [
        phrases.HEALTH_STYLES[health] if column == "health" else ""
        for health in ready.values("health")
    ]
    known = zip(cell_texts(ready, column), styles, strict=True)
    return [next(known) if is_known else (_WAITING, "dim") for is_known in is_ready]


def _measure_small_first(rows: Rows, columns: list[str]) -> None:
    """So that one huge value does not hold up the others."""
    is_large = rows.column("length") > _LARGE_BYTES
    rows[~is_large].measure(*columns)
    for place in np.flatnonzero(is_large):
        rows[place : place + 1].measure(*columns)
