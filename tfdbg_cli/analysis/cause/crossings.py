"""From NaN or Inf that arrived through a collective, back to the rank where it was born."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from tfdbg_cli.analysis.cause.court import Court, Judgement, Severity
from tfdbg_cli.analysis.cause.findings import Diagnosis, Finding, Graded
from tfdbg_cli.analysis.cause.reasons import Explanation
from tfdbg_cli.analysis.cause.write_up import WriteUp
from tfdbg_cli.analysis.exchanges import Contributions, Exchange, Job
from tfdbg_cli.analysis.op_kinds import MOVES, Kind, is_received, kind_of_op
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.ranks import ranks_phrase
from tfdbg_cli.model.rows import Row

_OVERFLOW = Explanation(
    "an overflow in the reduction: what each rank sent was finite",
    "Divide before reducing, or reduce in a wider type.",
)


class Crossings:
    def __init__(self, job: Job, own: Mapping[Part, Diagnosis]) -> None:
        """A birth that a rank's `own` diagnosis explains already is told as it is there."""
        self._job, self._own = job, own

    def births(self, arrivals: list[Graded]) -> Iterator[Graded]:
        """Each is as grave as the worst that came of it, on any rank."""
        alike = defaultdict[tuple[Exchange, int], list[Finding]](list)
        for grade, finding in arrivals:
            alike[Exchange.of(finding.row), grade].append(finding)
        for (_, grade), findings in alike.items():
            ranks = [rank for finding in findings for rank in finding.ranks]
            yield from self._follow(Graded(grade, replace(findings[0], ranks=ranks)))

    def _follow(self, first: Graded) -> Iterator[Graded]:
        """A pipeline hands a value through many ranks."""
        waiting, seen = [first], set[Row]()
        while waiting:
            grade, arrival = waiting.pop()
            if not is_received(arrival.row.op_type or ""):
                yield Graded(grade, arrival)
                continue
            if arrival.row in seen:
                continue
            seen.add(arrival.row)
            given = self._job.contributions(Exchange.of(arrival.row))
            sources = [
                source
                for sent in _suspects(arrival.row, given.rows)
                for source in self._sources(sent, Graded(grade, arrival))
            ]
            if onward := [source for source in sources if source.finding.row not in seen]:
                waiting += reversed(onward)
            else:
                yield _unexplained(Graded(grade, arrival), given)

    def _sources(self, sent: Row, arrived: Graded) -> Iterator[Graded]:
        """Where, on its own rank, a value that was sent got its NaN and Inf."""
        court, arrival = sent.part.derived(Court), arrived.finding
        judgements = court.judge_origins_of(sent.index)
        taints = court.case.taints[sent.index]
        masks = [
            one
            for one in judgements
            if one.origin.is_given
            and all(taint.is_mask_like for taint in taints if one.origin in taint.origins)
        ]
        if others := [one for one in judgements if one not in masks]:
            judgements = [_at_least(one, arrived) for one in others]
        elif not _is_only_kept(arrival):
            judgements = [_at_least(one, arrived) for one in masks]
        reached = [*arrival.ranks, *arrival.reached]
        for grade, findings in WriteUp(court.case).findings(judgements).items():
            for finding in findings:
                cause = self._cause_behind(finding) if others else None
                birth = cause or _joined(finding, arrival)
                birth = replace(birth, ranks=[sent.rank or 0], reached=reached)
                yield Graded(Severity.CAUSE if cause else grade, birth)

    def _cause_behind(self, traced: Finding) -> Finding | None:
        """The cause that it is, or that it follows from, as a gradient does from a bad loss."""
        own, name = self._own.get(traced.row.part), traced.row.name
        for cause in own.causes if own else ():
            if name in (cause.row.name, *(row.name for _, row in cause.related)):
                return cause
        return None


def _suspects(arrival: Row, sent: list[Row]) -> list[Row]:
    """Where NaN was sent and NaN arrived, the infinities of other ranks are beside the point."""
    bad = [row for row in sent if row.health == "bad"]
    return [row for row in bad if row.nan and arrival.nan] or bad


def _at_least(judgement: Judgement, arrived: Graded) -> Judgement:
    if judgement.severity >= arrived.grade:
        return judgement
    outcome = "" if arrived.grade == Severity.CAUSE else _outcome(arrived.finding)
    return judgement._replace(severity=Severity(arrived.grade), outcome=outcome, ending=None)


def _outcome(arrival: Finding) -> str:
    return f"on {ranks_phrase(arrival.ranks)}, {arrival.reason.rpartition('; ')[2]}"


def _is_only_kept(arrival: Finding) -> bool:
    """As a mask is when it is among the buffers that are broadcast."""
    kinds = {kind_of_op(row.op_type or "") for row in arrival.chain}
    return not arrival.row.nan and kinds <= MOVES | {Kind.CAST}


def _joined(birth: Finding, arrival: Finding) -> Finding:
    return replace(
        birth,
        chain=birth.chain + arrival.chain,
        damage=arrival.damage,
        is_stored=arrival.is_stored,
        has_inferred_links=birth.has_inferred_links or arrival.has_inferred_links,
        steps=arrival.steps,
    )


def _unexplained(arrived: Graded, given: Contributions) -> Graded:
    """No rank is known to have sent it."""
    grade, arrival = arrived
    unseen = sorted(given.missing + given.silent)
    if given.rows and not unseen and kind_of_op(arrival.row.op_type or "") is Kind.ADD:
        if grade == Severity.CAUSE:
            arrival = replace(arrival, reason=_OVERFLOW.reason, remedy=_OVERFLOW.remedy)
        return Graded(grade, arrival)
    if grade == Severity.CAUSE and _is_only_kept(arrival) and arrival.is_stored:
        grade = Severity.WARNING
    reason, remedy = _blame_elsewhere(given)
    if grade == arrived.grade != Severity.CAUSE:
        reason, remedy = f"{reason}; {arrival.reason.rpartition('; ')[2]}", None
    arrival = replace(arrival, reason=reason, remedy=remedy, growth_began=None)
    return Graded(grade, replace(arrival, is_certain=False, unseen_senders=unseen))


def _blame_elsewhere(given: Contributions) -> tuple[str, str | None]:
    clauses = []
    if given.missing:
        verb = "are" if given.missing[1:] else "is"
        clauses.append(f"{ranks_phrase(given.missing)}, which {verb} missing from the dump")
    if given.silent:
        clauses.append(f"{ranks_phrase(given.silent)}, whose record of it is lost or was not made")
    if clauses:
        remedy = "Put the files of every rank in one folder, or record again with no filter."
        return f"it arrived from {', or '.join(clauses)}", remedy
    if given.rows:
        return "it arrived so, though what was sent was finite", "Wait for it before using it."
    return "it arrived from a rank that is not known", "Name the source in recv()."
