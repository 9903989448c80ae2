"""The home page: the tensors on the left, and on the right what is known of the selected one."""

from __future__ import annotations

import copy
from functools import lru_cache, partial
from typing import Self

import numpy as np

from tfdbg_cli.analysis.selection import FIELDS
from tfdbg_cli.commands.listing import NOT_FINITE, sort_field
from tfdbg_cli.frontends.tui.details import TABS, neighbour_lines, source
from tfdbg_cli.frontends.tui.grid import Grid
from tfdbg_cli.frontends.tui.menu import Menu
from tfdbg_cli.frontends.tui.pages import Page, draw_framed
from tfdbg_cli.frontends.tui.pane import SEEK, Host, Pane
from tfdbg_cli.frontends.tui.query import Query, Selection
from tfdbg_cli.frontends.tui.reader import Reader
from tfdbg_cli.frontends.tui.surface import Area
from tfdbg_cli.frontends.tui.timeline import RowList, Timeline
from tfdbg_cli.frontends.tui.tree import Node, Tree, grow
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.table import Health, Stored
from tfdbg_cli.text import phrases
from tfdbg_cli.text.rich import RichLine
from tfdbg_cli.text.width import shortened, width_of

_SIDE_BY_SIDE = 72  # Columns. A narrower screen shows one side at a time.
_WIDEST_LIST = 96
_EXCERPT_ROWS = 9
_MOST_CHOICES = 200
LISTING = "listing"  # The lane of the job that makes the list.


class Browser(Page):
    context = "browser"

    def __init__(self, host: Host, dump: Dump, everything: Selection) -> None:
        self._host, self.dump = host, dump
        self.query = everything.query  # As last asked for. The list may still be on its way.
        self.wants_tree = False
        self.list: RowList = Timeline(host, everything)
        self._readers = {name: Reader(host) for name in TABS}
        self._grid, self._excerpt = Grid(host), Reader(host)
        self.tab = "Value"
        self.is_in_list, self._is_zoomed = True, False

    def snapshot(self) -> Self:
        twin = copy.copy(self)
        twin.list, twin._grid = copy.copy(self.list), copy.copy(self._grid)
        twin._readers = {name: copy.copy(reader) for name, reader in self._readers.items()}
        twin.forget_query()
        return twin

    @property
    def tabs(self) -> dict[str, Pane]:
        """Turned to the selected row."""
        tabs: dict[str, Pane] = dict(self._readers)
        if (row := self.list.row) is not None:
            for name, reader in self._readers.items():
                make = partial(TABS[name], self._host.session, row)
                reader.show((name, row), make, subject=(row.part.number, row.name))
            if row.stored == Stored.VALUE:
                self._grid.show(row, row.view)
                tabs["Value"] = self._grid
        return tabs

    @property
    def pane(self) -> Pane:
        return self.list if self.is_in_list or self.list.row is None else self.tabs[self.tab]

    @property
    def idle_actions(self) -> list[str]:
        """Array files have neither steps nor a graph."""
        row = self.list.row
        applies = {"step": self.dump.step_count, "follow_edge": row and row.op_type}
        return [action for action in applies if not applies[action]]

    @property
    def _row(self) -> Row:
        if self.list.row is None:
            raise UserError("no tensor is selected")
        return self.list.row

    def grid(self) -> Grid:
        if self.tabs["Value"] is not self._grid:
            raise UserError(f"{self._row.name} has no stored value")
        self.tab, self.is_in_list = "Value", False
        return self._grid

    def show_value(self) -> None:
        """With the cursor on its first NaN or Inf, if it is known to have one."""
        self.tab, row = "Value", self._row
        if (
            self.tabs["Value"] is self._grid
            and row.part.table.at("health", row.index) == Health.BAD
        ):
            self._grid.first_bad()

    def draw(self, area: Area, has_focus: bool) -> None:
        split = min(area.width // 2 - 1, _WIDEST_LIST)
        if self._is_zoomed or area.width < _SIDE_BY_SIDE or self.list.row is None:
            split = area.width if self.pane is self.list else 0
        left, right = area.part(0, 0, split), area.part(split, 0)
        if left.width:
            left.on_click(partial(self.focus_list, True))
            title = self._list_title(left.width - 6)
            draw_framed(left, self.list, title, has_focus and self.pane is self.list)
        if right.width and self._has_room_for_excerpt(right):
            self._draw_excerpt(right.part(0, right.height - _EXCERPT_ROWS))
            right = right.part(0, 0, height=right.height - _EXCERPT_ROWS)
        if right.width:
            right.on_click(partial(self.focus_list, False))
            title, pane = _title(self._row, right.width - 6), self.tabs[self.tab]
            draw_framed(right, pane, title, has_focus and not self.is_in_list, self.draw_tabs)

    def _has_room_for_excerpt(self, side: Area) -> bool:
        is_wanted = self.tab != "Source" and not self._is_zoomed and self._row.part.source.texts
        return bool(is_wanted) and side.height >= 3 * _EXCERPT_ROWS

    def _draw_excerpt(self, area: Area) -> None:
        """A tall screen shows the row's line of code below the other tabs."""
        row = self._row
        self._excerpt.show(("Source", row), partial(source, self._host.session, row), row)
        area.on_click(partial(self.turn_to, list(TABS).index("Source")))
        draw_framed(area, self._excerpt, "Source", has_focus=False)

    def _list_title(self, room: int) -> RichLine:
        title = RichLine("Scopes" if isinstance(self.list, Tree) else "Tensors", "bold")
        filters = shortened(self.list.selection.query.description, room - len(title) - 2)
        return title + RichLine(f"  {filters}", "warning") if filters else title

    def focus_list(self, is_in_list: bool) -> None:
        self.is_in_list = is_in_list

    def switch_side(self) -> None:
        self.is_in_list = not self.is_in_list

    def zoom(self) -> None:
        self._is_zoomed = not self._is_zoomed

    def enter(self) -> None:
        if not (self.is_in_list and self.list.toggle()):
            self.is_in_list = False

    def go_sideways(self, right: int) -> None:
        if not self.pane.move_sideways(right) and self.is_in_list == (right > 0):
            self.switch_side()

    def turn_to(self, number: int) -> None:
        super().turn_to(number)
        if self._is_zoomed:
            self.is_in_list = False

    def back_out(self) -> bool:
        """Undo the innermost of zoom, focus and filter. Whether there was one."""
        if self._is_zoomed:
            self._is_zoomed = False
        elif self.pane is not self.list:
            self.is_in_list = True
        elif self.query.description:
            self._host.remember()
            self.list_anew(self._unfiltered())
        else:
            return False
        return True

    # Which rows are listed.

    def list_anew(
        self, query: Query, *, ready: Selection | None = None, keep: Row | None = None
    ) -> None:
        """The selection stays if its row does. `keep` is selected whether or not it is listed."""
        self.query, dump, wants_tree = query, self.dump, self.wants_tree

        def work() -> tuple[Selection, Node | None]:
            chosen = ready or query.run(dump)
            return chosen, grow(chosen.rows) if wants_tree else None

        def arrive(made: tuple[Selection, Node | None]) -> None:
            (chosen, root), old = made, self.list
            self.list = self._list_of(chosen, root)
            self.list.height = old.height
            is_resorted = _order(chosen.query) != _order(old.selection.query)
            if (row := keep or old.row) and (keep or not is_resorted):
                self.list.select(row)
                if not (keep or self.list.is_listed):
                    self.list.row = None
                    self.list.move(0)

        self._host.jobs.run(LISTING, "Listing", work, arrive)

    def move_to(self, dump: Dump, chosen: Selection, root: Node | None) -> None:
        """Show a later reading of the dump, with the same row selected on the same line."""
        old, self.dump = self.list, dump
        self.list = self._list_of(chosen, root)
        self.list.resume(old, old.row and dump.counterpart(old.row))

    def _list_of(self, chosen: Selection, root: Node | None) -> RowList:
        return Timeline(self._host, chosen) if root is None else Tree(self._host, chosen, root)

    def _unfiltered(self) -> Query:
        request = self.query.request
        return Query().with_options(sort_by=request.sort_by, reverse=request.reverse)

    def open_filter(self) -> None:
        self.is_in_list = True
        self._host.open_filter()

    def forget_query(self) -> None:
        """The list that was asked for is not coming."""
        self.query, self.wants_tree = self.list.selection.query, isinstance(self.list, Tree)

    def filter_by(self, text: str) -> None:
        self.list_anew(self.query._replace(text=text))

    def toggle_only_bad(self) -> None:
        wanted = None if self.query.request.tensor_filter else NOT_FINITE
        self.list_anew(
            self.query.with_options(tensor_filter=wanted, filter_exclude_node_names=None)
        )

    def toggle_tree(self) -> None:
        self.wants_tree = not isinstance(self.list, Tree)
        self.list_anew(self.query, keep=self.list.row)

    def sort_by(self, field: str) -> None:
        """The same field again, or "", reverses the order."""
        request = self.query.request
        field = field or request.sort_by
        again = sort_field(field) == sort_field(request.sort_by)
        self.wants_tree = False
        self.list_anew(
            self.query.with_options(sort_by=field, reverse=again and not request.reverse)
        )

    def choose_order(self) -> None:
        first = ("timestamp", "name", "op_type", "health", "max_abs", "max", "min", "size")
        fields = [*first, *(field for field in FIELDS if field not in (*first, "time"))]
        host = self._host
        host.menu = Menu(host, "Sort by", fields, lambda at: host.run(f"sort {fields[at]}"))

    # Going to a row.

    def select(self, row: Row) -> None:
        """A filter that hides the row is lifted."""
        if row.part not in self.dump.parts:  # The dump has grown since this page or that row.
            row = self.dump[f"@{row.id}"]
        self.list.select(row)
        if not self.list.is_listed and self.query.description:
            self.list_anew(self._unfiltered(), keep=row)

    def jump_to(self, row: Row) -> None:
        self._host.remember()
        self.select(row)

    def next_bad(self, direction: int) -> None:
        self.list.next_bad(direction)

    def step(self, direction: int) -> None:
        """Where there are no steps, to the next execution."""
        self._go_among_executions(direction, by_step=True)

    def iterate(self, direction: int) -> None:
        self._go_among_executions(direction, by_step=False)

    def _go_among_executions(self, direction: int, *, by_step: bool) -> None:
        row = self._row
        rows = _executions(self.dump, row.name)
        own = rows[rows.part_numbers() == row.part.number]
        rows = own if by_step and len(own) > 1 else rows  # Steps stay in one run and one rank.
        ahead = rows[::direction]
        ahead = ahead[(ahead.find(row) or 0) + 1 :]
        steps = rows.column("step")
        by_step = by_step and bool(len(steps) and steps.min() != steps.max())
        if by_step:
            ahead = ahead[ahead.column("step") != row.part.table.at("step", row.index)]
        if not len(ahead):
            when = "later" if direction > 0 else "earlier"
            return self._host.say(f"{row.name} has no {when} {'step' if by_step else 'execution'}.")
        steps, iterations = ahead.column("step"), ahead.column("iteration")
        is_twin = by_step & (steps == steps[0]) & (iterations == row.iteration)
        return self.select(ahead[int(np.argmax(is_twin))])

    def follow_edge(self, direction: int) -> None:
        """To an input, or to a consumer. Among several, the first bad one is offered first."""
        row, noun = self._row, "consumer" if direction > 0 else "input"

        def work() -> list[tuple[Row, RichLine]]:
            from tfdbg_cli.analysis.dataflow import consumer_rows, input_rows

            found = (consumer_rows if direction > 0 else input_rows)(row)[:_MOST_CHOICES]
            return list(zip(found, neighbour_lines(found, row), strict=True))

        def arrive(found: list[tuple[Row, RichLine]]) -> None:
            if not found:
                return self._host.say(f"No {noun} of {row.name} was recorded.")
            if len(found) == 1:
                return self.jump_to(found[0][0])
            rows, lines = zip(*found, strict=True)
            worst = int(np.argmax([other.health == "bad" for other in rows]))
            title = f"{noun.title()}s of {row.name}"
            self._host.menu = Menu(
                self._host, title, lines, lambda at: self.jump_to(rows[at]), worst
            )
            return None

        self._host.jobs.run(SEEK, f"Finding {noun}s", work, arrive)


def _order(query: Query) -> tuple[str | None, bool]:
    return sort_field(query.request.sort_by), query.request.reverse


@lru_cache(1)
def _executions(dump: Dump, name: str) -> Rows:
    return dump.rows_named(name)


def _title(row: Row, room: int) -> RichLine:
    """The name, and as much else as fits, the step before the type."""
    step = "" if row.step is None else f"step {row.step}"
    place = f"{step} iter {row.iteration}".strip() if row.iteration else step
    facts = [row.dtype or "", phrases.shape_text(row.shape).strip(phrases.UNKNOWN), place]
    while len(facts) > 1 and width_of("  ".join(filter(None, [row.name, *facts]))) > room:
        del facts[0]
    rest = "".join(f"  {fact}" for fact in facts if fact)
    return RichLine(shortened(row.name, max(room - len(rest), 8), keep_end=True), "bold") + rest
