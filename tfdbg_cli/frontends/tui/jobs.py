"""Work that may read files, kept off the thread that draws.

Each job has a thread, reports progress and can be cancelled. It only returns a value; all state
changes on the UI's thread. A frame waits a moment for new jobs, so quick work never flickers.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, TypeVar

from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.progress import Advance, Cancelled, Watcher, watched_by

Value = TypeVar("Value")

_PATIENCE_SECONDS = 0.06
_TICK_SECONDS = 0.1  # Between redraws of a progress bar.
_MOST_ANSWERS = 32


class NotReady(Exception):
    """What a pane asked for is still on its way."""


class Job(Watcher, Generic[Value]):
    value: Value

    def __init__(self, title: str, work: Callable[[], Value], wake: Callable[[], object]) -> None:
        self.title = title
        self.fraction: float | None = None
        self.error: Exception | None = None
        self.is_cancelled = False
        self.is_overdue = False  # A frame went without it, so its end calls for another.
        self.finished = threading.Event()
        self._wake, self._next_tick = wake, time.monotonic() + _TICK_SECONDS
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def _run(self, work: Callable[[], Value]) -> None:
        try:
            with watched_by(self):
                self.value = work()
        except Cancelled:
            self.error = UserError("Cancelled.")
        except Exception as error:
            self.error = error
        self.finished.set()
        if self.is_overdue:
            self._wake()

    def result(self) -> Value:
        if self.is_cancelled:
            raise UserError("Cancelled. Ctrl-L tries again.")
        if not self.finished.is_set():
            raise NotReady
        if self.error is not None:
            raise self.error.with_traceback(None)
        return self.value

    @property
    def is_running(self) -> bool:
        return not (self.is_cancelled or self.finished.is_set())

    def cancel(self) -> None:
        self.is_cancelled = True

    def checkpoint(self) -> None:
        if self.is_cancelled:
            raise Cancelled

    @contextlib.contextmanager
    def task(self, title: str, total: int, unit: str) -> Iterator[Advance]:
        done, lock = 0, threading.Lock()

        def advance(amount: int) -> None:
            nonlocal done
            self.checkpoint()
            with lock:
                done += amount
                self.fraction = min(done / max(total, 1), 1)
                if time.monotonic() > self._next_tick:
                    self._next_tick = time.monotonic() + _TICK_SECONDS
                    self._wake()

        self.fraction = 0
        try:
            yield advance
        finally:
            self.fraction = None


class Jobs:
    def __init__(self, patience: float = _PATIENCE_SECONDS) -> None:
        self.wake: Callable[[], object] = lambda: None  # Asks for a frame, from any thread.
        self._patience, self._deadline = patience, 0.0
        self._errands: dict[str, tuple[Job[Any], Callable[[Any], object]]] = {}
        self._answers: dict[Hashable, Job[Any]] = {}  # The least recently asked for comes first.
        self._asked: set[Hashable] = set()
        self._unfinished: list[Job[Any]] = []  # Cancelled ones too, until they have stopped.

    def run(
        self, lane: str, title: str, work: Callable[[], Value], then: Callable[[Value], object]
    ) -> None:
        """Start an errand in place of the one in its lane. `finished` hands its value to `then`."""
        self.cancel(lane)
        self._errands[lane] = self._start(title, work), then

    def unseen(self, work: Callable[[], Value]) -> Job[Value]:
        """Work that only its owner keeps track of. Its end calls for a frame."""
        job = self._start("", work)
        job.is_overdue = True
        return job

    def ask(self, key: Hashable, work: Callable[[], Value]) -> Value:
        """What a frame needs, made once for its key. Raises NotReady, or what the work raised."""
        job = self._answers.pop(key) if key in self._answers else self._start("Reading", work)
        self._answers[key] = job
        self._asked.add(key)
        self._wait_briefly(job)
        return job.result()

    @contextlib.contextmanager
    def frame(self) -> Iterator[None]:
        """Afterwards, work that this frame did not ask for is dropped: the user has moved on."""
        # Behind slow work, a key that is held down must not pile up waits.
        is_behind = any(job.is_running for job in self._answers.values())
        self._deadline = time.monotonic() + self._patience / (8 if is_behind else 1)
        self._asked.clear()
        yield
        surplus = len(self._answers) - _MOST_ANSWERS
        for place, (key, job) in enumerate(list(self._answers.items())):
            is_whole = job.finished.is_set() and job.error is None and not job.is_cancelled
            if key not in self._asked and (place < surplus or not is_whole):
                self._answers.pop(key).cancel()

    def finished(self) -> Iterator[tuple[str, Job[Any], Callable[[Any], object]]]:
        """The errands that have ended, and any that their follow-ups start and end in time."""
        while True:
            ended = (lane for lane, (job, _) in self._errands.items() if self._wait_briefly(job))
            if (lane := next(ended, None)) is None:
                return
            yield lane, *self._errands.pop(lane)

    def errand(self, lane: str) -> Job[Any] | None:
        return self._errands[lane][0] if lane in self._errands else None

    def running(self) -> list[Job[Any]]:
        """What the user asked for last comes first."""
        errands = [job for job, _ in reversed(self._errands.values())]
        return [job for job in (*errands, *self._answers.values()) if job.is_running]

    def cancel(self, lane: str) -> None:
        if lane in self._errands:
            self._errands.pop(lane)[0].cancel()

    def forget_answers(self) -> None:
        while self._answers:
            self._answers.popitem()[1].cancel()

    def close(self) -> None:
        """Give the jobs a moment to stop, so that a half-written file is taken back."""
        for job in self._unfinished:
            job.cancel()
        deadline = time.monotonic() + 1
        for job in self._unfinished:
            job.finished.wait(deadline - time.monotonic())

    def _start(self, title: str, work: Callable[[], Value]) -> Job[Value]:
        job = Job(title, work, lambda: self.wake())
        self._unfinished = [*(j for j in self._unfinished if not j.finished.is_set()), job]
        return job

    def _wait_briefly(self, job: Job[Any]) -> bool:
        """Whether it has ended."""
        if not job.is_overdue:
            job.is_overdue = not job.finished.wait(self._deadline - time.monotonic())
        return job.is_cancelled or job.finished.is_set()
