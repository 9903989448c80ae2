"""`help`: which commands are there, and what does each take?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import click

from tfdbg_cli.commands.arguments import completions
from tfdbg_cli.commands.interpreter import HELP_WIDTH
from tfdbg_cli.commands.registry import (
    TOPICS,
    Command,
    all_commands,
    all_names,
    command,
    command_named,
    commands_in,
)
from tfdbg_cli.commands.result import Display, Json, Message, Result, text_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.text.document import Document
from tfdbg_cli.text.rich import RichLine, linked


@command("help", "h")
@click.argument(
    "name",
    required=False,
    metavar="[COMMAND]",
    shell_complete=lambda _, __, typed: completions(all_names(), typed),
)
def show_help(session: Session, name: str | None) -> Result:
    """List the commands, or explain one."""
    if name is None:
        foot = "`help COMMAND` gives its options. `COMMAND > FILE` or `>> FILE` saves output."
        return Message([*overview(), foot], {"commands": list(map(_describe, all_commands()))})
    return Explanation(command_named(name))


@dataclass(frozen=True)
class Explanation(Result):
    command: Command

    def json(self) -> Json:
        return _describe(self.command)

    def document(self, display: Display) -> Document:
        width = min(display.width, HELP_WIDTH) if display.is_screen else HELP_WIDTH
        usage, *rest = explain(self.command, width).splitlines()
        return text_of([RichLine(usage, "bold"), *rest])


def overview() -> Iterator[RichLine]:
    """A line for each command. A blank line ends each topic."""
    width = max(len(_title(known)) for known in all_commands()) + 2
    for topic, modules in TOPICS.items():
        yield RichLine(f"{topic}:", "bold")
        for known in commands_in(modules):
            title = linked(_title(known), f"help {known.name}", "bold")
            yield "  " + title + " " * (width - len(title)) + known.get_short_help_str(HELP_WIDTH)
        yield RichLine()


def explain(known: click.Command, width: int = HELP_WIDTH) -> str:
    text = known.get_help(click.Context(known, info_name=known.name, terminal_width=width))
    if isinstance(known, Command) and known.aliases:
        return f"{text}\n\nAlso: {', '.join(known.aliases)}"
    return text


def _title(known: Command) -> str:
    return ", ".join(known.names[:2])


def _describe(known: Command) -> Json:
    return {"name": known.name, "aliases": known.aliases, "help": explain(known)}
