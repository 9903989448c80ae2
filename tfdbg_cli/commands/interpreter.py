"""Runs a command, from a typed line or from ready-made words."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import click

from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.registry import Command, command_named
from tfdbg_cli.commands.result import Display, Result
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model import progress
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.text.ansi import render
from tfdbg_cli.text.document import pages

LONGEST_LINE = 100_000
HELP_FLAGS = ("-h", "--help")
HELP_WIDTH = 80
_IN_A_FILE = Display(is_styled=False)


class Outcome(NamedTuple):
    result: Result
    written_to: str | None = None  # Where a redirect has sent it.


def run_line(session: Session, text: str, *, as_json: bool = False) -> Outcome | None:
    """None for a blank line or a comment. Raises UserError, or Quit for `exit`."""
    if len(text) > LONGEST_LINE:
        raise UserError(f"a command may be at most {LONGEST_LINE:,} characters long")
    if (mark := text.lstrip()[:1]) in ("/", "@"):  # The rest of the line is one argument.
        rest = text.strip()[1:]
        return Outcome(run_command(session, command_named(mark), ["--", rest] if rest else []))
    line = lexer.split(text)
    if not line.words:
        return None
    command = command_named(line.words[0].text)
    if line.unclosed:
        raise UserError(f"the line leaves a {line.unclosed} open")
    arguments, redirect = command.read_line(text, line)
    result = run_command(session, command, arguments)
    if redirect is None:
        return Outcome(result)
    with session.writing(redirect.path, append=redirect.appends) as file:
        for piece in output(result, as_json=as_json):
            file.write(piece.encode(errors="backslashreplace"))
    return Outcome(result, redirect.path)


def run_command(session: Session, command: Command, arguments: Sequence[str]) -> Result:
    if asks_for_help(arguments):
        command, arguments = command_named("help"), command.names[:1]
    with _context(session, command, arguments) as context:
        result: Result = command.invoke(context)
        return result


def asks_for_help(arguments: Sequence[str]) -> bool:
    options = itertools.takewhile(lambda argument: argument != "--", arguments)
    return any(option in HELP_FLAGS for option in options)


def read_options(session: Session, command: Command, arguments: Sequence[str]) -> dict[str, Any]:
    """What the command would be run with."""
    with _context(session, command, arguments) as context:
        return context.params


@contextlib.contextmanager
def _context(
    session: Session, command: Command, arguments: Sequence[str]
) -> Iterator[click.Context]:
    with (
        usage_errors(f"{command.name}: "),
        command.make_context(command.name, list(arguments), obj=session) as context,
    ):
        yield context


@contextlib.contextmanager
def usage_errors(lead: str = "") -> Iterator[None]:
    """click's complaints, as one line each."""
    try:
        yield
    except click.ClickException as error:
        raise UserError(lead + " ".join(error.format_message().split())) from None


def output(result: Result, *, as_json: bool, display: Display = _IN_A_FILE) -> Iterator[str]:
    """All of a result, in pieces of bounded size."""
    pieces: Iterator[str]
    if as_json:
        from tfdbg_cli.commands.json_output import encode

        pieces = itertools.chain(encode(result.json()), "\n")
    else:
        document = result.document(display)
        pieces = (render(page, color=display.is_styled) for page in pages(document))
    for piece in pieces:
        progress.checkpoint()
        yield piece
