"""What the verdicts of `check` and `diff` mean to a script, and how they look."""

from __future__ import annotations

from tfdbg_cli.commands.result import CANNOT_TELL, FINE, FOUND
from tfdbg_cli.text.rich import RichLine

EXIT_CODES = {
    "healthy": FINE,
    "same": FINE,
    "fault": FOUND,
    "different": FOUND,
    "unknown": CANNOT_TELL,
}
_STYLES = {FINE: "ok", FOUND: "bad", CANNOT_TELL: "unknown"}


def badge(verdict: str) -> RichLine:
    return RichLine(verdict.upper(), [_STYLES[EXIT_CODES[verdict]], "bold"])
