"""The line prompt, for any terminal."""

from __future__ import annotations

import itertools
import shutil
import sys
from collections.abc import Iterator

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.shortcuts import CompleteStyle
from prompt_toolkit.utils import is_dumb_terminal

from tfdbg_cli.commands.interpreter import run_line
from tfdbg_cli.commands.session import POLL_SECONDS, Session
from tfdbg_cli.frontends.completion import complete
from tfdbg_cli.frontends.history import PROMPT, History
from tfdbg_cli.frontends.printer import Printer
from tfdbg_cli.model.errors import UserError


class CommandCompleter(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        start, words = offer = complete(self._session, text)
        if not offer.is_whole:  # So that what only the first few share is not filled in.
            yield Completion(text[start:], start - len(text), "…")
        for word in words:
            yield Completion(word, start - len(text))


def run_repl(session: Session, printer: Printer) -> None:
    """Ends at the end of input, or by raising Quit."""
    printer.remark_if_awaited(session)
    session.open_dump()
    history = History()
    is_plain = is_dumb_terminal() or not sys.stdout.isatty()
    read_line = _read_plainly if is_plain else _editor(session, history, printer.has_color).prompt
    if not printer.as_json:
        _answer(session, printer, "info")
        printer.remark("", "`why` says what went wrong, `help` lists the commands, Ctrl-D leaves.")
    while True:
        try:
            line = read_line()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        history.add(line)
        _answer(session, printer, line)


def _editor(session: Session, history: History, has_color: bool) -> PromptSession[str]:
    return PromptSession(
        [("bold ansicyan", PROMPT)],
        history=InMemoryHistory(history.lines),
        enable_history_search=True,
        completer=CommandCompleter(session),
        complete_style=CompleteStyle.READLINE_LIKE,
        color_depth=ColorDepth.ANSI_COLORS_ONLY if has_color else ColorDepth.MONOCHROME,
        bottom_toolbar=session.job.status if session.job else None,
        refresh_interval=POLL_SECONDS if session.job else 0,
    )


def _read_plainly() -> str:
    """The prompt stays out of redirected output."""
    print(PROMPT, end="", file=sys.stderr, flush=True)
    return input()


def _answer(session: Session, printer: Printer, line: str) -> None:
    try:
        session.refresh()
        if outcome := run_line(session, line, as_json=printer.as_json):
            printer.show(outcome, session, write=_page)
    except UserError as error:
        printer.error(str(error))
    except MemoryError:
        printer.error("out of memory")
    except KeyboardInterrupt:
        printer.remark("", "Cancelled.")


def _page(pieces: Iterator[str]) -> None:
    """Output that would scroll off the screen goes to the user's pager, as it is made."""
    first, room = [], shutil.get_terminal_size().lines - 1
    for piece in pieces:
        first.append(piece)
        room -= piece.count("\n")
        if room < 0:
            break
    everything = itertools.chain(first, pieces)
    if room < 0 and sys.stdout.isatty():
        click.echo_via_pager(everything)  # It keeps the colours if the pager can show them.
    else:
        sys.stdout.writelines(everything)
