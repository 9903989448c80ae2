"""Styled lines broken at spaces, to fit a pane."""

from __future__ import annotations

import re

from tfdbg_cli.text.rich import RichLine, RichTextLines
from tfdbg_cli.text.width import width_of

_LABEL = re.compile(r".*  (?=\S)")


def line_of(text: RichTextLines, row: int) -> RichLine:
    line = RichLine(text.lines[row])
    line.font_attr_segs = text.font_attr_segs.get(row, [])
    return line


def wrapped(line: RichLine, width: int) -> list[RichLine]:
    """Later pieces hang below the text that follows an indent or a label."""
    text, width = line.text, max(width, 4)
    label = _LABEL.match(text[: width // 2])
    pieces: list[RichLine] = []
    start, indent = 0, ""
    while (fits := _fitting(text, start, width - len(indent))) < len(text) - start:
        space = text[start : start + fits + 1].rfind(" ", fits // 2)
        end = start + (space if space > 0 else fits)
        pieces.append(indent + _piece(line, start, end))
        start = end + 1 if space > 0 else end
        indent = " " * label.end() if label else ""
    return [*pieces, indent + _piece(line, start, len(text))]


def _fitting(text: str, start: int, room: int) -> int:
    """How many characters from `start` fit. Never none, so that wrapping moves on."""
    count = room
    while count > 1 and width_of(text[start : start + count]) > room:
        count -= 1
    return count


def _piece(line: RichLine, start: int, end: int) -> RichLine:
    piece = RichLine(line.text[start:end])
    piece.font_attr_segs = [
        (max(left, start) - start, min(right, end) - start, attr)
        for left, right, attr in line.font_attr_segs
        if left < end and right > start
    ]
    return piece
