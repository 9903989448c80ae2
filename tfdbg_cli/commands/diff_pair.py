"""One pair of a comparison, with the elements that differ."""

from __future__ import annotations

from dataclasses import asdict
from functools import cached_property

import numpy as np

from tfdbg_cli.analysis.diff.causes import LETTERS
from tfdbg_cli.analysis.diff.comparison import Comparison
from tfdbg_cli.analysis.diff.gaps import Basis
from tfdbg_cli.analysis.diff.locating import Overlay, Tally, can_overlay
from tfdbg_cli.analysis.diff.matching import Standing
from tfdbg_cli.analysis.elements import position_in
from tfdbg_cli.commands.arguments import Reference
from tfdbg_cli.commands.diff import Compared
from tfdbg_cli.commands.diff_tables import cosine_text, error_text, figure, measures_of
from tfdbg_cli.commands.json_output import LazyList, elements
from tfdbg_cli.commands.result import Display, Json, text_of
from tfdbg_cli.commands.row_table import cell_texts, places
from tfdbg_cli.commands.verdicts import EXIT_CODES, badge
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.text.document import Document, Stack
from tfdbg_cli.text.phrases import index_text, number_text, plural
from tfdbg_cli.text.rich import Line, RichLine
from tfdbg_cli.text.table import Table
from tfdbg_cli.text.tensor import TensorText

_VERDICTS = {Standing.EQUAL: "same", Standing.CLOSE: "same", Standing.DIFFERENT: "different"}
_MEASURES = ("min", "max", "mean", "std", "norm")
_STATISTICS = (*_MEASURES, "negative", "zero", "positive")
_MOST_LISTED, _MOST_IN_FULL = 8, 100_000


def pair_of(comparison: Comparison, rows: Rows) -> int:
    """Of several executions, the first that differs; failing that, the one that agrees least."""
    pairs = np.flatnonzero(np.isin(comparison.a.positions, rows.positions))
    if not len(pairs):
        raise UserError(f"{rows[0].name} has no partner in {comparison.dumps[1].path}")
    standings = comparison.standings[pairs]
    for standing in (Standing.DIFFERENT, Standing.SWAMPED, Standing.UNKNOWN):
        if standing in standings:
            return int(pairs[np.argmax(standings == standing)])
    return int(pairs[np.argmax(comparison.errors[pairs])])


def measures_line(comparison: Comparison, pair: int) -> str:
    gap = comparison.gaps[pair]
    if gap["reshaped"]:
        return "the shapes differ"
    line = f"relative error {error_text(comparison, pair)}"
    if gap["basis"] == Basis.VALUES:
        return f"{line}, max abs {figure(gap['largest'])}, cosine {cosine_text(gap['cosine'])}"
    if gap["basis"] <= Basis.COUNTS:
        return "the dumps do not both hold its values or statistics"
    return f"{line}, from statistics only: the values are not in both dumps"


def facts_table(comparison: Comparison, pair: int, *, with_statistics: bool) -> Table:
    """What each dump holds of the pair, side by side."""
    rows = [each[pair : pair + 1] for each in (comparison.a, comparison.b)]
    where = dict.fromkeys(name for each in rows for name in places(each))
    names = ("name", "op_type", "module", *where, "dtype", "shape", "health")
    table: list[list[Line]] = []
    for name in (*names, *_STATISTICS) if with_statistics else names:
        if name == "health" or any(each.values(name) != [None] for each in rows):
            cells = [_fact_text(each, name) for each in rows]
            table.append([RichLine(name.replace("_", " "), "dim"), *cells])
    return Table.of(["", *LETTERS], table)


def _fact_text(row: Rows, name: str) -> str:
    """With more digits than a listing has, since the two sides may be close."""
    value = row.values(name)[0] if name in _MEASURES else None
    return f"{value:.7g}" if value else cell_texts(row, name)[0]


class PairReport(Compared):
    pair: int

    def __init__(
        self, comparison: Comparison, pair: int, reference: Reference, show_all: bool
    ) -> None:
        self.comparison, self.pair, self._show_all = comparison, pair, show_all
        self._verdict = _VERDICTS.get(comparison.standings[pair], "unknown")
        self.exit_code = EXIT_CODES[self._verdict]
        self._label = comparison.a[pair].name + reference.slices
        self._overlay: Overlay | None = None
        if can_overlay(comparison, pair):
            whole = Overlay.of(comparison, pair)
            self._overlay = whole._replace(a=reference.apply(whole.a), b=reference.apply(whole.b))

    @cached_property
    def _tally(self) -> Tally:
        assert self._overlay is not None
        return self._overlay.tally(_MOST_IN_FULL if self._show_all else _MOST_LISTED)

    def json(self) -> Json:
        own, theirs = self.comparison.a[self.pair], self.comparison.b[self.pair]
        data: Json = own.record() | {"verdict": self._verdict, "other": theirs.record()}
        data |= measures_of(self.comparison, self.pair)
        if not (overlay := self._overlay):
            data["other"]["summary"] = asdict(theirs.summary())
            return data | {"summary": asdict(own.summary()), "differing": None, "elements": None}

        def element(position: int) -> Json:
            a, b = (elements(view.stretch(position, position + 1))[0] for view in overlay[:2])
            return {"index": position_in(overlay.a.shape, position), "a": a, "b": b}

        total, first, worst = self._tally
        return data | {
            "differing": total,
            "elements": LazyList(len(first), lambda i, j: list(map(element, first[i:j]))),
            "worst": None if worst is None else element(worst),
        }

    def document(self, display: Display) -> Document:
        comparison, pair, overlay = self.comparison, self.pair, self._overlay
        head = [badge(self._verdict) + "  " + measures_line(comparison, pair)]
        if comparison.first and comparison.first_pair == pair:
            head.append(RichLine(f"The runs part here: {comparison.first.reason}."))
        facts = facts_table(comparison, pair, with_statistics=not overlay)
        documents: list[Document] = [text_of([*head, ""]), facts]
        if overlay:
            documents += self._located(overlay)
            marks = [(lambda _, at: overlay.differs_at(at), "bad")] if display.is_styled else []
            for letter, view in zip(LETTERS, overlay[:2], strict=True):
                values = TensorText(
                    view, show_all=self._show_all, width=display.width, styles=marks
                )
                documents += [text_of(["", RichLine(f"In {letter}:", "bold")]), values]
        return Stack(*documents)

    def _located(self, overlay: Overlay) -> list[Document]:
        total, first, worst = self._tally
        count = f"{number_text(total)} of {plural(overlay.a.size, 'element')} of {self._label}"
        rtol, atol = overlay.bounds
        by = f" by more than {figure(atol)} + {figure(rtol)} * |B|" if rtol or atol else ""
        title = text_of(["", f"{count} {'differs' if total == 1 else 'differ'}{by}"])
        if worst is None:
            return [title]
        rows = [
            [
                index_text(position_in(overlay.a.shape, position)),
                *(str(view.stretch(position, position + 1)[0]) for view in overlay[:2]),
                "the furthest apart" if position == worst and total > 1 else "",
            ]
            for position in dict.fromkeys([*first[:_MOST_LISTED], worst])
        ]
        return [title, Table.of(["Index", ">A", ">B", ""], rows)]
