"""The one table of commands, which every front end reads."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import click

from tfdbg_cli.commands.lexer import Line, Redirect, Word, take_redirect
from tfdbg_cli.commands.result import Result
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.suggest import did_you_mean

# The modules that declare commands, under the headings that `help` gives them.
TOPICS = {
    "Find what went wrong": ("info", "diagnosis", "diff"),
    "Look at tensors": ("listing", "printing", "history", "pictures", "evaluating", "skipped"),
    "Follow the graph and the source": ("nodes", "trees", "source", "export"),
    "Steer a job, under listen": ("live",),
    "In the full-screen UI": ("screen",),
    "General": ("help", "general"),
}
# A lookup imports modules until it has its find, so it tries these before the rest.
_MOST_USED = ("listing", "diagnosis", "printing")


class Command(click.Command):
    """Its callback takes the Session first, and returns a Result."""

    aliases: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [str(self.name), *self.aliases]

    def read_line(self, text: str, line: Line) -> tuple[list[str], Redirect | None]:
        """The arguments that a typed line gives this command, and where its output goes."""
        words, redirect = take_redirect(line.words)
        if any(word.is_arrow for word in words):
            raise UserError("a > must be followed by one file name; to compare, use quotes")
        return texts(words[1:]), redirect

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [self._spelled_out(argument) for argument in args])

    def _spelled_out(self, argument: str) -> str:
        """As in tfdbg, a long option may be cut short while that leaves no doubt."""
        start, equals, value = argument.partition("=")
        options = [name for parameter in self.params for name in parameter.opts]
        if len(start) < 3 or not start.startswith("--") or start in options:
            return argument
        start = "--" + start[2:].replace("-", "_")
        meant = [name for name in options if ("--" + name[2:].replace("-", "_")).startswith(start)]
        return meant[0] + equals + value if len(meant) == 1 else argument


def command(
    name: str, *aliases: str, cls: type[Command] = Command
) -> Callable[[Callable[..., Result]], Command]:
    def declare(function: Callable[..., Any]) -> Command:
        declared = click.command(name, cls=cls, add_help_option=False)(click.pass_obj(function))
        declared.aliases = aliases
        return declared

    return declare


def commands_in(modules: Iterable[str]) -> Iterator[Command]:
    for name in modules:
        module = importlib.import_module(f"{__package__}.{name}")
        for value in vars(module).values():
            if isinstance(value, Command) and value.callback.__module__ == module.__name__:
                yield value


def all_commands() -> Iterator[Command]:
    return commands_in(itertools.chain(*TOPICS.values()))


def all_names() -> list[str]:
    return [name for command in all_commands() for name in command.names]


def find_command(name: str) -> Command | None:
    known = itertools.chain(commands_in(_MOST_USED), all_commands())
    return next((command for command in known if name in command.names), None)


def command_named(name: str) -> Command:
    if found := find_command(name):
        return found
    hint = did_you_mean(name, all_names()) or "; see `help`"
    raise UserError(f"no command is named {name}{hint}")


def texts(words: Sequence[Word]) -> list[str]:
    return [word.text for word in words]
