"""Marks a diagnosis against what was planted."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tfdbg_cli import open_dump
from tfdbg_cli.analysis.cause import Diagnosis, Finding, diagnose

STEPS = 3  # Of each program.

RIGHT, UNDETERMINED, WRONG = "right", "undetermined", "wrong"
MISNUMBERED = "right op, other step"  # The dump has no step numbers, and they were misjudged.
CLEARED, NOT_CLEARED, FALSE_ALARM = "cleared", "not cleared", "false alarm"
MARKS = (RIGHT, MISNUMBERED, UNDETERMINED, WRONG, CLEARED, NOT_CLEARED, FALSE_ALARM)
FAILURES = (WRONG, FALSE_ALARM)


class Planted(NamedTuple):
    fault: str
    op_type: str
    line: int
    step: int | None

    def is_named_by(self, finding: Finding) -> bool:
        row, source = finding.row, finding.source
        if self.step not in (None, row.step):
            return False
        if self.fault == "bad_data" and re.search(r"_arg_data|batch_4", row.name):
            return True  # The data itself, where TensorFlow records it.
        if source:
            is_there = (Path(source.file).name, source.line) == ("layers.py", self.line)
        else:
            is_there = bool(re.search(r"(^|/)planted(_\d+|_grad/\w+)?:0", row.name))
        return is_there and row.op_type in (self.op_type, f"_Mkl{self.op_type}")


@dataclass
class Truth:
    planted: Planted | None
    is_damaged: bool  # Whether a loss or a variable was ever non-finite.


def mark(folder: Path) -> str:
    facts = json.loads((folder / "truth.json").read_text())
    planted = facts["planted"] and Planted(*facts["planted"])
    dump = open_dump(folder / "dump", cache=False)
    marker, diagnosis = _mark_damaged if facts["is_damaged"] else _mark_sound, diagnose(dump)
    given = marker(diagnosis, planted)
    if given == WRONG and dump.step_count != STEPS:
        return MISNUMBERED if marker(diagnosis, planted._replace(step=None)) == RIGHT else WRONG
    return given


def _mark_damaged(diagnosis: Diagnosis, planted: Planted) -> str:
    if diagnosis.verdict == "unknown":
        return UNDETERMINED
    others = [cause for cause in diagnosis.causes if not planted.is_named_by(cause)]
    if len(others) == len(diagnosis.causes) or any(cause.is_certain for cause in others):
        return WRONG
    return UNDETERMINED if others else RIGHT


def _mark_sound(diagnosis: Diagnosis, planted: Planted | None) -> str:
    """A planted fault that something hid deserves its warning. Nothing else deserves one."""
    warnings = [w for w in diagnosis.warnings if not (planted and planted.is_named_by(w))]
    if diagnosis.causes or warnings:
        return FALSE_ALARM
    return CLEARED if diagnosis.verdict == "healthy" else NOT_CLEARED
