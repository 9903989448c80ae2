"""A value on show, with its heading and summary. `pt` and `eval` both answer with one."""

from __future__ import annotations

import io
import itertools
import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from tfdbg_cli.analysis.elements import Position, find, is_not_finite
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array, is_exact, kind_of, widen
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import RECORD_FIELDS, Row
from tfdbg_cli.model.statistics import BAD_COUNTS, Summary, is_measurable, summarize
from tfdbg_cli.model.table import Depth
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text import phrases
from tfdbg_cli.text.document import Document, Stack
from tfdbg_cli.text.rich import Line, RichLine, RichTextLines

if TYPE_CHECKING:  # The formatter loads only once there is a value to show.
    from tfdbg_cli.text.tensor import HighlightOptions

MOST_READ_UNASKED = 1 << 27  # Elements. A larger tensor is measured only with -s.
MOST_IN_JSON = 1 << 20  # Elements, without -a.
_FIRST_FEW = 4


@dataclass
class Value(Result):
    view: TensorView
    label: str
    dtype: str | None  # None if the dump does not say.
    row: Row | None = None  # Where it came from.
    is_whole_row: bool = False  # So that the table's measurements are of this very value.
    details: list[Line] = field(default_factory=list)  # Lines below the shape.
    show_all: bool = False
    with_summary: bool = False
    ranges: HighlightOptions | None = None
    saved: str | None = None

    def summary(self, *, thorough: bool) -> Summary:
        if thorough:
            return self._thorough_summary
        if self.row and self.is_whole_row:
            is_known = not len(self.row.part.unmeasured(np.array([self.row.index])))
            if is_known or self._is_affordable:
                return Summary(self.view.size, **{n: self.row.field(n) for n in BAD_COUNTS})
        return (
            summarize(self.view, thorough=False) if self._is_affordable else Summary(self.view.size)
        )

    @property
    def _is_affordable(self) -> bool:
        return self.with_summary or self.show_all or self.view.size <= MOST_READ_UNASKED

    @cached_property
    def _thorough_summary(self) -> Summary:
        summary = summarize(self.view)
        if self.row and self.is_whole_row and is_measurable(self.view.dtype):
            self.row.part.note(np.array([self.row.index]), [summary], Depth.THOROUGH)
        return summary

    def first_bad(self, summary: Summary) -> list[Position]:
        wanted = min(summary.bad, _FIRST_FEW)
        return list(itertools.islice(find(self.view, is_not_finite), wanted))

    def json(self) -> Json:
        summary = self.summary(thorough=self._is_affordable)
        # An empty tensor can still take a great many empty lists.
        fits = self.show_all or math.prod(filter(None, self.view.shape)) <= MOST_IN_JSON
        data = self.record(summary) | {"summary": asdict(summary)}
        data["first_bad"] = self.first_bad(summary)
        if self.ranges:
            from tfdbg_cli.text.tensor import count_matches

            data["highlighted"] = count_matches(self.view, self.ranges)
        if self.saved:
            data["saved"] = self.saved
        return data | {"elided": not fits, "values": self.view if fits else None}

    def record(self, summary: Summary) -> Json:
        """Shape and health are those of what is shown, which may be a slice."""
        shown = {"dtype": self.dtype, "shape": self.view.shape, "size": self.view.size}
        shown |= {"health": self._health(summary), **self._counts(summary)}
        origin = {
            name: self.row and self.row.field(name) for name in RECORD_FIELDS if name not in shown
        }
        return {**origin, "name": origin["name"] or self.label, **shown}

    def _counts(self, summary: Summary) -> dict[str, int | None]:
        return {name: 0 if is_exact(self.dtype) else getattr(summary, name) for name in BAD_COUNTS}

    def _health(self, summary: Summary) -> str | None:
        return "bad" if summary.bad else None if None in self._counts(summary).values() else "ok"

    def document(self, display: Display) -> Document:
        from tfdbg_cli.text import tensor

        summary = self.summary(thorough=self.with_summary)
        ranges, size = self.ranges, self.view.size
        tally = ranges.tally(tensor.count_matches(self.view, ranges), size) if ranges else ""
        head = tensor.tensor_heading(
            self.label, self.dtype or phrases.UNKNOWN, self.view.shape, tally
        )
        head.extend(text_of([*self.details, *self._health_lines(summary), ""]))
        if self.saved:
            head.extend(RichTextLines([f"Saved value to: {self.saved}", ""]))
        if self.with_summary:
            head.append("Numeric summary:")
            head.extend(tensor.summary_lines(summary, self.view.dtype))
            head.append("")
        bad = tensor.HighlightOptions(is_not_finite, font_attr="bad")
        marks = (None if self._health(summary) == "ok" else bad, self.ranges)
        styled = [mark for mark in marks if mark is not None] if display.is_styled else []
        return Stack(
            head,
            tensor.TensorText(self.view, show_all=self.show_all, width=display.width, marks=styled),
        )

    def _health_lines(self, summary: Summary) -> list[RichLine]:
        if summary.bad:
            counts = phrases.health_text("bad", summary.nan, summary.neg_inf, summary.pos_inf)
            first = self.first_bad(summary)
            at = ", ".join(map(phrases.index_text, first))
            at = f", first at {at}, ..." if summary.bad > len(first) else f" at {at}"
            return ["  health: " + RichLine(counts, "bad") + (at if self.view.ndim else "")]
        if summary.nan is None and kind_of(self.view.dtype) in "fc":
            unread = RichLine("?", "unknown") + " (too large to read unasked; -s measures it)"
            return ["  health: " + unread]
        return []

    def save(self, session: Session, path: str) -> None:
        """As a .npy file. Types that the format cannot name are widened, which loses nothing."""
        with session.writing(path) as file:
            size, dtype = _write_npy(self.view, file)
        widened = f", as {dtype}" if dtype != self.view.dtype else ""
        self.saved = f"{path} ({phrases.size_text(size)}B{widened})"


def _write_npy(view: TensorView, file: BinaryIO) -> tuple[int, np.dtype[np.generic]]:
    if view.dtype.hasobject:
        view = TensorView.of(_fixed_width(view.read()))
    is_foreign = view.dtype.type.__module__ != "numpy"
    dtype = widen(np.empty(0, view.dtype)).dtype if is_foreign else view.dtype
    header = io.BytesIO()
    description = {"descr": dtype.str, "fortran_order": False, "shape": view.shape}
    np.lib.format.write_array_header_1_0(header, description)
    file.write(header.getvalue())
    with progress.task("Saving", view.size * dtype.itemsize) as advance:
        for block in view.blocks():
            advance(file.write(block.astype(dtype, copy=False).tobytes()))
    return header.tell() + view.size * dtype.itemsize, dtype


def _fixed_width(strings: Array) -> Array:
    """An array of objects could only be saved as a pickle."""
    if not all(isinstance(item, bytes) and not item.endswith(b"\0") for item in strings.flat):
        raise UserError("a .npy file cannot hold this value exactly; use --json instead")
    return strings.astype(bytes)
