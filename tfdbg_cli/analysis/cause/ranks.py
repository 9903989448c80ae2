"""The ranks of one job as one diagnosis: each finding once, on the rank where it was born."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from tfdbg_cli.analysis.cause.findings import GRADES, Diagnosis, Graded
from tfdbg_cli.analysis.exchanges import Job
from tfdbg_cli.analysis.op_kinds import is_received
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.ranks import ranks_phrase


def pooled(job: Job, own: Mapping[Part, Diagnosis], *, is_whole: bool = True) -> Diagnosis:
    """`own` has what each rank shows by itself. Unless `is_whole`, that is about one row only."""
    diagnosis = Diagnosis("unknown")
    found = [
        Graded(grade, replace(finding, ranks=[part.rank]))
        for part, one in own.items()
        if part.rank is not None
        for grade, name in enumerate(GRADES)
        for finding in getattr(one, name)
    ]
    births = [one for one in found if not is_received(one.finding.row.op_type or "")]
    if arrivals := [one for one in found if is_received(one.finding.row.op_type or "")]:
        from tfdbg_cli.analysis.cause.crossings import Crossings

        births += Crossings(job, own if is_whole else {}).births(arrivals)
    for grade, finding in _merged(births):
        getattr(diagnosis, GRADES[grade]).append(finding)
    if is_whole and (missing := job.missing):
        verb = "are" if missing[1:] else "is"
        gap = f"{ranks_phrase(missing)} of {job.size:,} {verb} missing from the dump"
        diagnosis.blind_spots.append(gap)
    diagnosis.blind_spots += _said_once(job, {p: one.blind_spots for p, one in own.items()})
    diagnosis.notes = _said_once(job, {part: one.notes for part, one in own.items()})
    unread = (variable for one in own.values() for variable in one.unread_variables)
    diagnosis.unread_variables = list(dict.fromkeys(unread))
    return diagnosis


def _merged(found: Iterable[Graded]) -> list[Graded]:
    """One op is one finding on however many ranks, at its gravest and in its earliest step."""
    by_op = defaultdict[Hashable, list[Graded]](list)
    for one in found:
        by_op[one.finding.row.name, one.finding.source].append(one)
    merged = []
    for alike in by_op.values():
        grade = max(one.grade for one in alike)
        gravest = [one.finding for one in alike if one.grade == grade]
        lead = min(gravest, key=lambda finding: finding.row.step or 0)
        ranks = {rank for finding in gravest for rank in finding.ranks}
        reached = {rank for one in alike for rank in one.finding.reached} - ranks
        merged.append(Graded(grade, replace(lead, ranks=sorted(ranks), reached=sorted(reached))))
    return merged


def _said_once(job: Job, remarks: Mapping[Part, list[str]]) -> list[str]:
    speakers = defaultdict[str, list[int]](list)
    for part, texts in remarks.items():
        for text in texts:
            speakers[text].append(part.rank or 0)
    return [
        text if len(ranks) == len(job.parts) else f"on {ranks_phrase(ranks)}, {text}"
        for text, ranks in speakers.items()
    ]
