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
        if direction > 0:
            if not self.ahead:
                raise UserError("this is the last screen")
            page, behind, ahead = self.ahead[-1], (*self.behind, self.page), self.ahead[:-1]
        else:
            if not self.behind:
                raise UserError("this is the first screen")
            page, behind, ahead = self.behind[-1], self.behind[:-1], (*self.ahead, self.page)
        return self._replace(behind=behind, ahead=ahead).showing(page.snapshot())
