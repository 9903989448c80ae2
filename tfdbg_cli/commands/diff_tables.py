"""Pairs as the rows of a table, and as JSON."""

from __future__ import annotations

import math

import numpy as np

from tfdbg_cli.analysis.diff.comparison import Comparison
from tfdbg_cli.analysis.diff.gaps import Basis
from tfdbg_cli.analysis.diff.matching import Standing
from tfdbg_cli.commands.result import Json
from tfdbg_cli.commands.row_table import TITLES, cell_texts, column_width, is_numeric, places
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.text.phrases import UNKNOWN
from tfdbg_cli.text.rich import MenuItem
from tfdbg_cli.text.table import Cells, Heading, Table

STYLES = {
    Standing.UNKNOWN: "unknown",
    Standing.EQUAL: "ok",
    Standing.CLOSE: "ok",
    Standing.SWAMPED: "warning",
    Standing.DIFFERENT: "bad",
}


def standing_text(standing: int) -> str:
    return UNKNOWN if standing == Standing.UNKNOWN else Standing(standing).name.lower()


def figure(number: float) -> str:
    return UNKNOWN if math.isnan(number) else f"{number:.2g}"


def cosine_text(cosine: float) -> str:
    return UNKNOWN if math.isnan(cosine) else f"{cosine:.5f}"


def error_text(comparison: Comparison, pair: int) -> str:
    """A ~ marks an estimate, and a > the least that it can be."""
    gap = comparison.gaps[pair]
    if gap["reshaped"] or gap["not_finite"]:
        return "shape" if gap["reshaped"] else "nan/inf"
    error = comparison.errors[pair]
    marks = {Basis.FINGERPRINT: "~", Basis.STATISTICS: ">"}
    return (marks.get(gap["basis"], "") if error > 0 else "") + figure(error)


def pair_table(comparison: Comparison, pairs: Array, line: str | None) -> Table:
    """`line` is the command that a tensor's id is added to, for its link."""
    rows = comparison.a[pairs]
    where = [c for c in places(rows) if c != "step" or comparison.dumps[0].step_count > 1]
    headings = [
        *(Heading(TITLES.get(c, c), column_width(rows, c), is_numeric(c)) for c in where),
        Heading("Tensor", column_width(rows, "name")),
        *(Heading(title, 8, is_numeric=True) for title in ("max abs", "relative", "cosine")),
        Heading("", 0),
    ]

    def fetch(begin: int, end: int) -> list[Cells]:
        some = pairs[begin:end]
        own, gaps, standings = rows[begin:end], comparison.gaps[some], comparison.standings[some]
        names = own.values("name")
        remarks = [
            standing_text(standing) + (f", as {theirs}" if theirs != name else "")
            for standing, name, theirs in zip(
                standings, names, comparison.b[some].values("name"), strict=True
            )
        ]
        return [
            *(Cells(cell_texts(own, name)) for name in where),
            Cells(names, [line and MenuItem(None, f"{line} @{id}") for id in own.values("id")]),
            Cells(list(map(figure, gaps["largest"]))),
            Cells([error_text(comparison, pair) for pair in some]),
            Cells(list(map(cosine_text, gaps["cosine"]))),
            Cells(remarks, [STYLES[standing] for standing in standings]),
        ]

    return Table(headings, len(pairs), fetch)


def pair_records(comparison: Comparison, pairs: Array) -> list[Json]:
    """With no field that would have a value read again."""
    fields = ("id", "name", "op_type", "module", "dtype", "shape", "run", "rank", "step")
    own, theirs = (
        [dict(zip(fields, row, strict=True)) for row in zip(*map(rows.values, fields), strict=True)]
        for rows in (comparison.a[pairs], comparison.b[pairs])
    )
    return [
        {**a, "other": b, **measures_of(comparison, pair)}
        for a, b, pair in zip(own, theirs, pairs.tolist(), strict=True)
    ]


def measures_of(comparison: Comparison, pair: int) -> Json:
    gap = comparison.gaps[pair]
    numbers = {
        "abs_error": gap["largest"],
        "rel_error": comparison.errors[pair],
        "cosine": gap["cosine"],
        "tolerance": np.nan if comparison.bounds else comparison.limits[pair],
    }
    return {
        "standing": Standing(comparison.standings[pair]).name.lower(),
        "basis": Basis(gap["basis"]).name.lower(),
        **{name: None if np.isnan(value) else float(value) for name, value in numbers.items()},
    }
