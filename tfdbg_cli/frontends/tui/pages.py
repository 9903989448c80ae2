"""A page fills the screen between header and footer. `prev` and `next` walk through pages."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from functools import partial
from typing import ClassVar, Self

from tfdbg_cli.commands.result import Display
from tfdbg_cli.commands.values import Value
from tfdbg_cli.frontends.tui.grid import Grid
from tfdbg_cli.frontends.tui.pane import Host, Pane, clamp
from tfdbg_cli.frontends.tui.reader import Content, Reader
from tfdbg_cli.frontends.tui.surface import Area, Text
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.text.rich import RichLine
from tfdbg_cli.text.width import shortened, width_of


class Page(ABC):
    context: ClassVar[str]  # Its section of the key table.
    tab: str

    @property
    @abstractmethod
    def tabs(self) -> dict[str, Pane]: ...

    @property
    @abstractmethod
    def pane(self) -> Pane:
        """The one with the focus."""

    @abstractmethod
    def draw(self, area: Area, has_focus: bool) -> None: ...

    @abstractmethod
    def grid(self) -> Grid:
        """Turn to the grid, or raise UserError."""

    @abstractmethod
    def snapshot(self) -> Self:
        """A copy that later keys leave alone."""

    def move(self, down: int) -> None:
        self.pane.move(down)

    def go_sideways(self, right: int) -> None:
        self.pane.move_sideways(right)

    def turn_page(self, pages: float) -> None:
        self.pane.scroll(round(pages * self.pane.height) or (1 if pages > 0 else -1))

    def go_to_end(self, direction: int) -> None:
        self.pane.scroll(direction * self.pane.count)

    def turn_to(self, number: int) -> None:
        if number < len(self.tabs):
            self.tab = list(self.tabs)[number]

    def next_tab(self, by: int) -> None:
        self.turn_to((list(self.tabs).index(self.tab) + by) % len(self.tabs))

    def draw_tabs(self, area: Area) -> Area:
        """Returns the area below them."""
        if len(self.tabs) < 2 or area.height < 3:
            return area
        spare = (area.width - 1 - sum(map(len, self.tabs))) // len(self.tabs)
        has_numbers = spare > 2  # Each takes two columns.
        x, gap = 1, clamp(spare - 2 if has_numbers else spare, 2)
        for number, name in enumerate(self.tabs):
            start = x
            x = area.write(x, 0, f"{number + 1} " if has_numbers else "", "dim")
            x = area.write(x, 0, name, "key underline" if name == self.tab else "")
            area.part(start, 0, x - start, 1).on_click(partial(self.turn_to, number))
            x += gap
        return area.part(0, 2 if area.height >= 16 else 1)


def draw_framed(
    frame: Area,
    pane: Pane,
    title: Text,
    has_focus: bool,
    above: Callable[[Area], Area] = lambda area: area,
) -> None:
    """A pane in a box, with its title on the top edge and its status on the bottom one."""
    style = "accent" if has_focus else "dim"
    inside = frame.box(style)
    area = above(inside)
    area.on_wheel(pane.scroll)
    pane.show_in(area, has_focus)
    if inside == frame:
        return
    edges = frame.part(1, 0, frame.width - 2)
    edges.write(1, 0, RichLine(" ") + title + " ")
    if status := pane.status():
        status = RichLine(" ") + status + " "
        edges.write(max(edges.width - width_of(status) - 1, 0), frame.height - 1, status)
    pane.draw_scroll_bar(area._replace(left=area.left + area.width, width=1), has_focus)


class Output(Page):
    """What a command answered. A value can also be seen as a grid."""

    context = "output"

    def __init__(
        self, host: Host, title: str, make: Callable[[Display], Content], value: Value | None = None
    ) -> None:
        self._host, self.title = host, title
        reader = Reader(host)
        reader.show(make, make)
        self.tab = "Text"
        self._tabs: dict[str, Pane] = {"Text": reader}
        if value is not None:
            grid = Grid(host)
            grid.show(make, lambda: value.view)
            grid.ranges = value.ranges
            self._tabs["Grid"] = grid

    def snapshot(self) -> Self:
        twin = copy.copy(self)
        twin._tabs = {name: copy.copy(pane) for name, pane in self._tabs.items()}
        return twin

    @property
    def tabs(self) -> dict[str, Pane]:
        return self._tabs

    @property
    def pane(self) -> Pane:
        return self.tabs[self.tab]

    def grid(self) -> Grid:
        if not isinstance(grid := self.tabs.get("Grid"), Grid):
            raise UserError("no tensor is on show")
        self.tab = "Grid"
        return grid

    @property
    def idle_actions(self) -> Collection[str]:
        return () if len(self.tabs) > 1 else ("next_tab",)

    def leave(self) -> None:
        self._host.travel(-1)

    def draw(self, area: Area, has_focus: bool) -> None:
        title = RichLine(shortened(self.title, area.width - 6), "bold")
        draw_framed(area, self.pane, title, has_focus, self.draw_tabs)
