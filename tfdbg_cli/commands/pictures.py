"""`hist` and `heatmap`: what does it look like?"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import asdict

import click
import numpy as np

from tfdbg_cli.analysis.heatmap import REDUCTIONS, Heatmap, Layout, shrink
from tfdbg_cli.analysis.histogram import Bin, even_bins, magnitude_bins
from tfdbg_cli.commands.arguments import TENSOR, Pick, Reference, pick_options
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.row_text import place_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.commands.values import Value
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.statistics import MOMENTS, SIGN_COUNTS, Summary, is_measurable
from tfdbg_cli.model.table import Stored
from tfdbg_cli.text import phrases
from tfdbg_cli.text.captions import flowed
from tfdbg_cli.text.document import Document
from tfdbg_cli.text.heatmap import FRAME, heatmap_lines
from tfdbg_cli.text.histogram import Bar, bar_lines, range_labels
from tfdbg_cli.text.rich import RichLine, linked

_MOST = click.IntRange(1, 1000)
_USUAL_ROWS, _USUAL_COLUMNS = 24, 64


@command("hist", "histogram")
@click.argument("tensor", type=TENSOR)
@click.option("-b", "--bins", type=_MOST, metavar="N", help="How many bins.")
@click.option("-l", "--log", is_flag=True, help="Bins by sign and power of ten.")
@pick_options
def hist(session: Session, tensor: str, bins: int | None, log: bool, pick: Pick) -> Result:
    """Draw a tensor's histogram, with NaN and Inf counted apart.

    TENSOR is name:slot or a row's @ID, and a slice may follow. Where the dump holds only counts of
    the elements by sign, those are drawn.
    """
    reference = Reference.parse(session.dump, tensor)
    row = pick.row(session.dump, reference.name)
    if row.stored == Stored.SUMMARY and not reference.slices and row.summary().zero is not None:
        return Signs(session.dump, row)
    return Histogram(_Subject(session.dump, row, reference), bins, log)


@command("heatmap", "hm")
@click.argument("tensor", type=TENSOR)
@click.option(
    "--by",
    type=click.Choice(REDUCTIONS),
    default=REDUCTIONS[0],
    help="What a cell shows of its finite elements; the mean by default.",
)
@click.option("--rows", type=_MOST, default=_USUAL_ROWS, metavar="N", help="At most N rows.")
@click.option(
    "--columns", type=_MOST, metavar="N", help="At most N columns; by default, what fits."
)
@pick_options
def heatmap(
    session: Session, tensor: str, by: str, rows: int, columns: int | None, pick: Pick
) -> Result:
    """Draw a tensor in shades, with every NaN and Inf visible.

    TENSOR is name:slot or a row's @ID, and a slice may follow to zoom in. The last axis runs
    across and the others run down; a vector wraps.
    """
    reference = Reference.parse(session.dump, tensor)
    row = pick.row(session.dump, reference.name)
    return Picture(_Subject(session.dump, row, reference), by, rows, columns)


class Plot(Result):
    title: list[RichLine]

    @abstractmethod
    def drawing(self, width: int) -> list[RichLine]: ...

    def document(self, display: Display) -> Document:
        return text_of([*_in_a_row(self.title, display.width), *self.drawing(display.width)])


class _Subject:
    """The value that is drawn, and what every picture says about it."""

    def __init__(self, dump: Dump, row: Row, reference: Reference) -> None:
        self.view = reference.apply(row.view())
        if not is_measurable(self.view.dtype):
            raise UserError(f"{row.name} holds no numbers to draw: its dtype is {row.dtype}")
        self.title = _title(dump, row, reference.slices, self.view.shape)
        self.is_bool = self.view.dtype.kind == "b"
        self._value = Value(self.view, row.name, row.dtype, row, not reference.slices)
        self.summary = self._value.summary(thorough=True)

    def json(self) -> Json:
        return self._value.record(self.summary) | {"summary": asdict(self.summary)}

    def notes(self) -> list[RichLine]:
        applies = {
            "It has no elements.": self.view.size == 0,
            "Complex elements count by magnitude.": self.view.dtype.kind == "c",
        }
        return [RichLine(note, "dim") for note in applies if applies[note]]

    def first_bad(self) -> list[RichLine]:
        return [
            RichLine(f"first bad at {phrases.index_text(position)}", "bad")
            for position in self._value.first_bad(self.summary)[:1]
            if position
        ]


def _title(
    dump: Dump, row: Row, slices: str, shape: tuple[int | None, ...] | None
) -> list[RichLine]:
    name = linked(row.name + slices, f"pt @{row.id}{slices}", "bold")
    kind = f"{row.dtype or phrases.UNKNOWN} {phrases.shape_text(shape)}"
    place = place_of(row, with_run=dump.has_several_runs)
    return [name, *(RichLine(text, "dim") for text in (kind, place) if text)]


def _in_a_row(items: list[RichLine], width: int) -> list[RichLine]:
    return flowed(items, width, "  ")


def _with_bad(bars: list[Bar], summary: Summary) -> list[Bar]:
    """Each infinity stands on its own side of the finite bars."""

    def bad(label: str, count: int | None) -> list[Bar]:
        return [Bar(label, count, is_bad=True)] if count else []

    return [
        *bad("-inf", summary.neg_inf),
        *bars,
        *bad("+inf", summary.pos_inf),
        *bad("nan", summary.nan),
    ]


class Histogram(Plot):
    def __init__(self, subject: _Subject, count: int | None, log: bool) -> None:
        self._subject, self.title, summary = subject, subject.title, subject.summary
        self._bins: list[Bin] = []
        if summary.min is not None and summary.max is not None:
            view = subject.view
            self._bins = (
                magnitude_bins(view, count)
                if log
                else even_bins(view, summary.min, summary.max, count)
            )

    def json(self) -> Json:
        bins = [{"low": low, "high": high, "count": count} for low, high, count in self._bins]
        return self._subject.json() | {"bins": bins}

    def drawing(self, width: int) -> list[RichLine]:
        subject, summary = self._subject, self._subject.summary
        labels = range_labels([one[:2] for one in self._bins])
        if subject.is_bool:
            labels = [{"0": "False", "1": "True"}.get(label, label) for label in labels]
        bars = [Bar(label, one.elements) for label, one in zip(labels, self._bins, strict=True)]
        bars = _with_bad(bars, summary)
        figures = [
            RichLine(name, "dim") + f" {phrases.number_text(figure)}"
            for name in MOMENTS
            if (figure := getattr(summary, name)) is not None and not subject.is_bool
        ]
        if summary.zero and not subject.is_bool:
            figures.append(RichLine("zeros", "dim") + f" {summary.zero:,}")
        chart = bar_lines(bars, width) if bars else []
        return [*chart, *_in_a_row(figures + subject.notes(), width)]


class Signs(Plot):
    """The coarsest histogram, from the counts that stand in for a value."""

    def __init__(self, dump: Dump, row: Row) -> None:
        self._row, self._summary = row, row.summary()
        self.title = _title(dump, row, "", row.shape)

    def json(self) -> Json:
        held = {"summary": asdict(self._summary), "bins": None, "reason": self._row.reason}
        return self._row.record() | held

    def drawing(self, width: int) -> list[RichLine]:
        bars = [Bar(sign, getattr(self._summary, sign) or 0) for sign in SIGN_COUNTS]
        foot = RichLine(f"No value is stored. {self._row.reason or ''}".strip(), "dim")
        return [*bar_lines(_with_bad(bars, self._summary), width), foot]


class Picture(Plot):
    def __init__(self, subject: _Subject, reduction: str, rows: int, columns: int | None) -> None:
        self._subject, self.title, self._reduction = subject, subject.title, reduction
        self._rows, self._columns = rows, columns

    def _shrink(self, columns: int) -> Heatmap:
        view = self._subject.view
        return shrink(view, Layout.fit(view.shape, self._rows, columns), self._reduction)

    def json(self) -> Json:
        data = self._subject.json() | {"by": self._reduction}
        if not self._subject.view.size:
            return data | {"cell": None, "row_starts": [], "cells": [], "bad_cells": []}
        picture = self._shrink(self._columns or _USUAL_COLUMNS)
        layout, values, bad = picture.layout, picture.values, picture.bad
        return data | {
            "cell": [layout.cell_height, layout.cell_width],
            "row_starts": list(map(layout.row_start, range(layout.rows))),
            "cells": np.where(np.isnan(values), np.array(None), values).tolist(),
            "bad_cells": [
                {"row": row, "column": column, **{name: bad[name][row, column] for name in bad}}
                for row, column in np.argwhere(np.any(list(bad.values()), axis=0)).tolist()
            ],
        }

    def drawing(self, width: int) -> list[RichLine]:
        subject = self._subject
        lines: list[RichLine] = []
        notes = subject.first_bad() + subject.notes()
        if subject.view.size:
            picture = self._shrink(self._columns or self._fitting_columns(width))
            layout = picture.layout
            labels = [_index_label(layout.row_start(row)) for row in range(layout.rows)]
            lines += heatmap_lines(picture.values, picture.bad, labels, layout.cell_width, width)
            if layout.cell_height * layout.cell_width > 1:
                height = f"{layout.cell_height:,} x " if layout.leading else ""
                patch = f"{height}{layout.cell_width:,}"
                notes.insert(0, RichLine(f"cell: {self._reduction} of {patch}", "dim"))
        return lines + _in_a_row(notes, width)

    def _fitting_columns(self, width: int) -> int:
        """A power of two, so that cells line up with the usual sizes of heads and channels."""
        view = self._subject.view
        layout = Layout.fit(view.shape, 1, 1)
        widest = _index_label(tuple(length - 1 for length in layout.leading or (view.size,)))
        room = max(width - len(widest) - FRAME, 4)
        return room if layout.leading and layout.width <= room else 1 << (room.bit_length() - 1)


def _index_label(index: tuple[int, ...]) -> str:
    return ",".join(map(str, index))
