"""Tables whose rows are formatted only when they are shown."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfdbg_cli.text.rich import FontAttr, RichLine, RichTextLines, Segment
from tfdbg_cli.text.width import width_of

GAP = "  "


class Heading(NamedTuple):
    title: str
    width: int  # A longer cell pushes the rest of its row along.
    is_numeric: bool = False  # Aligned to the right.
    attr: FontAttr = "bold"


class Cells(NamedTuple):
    """One column of some rows."""

    texts: Sequence[str]
    attrs: Sequence[FontAttr | None] | None = None


class Table:
    """A Document: a line of headings, then `count` rows. `fetch` gives the columns of a range."""

    def __init__(
        self, headings: Sequence[Heading], count: int, fetch: Callable[[int, int], Sequence[Cells]]
    ) -> None:
        self._headings = [h._replace(width=max(h.width, len(h.title))) for h in headings]
        self._count, self._fetch = count, fetch

    @classmethod
    def of(cls, titles: Sequence[str], rows: Sequence[Sequence[str | RichLine]]) -> Table:
        """A small table. A title that starts with ">" marks a numeric column."""
        cells = [[c if isinstance(c, RichLine) else RichLine(c) for c in row] for row in rows]
        columns = [[row[number] for row in cells] for number in range(len(titles))]
        headings = [
            Heading(
                title.lstrip(">"),
                max(map(width_of, column), default=0),
                title[:1] == ">",
            )
            for title, column in zip(titles, columns, strict=True)
        ]

        def fetch(begin: int, end: int) -> list[Cells]:
            return [_cells_of(column[begin:end]) for column in columns]

        return cls(headings, len(rows), fetch)

    def num_lines(self) -> int:
        return self._count + 1

    def slice(self, begin: int, end: int) -> RichTextLines:
        window, end = RichTextLines([]), min(end, self._count + 1)
        if begin == 0 < end:
            window.extend(self._lay_out([Cells([h.title], [h.attr]) for h in self._headings]))
        if max(begin, 1) < end:
            window.extend(self._lay_out(self._fetch(max(begin, 1) - 1, end - 1)))
        return window

    def _lay_out(self, columns: Sequence[Cells]) -> RichTextLines:
        padded = list(map(_pad, self._headings, columns))
        lines = list(map(str.rstrip, map(GAP.join, zip(*padded, strict=True))))
        segments: dict[int, list[Segment]] = {}
        if any(column.attrs for column in columns):
            starts = [0] * len(lines)
            for heading, (texts, attrs), cells in zip(self._headings, columns, padded, strict=True):
                for row, attr in enumerate(attrs or ()):
                    if attr:
                        indent = len(cells[row]) - len(texts[row]) if heading.is_numeric else 0
                        start = starts[row] + indent
                        segments.setdefault(row, []).append((start, start + len(texts[row]), attr))
                starts = [
                    start + len(cell) + len(GAP) for start, cell in zip(starts, cells, strict=True)
                ]
        return RichTextLines(lines, segments)


def _cells_of(lines: Sequence[RichLine]) -> Cells:
    """A cell has one attribute: that of its first segment."""
    attrs = [line.font_attr_segs[0][2] if line.font_attr_segs else None for line in lines]
    return Cells([line.text for line in lines], attrs)


def _pad(heading: Heading, cells: Cells) -> list[str]:
    justify = str.rjust if heading.is_numeric else str.ljust
    if "".join(cells.texts).isascii():
        return list(map(justify, cells.texts, itertools.repeat(heading.width)))
    return [justify(text, heading.width + len(text) - width_of(text)) for text in cells.texts]
