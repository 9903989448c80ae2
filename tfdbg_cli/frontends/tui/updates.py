"""Keeps the screen up with a dump that is being written."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from tfdbg_cli.commands.live import status_line
from tfdbg_cli.frontends.tui import chrome
from tfdbg_cli.frontends.tui.browser import LISTING
from tfdbg_cli.frontends.tui.jobs import Job
from tfdbg_cli.frontends.tui.query import Query, Selection
from tfdbg_cli.frontends.tui.runner import COMMAND
from tfdbg_cli.frontends.tui.tree import Node, grow
from tfdbg_cli.frontends.tui.verdict import Verdict
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.text.rich import RichLine

if TYPE_CHECKING:
    from tfdbg_cli.frontends.tui.app import App


class _Update(NamedTuple):
    dump: Dump
    chosen: Selection
    root: Node | None
    facts: str
    verdict: Verdict
    status: RichLine | None


class Updates:
    """Its jobs show no progress, and no key cancels them: the user did not ask for them."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._job: Job[_Update] | None = None
        self.status = self._read_status()  # Of the job under `listen`, as of the dump on show.

    def take(self) -> None:
        """Show the update that is ready, and await the next."""
        app, job = self._app, self._job
        if app.trail is None or app.is_judging or any(map(app.jobs.errand, (LISTING, COMMAND))):
            return
        if job is not None and job.is_running:
            return
        if job is not None:
            app.attempt(lambda: self._show(job.result()))
        home = app.home
        work = partial(self._await, home.dump, home.query, home.wants_tree, app.is_undecided)
        self._job = app.jobs.unseen(work)

    def _await(self, shown: Dump, query: Query, wants_tree: bool, is_undecided: bool) -> _Update:
        """A verdict that awaits more may also come because the writer stays quiet."""
        session = self._app.session
        while True:
            session.pause()
            # In this order, so that a pause is never shown before the tensor that it is at.
            status, dump = self._read_status(), session.follower.read()
            is_news = dump is not shown or _text_of(status) != _text_of(self.status)
            if dump is not None and (is_news or is_undecided):
                break
        chosen = query.run(dump)
        root = grow(chosen.rows) if wants_tree else None
        verdict = Verdict.on(dump, is_growing=True)
        return _Update(dump, chosen, root, chrome.describe(dump), verdict, status)

    def _read_status(self) -> RichLine | None:
        job = self._app.session.job
        return None if job is None else status_line(job)

    def _show(self, update: _Update) -> None:
        app, home = self._app, self._app.home
        if (update.chosen.query, update.root is not None) != (home.query, home.wants_tree):
            return  # The user has moved on.
        app.session.opened, app.facts, self.status = update.dump, update.facts, update.status
        home.move_to(update.dump, update.chosen, update.root)
        app.is_undecided = update.verdict.is_undecided
        if not (app.is_undecided and app.verdict):  # Or else a mask would make it flicker.
            app.show_verdict(update.verdict)


def _text_of(line: RichLine | None) -> str:
    return "" if line is None else line.text
