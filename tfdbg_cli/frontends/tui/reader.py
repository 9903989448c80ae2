"""The pane that shows a command's output, and walks its links."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

from tfdbg_cli.analysis.seeking import stretches
from tfdbg_cli.commands.result import Display, text_of
from tfdbg_cli.frontends.tui.jobs import NotReady
from tfdbg_cli.frontends.tui.pane import SEEK, Host, Pane, clamp
from tfdbg_cli.frontends.tui.surface import Area, Text
from tfdbg_cli.frontends.tui.wrapping import line_of, wrapped
from tfdbg_cli.model import progress
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.text.ansi import link_of, runs
from tfdbg_cli.text.document import Document
from tfdbg_cli.text.rich import RichLine, RichTextLines
from tfdbg_cli.text.width import width_of

_SIDEWAYS = 8  # Columns per key.
_SEARCHED_AT_ONCE = 512  # Lines.


class Content(NamedTuple):
    document: Document
    anchor: int | None = None  # The line that it is about, which it opens on.
    heading: int = 0  # How many lines stay at the top.

    @classmethod
    def fitted(cls, document: Document, display: Display) -> Content:
        """Prose is wrapped. Tables and tensors, which are lazy, scroll sideways instead."""
        if not isinstance(document, RichTextLines):
            return cls(document)
        lines = (line_of(document, row) for row in range(document.num_lines()))
        return cls(text_of([piece for line in lines for piece in wrapped(line, display.width)]))


class _Link(NamedTuple):
    line: int
    start: int  # In columns.
    end: int
    command: str


class Reader(Pane):
    contexts = ("text",)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._key: Hashable = None
        self._subject: Hashable = None
        self._make: Callable[[Display], Content]
        self._content: Content | None = None
        self._window: tuple[int, RichTextLines] | None = None  # As last read, with its top.
        self._links: list[_Link] = []  # Those in the window.
        self._chosen: _Link | None = None
        self._found: int | None = None  # The line of the last match.
        self._left, self._width, self._overhang = 0, 1, 0
        self._is_placed = False

    def show(
        self, key: Hashable, make: Callable[[Display], Content], subject: Hashable = None
    ) -> None:
        """Another text about the same subject, as in the next step, opens at the same place."""
        if key != self._key:
            self._key, self._make = key, make
            self._content = self._window = self._chosen = self._found = None
            self._links, self._is_placed = [], False
        if subject != self._subject:
            self._subject, self.top, self._left = subject, 0, 0

    def draw(self, area: Area, has_focus: bool) -> None:
        make, display = self._make, display_for(area)
        key = self._key, display
        self._content = content = self.host.jobs.ask(key, lambda: make(display))
        area = area.part(1, 0)
        self.count, self.height = content.document.num_lines(), max(area.height, 1)
        if content.anchor is not None and not self._is_placed:
            self.reveal(content.anchor)
        self._is_placed, self._width = True, area.width
        self.top = clamp(self.top, self.count - self.height)
        top, text = self._read(key, content.document)
        lines = [line_of(text, y) for y in range(text.num_lines())]
        self._overhang = max(map(width_of, lines), default=0) - area.width
        scrolling = list(enumerate(lines, top))[self._heading if top else 0 :]
        self._links = [link for number, line in scrolling for link in _links_in(line, number)]
        for y, line in enumerate(lines):
            area.write(-self._left, y, line)
            self.mark_matches(area.part(0, y, height=1))
            if width_of(line) - self._left > area.width:
                area.write(area.width - 1, y, "›", "accent")  # noqa: RUF001
        if content.anchor is not None and self._heading <= content.anchor - top < area.height:
            area._replace(left=area.left - 1).write(0, content.anchor - top, "▸", "key")
            area.part(0, content.anchor - top, height=1).tint("resting")
        if self._found is not None and self.host.pattern is not None:
            area._replace(left=area.left - 1).write(0, self._found - top, "/", "match")
        self._draw_chosen(area, top, has_focus)

    @property
    def _heading(self) -> int:
        lines = self._content.heading if self._content else 0
        return lines if 2 * lines < self.height else 0

    def reveal(self, line: int) -> None:
        super().reveal(line)
        self.top = clamp(self.top, line - self._heading)

    def _read(self, key: Hashable, document: Document) -> tuple[int, RichTextLines]:
        """The visible lines. Until they come, those that were there stay."""
        top, heading, end = self.top, self._heading, min(self.top + self.height, self.count)

        def read() -> RichTextLines:
            window = RichTextLines([])
            window.extend(document.slice(0, heading))
            window.extend(document.slice(top + heading, end))
            return window

        try:
            self._window = top, self.host.jobs.ask((key, top, heading, end), read)
        except NotReady:
            if self._window is None:
                raise
        assert self._window is not None
        return self._window

    def _draw_chosen(self, area: Area, top: int, has_focus: bool) -> None:
        if self._chosen not in self._links:
            was_below = self._chosen is not None and self._chosen.line >= top
            anchor = self._content and self._content.anchor
            near = [link for link in self._links if link.line == anchor]
            self._chosen = next(iter(near or self._links[:: -1 if was_below else 1]), None)
        if self._chosen and has_focus:
            line, start, end, _ = self._chosen
            area.part(start - self._left, line - top, end - start, 1).tint("cursor")

    def status(self) -> Text:
        if self._content is None or self.count <= self.height:
            return ""
        return f"{100 * self.top // (self.count - self.height)}%"

    def scroll(self, down: int) -> None:
        self.top, self._found = clamp(self.top + down, self.count - self.height), None

    def move(self, down: int) -> None:
        """To the next link on the screen, or else a line further."""
        chosen = self._chosen
        ahead = [link for link in self._links if chosen and (link.line - chosen.line) * down > 0]
        if chosen and ahead:
            line, start = chosen.line, chosen.start
            self._choose(min(ahead, key=lambda to: (abs(to.line - line), abs(to.start - start))))
        else:
            self.scroll(down)

    def move_sideways(self, right: int) -> bool:
        chosen = self._chosen
        beside = [link for link in self._links if chosen and link.line == chosen.line]
        if chosen in beside and 0 <= (place := beside.index(chosen) + right) < len(beside):
            self._choose(beside[place])
            return True
        before = self._left
        self._left = clamp(before + right * _SIDEWAYS, max(self._overhang, before))
        return self._left != before

    def _choose(self, link: _Link) -> None:
        self._chosen = link
        self._left = min(max(self._left, link.end + 1 - self._width), link.start)

    @property
    def idle_actions(self) -> list[str]:
        return ["follow"] if self._chosen is None else []

    def follow(self) -> None:
        if self._chosen is not None:
            self.host.run(self._chosen.command)

    def search(self, pattern: re.Pattern[str], direction: int) -> None:
        if self._content is None:
            return
        key, document = self._key, self._content.document
        start = self.top if self._found is None else self._found + direction

        def arrive(found: tuple[int, int]) -> None:
            if key == self._key:
                self._found, end = found
                self.reveal(self._found)
                self._left = max(end + 1 - self._width, 0)
                self._chosen = next((to for to in self._links if to.line == self._found), None)

        work = partial(_find_line, document, pattern, start, direction)
        self.host.jobs.run(SEEK, "Searching", work, arrive)


def display_for(area: Area) -> Display:
    return Display(max(area.width - 2, 20), is_screen=True)


def _links_in(line: RichLine, number: int) -> list[_Link]:
    links, x = [], 0
    for piece, attr in runs(line.text, line.font_attr_segs):
        start, x = x, x + width_of(piece)
        if link := link_of(attr):
            links.append(_Link(number, start, x, link.content))
    return links


def _find_line(
    document: Document, pattern: re.Pattern[str], start: int, direction: int
) -> tuple[int, int]:
    """The next line with a match, going round the end, and the column where the match ends."""
    count = document.num_lines()
    with progress.task("Searching", count, "line") as advance:
        for begin, end in stretches(count, start, direction, _SEARCHED_AT_ONCE):
            for number, line in list(enumerate(document.slice(begin, end).lines))[::direction]:
                if match := pattern.search(line):
                    return begin + number, width_of(line[: match.end()])
            advance(end - begin)
    raise UserError(f"no line matches {pattern.pattern}")
