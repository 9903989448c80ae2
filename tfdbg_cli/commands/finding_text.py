"""One finding as lines of text, each with a title in the margin."""

from __future__ import annotations

from typing import NamedTuple

from tfdbg_cli.analysis.cause import Finding
from tfdbg_cli.analysis.cause.findings import Operand, Related
from tfdbg_cli.commands.frames import frame_line, frame_link
from tfdbg_cli.commands.row_text import health_of, link_to, place_of
from tfdbg_cli.model.ranks import ranks_phrase
from tfdbg_cli.model.source import Frame
from tfdbg_cli.text import phrases
from tfdbg_cli.text.captions import beside_margin, captioned, flowed
from tfdbg_cli.text.rich import Line, RichLine

_STYLES = {"cause": "bad", "warning": "warning", "harmless": "bold"}


class Detail(NamedTuple):
    """The most that is shown of each list in a finding."""

    inputs: int
    related: int
    chain: int


class Writer:
    def __init__(self, width: int, has_runs: bool) -> None:
        self._width, self._has_runs = beside_margin(width), has_runs

    def prose(self, title: str, text: str | None, style: str = "dim") -> list[RichLine]:
        return captioned(title, flowed((text or "").split(), self._width), style)

    def in_brief(self, severity: str, finding: Finding) -> list[RichLine]:
        source = frame_link(finding.source) if finding.source else ""
        told = "; ".join(filter(None, (finding.reason, _spread(finding))))
        return self._heading(severity, finding, source) + self.prose("", told)

    def in_full(self, severity: str, finding: Finding, detail: Detail) -> list[RichLine]:
        inputs = [self._input(operand) for operand in finding.operands[: detail.inputs]]
        related = [self._related(related) for related in finding.related[: detail.related]]
        return [
            *self._heading(severity, finding, ""),
            *captioned("  source", self._source(finding, finding.source)),
            *captioned("  library", self._source(finding, finding.library_source)),
            *self.prose("  module", finding.row.module),
            *self.prose("  reason", finding.reason),
            *self.prose("  ranks", _spread(finding)),
            *captioned("  first at", _first_element(finding)),
            *captioned("  inputs", [line for lines in inputs for line in lines]),
            *captioned("  see also", [line for lines in related for line in lines]),
            *captioned("  chain", self._chain(finding, detail.chain)),
            *self.prose("  remedy", finding.remedy),
        ]

    def _heading(self, severity: str, finding: Finding, source: Line) -> list[RichLine]:
        row = finding.row
        place = place_of(row, with_run=self._has_runs)
        place += f" (in {finding.steps:,} steps)" if finding.steps > 1 else ""
        pieces = (link_to(row), health_of(row), row.op_type or "", place, source)
        return captioned(
            severity.capitalize(), flowed(pieces, self._width, "  "), _STYLES[severity]
        )

    def _source(self, finding: Finding, frame: Frame | None) -> list[RichLine]:
        if frame is None:
            return []
        line = frame_line(finding.row.part, frame)
        if len(line) > self._width > len(str(frame)) + len("  ..."):
            line.text = line.text[: self._width - len("...")] + "..."
        return [line]

    def _input(self, operand: Operand) -> list[RichLine]:
        if operand.row is None:
            return flowed((operand.name, RichLine("not recorded", "unknown")), self._width, "  ")
        there = "" if operand.value is None else f"= {operand.value!s} there"
        return flowed((link_to(operand.row), health_of(operand.row), there), self._width, "  ")

    def _related(self, related: Related) -> list[RichLine]:
        role, row = related
        source = "at " + frame_link(row.source) if row.source else ""
        return flowed((f"{role}:", link_to(row), f"({row.op_type})", source), self._width)

    def _chain(self, finding: Finding, longest: int) -> list[RichLine]:
        """Its two ends say the most."""
        rows, start = finding.chain, (longest + 1) // 2
        if (skipped := len(rows) - longest) > 1:
            rows = rows[:start] + rows[start + skipped :]
        links = [
            link_to(row)
            + ("" if row.rank == before.rank else RichLine(f" on rank {row.rank}", "dim"))
            for before, row in zip(rows[:1] + rows, rows, strict=False)
        ]
        if skipped > 1:
            links.insert(start, RichLine(f"({skipped:,} more)", "dim"))
        if finding.damage and finding.row.op_type:  # A bare array leads nowhere.
            links.append(RichLine(finding.damage))
        if len(links) < 2:
            return []
        doubt = (
            RichLine("(some links are inferred)", "unknown") if finding.has_inferred_links else ""
        )
        return flowed((links[0], *("> " + link for link in links[1:]), doubt), self._width)


def _spread(finding: Finding) -> str:
    others = [rank for rank in finding.ranks if rank != finding.row.rank]
    clauses = [f"the same happens on {ranks_phrase(others)}"] if others else []
    if finding.reached:
        clauses.append(f"collectives carried it to {ranks_phrase(finding.reached)}")
    return "; ".join(clauses)


def _first_element(finding: Finding) -> list[RichLine]:
    row = finding.row
    if not finding.index:
        return []
    whole = " ".join(filter(None, (row.dtype, phrases.shape_text(row.shape))))
    return [link_to(row, phrases.index_text(finding.index)) + f" of {whole}"]
