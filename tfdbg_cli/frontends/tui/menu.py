"""A short list that pops up over the page, to choose one thing from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tfdbg_cli.frontends.tui.pane import Host, clamp
from tfdbg_cli.frontends.tui.surface import Area, Text
from tfdbg_cli.text.width import width_of


class Menu:
    context = "menu"

    def __init__(
        self,
        host: Host,
        title: str,
        items: Sequence[Text],
        then: Callable[[int], object],
        cursor: int = 0,
    ) -> None:
        self._host, self._title, self._items, self._then = host, title, items, then
        self._cursor = cursor
        self._width = max(map(width_of, [title, *items])) + 6

    def move(self, down: int) -> None:
        self._cursor = clamp(self._cursor + down, len(self._items) - 1)

    def choose(self, number: int | None = None) -> None:
        self.close()
        self._then(self._cursor if number is None else number)

    def close(self) -> None:
        self._host.menu = None

    def draw(self, page: Area) -> None:
        page.surface.targets.clear()
        page.surface.wheels.clear()
        page.surface.area.on_click(self.close)
        page.surface.area.on_wheel(self.move)
        width = min(self._width, page.width)
        height = min(len(self._items) + 2, page.height)
        frame = page.part((page.width - width) // 2, (page.height - height) // 3, width, height)
        frame.clear()
        inside = frame.box("accent", least_height=3)
        if inside != frame:
            frame.write(2, 0, f" {self._title} ", "bold")
        if inside != frame and len(self._items) > inside.height:
            frame.write(2, frame.height - 1, f" {self._cursor + 1} of {len(self._items)} ")
        top = clamp(self._cursor - inside.height // 2, len(self._items) - inside.height)
        for y, item in enumerate(self._items[top : top + inside.height]):
            line = inside.part(0, y, height=1)
            line.write(1, 0, item)
            line.on_click(partial(self.choose, top + y))
            if top + y == self._cursor:
                line.tint("cursor")
