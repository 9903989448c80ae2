"""A diagnosis as text that fits one screen, and as JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from tfdbg_cli.analysis.cause import Diagnosis, Finding
from tfdbg_cli.analysis.cause.findings import Operand
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.row_table import health_of, link_to, place_of
from tfdbg_cli.commands.source import frame_json, frame_line, frame_link
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.rows import Row
from tfdbg_cli.text import phrases
from tfdbg_cli.text.document import Document
from tfdbg_cli.text.rich import MenuItem, RichLine

_STYLES = {"fault": "bad", "healthy": "ok", "unknown": "unknown"}
_MOST_LISTED = {"cause": 4, "warning": 3, "harmless": 2}
_MOST_OPERANDS, _LONGEST_CHAIN, _MOST_VARIABLES = 4, 6, 3
_INDENT = 11

Lines = list[str | RichLine]


def headline(diagnosis: Diagnosis, *, with_run: bool = False) -> RichLine:
    """The verdict in one line."""
    line = RichLine(diagnosis.verdict.upper(), [_STYLES[diagnosis.verdict], "bold"]) + "  "
    if diagnosis.verdict == "unknown":
        return (
            line
            + "the dump cannot tell: "
            + diagnosis.blind_spots[0].partition(": ")[0].rstrip(". ")
        )
    if diagnosis.verdict == "healthy":
        counts = ((diagnosis.warnings, "warning"), (diagnosis.harmless, "harmless source"))
        extras = "".join(f"; {phrases.plural(len(found), noun)}" for found, noun in counts if found)
        return line + f"no NaN or Inf reached a result or a variable{extras}"
    cause = diagnosis.causes[0]
    row, place = cause.row, place_of(cause.row, with_run=with_run)
    subject = RichLine(row.op_type or row.name, MenuItem(None, f"pt @{row.id}"))
    verb = " made " if cause.is_certain and row.op_type else " has "
    line += (f"{place}: " if place else "") + subject + verb + health_of(row)
    if cause.source:
        line += " at " + frame_link(cause.source)
    return line + f": {cause.reason.partition(': ')[0].partition('; ')[0]}"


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
        diagnosis, writer = self.diagnosis, _Writer(display.width, len(self.dump.runs) > 1)
        lines: Lines = [self._headline()]
        groups = {
            "cause": diagnosis.causes,
            "warning": diagnosis.warnings,
            "harmless": diagnosis.harmless,
        }
        told = 0
        for title, findings in groups.items():
            shown = (
                findings
                if self.in_full is None or self.lists_all
                else findings[: _MOST_LISTED[title]]
            )
            for number, finding in enumerate(shown):
                is_full = self.in_full is None or (
                    told < self.in_full and (title != "harmless" or bool(self.about))
                )
                told += is_full
                lines += [""] * (is_full or not number)
                lines += (writer.in_full if is_full else writer.in_brief)(title, finding)
            if len(shown) < len(findings):
                more = f"and {len(findings) - len(shown):,} more (why -a)"
                lines.append(" " * _INDENT + RichLine(more, ["dim", MenuItem(None, "why -a")]))
        return text_of([*lines, "", *self._sight(writer)])

    def _headline(self) -> RichLine:
        row = self.about
        if row is None or self.diagnosis.verdict != "healthy":
            return headline(self.diagnosis, with_run=len(self.dump.runs) > 1)
        if row.health == "ok":
            return (
                RichLine("HEALTHY", ["ok", "bold"]) + "  " + link_to(row) + " holds no NaN or Inf"
            )
        line = RichLine("HEALTHY", ["ok", "bold"]) + "  " + link_to(row) + " has " + health_of(row)
        return line + ", but that spoils no result or variable"

    def _sight(self, writer: _Writer) -> Iterator[str | RichLine]:
        diagnosis = self.diagnosis
        yield from writer.field(
            "Seen",
            f"the health of {diagnosis.measured:,} of {phrases.plural(diagnosis.tensors, 'tensor')}",
            "bold",
        )
        for gap in (*diagnosis.blind_spots[:3], *diagnosis.notes):
            yield from writer.field("Unseen", gap, "unknown")
        if unread := [variable.name for variable in diagnosis.unread_variables]:
            shown = unread if self.in_full is None else unread[:_MOST_VARIABLES]
            more = f" and {len(unread) - len(shown):,} more" if len(shown) < len(unread) else ""
            yield from writer.field(
                "Unread",
                f"not read since last updated, so an overflow there would not show: {', '.join(shown)}{more}",
                "unknown",
            )
        if self._advice:
            yield from [
                "",
                "To record a dump that can tell:",
                *(f"  {call}" for call in self._advice),
            ]


class _Writer:
    def __init__(self, width: int, has_runs: bool) -> None:
        self._width, self._has_runs = max(width, 40), has_runs

    def field(self, title: str, text: str, style: str = "dim") -> Lines:
        lines = textwrap.wrap(
            text, self._width - _INDENT, break_long_words=False, break_on_hyphens=False
        )
        return self._titled(title, list(map(RichLine, lines)), style)

    def _titled(self, title: str, lines: list[RichLine], style: str = "dim") -> Lines:
        lead = RichLine(title, style) + " " * max(_INDENT - len(title), 1)
        return [(" " * _INDENT if number else lead) + line for number, line in enumerate(lines)]

    def _heading(self, title: str, finding: Finding, with_source: bool) -> Lines:
        row = finding.row
        more = f" and {phrases.plural(finding.steps - 1, 'more step')}" if finding.steps > 1 else ""
        line = link_to(row) + "  " + health_of(row)
        line += "".join(
            f"  {fact}"
            for fact in (row.op_type, place_of(row, with_run=self._has_runs) + more)
            if fact
        )
        if with_source and finding.source:
            line += "  " + frame_link(finding.source)
        return self._titled(
            title.capitalize(), [line], {"cause": "bad", "warning": "warning"}.get(title, "bold")
        )

    def in_brief(self, title: str, finding: Finding) -> Lines:
        return self._heading(title, finding, with_source=True) + self.field("", finding.reason)

    def in_full(self, title: str, finding: Finding) -> Lines:
        row = finding.row
        lines = self._heading(title, finding, with_source=False)
        if finding.source:
            lines += self._titled("  source", [frame_line(row.part, finding.source)])
        lines += self.field("  module", row.module or "")
        lines += self.field("  reason", finding.reason)
        if finding.index:
            link = MenuItem(None, f"pt @{row.id}")
            where = RichLine(phrases.index_text(finding.index), link)
            whole = " ".join(filter(None, (row.dtype, phrases.shape_text(row.shape))))
            lines += self._titled("  first at", [where + f" of {whole}"])
        lines += self._titled(
            "  inputs", list(map(_operand_line, finding.operands[:_MOST_OPERANDS]))
        )
        for role, other in finding.related[:_MOST_OPERANDS]:
            place = "  " + frame_link(other.source) if other.source else ""
            lines += self._titled(
                "  see also", [f"{role}: " + link_to(other) + f" ({other.op_type})" + place]
            )
        lines += self._titled("  chain", self._chain(finding))
        return lines + self.field("  remedy", finding.remedy or "")

    def _chain(self, finding: Finding) -> list[RichLine]:
        links = list(map(link_to, finding.chain[:2] + finding.chain[2:][-(_LONGEST_CHAIN - 2) :]))
        if len(finding.chain) > len(links):
            links.insert(2, RichLine(f"({len(finding.chain) - len(links)} more)", "dim"))
        links += [RichLine(finding.damage)] if finding.damage else []
        lines = links[:1] if len(links) > 1 else []
        for link in links[1:]:
            if len(lines[-1]) + len(link) + 3 > self._width - _INDENT:
                lines.append("> " + link)
            else:
                lines[-1] += " > " + link
        doubt = "some links are inferred: the dump does not record them"
        return lines + [RichLine(doubt, "unknown")] * (finding.has_inferred_links and bool(lines))


def _operand_line(operand: Operand) -> RichLine:
    if operand.row is None:
        return f"{operand.name}  " + RichLine("not recorded", "unknown")
    there = "" if operand.value is None else f"  = {operand.value!s} there"
    return link_to(operand.row) + "  " + health_of(operand.row) + there


def finding_json(finding: Finding) -> Json:
    def brief(row: Row) -> Json:
        return {name: row.field(name) for name in ("id", "name", "op_type", "step", "health")}

    inputs = [
        {**(brief(row) if row else {"name": name, "health": None}), "value": value}
        for name, row, value in finding.operands
    ]
    return finding.row.record() | {
        "source": frame_json(finding.source),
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
    }
