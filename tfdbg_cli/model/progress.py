"""Long work reports to whoever is watching, who may cancel it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]


class Cancelled(BaseException):
    """Raised by a watcher to stop the work. Like KeyboardInterrupt, no handler swallows it."""


class Watcher:
    """Ignores all progress. Front ends override what they need; any thread may call them."""

    @contextmanager
    def task(self, title: str, total: int, unit: str) -> Iterator[Advance]:
        yield lambda amount: self.checkpoint()

    def checkpoint(self) -> None:
        """Called between pieces of work. Raise Cancelled to stop it."""


class Leash(Watcher):
    """Watches a worker, so that it stops when nobody waits for it any more."""

    def __init__(self, should_stop: Callable[[], bool]) -> None:
        self._should_stop = should_stop

    def checkpoint(self) -> None:
        if self._should_stop():
            raise Cancelled


_NOBODY = Watcher()
_watcher: ContextVar[Watcher] = ContextVar("watcher", default=_NOBODY)


def watch_from_now_on(watcher: Watcher) -> None:
    _watcher.set(watcher)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def task(title: str, total: int, unit: str = "B") -> Iterator[Advance]:
    """Announce work. Tasks inside it stay silent, so that there is one bar at a time."""
    watcher = _watcher.get()
    with watcher.task(title, total, unit) as advance, watched_by(_Silenced(watcher)):
        yield advance


def checkpoint() -> None:
    _watcher.get().checkpoint()


class _Silenced(Watcher):
    def __init__(self, outer: Watcher) -> None:
        self._outer = outer

    def checkpoint(self) -> None:
        self._outer.checkpoint()
