"""What the commands of one user share."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO

from tfdbg_cli.commands.settings import Settings
from tfdbg_cli.model import progress
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.readers.opening import open_dump
from tfdbg_cli.store.atomic import appending, replacing

if TYPE_CHECKING:
    from tfdbg_cli.live.job import LiveJob
    from tfdbg_cli.readers.following import Follower

POLL_SECONDS = 0.25


class Session:
    def __init__(
        self,
        path: str | None,
        *,
        cache: bool = True,
        jobs: int | None = None,
        follow: bool = False,
        timeout: float | None = None,
    ) -> None:
        """To `follow` is to expect the dump to grow, for `timeout` seconds or for ever."""
        self.path = path
        self.follow = follow
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self.settings = Settings()
        self.job: LiveJob | None = None  # Under `listen`, the job that writes the dump.
        self.opened: Dump | None = None  # Set once a command has asked for `dump`.
        self._cache, self._jobs = cache, jobs
        self._reported: set[Problem] = set()

    @property
    def dump(self) -> Dump:
        return self.open_dump() if self.opened is None else self.opened

    def open_dump(self) -> Dump:
        """Read the session's dump, as it is now. One that is followed is awaited."""
        if self.path is None:
            raise UserError("this command needs a dump: tfdbg-cli DUMP COMMAND")
        while self.follow and not self.is_out_of_time:
            self.refresh()
            if self.opened is not None:
                return self.opened
            self.pause()
        self.opened = self.open_other(self.path)
        return self.opened

    @cached_property
    def follower(self) -> Follower:
        from tfdbg_cli.readers.following import Follower

        return Follower(str(self.path), jobs=self._jobs)

    def refresh(self) -> bool:
        """Take in what was written meanwhile, without waiting. Whether `dump` is a new one."""
        before = self.opened
        if self.follow:
            self.opened = self.follower.read() or before
        return self.opened is not before

    def await_other_than(self, known: Dump) -> Dump:
        """The dump once it has changed. The session's own `dump` stays as it is."""
        while True:
            self.pause()
            if (dump := self.follower.read() or known) is not known:
                return dump

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def pause(self) -> None:
        """Between two looks at a dump that is followed."""
        time.sleep(POLL_SECONDS)
        progress.checkpoint()

    def open_other(self, path: str) -> Dump:
        return open_dump(path, cache=self._cache, jobs=self._jobs)

    def new_problems(self) -> list[Problem]:
        """Those found since this was last asked. Reading values can turn up more."""
        problems = self.opened.problems if self.opened is not None else []
        new = [problem for problem in problems if problem not in self._reported]
        self._reported.update(new)
        return new

    @contextlib.contextmanager
    def writing(self, path: str, *, append: bool = False) -> Iterator[BinaryIO]:
        """A file for output. If anything fails, a file that was there is left as it was."""
        target = os.path.expanduser(path)
        if not path or "\0" in path:
            raise UserError(f"{path!r} is not a file name")
        if self.opened is not None and any(part.backing.owns(target) for part in self.opened.parts):
            raise UserError(f"will not write to {path}: it is part of the dump")
        try:
            with (appending if append else replacing)(target) as file:
                yield file
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror or error}") from error
