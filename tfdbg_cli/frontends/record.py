"""`tfdbg-cli record`: runs a program with the recorder attached, and then gives the verdict."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from tfdbg_cli import capture
from tfdbg_cli.capture import launched
from tfdbg_cli.capture.options import Options, bytes_recorded, prepare_folder
from tfdbg_cli.commands.interpreter import Outcome, run_command
from tfdbg_cli.commands.registry import command_named
from tfdbg_cli.commands.result import FAILED, FINE, FOUND
from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.launch import MAKER_SETTINGS, Launch, maker_options
from tfdbg_cli.frontends.printer import Printer
from tfdbg_cli.frontends.signals import handling
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.names import printable
from tfdbg_cli.store.recording import MEASURES

Reports = dict[str, list[str]]  # What the program's processes had to say, by event.

_Declared = TypeVar("_Declared", bound=Callable[..., Any])

_BOOT = os.path.join(os.path.dirname(capture.__file__), "boot")
_KILLED = 128  # Plus the signal, as a shell reports it.


def _filter(name: str, help: str) -> Callable[[_Declared], _Declared]:
    return click.option(name, multiple=True, metavar="REGEX", help=help)


@click.command(
    "tfdbg-cli record",
    options_metavar="-o DUMP [OPTIONS] --",
    context_settings={**MAKER_SETTINGS, "allow_interspersed_args": False},
)
@click.option("-o", "--output", metavar="DUMP", help="The folder to record into.")
@click.option("--overwrite", is_flag=True, help="Replace a dump that is already there.")
@click.option(
    "--mode",
    type=click.Choice(list(MEASURES)),
    default=Options.mode,
    metavar="MODE",
    help=f"What to keep of each tensor: {', '.join(MEASURES)}. The default is {Options.mode}.",
)
@click.option("--stop-on-fault", is_flag=True, help="End the program at the first fault.")
@click.option("--budget", default=Options.budget, metavar="SIZE", help="Most disk to use (2GB).")
@_filter("--include", "Measure ops by name, even if excluded.")
@_filter("--include-type", "The same, by op type.")
@_filter("--include-module", "The same, by module path.")
@_filter("--exclude", "Skip ops by name.")
@_filter("--exclude-type", "The same, by op type.")
@_filter("--exclude-module", "The same, by module path.")
@click.option("--ops", metavar="A:B", help="Measure only these ops of each step.")
@click.option("--steps", metavar="A:B", help="Record only these steps.")
@click.option("--every", type=int, default=1, metavar="N", help="Record every Nth step.")
@click.option("--scalars/--no-scalars", default=True, help="Measure scalars (the default).")
@click.option("--eager", is_flag=True, help="Turn compilation off, to see inside.")
@click.option("--sync", is_flag=True, help="Wait for an accelerator after each op.")
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="COMMAND ...")
def recorder(**options: Any) -> None:
    """Run a PyTorch or TensorFlow program, unchanged, and record its tensors.

    \b
        tfdbg-cli record -o dumps/ -- python train.py

    The verdict goes to standard error. The exit code is the program's own, or 1 if
    --stop-on-fault ended it, or 2 if nothing was recorded.
    """


def run_record(launch: Launch, printer: Printer) -> int:
    if (given := maker_options(recorder, launch)) is None:
        return FINE
    folder, command, overwrite = given.pop("output"), given.pop("command"), given.pop("overwrite")
    if not (folder and command):
        raise UserError("give a folder and a command: tfdbg-cli record -o DUMP -- python train.py")
    folder, options = os.path.expanduser(folder), Options(**given)
    if not shutil.which(command[0]):  # Before an old dump is given up for it.
        raise UserError(f"cannot run {command[0]}: no such program")
    prepare_folder(folder, overwrite)
    code, reports = _run(command, folder, options)

    if reports["refused"]:
        raise UserError(reports["refused"][0])
    if not (os.path.isdir(folder) and bytes_recorded(folder)):
        printer.error(f"nothing was recorded: {_why_nothing(reports, command[0], code)}")
        return code or FAILED
    for message in (*reports["note"], *reports["failed"]):
        printer.remark("tfdbg-cli: ", message, "warning")
    _give_verdict(folder, printer)
    return FOUND if reports["stopped"] else code


def _run(command: Sequence[str], folder: str, options: Options) -> tuple[int, Reports]:
    paths = os.environ.get("PYTHONPATH")
    orders = {
        "folder": os.path.abspath(folder),
        "options": dataclasses.asdict(options),
        "checker": [sys.executable, "-P", "-m", "tfdbg_cli"],
    }
    with tempfile.TemporaryDirectory(prefix="tfdbg-record-") as exchange:
        Path(exchange, launched.ORDERS).write_text(json.dumps(orders), "utf-8")
        Path(exchange, launched.REPORTS).touch()
        environment = {
            **os.environ,
            launched.VARIABLE: exchange,
            "PYTHONPATH": f"{_BOOT}{os.pathsep}{paths}" if paths else _BOOT,
        }
        try:
            program = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            raise UserError(f"cannot run {command[0]}: {error.strerror}") from error
        with _passing_signals_to(program):
            code = program.wait()
        lines = Path(exchange, launched.REPORTS).read_text("utf-8", "replace").splitlines()
    reports: Reports = defaultdict(list)
    for line in dict.fromkeys(lines):
        event, _, detail = line.partition(" ")
        reports[event].append(printable(detail))
    return code if code >= 0 else _KILLED - code, reports


def _passing_signals_to(
    program: subprocess.Popen[bytes],
) -> contextlib.AbstractContextManager[None]:
    """A scheduler signals only this process. A terminal's Ctrl-C reaches the program by itself."""

    def pass_on(number: int, _: object) -> None:
        if number != signal.SIGINT or not _is_in_foreground():
            program.send_signal(number)

    return handling("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", by=pass_on)


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _why_nothing(reports: Reports, program: str, code: int) -> str:
    if reports["failed"]:
        return reports["failed"][0]
    if reports["framework"]:
        cause = "the program ran no PyTorch or TensorFlow op"
    elif reports["old"]:
        cause = f"the recorder needs Python 3.10 or newer, and the program ran {reports['old'][0]}"
    elif reports["python"]:
        cause = "the program imported neither PyTorch nor TensorFlow"
    else:
        cause = (
            f"{program} started no Python that heeds PYTHONPATH; "
            "-I, -E, -S, a container or setting PYTHONPATH anew all shut the recorder out"
        )
    return f"{cause}, and exited with {code}" if code else cause


def _give_verdict(folder: str, printer: Printer) -> None:
    """On standard error, since standard output is the program's."""
    session = Session(folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            printer.show(Outcome(run_command(session, command_named("check"), [])), session)
    except UserError as error:
        printer.error(str(error))
    printer.remark("Open it with: ", f"tfdbg-cli {shlex.quote(folder)}")
