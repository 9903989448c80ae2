"""Chooses between the full screen and the line prompt."""

from __future__ import annotations

import os
import sys

from tfdbg_cli.commands.interpreter import run_line
from tfdbg_cli.commands.result import FINE
from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.launch import Launch
from tfdbg_cli.frontends.printer import Printer


def run_interactive(session: Session, printer: Printer, launch: Launch) -> int:
    if not sys.stdin.isatty():
        return _without_keyboard(session, printer, launch)
    if launch.ui != "readline" and _can_fill_screen():
        from tfdbg_cli.frontends.tui.terminal import run_tui

        run_tui(session, printer.has_color)
    else:
        from tfdbg_cli.frontends.repl import run_repl

        run_repl(session, printer)
    return FINE


def _without_keyboard(session: Session, printer: Printer, launch: Launch) -> int:
    """Standard input is read only if a prompt was asked for, as tfdbg's then reads it."""
    if launch.ui == "readline":
        from tfdbg_cli.frontends.batch import run_batch

        return run_batch(session, printer, "-", keep_going=True)
    if outcome := run_line(session, "info"):
        printer.show(outcome, session)
    return FINE


def _can_fill_screen() -> bool:
    has_cursor = os.name == "nt" or os.environ.get("TERM", "") not in ("", "dumb", "unknown")
    return has_cursor and all(os.get_terminal_size(sys.stdout.fileno()))
