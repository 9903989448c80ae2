"""The commands that act on the full-screen UI. Anywhere else, they are refused."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NoReturn

import click

from tfdbg_cli.commands.arguments import Regex
from tfdbg_cli.commands.listing import SORT_KEYS
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Result
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.errors import UserError

_INDEX = re.compile(r"\s*-?\d{1,18}\s*(,\s*-?\d{1,18}\s*)*,?\s*|\s*")


@dataclass(frozen=True)
class ScreenAction(Result):
    """Names a method of the UI, and its arguments."""

    command: str
    action: str
    arguments: tuple[object, ...]

    def json(self) -> NoReturn:
        raise UserError(f"{self.command} works only in the full-screen UI: tfdbg-cli DUMP")

    def document(self, display: Display) -> NoReturn:
        self.json()


def _action(action: str, *arguments: object) -> ScreenAction:
    return ScreenAction(str(click.get_current_context().command.name), action, arguments)


@command("prev")
def go_back(session: Session) -> Result:
    """Go back a screen."""
    return _action("travel", -1)


@command("next")
def go_forward(session: Session) -> Result:
    """Go forward a screen."""
    return _action("travel", 1)


@command("mouse", "m")
@click.argument("state", type=click.Choice(["on", "off"]), required=False, metavar="[on|off]")
def mouse(session: Session, state: str | None) -> Result:
    """Switch the mouse on or off.

    While it is off, the terminal selects text. `config set mouse_mode off` makes that the default.
    """
    return _action("set_mouse", None if state is None else state == "on")


@command("/")
@click.argument("regex", type=Regex(), required=False)
def search(session: Session, regex: re.Pattern[str] | None) -> Result:
    """Search the pane with /REGEX; / alone goes on."""
    return _action("search", regex)


@command("@")
@click.argument("index")
def go_to(session: Session, index: str) -> Result:
    """Go to an element with @[i,j], or in the list to a row, @ID."""
    inside = index[1:-1] if index[:1] + index[-1:] in ("[]", "()") else index
    if not _INDEX.fullmatch(inside):
        raise UserError(f"@{index} is not an index such as @[2, 0]")
    numbers = tuple(map(int, inside.replace(",", " ").split()))
    return _action("go_to", numbers, index.isdecimal())


@command("sort")
@click.argument("field", type=click.Choice(SORT_KEYS), metavar="FIELD")
def sort(session: Session, field: str) -> Result:
    """Sort the list by a field of `lt`; again reverses it."""
    return _action("sort_by", field)


@command("highlight")
@click.argument("ranges", required=False)
def highlight(session: Session, ranges: str | None) -> Result:
    """Highlight the elements in [lo,hi], or none.

    RANGES are as for pt -r. They stay in force from one tensor to the next.
    """
    from tfdbg_cli.text.tensor import parse_ranges

    return _action("highlight", parse_ranges(ranges) if ranges else None)


@command("save")
@click.argument("file", type=click.Path(readable=False))
def save(session: Session, file: str) -> Result:
    """Save the slice on show as a .npy file."""
    return _action("save", file)
