"""Lines of text with styled spans, links and per-line annotations, with tfdbg's signatures.

An attribute is one of tfdbg's names ("bold", "underline", "blink", a colour, "black_on_white"), a
role that a palette colours ("bad", "ok", "unknown", "warning", "dim"), a link, or a list of these.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

REGEX_MATCH_LINES_KEY = "regex_match_lines"

_Value = TypeVar("_Value")


class MenuItem:
    """A link. Its content is the command line that following it runs."""

    __slots__ = ("_enabled", "caption", "content")

    def __init__(self, caption: str | None, content: str, enabled: bool = True) -> None:
        self.caption = caption
        self.content = content
        self._enabled = enabled

    @property
    def type(self) -> str:
        """What the content is. Every link here is a command."""
        return "command"

    def is_enabled(self) -> bool:
        return self._enabled

    def enable(self) -> None:
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def __repr__(self) -> str:
        return f"MenuItem({self.caption!r}, {self.content!r})"


FontAttr = str | MenuItem | Sequence[str | MenuItem]
Segment = tuple[int, int, FontAttr]  # Columns from start up to end.
Annotations = dict[Any, Any]  # Integer keys are rows; any other describes the whole text.


class RichLine:
    """One line, built up with `+` from strings and other lines."""

    __slots__ = ("font_attr_segs", "text")

    def __init__(self, text: str = "", font_attr: FontAttr | None = None) -> None:
        self.text = text
        self.font_attr_segs: list[Segment] = [(0, len(text), font_attr)] if font_attr else []

    def __len__(self) -> int:
        return len(self.text)

    def __add__(self, other: RichLine | str) -> RichLine:
        if isinstance(other, str):
            other = RichLine(other)
        if not isinstance(other, RichLine):
            return NotImplemented
        joined, shift = RichLine(self.text + other.text), len(self.text)
        joined.font_attr_segs = self.font_attr_segs + [
            (start + shift, end + shift, attr) for start, end, attr in other.font_attr_segs
        ]
        return joined

    def __radd__(self, other: str) -> RichLine:
        return RichLine(other) + self if isinstance(other, str) else NotImplemented

    def __repr__(self) -> str:
        return f"<RichLine {self.text!r} {self.font_attr_segs}>"


Line = str | RichLine


def linked(text: str, command: str, *styles: str) -> RichLine:
    """Text that runs a command line when it is followed."""
    link = MenuItem(None, command)
    return RichLine(text, [*styles, link] if styles else link)


class RichTextLines:
    """Lines, the styled segments of each row, and annotations."""

    __slots__ = ("_annotations", "_deferred", "font_attr_segs", "lines")

    def __init__(
        self,
        lines: list[str] | str,
        font_attr_segs: dict[int, list[Segment]] | None = None,
        annotations: Annotations | None = None,
    ) -> None:
        if not isinstance(lines, list | str):
            raise ValueError(f"Unexpected type in lines: {type(lines)}")
        self.lines = [lines] if isinstance(lines, str) else lines
        self.font_attr_segs = font_attr_segs or {}
        self._annotations = annotations or {}
        self._deferred: list[tuple[int, Callable[[], Annotations]]] = []

    @property
    def annotations(self) -> Annotations:
        for first_row, annotate in self._deferred:
            self._annotations.update(_shifted(annotate(), first_row))
        self._deferred.clear()
        return self._annotations

    def annotate_later(self, annotate: Callable[[], Annotations]) -> None:
        """Add annotations that are worked out only if someone asks, which a pipe never does."""
        self._deferred.append((0, annotate))

    def num_lines(self) -> int:
        return len(self.lines)

    def slice(self, begin: int, end: int) -> RichTextLines:
        if begin < 0 or end < 0:
            raise ValueError("Encountered negative index.")
        segments = _window(self.font_attr_segs, begin, end)
        return RichTextLines(self.lines[begin:end], segments, _window(self.annotations, begin, end))

    def extend(self, other: RichTextLines) -> None:
        """Add `other` below. Its annotations of the whole text replace ours of the same key."""
        first_row = len(self.lines)
        deferred = [(first_row + row, annotate) for row, annotate in other._deferred]
        self.font_attr_segs.update(_shifted(other.font_attr_segs, first_row))
        if other._annotations:
            self.annotations.update(_shifted(other._annotations, first_row))
        self._deferred += deferred
        self.lines += other.lines

    def append(self, line: str, font_attr_segs: list[Segment] | None = None) -> None:
        if font_attr_segs:
            self.font_attr_segs[len(self.lines)] = font_attr_segs
        self.lines.append(line)

    def append_rich_line(self, rich_line: RichLine) -> None:
        self.append(rich_line.text, rich_line.font_attr_segs)

    def prepend(self, line: str, font_attr_segs: list[Segment] | None = None) -> None:
        self.lines = [line, *self.lines]
        self._annotations = _shifted(self.annotations, 1)
        self.font_attr_segs = _shifted(self.font_attr_segs, 1)
        if font_attr_segs:
            self.font_attr_segs[0] = font_attr_segs

    def write_to_file(self, file_path: str | os.PathLike[str]) -> None:
        """Save the plain text."""
        with open(file_path, "w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in self.lines)


def _shifted(by_row: dict[Any, _Value], rows: int) -> dict[Any, _Value]:
    return {key + rows if isinstance(key, int) else key: value for key, value in by_row.items()}


def _window(by_row: dict[Any, _Value], begin: int, end: int) -> dict[Any, _Value]:
    kept = {key: by_row[key] for key in by_row if not isinstance(key, int) or begin <= key < end}
    return _shifted(kept, -begin)


def rich_text_lines_from_rich_line_list(
    rich_text_list: Iterable[RichLine | str], annotations: Annotations | None = None
) -> RichTextLines:
    text = RichTextLines([], annotations=annotations)
    for line in rich_text_list:
        if isinstance(line, RichLine):
            text.append_rich_line(line)
        else:
            text.append(line)
    return text


def regex_find(orig_screen_output: RichTextLines, regex: str, font_attr: FontAttr) -> RichTextLines:
    """A copy with every match styled, and the matching rows under REGEX_MATCH_LINES_KEY."""
    try:
        pattern = re.compile(regex)
    except re.error as error:
        raise ValueError(f'Invalid regular expression: "{regex}"') from error
    found = orig_screen_output.slice(0, orig_screen_output.num_lines())
    rows = found.annotations[REGEX_MATCH_LINES_KEY] = []
    for row, line in enumerate(found.lines):
        if matches := [(*match.span(), font_attr) for match in pattern.finditer(line)]:
            segments = found.font_attr_segs.get(row, []) + matches
            found.font_attr_segs[row] = sorted(segments, key=lambda segment: segment[0])
            rows.append(row)
    return found


def wrap_rich_text_lines(inp: RichTextLines, cols: int) -> tuple[RichTextLines, list[int]]:
    """The text cut into rows of at most `cols` characters, and the new row of each old one."""
    if not isinstance(inp, RichTextLines):
        raise ValueError("Invalid type of input screen_output")
    if not isinstance(cols, int) or cols < 1:
        raise ValueError("Invalid type of input cols: it must be a positive integer")
    wrapped, new_rows = RichTextLines([]), []
    for row, line in enumerate(inp.lines):
        first_row = wrapped.num_lines()
        new_rows.append(first_row)
        wrapped.lines += [line[left : left + cols] for left in range(0, len(line) or 1, cols)]
        for start, end, attr in inp.font_attr_segs.get(row, ()):
            column, end = start, min(end, len(line))
            while column < end:
                down, left = divmod(column, cols)
                length = min(end - column, cols - left)
                segments = wrapped.font_attr_segs.setdefault(first_row + down, [])
                segments.append((left, left + length, attr))
                column += length
    for key, note in inp.annotations.items():
        if not isinstance(key, int):
            wrapped.annotations[key] = note
        elif key < len(new_rows):
            wrapped.annotations[new_rows[key]] = note
    return wrapped, new_rows
