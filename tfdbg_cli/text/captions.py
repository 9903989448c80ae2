"""Filling lines, and reports with a caption in the left margin of each entry."""

from __future__ import annotations

from collections.abc import Iterable

from tfdbg_cli.text.rich import Line, RichLine
from tfdbg_cli.text.width import width_of

MARGIN = 11
_NARROWEST = 40


def flowed(pieces: Iterable[Line], width: int, gap: str = " ") -> list[RichLine]:
    """As many to a line as fit. No piece is cut, so that a name or a flag can be pasted back."""
    lines: list[RichLine] = []
    for piece in filter(len, pieces):
        if lines and width_of(lines[-1]) + len(gap) + width_of(piece) <= width:
            lines[-1] += gap + piece
        else:
            lines.append(RichLine() + piece)
    return lines


def beside_margin(width: int) -> int:
    """The columns that are left for an entry's text."""
    return max(width, _NARROWEST) - MARGIN


def captioned(caption: str, lines: Iterable[Line], style: str = "dim") -> list[RichLine]:
    indent = RichLine(" " * MARGIN)
    lead = RichLine(caption, style) + " " * max(MARGIN - len(caption), 1)
    return [(indent if number else lead) + line for number, line in enumerate(lines)]


def paragraph(caption: str, text: str, width: int, style: str = "dim") -> list[RichLine]:
    return captioned(caption, flowed(text.split(), beside_margin(width)), style)
