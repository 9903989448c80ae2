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
from tfdbg_cli.store.listing import admitted

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tfdbg_cli.live.job import LiveJob
    from tfdbg_cli.readers.following import Follower

POLL_SECONDS = 0.25
_LONGEST_PAUSE = 2.0


class Session:
    def __init__(
        self,
        path: str | None,
        *,
        cache: bool = True,
        jobs: int | None = None,
        executor: Executor | None = None,
        follow: bool = False,
        timeout: float | None = None,
    ) -> None:
        """To `follow` is to expect the dump to grow, for `timeout` seconds or for ever."""
        self.path = path and admitted(path)
        self.follow = follow
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._woken_at: float | None = None
        self.settings = Settings()
        self.job: LiveJob | None = None  # Under `listen`, the job that writes the dump.
        self.opened: Dump | None = None  # Set once a command has asked for `dump`.
        self.other: Dump | None = None  # The one that it was last compared with.
        self._cache, self._jobs, self._executor = cache, jobs, executor
        self._reported: set[Problem] = set()

    @property
    def dump(self) -> Dump:
        return self.open_dump() if self.opened is None else self.opened

    def open_dump(self) -> Dump:
        """Read the session's dump, as it is now. One that is followed is awaited."""
        if self.path is None:
            raise UserError(
                "this command needs a dump; the dump goes first: tfdbg-cli DUMP COMMAND"
            )
        self.refresh()
        while self.follow and self.opened is None and self.overtime < 0:
            self.pause()
            self.refresh()
        if not self.follow:
            self.opened = self.open_other(self.path)
        if self.opened is None:
            raise UserError(f"no dump appeared at {self.path} before the timeout")
        return self.opened

    @cached_property
    def follower(self) -> Follower:
        from tfdbg_cli.readers.following import Follower

        return Follower(str(self.path), jobs=self._jobs)

    def refresh(self) -> bool:
        """Take in what was written meanwhile, without waiting. Whether `dump` is a new one."""
        before = self.opened
        if self.follow and (dump := self.follower.read()) is not None:  # An empty one is falsy.
            self.opened = dump
        return self.opened is not before

    def conclude(self) -> None:
        """A last reading, in which whatever a silent writer left unfinished counts as lost."""
        self.opened = self.follower.read_last()

    @property
    def overtime(self) -> float:
        """The seconds since the timeout; negative until then."""
        return time.monotonic() - self._deadline

    def pause(self) -> None:
        """Between two looks at a growing dump. The job keeps at least half the time of a core."""
        now = time.monotonic()
        worked = min(now - (self._woken_at or now), _LONGEST_PAUSE)
        end = min(
            now + max(worked, POLL_SECONDS), self._deadline if self.overtime < 0 else math.inf
        )
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, POLL_SECONDS))
            progress.checkpoint()
        self._woken_at = time.monotonic()

    def open_other(self, path: str) -> Dump:
        return open_dump(path, cache=self._cache, jobs=self._jobs, executor=self._executor)

    @property
    def _dumps(self) -> list[Dump]:
        return [dump for dump in (self.opened, self.other) if dump is not None]

    def new_problems(self) -> list[Problem]:
        """Those found since this was last asked. Reading values can turn up more."""
        problems = dict.fromkeys(problem for dump in self._dumps for problem in dump.problems)
        new = [problem for problem in problems if problem not in self._reported]
        self._reported.update(new)
        return new

    @contextlib.contextmanager
    def writing(self, path: str, *, append: bool = False) -> Iterator[BinaryIO]:
        """A file for output. If anything fails, a file that was there is left as it was."""
        target = os.path.expanduser(path)
        if not path or "\0" in path:
            raise UserError(f"{path!r} is not a file name")
        if any(part.backing.owns(target) for dump in self._dumps for part in dump.parts):
            raise UserError(f"will not write over part of the dump: {path}")
        try:
            with (appending if append else replacing)(target) as file:
                yield file
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror or error}") from error
