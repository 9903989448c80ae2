"""Results go to standard output. Progress, warnings and errors go to standard error."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from tfdbg_cli.commands.interpreter import Outcome, output
from tfdbg_cli.commands.result import Display
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.progress import Advance, Watcher
from tfdbg_cli.model.urls import without_credentials
from tfdbg_cli.text.ansi import render
from tfdbg_cli.text.ascii import MARKS_AND_LINES
from tfdbg_cli.text.rich import RichTextLines

_PIPE_WIDTH = 75  # NumPy's own, so that output does not depend on who runs the command.
_MOST_WARNINGS = 5
_PATIENCE_SECONDS = 0.5


def wants_color(choice: str, stream: TextIO) -> bool:
    if choice != "auto":
        return choice == "always"
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def abandon_output() -> None:
    """Otherwise Python tries to flush it again at exit, and complains."""
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class Printer:
    def __init__(self, *, as_json: bool = False, color: str = "auto") -> None:
        self.as_json, self._color = as_json, color

    @property
    def has_color(self) -> bool:
        return wants_color(self._color, sys.stdout)

    def pieces(self, outcome: Outcome) -> Iterator[str]:
        columns = os.get_terminal_size(sys.stdout.fileno()).columns if sys.stdout.isatty() else 0
        # A terminal that does not know its size is treated as a pipe.
        display = Display(columns or _PIPE_WIDTH, self.has_color, is_screen=bool(columns))
        pieces = output(outcome.result, as_json=self.as_json, display=display)
        if (sys.stdout.encoding or "utf").lower().startswith("utf"):
            return pieces
        return (piece.translate(MARKS_AND_LINES) for piece in pieces)

    def show(
        self,
        outcome: Outcome,
        session: Session,
        write: Callable[[Iterator[str]], None] | None = None,
    ) -> None:
        try:
            if outcome.written_to is None:
                (write or sys.stdout.writelines)(self.pieces(outcome))
                sys.stdout.flush()
            else:
                self.remark("", f"Wrote output to {outcome.written_to}")
        finally:
            if outcome.result.reports_problems and outcome.written_to is None:
                session.new_problems()
            self.warn_of_problems(session)

    def warn_of_problems(self, session: Session) -> None:
        problems = session.new_problems()
        for problem in problems[:_MOST_WARNINGS]:
            self.warn(str(problem))
        if len(problems) > _MOST_WARNINGS:
            more = f"{len(problems) - _MOST_WARNINGS:,} more; `info` lists every problem"
            self.warn(more)

    def remark_if_awaited(self, session: Session) -> None:
        """Or else a mistyped path would just look slow."""
        session.refresh()
        if session.follow and session.opened is None:
            self.remark("", f"Waiting for a dump to appear at {session.path}")

    def warn(self, message: str) -> None:
        self.remark("WARNING: ", message, "warning")

    def error(self, message: str) -> None:
        self.remark("ERROR: ", message, "bad")

    def remark(self, lead: str, message: str, style: str = "bold") -> None:
        text = RichTextLines(lead + without_credentials(message), {0: [(0, len(lead), style)]})
        sys.stderr.write(render(text, color=wants_color(self._color, sys.stderr)))


class ProgressBars(Watcher):
    """A bar appears only once work has taken a while, so quick work never imports tqdm."""

    @contextlib.contextmanager
    def task(self, title: str, total: int, unit: str) -> Iterator[Advance]:
        start, done, lock = time.monotonic(), 0, threading.Lock()
        bar: Any = None

        def advance(amount: int) -> None:
            nonlocal bar, done
            with lock:
                done += amount
                if bar is not None:
                    bar.update(amount)
                elif time.monotonic() - start > _PATIENCE_SECONDS:
                    from tqdm import tqdm

                    bar = tqdm(
                        desc=title,
                        total=total,
                        leave=False,
                        initial=done,
                        unit=unit,
                        unit_scale=True,
                    )

        try:
            yield advance
        finally:
            if bar is not None:
                bar.close()
