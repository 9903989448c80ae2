"""A frame as a grid of cells. Whatever falls outside an area is cut off, at any size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from tfdbg_cli.text.ansi import link_of, runs, styles_of
from tfdbg_cli.text.rich import RichLine
from tfdbg_cli.text.width import SECOND_HALF, cells_of, width_of

Text = str | RichLine
Target = str | Callable[[], object]  # What a click does: a command line, or a call.


@dataclass
class Surface:
    """A cell's style is any number of the palette's names, with spaces between."""

    width: int
    height: int
    cursor: tuple[int, int] | None = None
    pointer: tuple[int, int] = (0, 0)  # Where the last click was.
    targets: list[tuple[Area, Target]] = field(default_factory=list)  # The lowest first.
    wheels: list[tuple[Area, Callable[[int], object]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.characters = [[" "] * self.width for _ in range(self.height)]
        self.styles = [[""] * self.width for _ in range(self.height)]

    @property
    def area(self) -> Area:
        return Area(self, 0, 0, self.width, self.height)

    def lines(self) -> list[str]:
        return ["".join(row) for row in self.characters]

    def put(self, x: int, y: int, cells: list[str], style: str) -> None:
        row, end = self.characters[y], x + len(cells)
        if row[x] == SECOND_HALF:
            row[x - 1] = " "
        if end < self.width and row[end] == SECOND_HALF:
            row[end] = " "
        row[x:end] = cells
        self.styles[y][x:end] = [style] * len(cells)


class Area(NamedTuple):
    surface: Surface
    left: int
    top: int
    width: int
    height: int

    def part(self, x: int, y: int, width: int | None = None, height: int | None = None) -> Area:
        """By default, up to the far edges."""
        right = self.width if width is None else min(x + width, self.width)
        bottom = self.height if height is None else min(y + height, self.height)
        x, y = max(x, 0), max(y, 0)
        return Area(
            self.surface, self.left + x, self.top + y, max(right - x, 0), max(bottom - y, 0)
        )

    def holds(self, x: int, y: int) -> bool:
        return 0 <= x - self.left < self.width and 0 <= y - self.top < self.height

    def write(self, x: int, y: int, text: Text, style: str = "") -> int:
        """Returns the column after the text. Links become targets, and control codes mere text."""
        if isinstance(text, str):
            return self._write_run(x, y, text, style)
        for piece, attr in runs(text.text, text.font_attr_segs):
            if x >= self.width:
                break
            link = link_of(attr)
            names = [*styles_of(attr), "" if link is None else "link", style]
            start, x = x, self._write_run(x, y, piece, " ".join(filter(None, names)))
            if link is not None:
                self.part(start, y, x - start, 1).on_click(link.content)
        return x

    def _write_run(self, x: int, y: int, text: str, style: str) -> int:
        cells = cells_of(text)
        start, stop = max(-x, 0), min(len(cells), self.width - x)
        if start < stop and 0 <= y < self.height:
            shown = list(cells[start:stop])
            if shown[0] == SECOND_HALF:
                shown[0] = " "
            if stop < len(cells) and cells[stop] == SECOND_HALF:
                shown[-1] = " "
            self.surface.put(self.left + x + start, self.top + y, shown, style)
        return x + len(cells)

    def write_right(self, y: int, text: Text, style: str = "") -> int:
        """Returns the column where the text starts."""
        x = self.width - width_of(text)
        self.write(x, y, text, style)
        return x

    def clear(self) -> None:
        for y in range(self.height):
            self.write(0, y, " " * self.width)

    def tint(self, style: str) -> None:
        """Add a style to those that the cells have."""
        span = slice(self.left, self.left + self.width)
        for row in self.surface.styles[self.top : self.top + self.height]:
            row[span] = [f"{old} {style}" for old in row[span]]

    def on_click(self, target: Target) -> None:
        self.surface.targets.append((self, target))

    def on_wheel(self, scroll: Callable[[int], object]) -> None:
        self.surface.wheels.append((self, scroll))

    def box(self, style: str, least_height: int = 5) -> Area:
        """Draw a border, and return what is inside it. Without room there is no border."""
        if self.height < least_height or self.width < 12:
            return self
        rule = "─" * (self.width - 2)
        self.write(0, 0, f"┌{rule}┐", style)
        self.write(0, self.height - 1, f"└{rule}┘", style)
        for y in range(self.top + 1, self.top + self.height - 1):
            for x in (self.left, self.left + self.width - 1):
                self.surface.put(x, y, ["│"], style)
        return self.part(1, 1, self.width - 2, self.height - 2)
