"""What the recorder and its reader agree on. docs/recording-format.md describes the whole."""

from __future__ import annotations

import re
from typing import NamedTuple

VERSION = 1

LEDGER, ROWS, VALUES = "ledger", "rows", "values"
FILE_NAME = re.compile(
    r"tfdbg\.(?P<writer>(?:main|rank(?P<rank>\d{1,9}))(?:-(?P<run>\d{1,9}))?)"
    rf"\.(?:{LEDGER}|(?P<segment>\d{{1,12}})\.(?P<kind>{ROWS}|{VALUES}))"
)

_SUMMARY = ("min", "max", "mean", "std", "fingerprint")
# What each mode measures besides health and the counts of NaN and Inf.
MEASURES = {
    "nan-inf": (),
    "norm": ("norm",),
    "max-abs": ("max_abs",),
    "summary": _SUMMARY,
    "full": _SUMMARY,
}
_FIELDS = {
    **dict.fromkeys(("tensor", "kind", "arguments", "edges"), "i"),
    "reason": "h",
    "role": "b",
    "time": "d",
    "health": "b",
    **dict.fromkeys(("nan", "neg_inf", "pos_inf"), "q"),
}


def row_fields(mode: str) -> dict[str, str]:
    """The fields of a packed row, with their `struct` codes."""
    return {**_FIELDS, **dict.fromkeys(MEASURES[mode], "d")}


def ledger_name(writer: str) -> str:
    return f"tfdbg.{writer}.{LEDGER}"


def segment_name(writer: str, number: int, kind: str) -> str:
    return f"tfdbg.{writer}.{number:06}.{kind}"


class StepHealth(NamedTuple):
    """The ledger's line on a stretch of steps that were alike."""

    first: int
    last: int
    pattern: int  # A checksum of which tensors held which of NaN, -Inf and Inf; 0 if none did.
    unmeasured: bool  # The health of some tensor is unknown.
    damaged: bool  # NaN or Inf reached a result or stored state.
    skipped: bool  # A gradient scaler checked the gradients, as it does before skipping an update.
    written: bool  # The rows fitted the budget.
