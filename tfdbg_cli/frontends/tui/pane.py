"""What every pane has in common, and what it may ask of the program around it."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Protocol

from tfdbg_cli.frontends.tui.jobs import Jobs, NotReady
from tfdbg_cli.frontends.tui.surface import Area, Text
from tfdbg_cli.frontends.tui.wrapping import wrapped
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.text.rich import RichLine

if TYPE_CHECKING:
    from tfdbg_cli.commands.session import Session
    from tfdbg_cli.frontends.tui.menu import Menu

SEEK = "seek"  # The lane of jobs that look for somewhere to go.


class Host(Protocol):
    session: Session
    jobs: Jobs
    pattern: re.Pattern[str] | None  # Of the search in force.
    menu: Menu | None

    def say(self, message: Text) -> None: ...

    def run(self, line: str) -> None:
        """Run a command."""

    def open_prompt(self, text: str) -> object: ...

    def open_filter(self) -> None: ...

    def travel(self, direction: int) -> None: ...

    def remember(self) -> None:
        """Keep the page as it is now, for `prev`."""


class Pane(ABC):
    """A window onto `count` lines. Its state is replaced, never changed in place, so that a shallow
    copy is a snapshot."""

    contexts: ClassVar[tuple[str, ...]]  # Its sections of the key table; the first wins.

    def __init__(self, host: Host) -> None:
        self.host = host
        self.top, self.height, self.count = 0, 1, 0

    @abstractmethod
    def draw(self, area: Area, has_focus: bool) -> None:
        """May raise what `Jobs.ask` raises."""

    @abstractmethod
    def move(self, down: int) -> None: ...

    @abstractmethod
    def move_sideways(self, right: int) -> bool:
        """Whether there was anywhere to go."""

    @abstractmethod
    def search(self, pattern: re.Pattern[str], direction: int) -> None: ...

    def status(self) -> Text:
        return ""

    def scroll(self, down: int) -> None:
        self.top = clamp(self.top + down, self.count - self.height)
        self.move(down)

    def reveal(self, line: int) -> None:
        """Scroll as little as it takes, but to the middle after a jump."""
        if not self.top - 1 <= line <= self.top + self.height:
            self.top = line - self.height // 2
        self.top = clamp(min(max(self.top, line - self.height + 1), line), self.count - self.height)

    def show_in(self, area: Area, has_focus: bool) -> None:
        try:
            self.draw(area, has_focus)
        except NotReady:
            area.write(1, 0, "Reading…", "dim")
        except Exception as error:
            for y, line in enumerate(wrapped(RichLine(explain(error)), area.width - 2)):
                area.write(1, y, line, "unknown")

    def draw_scroll_bar(self, track: Area, has_focus: bool) -> None:
        hidden = self.count - self.height
        if hidden <= 0 or track.height < 2:
            return
        length = max(track.height * self.height // self.count, 1)
        start = round((track.height - length) * self.top / hidden)
        for y in range(track.height):
            if start <= y < start + length:
                track.write(0, y, "┃", "key" if has_focus else "")
            distance = hidden * y // (track.height - 1) - self.top
            track.part(0, y, 1, 1).on_click(partial(self.scroll, distance))

    def mark_matches(self, line: Area) -> None:
        """Highlight what the search finds in one line that has been drawn."""
        if self.host.pattern is None or not line.height:
            return
        cells = line.surface.characters[line.top][line.left : line.left + line.width]
        columns = [x for x, cell in enumerate(cells) for _ in cell] + [len(cells)]
        for match in self.host.pattern.finditer("".join(cells).rstrip()):
            start, end = columns[match.start()], columns[match.end()]
            line.part(start, 0, end - start).tint("match")


def clamp(number: int, most: int) -> int:
    return max(min(number, most), 0)


def cursor_style(has_focus: bool) -> str:
    return "cursor" if has_focus else "resting"


def explain(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"internal error: {error!r}"


def error_line(error: Exception) -> RichLine:
    return RichLine("ERROR: ", "bad") + explain(error)
