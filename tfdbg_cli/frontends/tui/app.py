"""The UI's state, and the keys that work anywhere."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tfdbg_cli.commands.result import Quit, text_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.history import History
from tfdbg_cli.frontends.tui import chrome, keys
from tfdbg_cli.frontends.tui.browser import LISTING, Browser
from tfdbg_cli.frontends.tui.jobs import Jobs
from tfdbg_cli.frontends.tui.menu import Menu
from tfdbg_cli.frontends.tui.pages import Output, Page
from tfdbg_cli.frontends.tui.pane import error_line
from tfdbg_cli.frontends.tui.prompt import CommandPrompt, FilterPrompt, Prompt
from tfdbg_cli.frontends.tui.query import Query, Selection
from tfdbg_cli.frontends.tui.reader import Content
from tfdbg_cli.frontends.tui.runner import Runner
from tfdbg_cli.frontends.tui.surface import Text
from tfdbg_cli.frontends.tui.trail import Trail
from tfdbg_cli.frontends.tui.updates import Updates
from tfdbg_cli.frontends.tui.verdict import Verdict
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import Row
from tfdbg_cli.text.rich import RichLine

_OPENING, _JUDGING = "opening", "judging"  # Lanes of jobs.


class App:
    def __init__(self, session: Session, jobs: Jobs) -> None:
        self.session, self.jobs = session, jobs
        self.runner = Runner(self)
        self.trail: Trail | None = None  # Until the dump is open.
        self.facts = ""
        self.verdict: RichLine | None = None
        self._cause: Row | None = None
        self.message: Text = ""
        self.pattern: re.Pattern[str] | None = None
        self.menu: Menu | None = None
        self.prompt: Prompt | None = None
        self.has_mouse: bool = session.settings["mouse_mode"]
        self.is_undecided = False
        self.is_untouched = True  # So the verdict may still move the selection.
        self._history = History()
        self.updates = Updates(self) if session.follow else None
        jobs.run(_OPENING, "Opening", self._open, self._show_opened)

    @property
    def _trail(self) -> Trail:
        if self.trail is None:
            raise UserError("the dump is still being opened")
        return self.trail

    @property
    def page(self) -> Page:
        return self._trail.page

    @property
    def home(self) -> Browser:
        return self._trail.home

    @property
    def is_judging(self) -> bool:
        return self.jobs.errand(_JUDGING) is not None

    def _open(self) -> tuple[Selection, str]:
        dump = self.session.open_dump()
        return Query().run(dump), chrome.describe(dump)

    def _show_opened(self, opened: tuple[Selection, str]) -> None:
        everything, self.facts = opened
        home = Browser(self, self.session.dump, everything)
        self.trail = Trail(home, home)
        self.judge()

    def judge(self) -> None:
        """Get the verdict, unless it is there or on its way."""

        def arrive(verdict: Verdict) -> None:
            self.show_verdict(verdict)
            if self._cause is not None and self.is_untouched:
                self.home.select(self._cause)
                self.home.show_value()

        if self.trail is not None and self.verdict is None and not self.is_judging:
            work = partial(Verdict.on, self.session.dump, self.session.follow)
            self.jobs.run(_JUDGING, "Diagnosing", work, arrive)

    def show_verdict(self, verdict: Verdict) -> None:
        self.verdict, self._cause = verdict.line, verdict.cause
        self.is_undecided = verdict.is_undecided or verdict.may_lapse

    def go_to_cause(self) -> None:
        if self._cause is None:
            raise UserError("no cause has been found; w says what is known")
        self.run(f"pt @{self._cause.id}")

    def take_finished_work(self) -> None:
        """Raises Quit, or whatever kept the dump from opening."""
        for lane, job, then in self.jobs.finished():
            if lane == _OPENING and job.is_cancelled:
                raise KeyboardInterrupt
            if lane == _OPENING:
                then(job.result())
            elif job.is_cancelled or job.error is not None:
                self._give_up(lane, None if job.is_cancelled else job.error)
            else:
                self.attempt(partial(then, job.value))
            self.runner.run_next()
        if self.updates is not None:
            self.updates.take()

    def _give_up(self, lane: str, error: Exception | None) -> None:
        if isinstance(error, Quit):
            raise error
        if lane == LISTING:
            self.home.forget_query()
        if isinstance(error, UserError) and isinstance(self.prompt, FilterPrompt):
            self.prompt.remark = str(error)
        else:
            self.say(error_line(error) if error else "Cancelled.")

    def attempt(self, action: Callable[[], object]) -> None:
        """A failure costs one line."""
        try:
            action()
        except Quit:
            raise
        except Exception as error:
            self.say(error_line(error))

    def responders(self) -> Iterator[tuple[str, Any]]:
        """Each section of the key table that applies, and what its actions are methods of."""
        if modal := self.menu or self.prompt:
            yield modal.context, modal
            return
        if self.trail is not None:
            page, pane = self.page, self.page.pane
            if self.pattern is not None:
                yield "search", self.runner
            yield from ((context, pane) for context in pane.contexts)
            yield from ((page.context, page), ("moving", page))
        yield "anywhere", self

    def say(self, message: Text) -> None:
        self.message = message

    def run(self, line: str) -> None:
        self.runner.run(line, is_typed=False)

    def remember(self) -> None:
        self.trail = self._trail.remembered()

    def visit(self, page: Page) -> None:
        self.trail = self._trail.remembered().showing(page)

    def travel(self, direction: int) -> None:
        self.trail = self._trail.travelled(direction)

    def open_prompt(self, text: str) -> Prompt:
        def close(line: str | None) -> None:
            self.prompt = None
            if line is not None and line.strip():
                self._history.add(line)
                self.runner.run(line.strip(), is_typed=True)

        self.prompt = CommandPrompt(text, close, self.session, self._history)
        return self.prompt

    def recall_command(self) -> None:
        self.open_prompt("").recall(-1)

    def open_filter(self) -> None:
        before, home = self._trail.snapshot(), self.home

        def close(text: str | None) -> None:
            self.prompt = None
            if text is None:
                self.jobs.cancel(LISTING)
                self.trail = before
            else:
                self.trail = before.remembered().showing(home)
                if text != home.query.text:  # It failed, and now that is worth an error.
                    home.filter_by(text)

        self.prompt = FilterPrompt(home.query.text, close, home.filter_by, home.move)

    def show_keys(self) -> None:
        if isinstance(self.page, Output) and self.page.title == "Keys":
            self.travel(-1)
        else:
            text = text_of(list(keys.help_lines()))
            self.visit(Output(self, "Keys", lambda display: Content.fitted(text, display)))

    def retry(self) -> None:
        self.jobs.forget_answers()
        self.judge()

    def _cancel_work(self) -> bool:
        """Whether there was any. The diagnosis goes last, as the user did not just ask for it."""
        running = self.jobs.running()
        self.runner.forget_waiting()
        for job in [job for job in running if job is not self.jobs.errand(_JUDGING)] or running:
            job.cancel()
        return bool(running)

    def escape(self) -> None:
        """Leaves the innermost thing. Work in the background is outermost."""
        judging = self.jobs.errand(_JUDGING)
        if any(job is not judging for job in self.jobs.running()):
            self._cancel_work()
        elif self.pattern is not None:
            self.pattern = None
        elif self.page is not self.home:
            self.travel(-1)
        elif not self.home.back_out():
            self._cancel_work()

    def interrupt(self) -> None:
        if not self._cancel_work():
            self.quit()

    def quit(self) -> None:
        raise Quit
