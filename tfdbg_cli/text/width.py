"""How many of a terminal's columns a text takes. Tables and the UI both go by this."""

from __future__ import annotations

from functools import lru_cache

from tfdbg_cli.model.names import printable
from tfdbg_cli.text.rich import Line

SECOND_HALF = ""  # The cell that a wide character spills into.


def cells_of(text: str) -> str | list[str]:
    """What each column that the text takes holds."""
    text = printable(text)
    if text.isascii():
        return text
    cells: list[str] = []
    for character in text:
        if columns := _columns(character):
            cells += (character, SECOND_HALF)[:columns]
        elif cells:
            cells[-1 if cells[-1] else -2] += character
    return cells


@lru_cache(4096)
def _columns(character: str) -> int:
    if character <= "·" or "─" <= character <= "▟":  # Our plots are spared the slow import.
        return 1
    from wcwidth import wcwidth

    return int(wcwidth(character))


def width_of(text: Line) -> int:
    return len(cells_of(text if isinstance(text, str) else text.text))


def shortened(text: str, width: int, *, keep_end: bool = False) -> str:
    cells = cells_of(text)
    if len(cells) <= width:
        return text
    if width < 1:
        return ""
    if keep_end:
        return "…" + "".join(cells[len(cells) - width + 1 :])
    cuts_wide_character = cells[width - 1] == SECOND_HALF
    return "".join(cells[: width - 2 if cuts_wide_character else width - 1]) + "…"
