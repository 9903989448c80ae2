"""`version`, `config` and `exit`, which need no dump."""

from __future__ import annotations

import sys

import click
import numpy as np

from tfdbg_cli import __version__
from tfdbg_cli.commands.arguments import completions
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Message, Quit, Result
from tfdbg_cli.commands.session import Session
from tfdbg_cli.commands.settings import SETTINGS
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.text.rich import RichLine


@command("version", "ver")
def version(session: Session) -> Result:
    """Show the versions of tfdbg-cli and what it runs on."""
    versions = {"python": sys.version.split()[0], "numpy": np.__version__}
    lines = [
        f"tfdbg-cli {__version__}",
        *(f"  {name} {number}" for name, number in versions.items()),
    ]
    return Message(lines, {"version": __version__, **versions})


@command("config", "cfg")
@click.argument("action", type=click.Choice(["show", "set"]), default="show", metavar="[show|set]")
@click.argument(
    "key", required=False, shell_complete=lambda _, __, typed: completions(SETTINGS, typed)
)
@click.argument("value", required=False)
def config(session: Session, action: str, key: str | None, value: str | None) -> Result:
    """Show the settings, or set one.

    graph_recursion_depth is how deep li -r and lo -r go. mouse_mode says whether the UI takes the
    mouse. They are kept in ~/.tfdbg_config.
    """
    settings = session.settings
    if action == "set" and key is not None and value is not None:
        settings[key] = value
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
