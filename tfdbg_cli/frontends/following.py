"""One command with --follow: it goes on for as long as the dump does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.interpreter import Outcome, asks_for_help, read_options
from tfdbg_cli.commands.registry import command_named, texts
from tfdbg_cli.commands.result import FINE
from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.printer import Printer
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.growing import GrowingPart

_SECONDS_BEFORE_A_HINT = 5


def run_following(
    session: Session, printer: Printer, words: list[str], run_once: Callable[[], int]
) -> int:
    """`run_once` gives the command's usual answer on the session's dump, and its exit code."""
    if len(words) == 1:  # A whole command line, quoted as one.
        words = texts(lexer.split(words[0]).words) or [""]
    name, *arguments = words
    command = command_named(name)
    if command.name == "info" or asks_for_help(arguments):
        return run_once()
    if command.name not in ("check", "why", "lt"):
        raise UserError(f"--follow is for check, why, lt and info; {name} answers at once")
    if arguments[-2:-1] in ([">"], [">>"]):
        raise UserError("with --follow, let the shell redirect the output")
    options = read_options(session, command, arguments)
    if command.name == "lt":
        return _list(session, printer, options)
    if options.get("tensor") is not None:
        raise UserError("why: with --follow it awaits the first fault, and takes no TENSOR")
    _await_fault(session, printer, options.get("strict", False))
    return run_once()


def _await_fault(session: Session, printer: Printer, strict: bool) -> None:
    from tfdbg_cli.analysis.guard import LONG_QUIET, Guard

    guard = Guard(strict)
    for dump in _readings(session, printer):
        if guard.finds_fault(dump):
            return
        # A fault in the very last rows is worth a little overtime.
        grace = LONG_QUIET if guard.is_undecided else 0
        if _is_closed(dump) or session.overtime >= grace:
            break
    session.conclude()


def _list(session: Session, printer: Printer, options: dict[str, Any]) -> int:
    from tfdbg_cli.commands.feed import Feed
    from tfdbg_cli.commands.listing import Request

    feed = Feed(Request(**options))
    for dump in _readings(session, printer):
        if is_last := _is_closed(dump) or session.overtime >= 0:
            session.conclude()
        had_doubts = feed.unjudged
        if news := feed.news(session.dump, is_last=is_last):
            printer.show(Outcome(news), session)
        printer.warn_of_problems(session)
        if feed.unjudged and (is_last or not had_doubts):
            printer.warn(f"{feed.unjudged:,} tensor(s) so far could not be judged")
        if is_last or feed.is_full:
            break
    return FINE


def _readings(session: Session, printer: Printer) -> Iterator[Dump]:
    """Without end, whether or not the dump has changed."""
    printer.remark_if_awaited(session)
    has_hinted = False
    while True:
        yield (dump := session.dump)
        for part in dump.parts:
            assert isinstance(part, GrowingPart)
            if not (has_hinted or len(part.table)) and part.quiet_for > _SECONDS_BEFORE_A_HINT:
                has_hinted = True
                advice = [f"Record with {line}" for line in part.advice[:1]]
                printer.remark("", " ".join(["The dump holds no tensor yet.", *advice]))
        session.pause()
        session.refresh()


def _is_closed(dump: Dump) -> bool:
    return all(isinstance(part, GrowingPart) and part.is_closed for part in dump.parts)
