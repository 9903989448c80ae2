"""A diagnosis as text that fits one screen, and as JSON."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tfdbg_cli.analysis.cause import Diagnosis, Finding
from tfdbg_cli.commands.finding_text import Detail, Writer
from tfdbg_cli.commands.frames import frame_json, frame_link
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.row_text import health_of, link_to, place_of
from tfdbg_cli.commands.verdicts import badge
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.names import some_of
from tfdbg_cli.model.rows import Row
from tfdbg_cli.text import phrases
from tfdbg_cli.text.captions import MARGIN, flowed
from tfdbg_cli.text.document import Document
from tfdbg_cli.text.rich import Line, RichLine, linked

SCREEN_LINES = 22  # Of 24, with the command above and the prompt below.


class _Layout(NamedTuple):
    """The most that is listed of each thing."""

    findings: dict[str, int]
    gaps: int
    detail: Detail


_ALL = sys.maxsize
_EVERYTHING = _Layout({"cause": _ALL, "warning": _ALL, "harmless": _ALL}, _ALL, Detail(8, 8, 12))
# The first of these that fits the screen is used.
_LAYOUTS = (
    _Layout({"cause": 4, "warning": 3, "harmless": 3}, 3, Detail(4, 3, 6)),
    _Layout({"cause": 3, "warning": 2, "harmless": 1}, 2, Detail(3, 2, 4)),
    _Layout({"cause": 3, "warning": 1, "harmless": 0}, 1, Detail(3, 1, 3)),
    _Layout({"cause": 2, "warning": 0, "harmless": 0}, 1, Detail(2, 1, 2)),
    _Layout({"cause": 1, "warning": 0, "harmless": 0}, 1, Detail(2, 0, 1)),
)


def headline(diagnosis: Diagnosis, *, with_run: bool = False) -> RichLine:
    """The verdict in one line."""
    return flowed(_headline_words(diagnosis, with_run), sys.maxsize)[0]


def _headline_words(diagnosis: Diagnosis, with_run: bool) -> Iterator[Line]:
    yield _badge(diagnosis)
    if diagnosis.verdict == "unknown":
        gist = diagnosis.blind_spots[0].partition(": ")[0].partition(". ")[0].rstrip(". ")
        yield from f"the dump cannot tell: {gist}".split()
    elif diagnosis.verdict == "healthy":
        counts = ((diagnosis.warnings, "warning"), (diagnosis.harmless, "harmless source"))
        extras = "".join(f"; {phrases.plural(len(found), noun)}" for found, noun in counts if found)
        start = "so far, no NaN or Inf has" if diagnosis.is_so_far else "no NaN or Inf"
        yield from f"{start} reached a result or a variable{extras}".split()
    else:
        cause = diagnosis.causes[0]
        row, place = cause.row, place_of(cause.row, with_run=with_run)
        yield place and f"{place}:"
        yield link_to(row, row.op_type)
        yield "made" if cause.is_certain and row.op_type else "has"
        yield health_of(row) + (" at " + frame_link(cause.source) if cause.source else "") + ":"
        yield from cause.gist.split()


def _badge(diagnosis: Diagnosis) -> RichLine:
    return badge(diagnosis.verdict) + " "


@dataclass
class Report(Result):
    dump: Dump
    diagnosis: Diagnosis
    in_full: int | None  # How many findings get the whole story; None for all.
    lists_all: bool = False
    about: Row | None = None

    def json(self) -> Json:
        diagnosis = self.diagnosis
        unread = [
            {**v._asdict(), "source": frame_json(v.source)} for v in diagnosis.unread_variables
        ]
        return {
            "verdict": diagnosis.verdict,
            "so_far": diagnosis.is_so_far,
            "causes": list(map(finding_json, diagnosis.causes)),
            "warnings": list(map(finding_json, diagnosis.warnings)),
            "harmless": list(map(finding_json, diagnosis.harmless)),
            "coverage": {"tensors": diagnosis.tensors, "measured": diagnosis.measured},
            "blind_spots": diagnosis.blind_spots,
            "notes": diagnosis.notes,
            "unread_variables": unread,
            "advice": self._advice,
            "problems": [problem._asdict() for problem in self.dump.problems],
        }

    @property
    def _advice(self) -> list[str]:
        return self.diagnosis.advice if self.diagnosis.blind_spots else []

    def document(self, display: Display) -> Document:
        for layout in [_EVERYTHING] if self.in_full is None or self.lists_all else _LAYOUTS:
            lines = self._lines(layout, display.width)
            if sum(math.ceil(len(line) / display.width) or 1 for line in lines) <= SCREEN_LINES:
                break
        return text_of(lines)

    def _lines(self, layout: _Layout, width: int) -> list[Line]:
        has_runs = self.dump.has_several_runs
        writer = Writer(width, has_runs)
        return [
            *flowed(self._headline_words(has_runs), width),
            *self._findings(layout, writer),
            "",
            *self._sight(layout, writer),
        ]

    def _headline_words(self, has_runs: bool) -> Iterator[Line]:
        row = self.about
        if row is None or self.diagnosis.verdict != "healthy":
            yield from _headline_words(self.diagnosis, has_runs)
        elif row.health == "ok":
            yield from (_badge(self.diagnosis), link_to(row), "holds no NaN or Inf")
        else:
            yield from (_badge(self.diagnosis), link_to(row), "has " + health_of(row) + ",")
            yield from ("but that spoils", "no result or variable")

    def _findings(self, layout: _Layout, writer: Writer) -> Iterator[Line]:
        """The gravest is always shown. Harmless values get their whole story only if asked for."""
        diagnosis, told, left_out = self.diagnosis, 0, []
        groups = (diagnosis.causes, diagnosis.warnings, diagnosis.harmless)
        for (severity, most), findings in zip(layout.findings.items(), groups, strict=True):
            shown = findings[: most if told else max(most, 1)]
            for number, finding in enumerate(shown):
                deserves_it = severity != "harmless" or self.about is not None
                is_full = self.in_full is None or (told < self.in_full and deserves_it)
                told += 1
                if is_full or not number:
                    yield ""
                if is_full:
                    yield from writer.in_full(severity, finding, layout.detail)
                else:
                    yield from writer.in_brief(severity, finding)
            if more := len(findings) - len(shown):
                noun = "harmless source" if severity == "harmless" else severity
                left_out.append(phrases.plural(more, f"more {noun}" if shown else noun))
        if left_out:
            rest = f"and {', '.join(left_out)} (why -a)"
            yield " " * MARGIN + linked(
                rest, f"why -a @{self.about.id}" if self.about else "why -a", "dim"
            )

    def _sight(self, layout: _Layout, writer: Writer) -> Iterator[Line]:
        diagnosis = self.diagnosis
        seen = (
            f"the health of {diagnosis.measured:,} of {phrases.plural(diagnosis.tensors, 'tensor')}"
        )
        yield from writer.prose("Seen", seen, "bold")
        for gap in (*diagnosis.blind_spots, *diagnosis.notes)[: layout.gaps]:
            yield from writer.prose("Unseen", gap, "unknown")
        if unread := list(dict.fromkeys(variable.name for variable in diagnosis.unread_variables)):
            names = some_of(unread, layout.gaps)
            warning = f"not read since last updated, so an overflow there would not show: {names}"
            yield from writer.prose("Unread", warning, "unknown")
        if self._advice:
            yield from ("", "To record a dump that can tell:")
            yield from (f"  {call}" for call in self._advice)


def finding_json(finding: Finding) -> Json:
    def brief(row: Row) -> Json:
        return {
            name: row.field(name) for name in ("id", "name", "op_type", "rank", "step", "health")
        }

    inputs = [
        {**(brief(row) if row else {"name": name, "health": None}), "value": value}
        for name, row, value in finding.operands
    ]
    return finding.row.record() | {
        "source": frame_json(finding.source),
        "library_source": frame_json(finding.library_source),
        "module": finding.row.module,
        "reason": finding.reason,
        "remedy": finding.remedy,
        "certain": finding.is_certain,
        "index": finding.index,
        "inputs": inputs,
        "related": [
            {**brief(row), "role": role, "source": frame_json(row.source)}
            for role, row in finding.related
        ],
        "chain": list(map(brief, finding.chain)),
        "inferred_links": finding.has_inferred_links,
        "damage": finding.damage,
        "steps": finding.steps,
        "growth_began": finding.growth_began,
        "ranks": finding.ranks,
        "reached": finding.reached,
        "unseen_senders": finding.unseen_senders,
    }
