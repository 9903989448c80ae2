"""`history`: how did it change over steps and loop iterations?"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import click
import numpy as np

from tfdbg_cli.analysis import selection
from tfdbg_cli.commands.arguments import TENSOR, Span, rank_option, run_option
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.row_table import fitting, places, row_table
from tfdbg_cli.commands.row_text import health_of, link_to, place_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.choice import Choice
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.table import Health
from tfdbg_cli.text import phrases
from tfdbg_cli.text.document import Document, Lazy, Stack
from tfdbg_cli.text.rich import RichLine, RichTextLines
from tfdbg_cli.text.sparkline import sparkline
from tfdbg_cli.text.width import width_of

# The first of these groups that the dump holds makes the columns.
_COLUMNS = (("min", "max", "mean", "std"), ("norm", "max_abs"), ("negative", "zero", "positive"))
_STATISTICS = tuple(field for group in _COLUMNS for field in group)
_PLOTTED = ("max_abs", "norm", "mean", "max", "min", "zero")  # The first that it holds.
_MOST_PLOTS = 8
_NARROWEST_PLOT = 10
_MARK = "<- first bad"


@command("history", "hi")
@click.argument("tensor", type=TENSOR)
@click.option("--step", type=Span(), help="Only these steps, such as 10:20.")
@click.option("-i", "--iteration", type=Span(), help="Only these loop iterations.")
@run_option
@rank_option
def history(session: Session, tensor: str, **chosen: Any) -> Result:
    """Show a tensor over time, and where it first went bad.

    It has a line for every step and loop iteration. TENSOR is a name, the @ID of one of its rows,
    or a TensorList that a while loop filled with its values.
    """
    dump = session.dump
    rows = dump.find(tensor, run=chosen["run"], rank=chosen["rank"])
    if tensor.startswith("@"):
        part, tensor = rows[0].part, rows[0].name
        rows = dump.find(tensor)
        rows = rows[
            (rows.part_numbers() == part.number)
            & selection.having(rows, "name", lambda name: name == tensor)
        ]
    if len(elements := _elements(dump, rows)):
        rows, tensor = elements, f"{elements[0].name}, collected in {tensor}"
    return History(tensor, Choice(**chosen).some_of(rows, tensor), dump.has_several_runs)


def _elements(dump: Dump, lists: Rows) -> Rows:
    """What these rows hold, if all of them are a loop's finished lists."""
    found = [np.empty(0, np.int64)] * len(dump.parts)
    for part, _, rows in lists.by_part():
        collected, table = dict(part.graph.list_elements), part.table
        tensors = set(table["tensor"][rows].tolist())
        if not tensors <= collected.keys():
            return lists[:0]
        is_element = np.isin(table["tensor"], [collected[tensor] for tensor in tensors])
        found[part.number] = np.flatnonzero(
            is_element & np.isin(table["step"], table["step"][rows])
        )
    return Rows.of(dump.parts, found)


class History(Result):
    """A name may cover several series: one for each writer and each output of an op."""

    def __init__(self, name: str, rows: Rows, has_runs: bool) -> None:
        rows.measure(*_STATISTICS)
        self.name, self.rows, self._has_runs = name, rows, has_runs
        self._health = rows.column("health")
        codes, names = rows.labels("name")
        self._has_names = len(names) > 1
        keys = rows.part_numbers().astype(np.int64) * len(names) + codes
        order = np.argsort(keys, kind="stable")
        self._series = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
        bad = (own[self._health[own] == Health.BAD] for own in self._series)
        self._onsets = [int(own[0]) for own in bad if len(own)]
        self.first_bad = min(self._onsets, key=self._when, default=None)

    def _when(self, at: int) -> tuple[int, int, int]:
        """Workers run side by side, so their rows are compared by step."""
        row = self.rows[at]
        return row.step or 0, row.iteration, at

    def json(self) -> Json:
        from tfdbg_cli.commands.json_output import row_list

        first_bad = None if self.first_bad is None else self.rows[self.first_bad].record()
        rows = row_list(self.rows, *_STATISTICS)
        return {"name": self.name, "first_bad": first_bad, "rows": rows}

    def document(self, display: Display) -> Document:
        statistics = next(filter(None, map(self._held, _COLUMNS)), [])
        names = ["name"] if self._has_names else []
        columns = ["id", *places(self.rows), *names, *statistics, "health"]
        columns = fitting(self.rows, columns, display, spare=statistics[:0:-1])
        table = row_table(self.rows, columns, display)
        title = RichLine(self.name, "bold") + f": {phrases.plural(len(self.rows), 'value')}, "
        head = text_of([title + self._outcome(), *self._plots(display.width), ""])
        return Stack(head, Lazy(table.num_lines(), partial(self._marked, table)))

    def _held(self, fields: tuple[str, ...]) -> list[str]:
        return [field for field in fields if not np.isnan(self.rows.numbers(field)).all()]

    def _marked(self, table: Document, begin: int, end: int) -> RichTextLines:
        window = table.slice(begin, end)
        for line in (onset + 1 - begin for onset in self._onsets if begin <= onset + 1 < end):
            start = len(window.lines[line]) + 2
            window.lines[line] += f"  {_MARK}"
            window.font_attr_segs.setdefault(line, []).append((start, start + len(_MARK), "bad"))
        return window

    def _outcome(self) -> RichLine:
        if self.first_bad is not None:
            row = self.rows[self.first_bad]
            place = place_of(row, with_run=self._has_runs) or row.name
            link = link_to(row, place)
            return "first bad at " + link + ": " + health_of(row)
        if unknown := np.count_nonzero(self._health == Health.UNKNOWN):
            return RichLine(f"{unknown:,} of unknown health", "unknown")
        return RichLine("all finite", "ok")

    def _plots(self, width: int) -> Iterator[RichLine]:
        field = next(iter(self._held(_PLOTTED)), None)
        values = self._levels(field)
        # If there are too many, those that went bad.
        series = sorted(self._series, key=lambda own: not np.isinf(values[own]).any())
        series = self._series if len(series) <= _MOST_PLOTS else series[:_MOST_PLOTS]
        labels = [f"{self._series_name(own)} {field or 'health'}".lstrip() for own in series]
        for own, label in zip(series, labels, strict=True):
            label += " " * (max(map(width_of, labels)) + 2 - width_of(label))
            drawn = values[own][np.isfinite(values[own])]
            span = f"  {drawn.min():.4g} to {drawn.max():.4g}" if field and len(drawn) else ""
            room = max(width - width_of(label) - len(span) - 1, _NARROWEST_PLOT)
            yield RichLine(label, "dim") + sparkline(values[own], room) + span
        if omitted := len(self._series) - len(series):
            yield RichLine(f"and {omitted:,} more; --run, --rank or a slot picks one", "dim")

    def _levels(self, field: str | None) -> Array:
        """What to draw: Inf where the tensor is bad, and NaN where nothing is known."""
        is_fine = self._health == Health.OK
        values = self.rows.numbers(field) if field else np.where(is_fine, 0.0, np.nan)
        values[is_fine & (self.rows.column("size") == 0)] = 0
        values[self._health == Health.BAD] = np.inf
        return values

    def _series_name(self, own: Array) -> str:
        row, has_parts = self.rows[int(own[0])], len(set(self.rows.part_numbers().tolist())) > 1
        rank = "" if row.rank is None else f"rank {row.rank}"
        words = [row.part.label, rank] if has_parts else []
        if self._has_names:
            words.append(row.name)
        return " ".join(filter(None, words))
