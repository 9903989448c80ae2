"""Chooses between the full screen and the line prompt."""

from __future__ import annotations

from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.batch import run_batch
from tfdbg_cli.frontends.launch import Launch
from tfdbg_cli.frontends.printer import Printer


def run_interactive(session: Session, printer: Printer, launch: Launch) -> int:
    return run_batch(session, printer, "-", keep_going=True)
