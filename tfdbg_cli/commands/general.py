"""The commands that need no dump."""

from __future__ import annotations

import sys

import click

from tfdbg_cli import __version__
from tfdbg_cli.commands.arguments import Name
from tfdbg_cli.commands.registry import Command, all_commands, command, command_named
from tfdbg_cli.commands.result import Json, Message, Quit, Result
from tfdbg_cli.commands.session import Session
from tfdbg_cli.commands.settings import SETTINGS
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.text.rich import MenuItem, RichLine

_HELP_WIDTH = 80
_COMMAND = Name("command", lambda _: (name for known in all_commands() for name in known.names))


@command("help", "h")
@click.argument("name", type=_COMMAND, required=False, metavar="[COMMAND]")
def show_help(session: Session, name: str | None) -> Result:
    """List the commands, or explain one."""
    if name is not None:
        found = command_named(name)
        lines = explain(found).splitlines()
        return Message([RichLine(lines[0], "bold"), *lines[1:]], _describe(found))
    known = list(all_commands())
    return Message(
        [
            RichLine("Commands:", "bold"),
            *command_lines(known),
            "",
            "`help COMMAND` gives its options. End a command with > FILE or >> FILE to save it.",
        ],
        {"commands": list(map(_describe, known))},
    )


def command_lines(commands: list[Command]) -> list[RichLine]:
    titles = [", ".join(known.names[:2]) for known in commands]
    width = max(map(len, titles)) + 2
    return [
        "  "
        + RichLine(title, ["bold", MenuItem(None, f"help {known.name}")])
        + " " * (width - len(title))
        + known.get_short_help_str(limit=200)
        for title, known in zip(titles, commands, strict=True)
    ]


def explain(known: Command) -> str:
    context = click.Context(known, info_name=known.name, terminal_width=_HELP_WIDTH)
    aliases = f"\n\nAlso: {', '.join(known.aliases)}" if known.aliases else ""
    return known.get_help(context) + aliases


def _describe(known: Command) -> Json:
    return {"name": known.name, "aliases": known.aliases, "help": explain(known)}


@command("version", "ver")
def version(session: Session) -> Result:
    """Show the versions of tfdbg-cli and what it runs on."""
    import numpy

    versions = {"python": sys.version.split()[0], "numpy": numpy.__version__}
    lines = [
        f"tfdbg-cli {__version__}",
        *(f"  {name} {number}" for name, number in versions.items()),
    ]
    return Message(lines, {"version": __version__, **versions})


@command("config", "cfg")
@click.argument("action", type=click.Choice(["show", "set"]), default="show")
@click.argument("key", type=Name("key", lambda _: SETTINGS), required=False)
@click.argument("value", required=False)
def config(session: Session, action: str, key: str | None, value: str | None) -> Result:
    """Show the settings, or set one.

    graph_recursion_depth is how deep li -r and lo -r go. mouse_mode says whether the UI takes the
    mouse. They are kept in ~/.tfdbg_config.
    """
    settings = session.settings
    if action == "set" and key is not None and value is not None:
        try:
            settings[key] = value
        except OSError as error:
            raise UserError(f"cannot write {settings.path}: {error.strerror}") from error
    elif action == "set" or key is not None:
        raise UserError("config takes `show`, or `set KEY VALUE`")
    current = {name: settings[name] for name in SETTINGS}
    lines = [
        RichLine(f"  {name}: {now}", "bold" if name == key else None)
        for name, now in current.items()
    ]
    return Message(["Command-line configuration:", "", *lines], current)


@command("exit", "quit")
def leave(session: Session) -> Result:
    """Leave the debugger, or end a batch file."""
    raise Quit
