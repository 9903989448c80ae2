"""The diagnosis of a whole dump, or of one row."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tfdbg_cli.analysis.cause.findings import Diagnosis, Finding, UnreadVariable
from tfdbg_cli.analysis.cause.trends import trend_warnings
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.table import Health

if TYPE_CHECKING:
    from tfdbg_cli.analysis.cause.verdicts import Court, Judgement


class _Findings(NamedTuple):
    harmless: list[Finding]
    warnings: list[Finding]
    causes: list[Finding]
    is_complete: bool = True


def diagnose(dump: Dump) -> Diagnosis:
    diagnosis = _tally(dump)
    for part in dump.parts:
        found = part.derived(_findings)
        diagnosis.causes += found.causes
        diagnosis.warnings += found.warnings
        diagnosis.harmless += found.harmless
        if not found.is_complete:
            diagnosis.notes.append("steps long after the first fault were not searched for others")
        part.derived(_sight if not found.causes else _losses).enter_into(diagnosis)
    if any(part.rank is not None for part in dump.parts):  # Workers share their steps.
        diagnosis.causes.sort(key=lambda finding: finding.row.step or 0)
    if diagnosis.causes:
        diagnosis.verdict, diagnosis.unread_variables = "fault", []
    elif not diagnosis.blind_spots:
        diagnosis.verdict = "healthy"
    return diagnosis


def diagnose_row(dump: Dump, row: Row) -> Diagnosis:
    """Where the NaN and Inf of one row were born, each judged as in the whole dump's diagnosis."""
    from tfdbg_cli.analysis.cause.verdicts import Court

    diagnosis = _tally(dump)
    if row.health is None:
        diagnosis.blind_spots.append(
            f"the health of {row.name} was not recorded. {row.reason or ''}"
        )
    elif row.health == "bad":
        court = row.part.derived(Court)
        found = _write_up(court, court.judge_origins_of(row.index))
        diagnosis.harmless, diagnosis.warnings, diagnosis.causes = found[:3]
        for finding in (*found.harmless, *found.warnings, *found.causes):
            finding.steps = 1  # Only this row's past was traced.
    if row.health is not None:
        diagnosis.verdict = "fault" if diagnosis.causes else "healthy"
    return diagnosis


def _tally(dump: Dump) -> Diagnosis:
    measured = 0
    for part in dump.parts:
        part.measure()
        is_known = (part.table["health"] != Health.UNKNOWN) & (part.table["hidden"] == 0)
        measured += int(np.count_nonzero(is_known))
    advice = list(dict.fromkeys(line for part in dump.parts for line in part.advice))
    return Diagnosis("unknown", tensors=len(dump), measured=measured, advice=advice)


def _findings(part: Part) -> _Findings:
    found = _Findings([], [], [])
    if (part.table["health"] == Health.BAD).any():
        from tfdbg_cli.analysis.cause.verdicts import Court

        court = part.derived(Court)
        found = _write_up(court, court.judgements)._replace(is_complete=court.is_complete)
    if not found.causes:  # After a fault, growth is part of its finding.
        found.warnings.extend(trend_warnings(part))
    return found


def _write_up(court: Court, judgements: list[Judgement]) -> _Findings:
    from tfdbg_cli.analysis.cause.write_up import WriteUp

    harmless, warnings, causes = WriteUp(court.case).findings(judgements).values()
    return _Findings(harmless, warnings, causes)


class _Sight(NamedTuple):
    blind_spots: list[str]
    notes: list[str]
    unread_variables: list[UnreadVariable]

    def enter_into(self, diagnosis: Diagnosis) -> None:
        diagnosis.blind_spots += self.blind_spots
        diagnosis.notes += self.notes
        diagnosis.unread_variables += self.unread_variables


def _losses(part: Part) -> _Sight:
    return _Sight([f"records were lost: {p}" for p in part.problems if p.loses_tensors], [], [])


def _sight(part: Part) -> _Sight:
    from tfdbg_cli.analysis.cause.coverage import Coverage
    from tfdbg_cli.analysis.cause.unread import unread_variables

    coverage = Coverage(part)
    blind_spots = [*_losses(part).blind_spots, *coverage.blind_spots()]
    if blind_spots:
        return _Sight(blind_spots, [], [])
    return _Sight([], list(coverage.notes()), unread_variables(part))
