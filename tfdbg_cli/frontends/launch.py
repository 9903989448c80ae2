"""The options of the program itself, which may stand anywhere among a command's own."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click

from tfdbg_cli.commands.interpreter import HELP_FLAGS, HELP_WIDTH, usage_errors
from tfdbg_cli.commands.registry import find_command
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.suggest import did_you_mean

# They stand in the place of DUMP, and make one. With each, the options that it could not honour.
MAKERS = {"record": ("--follow", "--timeout", "--batch", "--scheduler"), "listen": ("--scheduler",)}
MAKER_SETTINGS = {"help_option_names": HELP_FLAGS, "terminal_width": HELP_WIDTH}
_IGNORED_FLAGS = ("--validate_graph", "--log_usage")  # tfdbg gives them an optional value.
_UIS = {"curses": "full", "urwid": "full", "full": "full", "readline": "readline"}


@dataclass(frozen=True)
class Launch:
    dump: str | None
    words: list[str]  # A command and its arguments.
    json: bool
    color: str
    no_cache: bool
    jobs: int | None
    scheduler: str | None
    follow: bool
    timeout: float | None
    batch: str | None
    keep_going: bool
    ui: str | None
    version: bool

    @property
    def maker(self) -> str | None:
        return (
            self.words[0] if self.dump is None and self.words and self.words[0] in MAKERS else None
        )


@click.command("tfdbg-cli", add_help_option=False, options_metavar="[OPTIONS] DUMP [COMMAND ...]")
@click.option("--json", is_flag=True, help="Print one JSON object per command.")
@click.option(
    "--color",
    type=click.Choice(["auto", "always", "never"]),
    default="auto",
    metavar="WHEN",
    help="always, never, or auto: on a terminal without NO_COLOR.",
)
@click.option("--follow", is_flag=True, help="Keep reading the dump while it is being written.")
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="With --follow or listen, stop after this.",
)
@click.option("--batch", metavar="FILE", help="Run the commands in a file; - is standard input.")
@click.option("--keep-going", is_flag=True, help="In a batch, go on after an error.")
@click.option(
    "--ui",
    "--ui_type",
    type=click.Choice(list(_UIS)),
    metavar="UI",
    help="full for the full screen, readline for a line prompt.",
)
@click.option("--no-cache", is_flag=True, help="Neither read nor write the index cache.")
@click.option("--jobs", type=click.IntRange(1, 1024), metavar="N", help="Use at most N cores.")
@click.option("--scheduler", metavar="ADDRESS", help="Scan and measure on this Dask cluster.")
@click.option("--dump_dir", metavar="DUMP", help="Another way to give DUMP.")
@click.option("--version", is_flag=True, help="Show the version.")
def launcher(**options: Any) -> None:
    """A terminal debugger for traced tensors.

    \b
        tfdbg-cli DUMP                               open it in the full-screen UI
        tfdbg-cli DUMP why                           run one command
        tfdbg-cli record -o DUMP -- python train.py  record PyTorch or TensorFlow
        tfdbg-cli listen -o DUMP                     serve a grpc:// debug URL

    DUMP is a dump's folder, any folder above dumps, or a file, as a path or as a URL such as
    s3://BUCKET/PATH. If the output is not a terminal, `info` takes the place of the UI.

    Exit codes: 0 fine, 1 a fault or a difference was found, 2 wrong usage or unreadable input, 3
    the dump cannot tell.
    """


def parse(arguments: Sequence[str]) -> Launch:
    own, words = _separate(list(arguments))
    given = {argument.partition("=")[0] for argument in own}
    with usage_errors():
        options = launcher.make_context(launcher.name, own).params
    dump = options.pop("dump_dir")
    if len(words) == 2 and words[0] == "help" and words[1] in MAKERS:
        words = [words[1], "--help"]
    makes_dump = dump is None and bool(words) and words[0] in MAKERS
    if dump is None and words and not makes_dump and _could_be_dump(words[0]):
        dump = words.pop(0)
    if words and words[0].startswith("-") and words[0] not in HELP_FLAGS:
        raise _misspelling(dump, words[0])
    if makes_dump and (refused := given.intersection(MAKERS[words[0]])):
        raise UserError(f"{min(refused)} does not work with {words[0]}")
    if math.isnan(options["timeout"] or 0):
        raise UserError("--timeout takes a number of seconds, not nan")
    if dump == "":
        raise UserError("the path of the dump is empty")
    if options["batch"] is not None and words and not makes_dump:
        raise UserError("give either a command or --batch, not both")
    return Launch(dump, words, **{**options, "ui": _UIS.get(options["ui"])})


def _could_be_dump(word: str) -> bool:
    return not word.startswith("-") and (os.path.exists(word) or not find_command(word))


def _misspelling(dump: str | None, option: str) -> UserError:
    """An option stands where a command should. Either it is misspelt, or the word before it."""
    if dump and not os.path.exists(dump) and (hint := did_you_mean(dump, MAKERS)):
        return UserError(f"no command is named {dump}{hint}")
    known = [name for parameter in launcher.params for name in parameter.opts]
    hint = did_you_mean(option, known) if option.startswith("--") else ""
    return UserError(f"no such option: {option}{hint or '; see tfdbg-cli --help'}")


def maker_options(maker: click.Command, launch: Launch) -> dict[str, Any] | None:
    """None if its help was asked for, and has been printed."""
    try:
        with usage_errors(f"{launch.maker}: "):
            return maker.make_context(maker.name, launch.words[1:]).params
    except click.exceptions.Exit:
        return None


def _separate(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Ours, and the rest. click's own way to pass options on takes expressions apart."""
    takes_value = {
        name: not option.is_flag
        for option in launcher.params
        if isinstance(option, click.Option)
        for name in option.opts
    }
    own: list[str] = []
    rest: list[str] = []
    while arguments and arguments[0] != "--" and rest != ["record"]:  # Then the program's follow.
        argument = arguments.pop(0)
        name, equals, _ = argument.partition("=")
        if name in _IGNORED_FLAGS:
            # A dump opens even where it contradicts its graph, and nothing is ever logged.
            if not equals and arguments and arguments[0].lower() in ("true", "false"):
                arguments.pop(0)
        elif name in takes_value:
            own.append(argument)
            if takes_value[name] and not equals and arguments:
                own.append(arguments.pop(0))
        else:
            rest.append(argument)
    return own, rest + (arguments if rest else arguments[1:])


def usage() -> str:
    from tfdbg_cli.commands.help import explain, overview

    commands = "".join(f"{line.text}\n" for line in overview())
    return f"{explain(launcher)}\n\n{commands}`tfdbg-cli COMMAND --help` gives its options.\n"
