"""Runs commands in the background, one after another, and shows each result where it belongs."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from tfdbg_cli.analysis.elements import Position
from tfdbg_cli.commands.diff import Compared
from tfdbg_cli.commands.interpreter import run_line
from tfdbg_cli.commands.listing import Listing
from tfdbg_cli.commands.printing import Held
from tfdbg_cli.commands.result import Display, Result
from tfdbg_cli.commands.screen import ScreenAction
from tfdbg_cli.commands.values import Value
from tfdbg_cli.frontends.tui.browser import Browser
from tfdbg_cli.frontends.tui.pages import Output
from tfdbg_cli.frontends.tui.query import Query, Selection
from tfdbg_cli.frontends.tui.reader import Content
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.urls import without_credentials
from tfdbg_cli.text.tensor import HighlightOptions

if TYPE_CHECKING:
    from tfdbg_cli.frontends.tui.app import App

COMMAND = "command"  # Their lane of jobs.


class Runner:
    def __init__(self, app: App) -> None:
        self._app = app
        self.display = Display()  # For a page of output, as of the last frame.
        self._waiting: deque[tuple[str, bool]] = deque()

    def run(self, line: str, *, is_typed: bool) -> None:
        self._waiting.append((line, is_typed))
        self.run_next()

    def run_next(self) -> None:
        app = self._app
        if self._waiting and app.trail is not None and app.jobs.errand(COMMAND) is None:
            line, is_typed = self._waiting.popleft()
            work = partial(self._prepare, line, is_typed)
            app.jobs.run(COMMAND, line.partition(" ")[0][:20], work, lambda finish: finish())

    def forget_waiting(self) -> None:
        self._waiting.clear()

    def _prepare(self, line: str, is_typed: bool) -> Callable[[], object]:
        """Do the slow part of a command, and return the quick part that changes the screen."""
        outcome = run_line(self._app.session, line)
        if outcome is None:
            return lambda: None
        result = outcome.result
        if outcome.written_to is not None:
            return partial(self._app.say, f"Wrote output to {outcome.written_to}")
        if isinstance(result, ScreenAction):
            return partial(getattr(self, result.action), *result.arguments)
        if isinstance(result, Listing):
            return partial(self._show_rows, Selection.of(Query(result.request), result))
        if (row := _plain_row(result)) is not None:
            return partial(self._show_row, row, is_typed)
        make = lru_cache(1)(lambda display: Content.fitted(result.document(display), display))
        make(self.display)
        if isinstance(result, Compared) and len(result.comparison.a):
            from tfdbg_cli.frontends.tui.side_by_side import SideBySide

            return partial(self._app.visit, SideBySide(self._app, result, make))
        value = result if isinstance(result, Value) else None
        return partial(self._show_output, Output(self._app, without_credentials(line), make, value))

    def _go_home(self) -> Browser:
        home = self._app.home.snapshot()
        self._app.visit(home)
        return home

    def _show_rows(self, chosen: Selection) -> None:
        home = self._go_home()
        home.is_in_list, home.wants_tree = True, False
        home.list_anew(chosen.query, ready=chosen)

    def _show_row(self, row: Row, is_typed: bool) -> None:
        """A link in a tab leaves that tab on show, so that one can walk the graph or the steps."""
        is_from_tab = self._app.page is self._app.home and not is_typed
        home = self._go_home()
        home.select(row)
        if not is_from_tab:
            home.is_in_list = not is_typed
            home.show_value()

    def _show_output(self, page: Output) -> None:
        self._app.visit(page)
        if page.title == "why":
            self._app.judge()

    # What a ScreenAction may name.

    def travel(self, direction: int) -> None:
        self._app.travel(direction)

    def set_mouse(self, is_on: bool | None) -> None:
        app = self._app
        app.has_mouse = not app.has_mouse if is_on is None else is_on
        app.say("Mouse on." if app.has_mouse else "Mouse off: the terminal selects text again.")

    def search(self, pattern: re.Pattern[str] | None) -> None:
        self._app.pattern = pattern or self._app.pattern
        self.search_on(1)

    def search_on(self, direction: int) -> None:
        if self._app.pattern is None:
            raise UserError("there is no search to go on with; type /REGEX")
        self._app.page.pane.search(self._app.pattern, direction)

    def go_to(self, index: Position, may_be_id: bool) -> None:
        app = self._app
        if may_be_id and app.page.pane is app.home.list:
            app.home.jump_to(app.home.dump[f"@{index[0]}"])
        else:
            app.page.grid().go_to(index)

    def sort_by(self, field: str) -> None:
        self._go_home().sort_by(field)

    def highlight(self, ranges: HighlightOptions | None) -> None:
        self._app.page.grid().highlight(ranges)

    def save(self, path: str) -> None:
        self._app.page.grid().save(path)


def _plain_row(result: Result) -> Row | None:
    """The row of a `pt` that asks for nothing else. The home page shows that best."""
    if isinstance(result, Held):
        return result.row
    if isinstance(result, Value) and result.is_whole_row:
        extras = result.show_all, result.with_summary, result.ranges, result.saved
        return None if any(extras) else result.row
    return None
