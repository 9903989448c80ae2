"""The pages that were on show, to go back and forward through."""

from __future__ import annotations

from typing import NamedTuple

from tfdbg_cli.frontends.tui.browser import Browser
from tfdbg_cli.frontends.tui.pages import Page
from tfdbg_cli.model.errors import UserError

_MOST_KEPT = 50


class Trail(NamedTuple):
    page: Page
    home: Browser  # The last one that was on show.
    behind: tuple[Page, ...] = ()
    ahead: tuple[Page, ...] = ()

    def showing(self, page: Page) -> Trail:
        return self._replace(page=page, home=page if isinstance(page, Browser) else self.home)

    def snapshot(self) -> Trail:
        return self.showing(self.page.snapshot())

    def remembered(self) -> Trail:
        return self._replace(behind=(*self.behind[-_MOST_KEPT:], self.page.snapshot()), ahead=())

    def travelled(self, direction: int) -> Trail:
        behind, ahead = (self.behind, self.ahead)[::direction]
        if not ahead:
            raise UserError(f"this is the {'last' if direction > 0 else 'first'} screen")
        page = ahead[-1].snapshot()
        behind, ahead = ((*behind, self.page), ahead[:-1])[::direction]
        return self._replace(behind=behind, ahead=ahead).showing(page)
