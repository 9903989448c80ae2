"""`help`: which commands are there, and what does each take?"""

from __future__ import annotations

from collections.abc import Iterator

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
from tfdbg_cli.commands.result import Json, Message, Result
from tfdbg_cli.commands.session import Session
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
    found = command_named(name)
    usage, *rest = explain(found).splitlines()
    return Message([RichLine(usage, "bold"), *rest], _describe(found))


def overview() -> Iterator[RichLine]:
    """A line for each command. A blank line ends each topic."""
    width = max(len(_title(known)) for known in all_commands()) + 2
    for topic, modules in TOPICS.items():
        yield RichLine(f"{topic}:", "bold")
        for known in commands_in(modules):
            title = linked(_title(known), f"help {known.name}", "bold")
            yield "  " + title + " " * (width - len(title)) + known.get_short_help_str(HELP_WIDTH)
        yield RichLine()


def explain(known: click.Command) -> str:
    text = known.get_help(click.Context(known, info_name=known.name, terminal_width=HELP_WIDTH))
    if isinstance(known, Command) and known.aliases:
        return f"{text}\n\nAlso: {', '.join(known.aliases)}"
    return text


def _title(known: Command) -> str:
    return ", ".join(known.names[:2])


def _describe(known: Command) -> Json:
    return {"name": known.name, "aliases": known.aliases, "help": explain(known)}
