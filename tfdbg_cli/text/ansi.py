"""Styled lines as the text that goes to a terminal, a pipe or a file."""

from __future__ import annotations

from collections.abc import Iterator

from tfdbg_cli.model.names import printable
from tfdbg_cli.text.rich import FontAttr, MenuItem, RichTextLines, Segment

_PRINTABLE = bytes(range(ord(" "), ord("~") + 1))
_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
# Only the 16 standard colours, which the user's theme has tuned to its background.
_CODES = {
    **{name: str(30 + number) for number, name in enumerate(_COLOURS)},
    "bold": "1",
    "dim": "2",
    "underline": "4",
    "blink": "5",
    "black_on_white": "7",
    "bad": "1;31",
    "ok": "32",
    "unknown": "33",
    "warning": "1;33",
}


def styles_of(attr: FontAttr) -> list[str]:
    """The names in an attribute, without its link."""
    items = [attr] if isinstance(attr, str | MenuItem) else attr
    return [item for item in items if isinstance(item, str)]


def link_of(attr: FontAttr) -> MenuItem | None:
    items = [attr] if isinstance(attr, str | MenuItem) else attr
    return next((item for item in items if isinstance(item, MenuItem)), None)


def runs(line: str, segments: list[Segment]) -> Iterator[tuple[str, FontAttr]]:
    """A line in pieces, each with its attribute. Where segments overlap, the first wins."""
    position = 0
    for start, end, attr in sorted(segments, key=lambda segment: segment[0]):
        start = max(start, position)
        if start < end:
            if position < start:
                yield line[position:start], ()
            yield line[start:end], attr
            position = end
    if position < len(line):
        yield line[position:], ()


def render(text: RichTextLines, *, color: bool) -> str:
    """No control character in the text gets through, whoever wrote it."""
    lines = text.lines
    if color and text.font_attr_segs:
        segments = text.font_attr_segs
        return "".join(
            [f"{_paint(line, segments.get(row, []))}\n" for row, line in enumerate(lines)]
        )
    joined = "\n".join([*lines, ""])
    if joined.isascii() and len(joined.encode().translate(None, _PRINTABLE)) == len(lines):
        return joined  # Only the line breaks were left. This is thrice as quick as `isprintable`.
    return "\n".join([*map(printable, lines), ""])


def _paint(line: str, segments: list[Segment]) -> str:
    painted = []
    for piece, attr in runs(line, segments):
        codes = ";".join([_CODES[name] for name in styles_of(attr) if name in _CODES])
        painted.append(f"\x1b[{codes}m{printable(piece)}\x1b[0m" if codes else printable(piece))
    return "".join(painted)
