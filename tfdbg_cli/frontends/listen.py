"""`tfdbg-cli listen`: a server for a job's grpc:// debug URL, under whichever front end fits."""

from __future__ import annotations

import contextlib
import ipaddress
import json
import math
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import click

from tfdbg_cli.commands.arguments import Regex
from tfdbg_cli.commands.result import FINE
from tfdbg_cli.commands.session import POLL_SECONDS, Session
from tfdbg_cli.frontends.launch import MAKER_SETTINGS, Launch, maker_options
from tfdbg_cli.frontends.printer import Printer
from tfdbg_cli.frontends.signals import handling
from tfdbg_cli.live.job import LiveJob
from tfdbg_cli.live.server import Server
from tfdbg_cli.live.writer import DumpWriter
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.names import printable
from tfdbg_cli.store.budget import DEFAULT_BUDGET, parse_budget

_REPORT_SECONDS = 5


@click.command("tfdbg-cli listen", context_settings=MAKER_SETTINGS)
@click.option("-o", "--output", required=True, metavar="DUMP", help="The folder to store into.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=6064,
    metavar="PORT",
    help="6064 unless given; 0 picks one.",
)
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="127.0.0.1 unless given.")
@click.option(
    "--watch", type=Regex(), multiple=True, help="Ask for these gated tensors; . is all of them."
)
@click.option("--break", "pause_at", type=Regex(), multiple=True, help="Pause the job at these.")
@click.option(
    "--budget", default=DEFAULT_BUDGET, metavar="SIZE", help="Store at most this; 2GB by default."
)
@click.option("--overwrite", is_flag=True, help="Replace a dump that `listen` wrote before.")
def options(**options: Any) -> None:
    """Store what a TensorFlow Session sends to a grpc:// debug URL.

    On a terminal, the dump opens as it grows, and `watch`, `unwatch`, `break` and `continue` steer
    the job. They also work with --ui readline and --batch FILE. Otherwise it only stores.

    It ends with `exit`, Ctrl-C, SIGTERM, or after --timeout SECONDS.
    """


def run_listen(launch: Launch, printer: Printer) -> int:
    given = maker_options(options, launch)
    return FINE if given is None else _listen(launch, printer, **given)


def _listen(
    launch: Launch,
    printer: Printer,
    *,
    output: str,
    port: int,
    host: str,
    watch: Sequence[re.Pattern[str]],
    pause_at: Sequence[re.Pattern[str]],
    budget: str,
    overwrite: bool,
) -> int:
    has_terminal = sys.stdin.isatty() and sys.stdout.isatty() and not launch.json
    takes_commands = has_terminal or launch.ui == "readline" or launch.batch is not None
    if pause_at and not takes_commands:
        raise UserError("--break needs a way to `continue`: a terminal, --ui readline or --batch")
    if not output:
        raise UserError("the path of the dump is empty")
    most_bytes = parse_budget(budget)
    server = Server(host, port)
    writer = DumpWriter(os.path.expanduser(output), most_bytes, overwrite=overwrite)
    session = Session(output, cache=False, jobs=launch.jobs, follow=True)
    session.job = job = LiveJob(server.url, writer)
    for pattern in watch:
        job.watch(pattern)
    for pattern in pause_at:
        job.set_breakpoints(pattern)
    code, warned = FINE, list[str]()
    try:
        with _ended_by_signals(), server.serving(job):
            _announce(server, printer)
            with _ended_after(launch.timeout):
                if takes_commands:
                    code = _take_commands(session, printer, launch)
                else:
                    _report_progress(job, printer, warned)
    finally:
        _warn_of_losses(job, printer, warned)
        for pattern in (*watch, *pause_at):
            if writer.steps and not job.matching(pattern):
                printer.warn(f"{pattern.pattern!r} matched no tensor")
        printer.remark("", f"Stored {job.amount_stored} in {printable(output)}")
    return code


def _announce(server: Server, printer: Printer) -> None:
    if not ipaddress.ip_address(server.host).is_loopback:
        risk = "anyone who can reach this port can write to the dump, and nothing is encrypted"
        printer.warn(risk)
    print(json.dumps({"url": server.url}) if printer.as_json else server.url, flush=True)


def _take_commands(session: Session, printer: Printer, launch: Launch) -> int:
    if launch.batch is not None:
        from tfdbg_cli.frontends.batch import run_batch

        return run_batch(session, printer, launch.batch, launch.keep_going)
    from tfdbg_cli.frontends.interactive import run_interactive

    return run_interactive(session, printer, launch)


def _report_progress(job: LiveJob, printer: Printer, warned: list[str]) -> NoReturn:
    shown, due = "", 0.0
    while True:
        _warn_of_losses(job, printer, warned)
        if time.monotonic() >= due and (status := job.status()) != shown:
            printer.remark("", status)
            shown = status
            if job.writer.steps:  # The first step is news at once.
                due = time.monotonic() + _REPORT_SECONDS
        time.sleep(POLL_SECONDS)


def _warn_of_losses(job: LiveJob, printer: Printer, warned: list[str]) -> None:
    for loss in job.writer.losses[len(warned) :]:
        printer.warn(loss)
        warned.append(loss)


@contextlib.contextmanager
def _ended_by_signals() -> Iterator[None]:
    with (
        handling("SIGTERM", "SIGHUP", by=lambda *_: sys.exit()),
        # A shell's background job starts with Ctrl-C ignored, and `kill -INT` should still end it.
        handling("SIGINT", by=signal.default_int_handler),
        contextlib.suppress(KeyboardInterrupt, SystemExit),
    ):
        yield


@contextlib.contextmanager
def _ended_after(seconds: float | None) -> Iterator[None]:
    """By a signal, since that ends every front end, whatever it is waiting for."""
    delay = min(math.inf if seconds is None else seconds, threading.TIMEOUT_MAX)
    timer = threading.Timer(delay, signal.pthread_kill, [threading.get_ident(), signal.SIGTERM])
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
