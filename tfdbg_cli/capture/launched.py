"""The program's side of `tfdbg-cli record`. Every Python process under it imports this.

The launcher names a private folder in the environment. It holds the orders, and processes append
their reports to it. Nothing heavy is imported until a framework is.
"""

from __future__ import annotations

import os
import sys

from tfdbg_cli.capture.imports import ImportWatch

VARIABLE = "TFDBG_CLI_RECORD"
ORDERS, REPORTS = "orders.json", "reports"
FRAMEWORKS = ("torch", "tensorflow")

_exchange: str | None = None
_has_started = False


def await_frameworks(exchange: str) -> None:
    global _exchange
    _exchange = exchange
    report("python")
    for name in FRAMEWORKS:
        ImportWatch(name, start)


def is_launched() -> bool:
    return _exchange is not None


def report(event: str, detail: str = "") -> None:
    """Tell the launcher, if there is one and it can be told."""
    if _exchange is not None:
        try:
            with open(os.path.join(_exchange, REPORTS), "a", encoding="utf-8") as file:
                file.write(f"{event} {' '.join(detail.split())}\n")
        except OSError:
            return


def say(message: str) -> None:
    """Tell the user. The launcher does so once, when the program's own output has ended."""
    if is_launched():
        report("note", message)
    else:
        print(f"tfdbg-cli: {message}", file=sys.stderr)


def start() -> None:
    """Begin to record as the launcher ordered, unless that was done."""
    global _has_started
    if _has_started or _exchange is None:
        return
    _has_started = True
    report("framework")
    try:
        import json

        from tfdbg_cli.capture.options import Options
        from tfdbg_cli.capture.recorder import Recorder

        with open(os.path.join(_exchange, ORDERS), encoding="utf-8") as file:
            orders = json.load(file)
        Recorder(orders["folder"], Options(**orders["options"]), orders["checker"]).start()
    except Exception as error:  # Such as a missing NumPy. The program runs on regardless.
        report("failed", f"the recorder could not start in {sys.executable}: {error}")
