"""The diagnosis of a whole dump, or of one row. Each half is imported only if it is needed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tfdbg_cli.analysis.cause.findings import MOST_FINDINGS, Diagnosis
from tfdbg_cli.analysis.cause.trends import trend_warnings
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.growing import growing
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.sharing import derive_each
from tfdbg_cli.model.table import Health

if TYPE_CHECKING:
    from tfdbg_cli.analysis.cause.court import Court, Judgement

_LISTS = ("causes", "warnings", "harmless", "blind_spots", "notes", "unread_variables")


def diagnose(dump: Dump) -> Diagnosis:
    # This is asked first, or a writer would seem to fall silent while the dump is measured.
    overdue = [problem for part in growing(dump.parts) for problem in part.overdue]
    diagnosis = _tally(dump)
    for own in _by_job(dump, derive_each(dump.parts, _diagnose_part)):
        _add(own, diagnosis)
    diagnosis.blind_spots += _losses(overdue)
    diagnosis.is_so_far = bool(growing(dump.parts))
    if any(part.rank is not None for part in dump.parts):  # Workers share their steps.
        diagnosis.causes.sort(key=lambda finding: finding.row.step or 0)
    if not (diagnosis.tensors or diagnosis.blind_spots):
        diagnosis.blind_spots.append("no tensor was recorded")
    if diagnosis.causes:
        diagnosis.verdict, diagnosis.unread_variables = "fault", []
    elif not diagnosis.blind_spots:
        diagnosis.verdict = "healthy"
    return diagnosis


def diagnose_row(dump: Dump, row: Row) -> Diagnosis:
    """Where the NaN and Inf of one row were born, each judged as in the whole dump's diagnosis."""
    from tfdbg_cli.analysis.cause.court import Court

    diagnosis = _tally(dump)
    if row.health is None:
        gap = f"the health of {row.name} was not recorded. {row.reason or ''}"
        diagnosis.blind_spots.append(gap.strip())
        return diagnosis
    if row.health == "bad":
        court = row.part.derived(Court)
        own = Diagnosis("unknown")
        _write_up(court, court.judge_origins_of(row.index), own)
        _add(_by_job(dump, {row.part: own}, is_whole=False)[0], diagnosis)
        for finding in (*diagnosis.causes, *diagnosis.warnings, *diagnosis.harmless):
            finding.steps = 1  # Only this row's past was traced.
    diagnosis.verdict = "fault" if diagnosis.causes else "healthy"
    return diagnosis


def _by_job(dump: Dump, own: dict[Part, Diagnosis], *, is_whole: bool = True) -> list[Diagnosis]:
    """The ranks of a job give one between them."""
    found = [one for part, one in own.items() if part.rank is None]
    if len(found) < len(own):
        from tfdbg_cli.analysis.cause.ranks import pooled
        from tfdbg_cli.analysis.exchanges import jobs

        shares = ((job, {p: own[p] for p in job.parts if p in own}) for job in jobs(dump.parts))
        found += [pooled(job, share, is_whole=is_whole) for job, share in shares if share]
    return found


def _add(own: Diagnosis, total: Diagnosis) -> None:
    for name in _LISTS:
        getattr(total, name).extend(getattr(own, name))


def _tally(dump: Dump) -> Diagnosis:
    measured = 0
    for part in dump.parts:
        part.measure()
        is_known = (part.table["health"] != Health.UNKNOWN) & (part.table["hidden"] == 0)
        measured += int(np.count_nonzero(is_known))
    advice = list(dict.fromkeys(line for part in dump.parts for line in part.advice))
    return Diagnosis("unknown", tensors=len(dump), measured=measured, advice=advice)


def _diagnose_part(part: Part) -> Diagnosis:
    """Only its lists are filled in."""
    diagnosis = Diagnosis("unknown")
    diagnosis.blind_spots = _losses(part.problems)
    if (part.table["health"] == Health.BAD).any():
        from tfdbg_cli.analysis.cause.court import Court

        court = part.derived(Court)
        _write_up(court, court.judgements, diagnosis)
        if not court.is_complete or len(diagnosis.causes) == MOST_FINDINGS:
            gaps = diagnosis.notes if diagnosis.causes else diagnosis.blind_spots
            gaps.append("there are too many bad tensors to search them all for further causes")
    # Beside TensorFlow's own dump, `record` may leave a part that holds only remarks on it.
    is_aside = not len(part.table) and part.problems and part.entries.get("closed")
    if not (diagnosis.causes or is_aside):
        _look_for_reasons_to_doubt(part, diagnosis)
    return diagnosis


def _losses(problems: list[Problem]) -> list[str]:
    losses = (problem.message for problem in problems if problem.loses_tensors)
    return [f"records are missing: {loss}" for loss in dict.fromkeys(losses)]


def _write_up(court: Court, judgements: list[Judgement], diagnosis: Diagnosis) -> None:
    from tfdbg_cli.analysis.cause.write_up import WriteUp

    by_severity = WriteUp(court.case).findings(judgements)
    diagnosis.harmless, diagnosis.warnings, diagnosis.causes = by_severity.values()


def _look_for_reasons_to_doubt(part: Part, diagnosis: Diagnosis) -> None:
    from tfdbg_cli.analysis.cause.coverage import Coverage
    from tfdbg_cli.analysis.cause.unread import unread_variables

    coverage = Coverage(part)
    diagnosis.warnings += trend_warnings(part)
    diagnosis.blind_spots += coverage.blind_spots()
    if not diagnosis.blind_spots:
        diagnosis.notes += coverage.notes()
        diagnosis.unread_variables = unread_variables(part)
