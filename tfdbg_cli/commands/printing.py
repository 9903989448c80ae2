"""`pt`: what is its value?"""

from __future__ import annotations

from dataclasses import asdict, dataclass

import click
import numpy as np

from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.arguments import TENSOR, Pick, Reference, as_typed, only_row, pick_options
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.row_table import cell_texts, moments, places
from tfdbg_cli.commands.row_text import health_of, place_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.dtypes import is_exact
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.table import Stored
from tfdbg_cli.text import phrases
from tfdbg_cli.text.document import Document, Lazy, Stack
from tfdbg_cli.text.rich import Line, RichLine, linked

_FIGURES = ("norm", "max_abs", "sparsity")  # Those that some writers keep in place of a value.


@command("pt", "print_tensor")
@click.argument("tensor", type=TENSOR)
@click.option("-a", "--all", "show_all", is_flag=True, help="Every element, however many.")
@click.option("-s", "--numeric_summary", is_flag=True, help="Add counts and statistics.")
@click.option("-r", "--ranges", metavar="RANGES", help="Highlight [lo,hi], [[a,b],[c,d]] or nan.")
@click.option("-w", "--write_path", metavar="FILE", help="Save the value as a .npy file.")
@pick_options
def print_tensor(
    session: Session,
    tensor: str,
    show_all: bool,
    numeric_summary: bool,
    ranges: str | None,
    write_path: str | None,
    pick: Pick,
) -> Result:
    """Print a tensor's value, or what is held in its place.

    TENSOR is name:slot or a row's @ID. Any NumPy basic slice may follow, as in loss:0[0, ::2]. A
    tensor that was recorded several times is listed, unless an option picks one.
    """
    from tfdbg_cli.commands.values import Value
    from tfdbg_cli.text.tensor import parse_ranges

    dump = session.dump
    highlight = None if ranges is None else parse_ranges(ranges)
    reference = Reference.parse(dump, tensor)
    rows = pick.rows(dump, reference.name)
    if len(rows) > 1 and write_path is None:
        flags = as_typed({"-s": numeric_summary, "-a": show_all, "-r": ranges})
        return Choices(reference, rows, lexer.join(*flags))
    row = only_row(rows, reference.name)
    if row.stored != Stored.VALUE and write_path is None:
        # What is held describes the whole tensor, so the label must not claim a slice.
        return Held(row, _label(dump, row, ""), _details(dump, row))
    view, label = reference.apply(row.view()), _label(dump, row, reference.slices)
    value = Value(view, label, row.dtype, row, not reference.slices, _details(dump, row))
    value.show_all, value.with_summary, value.ranges = show_all, numeric_summary, highlight
    if write_path is not None:
        value.save(session, write_path)
    return value


def _label(dump: Dump, row: Row, slices: str) -> str:
    """As in tfdbg: with the debug op, and the dump's number if there are several."""
    same = dump.rows_named(row.name)
    number = f" (dump #{same.find(row)})" if len(same) > 1 else ""
    return f"{_watch_key(row)}{slices}{number}"


def _watch_key(row: Row) -> str:
    watch = row.part.graph.tensor_watches[row.tensor]
    return f"{row.name.removesuffix(f':{watch}')}:{watch}" if watch else row.name


def _details(dump: Dump, row: Row) -> list[Line]:
    """Where a row was made, as lines of a heading. Nothing that could go without saying."""
    details: list[Line] = []
    place = place_of(row, with_run=dump.has_several_runs)
    if place and (place != "step 0" or dump.step_count > 1):
        details.append(f"  at: {place}")
    if row.source:
        details.append(f"  op: {row.op_type or phrases.UNKNOWN}, from {row.source}")
    return details


@dataclass(frozen=True)
class Held(Result):
    """What the dump holds for a row without a value."""

    row: Row
    label: str
    details: list[Line]

    @property
    def _explanation(self) -> str:
        if self.row.stored == Stored.UNINITIALIZED:
            return "Uninitialized tensor: it had no value yet."
        lack = "Only a part" if self.row.stored == Stored.EXCERPT else "No value"
        return f"{lack} is stored. {self.row.reason or ''}".strip()

    def json(self) -> Json:
        held = {"summary": asdict(self.row.summary()), "values": None, "reason": self._explanation}
        held |= {name: self.row.field(name) for name in _FIGURES}
        if excerpt := self.row.excerpt():
            held["excerpt"] = dict(zip(("indices", "values"), excerpt, strict=True))
        return self.row.record() | held

    def document(self, display: Display) -> Document:
        from tfdbg_cli.text.tensor import summary_lines, tensor_heading

        row, summary = self.row, self.row.summary()
        text = tensor_heading(
            self.label, row.dtype or phrases.UNKNOWN, phrases.shape_text(row.shape)
        )
        figures = {name: row.field(name) for name in ("size", *_FIGURES)}
        known = [
            f"  {name}: {phrases.number_text(n)}" for name, n in figures.items() if n is not None
        ]
        text.extend(text_of([*known, *self.details, "  health: " + health_of(row), ""]))
        if self.has_statistics:
            text.extend(
                text_of(["Numeric summary:", *summary_lines(summary, self._digits).lines, ""])
            )
        text.extend(text_of(self.in_place_of_value(display.width)))
        return text

    @property
    def has_statistics(self) -> bool:
        summary = self.row.summary()
        known = (summary.zero, summary.min, summary.max)
        return known != (None, None, None) and self._only_element is None

    def in_place_of_value(self, width: int) -> list[Line]:
        from tfdbg_cli.text.tensor.excerpt import excerpt_lines
        from tfdbg_cli.text.tensor.summary import rounded_statistic

        if self._only_element is not None:
            element = rounded_statistic(self._only_element, "min", self._digits)
            return [f"Its one element, as its statistics give it: {element!s}"]
        excerpt = self.row.excerpt()
        return [*([*excerpt_lines(*excerpt, width), ""] if excerpt else []), self._explanation]

    @property
    def _only_element(self) -> float | None:
        summary = self.row.summary()
        return summary.min if summary.size == 1 and summary.min == summary.max else None

    @property
    def _digits(self) -> np.dtype[np.generic]:
        """Statistics are kept in float64, which has more digits than most tensors do."""
        if is_exact(self.row.dtype):
            return np.dtype(np.int64)
        return np.dtype(np.float64 if self.row.dtype in ("float64", "complex128") else np.float32)


@dataclass(frozen=True)
class Choices(Result):
    """The dumps of a tensor that was recorded several times."""

    reference: Reference
    rows: Rows
    flags: str

    def json(self) -> Json:
        from tfdbg_cli.commands.json_output import row_list

        return {"name": self.reference.name, "total": len(self.rows), "rows": row_list(self.rows)}

    def document(self, display: Display) -> Document:
        head = [f'Tensor "{self.reference.name}" generated {len(self.rows)} dumps:']
        columns = places(self.rows)
        by_rank = " --rank N," if "rank" in columns else ""
        foot = ["", f"Pick one with -n NUMBER,{by_rank} --step N or --iteration N."]
        body = Lazy(len(self.rows), lambda begin, end: text_of(self._lines(begin, end, columns)))
        return Stack(text_of(head), body, text_of(foot))

    def _lines(self, begin: int, end: int, columns: list[str]) -> list[RichLine]:
        rows = self.rows[begin:end]
        times, endings = cell_texts(rows, "time"), moments(rows, columns)
        lines = []
        for at, row in enumerate(rows):
            time = "" if times[at] == phrases.UNKNOWN else times[at].replace("]", " ms] ")
            link = linked(
                _watch_key(row), f"pt @{row.id}{self.reference.slices} {self.flags}".strip()
            )
            lines.append(f"#{begin + at} {time}" + link + "  " + endings[at])
        return lines
