"""A comparison as text that fits one screen, and as JSON."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from tfdbg_cli.analysis.diff.causes import LETTERS, Divergence
from tfdbg_cli.analysis.diff.comparison import Comparison
from tfdbg_cli.analysis.diff.gaps import Basis
from tfdbg_cli.analysis.diff.matching import SIDES, A, B, Standing
from tfdbg_cli.commands.diff import Compared
from tfdbg_cli.commands.diff_tables import (
    error_text,
    figure,
    measures_of,
    pair_records,
    pair_table,
)
from tfdbg_cli.commands.frames import frame_json, frame_line
from tfdbg_cli.commands.json_output import LazyList
from tfdbg_cli.commands.result import Display, Json, text_of
from tfdbg_cli.commands.row_table import places, row_table
from tfdbg_cli.commands.row_text import place_of
from tfdbg_cli.commands.verdicts import EXIT_CODES, badge
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.rows import Row
from tfdbg_cli.text.captions import MARGIN, captioned, paragraph
from tfdbg_cli.text.document import Document, Stack
from tfdbg_cli.text.phrases import plural, shape_text
from tfdbg_cli.text.rich import Line, RichLine, linked
from tfdbg_cli.text.sparkline import sparkline

_BASES = {
    Basis.VALUES: "by value",
    Basis.FINGERPRINT: "by statistics and a fingerprint",
    Basis.STATISTICS: "by statistics only",
    Basis.COUNTS: "by shape and counts only",
    Basis.NOTHING: "by shape only",
}
_COARSE = 0.01  # A resolution that the verdict has to own up to.
_MOST_WORST, _MOST_NAMED, _MOST_IN_JSON = 5, 3, 100


def headline(comparison: Comparison) -> RichLine:
    """The verdict in one line."""
    line, count = badge(comparison.verdict) + "  ", int(comparison.is_compared.sum())
    if first := comparison.first:
        row = first.rows[first.side]
        place = place_of(row, with_run=comparison.dumps[first.side].has_several_runs)
        return line + (f"{place}: " if place else "") + f"{row.name}: {first.reason}"
    if comparison.verdict == "unknown":
        return line + _doubt(comparison, count)
    bases = comparison.gaps["basis"][comparison.is_compared]
    subject = plural(count, "tensor") + " compared"
    if bases.min() < Basis.VALUES:
        subject = f"the statistics of {subject}"
    if (comparison.standings[comparison.is_compared] == Standing.EQUAL).all():
        return line + f"no difference in {subject}"
    tolerance = "the tolerance" if comparison.bounds else "rounding"
    blur = f", but one of up to about {comparison.resolution:.0%} could pass for that"
    blur *= comparison.resolution >= _COARSE
    return line + f"no difference beyond {tolerance} in {subject}{blur}"


def _doubt(comparison: Comparison, compared: int) -> str:
    if not len(comparison.a):
        return "no tensor could be paired; --map renames them"
    if not compared:
        return "the dumps hold neither values nor statistics of any pair"
    agreed = f"no difference in {plural(compared, 'tensor')}"
    if comparison.has_lost_tensors or not comparison.unseen:
        return f"{agreed}, but a dump is damaged or incomplete"
    side, row, has_partner = comparison.unseen
    place = place_of(row, with_run=comparison.dumps[side].has_several_runs)
    what = f"{row.name} ({place})" if place else row.name
    why = "could not be compared" if has_partner else f"is only in {LETTERS[side]}"
    return f"{agreed}, but {what} {why}, and could hide one"


class DiffReport(Compared):
    def __init__(self, comparison: Comparison, line: str, lists_all: bool, lists_unmatched: bool):
        """`line` is the command that makes this comparison."""
        self.comparison, self.line = comparison, line
        self._lists_all, self._lists_unmatched = lists_all, lists_unmatched
        self.exit_code = EXIT_CODES[comparison.verdict]

    @cached_property
    def _worst(self) -> Array:
        """Real differences come before what rounding explains."""
        comparison = self.comparison
        is_different = comparison.standings == Standing.DIFFERENT
        pairs = np.flatnonzero((comparison.errors > 0) | is_different)
        order = np.lexsort((-np.nan_to_num(comparison.errors[pairs]), ~is_different[pairs]))
        return pairs[order[:_MOST_WORST]]

    @cached_property
    def _bases(self) -> dict[Basis, int]:
        bases = self.comparison.gaps["basis"][self.comparison.is_compared]
        return {basis: count for basis in _BASES if (count := int(np.sum(bases == basis)))}

    def json(self) -> Json:
        comparison = self.comparison
        compared, unpaired = sum(self._bases.values()), comparison.unpaired
        most = None if self._lists_unmatched else _MOST_IN_JSON
        own, theirs = (rows[:most] for rows in unpaired)

        def unmatched(begin: int, end: int) -> list[Json]:
            windows = (own[begin:end], theirs[max(begin - len(own), 0) : max(end - len(own), 0)])
            return [
                {**record, "side": letter}
                for letter, window in zip(LETTERS, windows, strict=True)
                for record in window.records("module")
            ]

        data = {
            "verdict": comparison.verdict,
            "reason": headline(comparison).text.partition("  ")[2],
            "first": comparison.first and self._finding(comparison.first),
            "compared": compared,
            "not_compared": len(comparison.a) - compared + sum(map(len, unpaired)),
            "different": int(np.sum(comparison.standings == Standing.DIFFERENT)),
            "basis": {basis.name.lower(): count for basis, count in self._bases.items()},
            "resolution": comparison.resolution,
            "only_a": len(unpaired[A]),
            "only_b": len(unpaired[B]),
            "unmatched": LazyList(len(own) + len(theirs), unmatched),
            "worst": pair_records(comparison, self._worst),
            "advice": self._advice(),
            "problems": [p._asdict() for d in dict.fromkeys(comparison.dumps) for p in d.problems],
        }
        if self._lists_all:
            every = np.arange(len(comparison.a))
            data["pairs"] = LazyList(len(every), lambda i, j: pair_records(comparison, every[i:j]))
        return data

    def _finding(self, first: Divergence) -> Json:
        def located(row: Row) -> Json:
            return row.record() | {"source": frame_json(row.source), "module": row.module}

        return located(first.rows[first.side]) | {
            "side": LETTERS[first.side],
            "cause": first.cause.value,
            "reason": first.reason,
            "other": located(first.rows[1 - first.side]),
            **measures_of(self.comparison, self.comparison.first_pair),
        }

    def document(self, display: Display) -> Document:
        comparison = self.comparison
        head: list[Line] = [headline(comparison), ""]
        if self._lists_all or self._lists_unmatched:
            documents: list[Document] = [text_of(head)]
            if self._lists_all:
                documents.append(pair_table(comparison, np.arange(len(comparison.a)), self.line))
            if self._lists_unmatched:
                documents += self._unmatched(display)
            return Stack(*documents)
        if comparison.first:
            head += [*self._first(comparison.first), ""]
        if len(self._worst):
            table = pair_table(comparison, self._worst, self.line)
            worst = table.slice(0, table.num_lines())
            head += [*self._growth(display), ""]
            return Stack(text_of(head), worst, text_of(["", *self._sight(display)]))
        return text_of([*head, *self._sight(display)])

    def _first(self, first: Divergence) -> list[RichLine]:
        comparison, row, pair = self.comparison, first.rows[first.side], self.comparison.first_pair
        name = linked(row.name, f"{self.line} @{first.rows[A].id}")
        lines = captioned("First", [name + f"  {row.op_type or ''}".rstrip()], "bad")
        lines += captioned("  module", [row.module] if row.module else [])
        sources: dict[str, RichLine] = {}
        for side in SIDES:
            own = first.rows[side]
            place = place_of(own, with_run=comparison.dumps[side].has_several_runs)
            facts = (own.name, own.dtype and f"{own.dtype} {shape_text(own.shape)}", place)
            lines += captioned(f"  in {LETTERS[side]}", ["  ".join(filter(None, facts))])
            if own.source:
                shown = frame_line(own.part, own.source)
                if shown.text not in sources:  # A link to the source would open A's.
                    sources[shown.text] = shown if side == A else RichLine(shown.text)
                    lines += captioned("", [sources[shown.text]])
        if np.isfinite(comparison.errors[pair]):
            limit = comparison.limits[pair]
            is_shown = not comparison.bounds and 0 < limit < comparison.errors[pair]
            allowed = f", where rounding explains up to {figure(limit)}" if is_shown else ""
            lines += captioned("  error", [f"{error_text(comparison, pair)} relative{allowed}"])
        return lines

    def _growth(self, display: Display) -> list[RichLine]:
        comparison = self.comparison
        errors = comparison.errors
        width = min(max(display.width - MARGIN, 10), len(errors))
        finite = errors[np.isfinite(errors)]
        lines = [sparkline(errors, width)]
        if comparison.first:
            at = ((comparison.first_pair + 1) * width - 1) // len(errors)
            lines.append(RichLine(" " * at + "^", "bad"))
        if len(finite):
            lines.append(
                RichLine(f"relative, along the run: at most {figure(finite.max())}", "dim")
            )
        return captioned("Error", lines, "bold")

    def _sight(self, display: Display) -> list[RichLine]:
        comparison, width = self.comparison, display.width
        counts = [f"{count:,} {_BASES[basis]}" for basis, count in self._bases.items()]
        compared = ", ".join(counts) or "nothing"
        if differing := int(np.sum(comparison.standings == Standing.DIFFERENT)):
            compared += f"; {differing:,} different"
        lines = paragraph("Compared", compared, width, "bold")
        doubts = {
            Standing.UNKNOWN: "without values or statistics in both dumps",
            Standing.SWAMPED: "in which rounding has left little but noise",
        }
        for standing, why in doubts.items():
            if count := int(np.sum(comparison.standings == standing)):
                lines += paragraph("Unseen", f"{plural(count, 'pair')} {why}", width, "unknown")
        for letter, rows in zip(LETTERS, comparison.unpaired, strict=True):
            if len(rows):
                more = f" and {len(rows) - _MOST_NAMED:,} more" if len(rows) > _MOST_NAMED else ""
                link = linked(f"{len(rows):,} only in {letter}", f"{self.line} --unmatched")
                names = ", ".join(rows[:_MOST_NAMED].values("name"))
                lines += captioned("Unmatched", [link + f": {names}{more}"], "unknown")
        for advice in self._advice():
            lines += [RichLine(), RichLine(advice)]
        return lines

    def _advice(self) -> list[str]:
        """Why each dump holds too little, which says how to record more."""
        comparison = self.comparison
        unseen = np.flatnonzero(comparison.standings == Standing.UNKNOWN)
        if comparison.verdict != "unknown" or not len(unseen):
            return []
        reasons = []
        for rows in (comparison.a[unseen], comparison.b[unseen]):
            codes = rows.column("reason")
            if len(known := codes[codes >= 0]):
                reasons.append(rows[int(np.argmax(codes == np.bincount(known).argmax()))].reason)
        return list(dict.fromkeys(filter(None, reasons)))

    def _unmatched(self, display: Display) -> list[Document]:
        documents: list[Document] = []
        for side, rows in enumerate(self.comparison.unpaired):
            path = self.comparison.dumps[side].path
            title = f"{plural(len(rows), 'tensor')} only in {LETTERS[side]}, {path}"
            gap = [""] if side == B or self._lists_all else []
            documents.append(text_of([*gap, RichLine(title, "bold")]))
            if len(rows):  # B's ids mean nothing to this session's commands, so they are no links.
                columns = [*places(rows), "op_type", "name", "dtype", "shape"]
                style = display._replace(is_styled=display.is_styled and side == A)
                documents.append(row_table(rows, columns, style))
        return documents
