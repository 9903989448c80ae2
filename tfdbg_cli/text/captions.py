"""Reports with a caption in the left margin of each entry."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from tfdbg_cli.text.rich import RichLine

MARGIN = 11

Lines = list[str | RichLine]


def captioned(caption: str, lines: Sequence[str | RichLine], style: str = "dim") -> Lines:
    lead = RichLine(caption, style) + " " * max(MARGIN - len(caption), 1)
    return [(" " * MARGIN if number else lead) + line for number, line in enumerate(lines)]


def paragraph(caption: str, text: str, width: int, style: str = "dim") -> Lines:
    room = max(width, 40) - MARGIN
    lines = textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)
    return captioned(caption, lines, style)
