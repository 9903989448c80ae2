"""The one seam for threads, processes and a cluster.

Work is a picklable function of one item, which only reads files. It is mapped, in batches, by
whichever `concurrent.futures.Executor` pays, or by none.
"""

from __future__ import annotations

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tfdbg_cli.model import processes, progress
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.urls import is_url

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_BY_DEFAULT = 8  # Past this, memory bandwidth and the GIL leave nothing to gain.
_WORTH_THREADS, _LONGEST_BATCH, _BETWEEN_CHECKPOINTS = 0.002, 0.1, 0.05  # Seconds.
_BATCHES_PER_WORKER = 16  # So that all finish at about the same time.


class Load(Enum):
    """What keeps the work busy."""

    PYTHON = "It holds the GIL, so only processes can share it."
    ARRAYS = "Reading, checksums and NumPy's loops, which all release the GIL."


# Waiting for a server takes no core. A scan holds much more memory than a block of values does.
_REMOTE_THREADS = {Load.PYTHON: 4, Load.ARRAYS: 32}


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_BY_DEFAULT)


class Workers(NamedTuple):
    jobs: int = 1  # The most local cores to use.
    executor: Executor | None = None  # If there is one, it gets all the work.
    folder: str = ""  # Where the files are.

    def at(self, folder: str) -> Workers:
        return self._replace(folder=folder)

    def local(self) -> Workers:
        """With Load.ARRAYS these stay in this process, so the work need not be picklable."""
        return self._replace(executor=None)

    @contextmanager
    def map(
        self,
        work: Callable[[Item], Outcome],
        items: Sequence[Item],
        seconds: Sequence[float],
        load: Load,
    ) -> Iterator[Iterator[Outcome]]:
        """The outcomes, in order. `seconds` guesses what each item takes on one core.

        The work starts at once, so the caller may do something else before it asks for them.
        """
        total = sum(seconds)
        choice = self._choose(len(items), total, load)
        if choice is None:
            yield map(work, items)
            return
        from concurrent.futures import BrokenExecutor, CancelledError

        pool, run, batch_seconds = choice
        futures: deque[Future[list[Outcome]]] = deque()
        try:
            with pool as executor:
                batches = _batches(items, seconds, batch_seconds)
                futures += (executor.submit(run, work, batch) for batch in batches)
                yield _outcomes(futures)
        except (BrokenExecutor, CancelledError) as error:
            advice = "if memory ran out, try a lower --jobs"
            raise UserError(f"a worker stopped before it was done; {advice}") from error
        finally:
            for future in futures:  # The caller's own executor lives on.
                future.cancel()

    def _choose(self, count: int, seconds: float, load: Load) -> _Choice | None:
        batch = min(seconds / (_BATCHES_PER_WORKER * self.jobs), _LONGEST_BATCH)
        if self.executor is not None:
            run = partial(_run_elsewhere, self.folder)
            return _Choice(nullcontext(self.executor), run, min(seconds / 4, _LONGEST_BATCH))
        if count > 1 and is_url(self.folder):
            return _Choice(_threads(_REMOTE_THREADS[load]), _run, 0)
        if (width := min(self.jobs, count)) < 2:
            return None
        if load is Load.ARRAYS:
            return _Choice(_threads(width), _run, batch) if seconds > _WORTH_THREADS else None
        if method := processes.start_method(seconds):
            return _Choice(processes.pool(width, method), _run, batch)
        return None


def map_requests(
    work: Callable[[Item], Outcome], items: Sequence[Item], path: str
) -> list[Outcome]:
    """For work that is all waiting if `path` is a URL, and too quick to share if it is not."""
    with Workers(folder=path).map(work, items, [0] * len(items), Load.ARRAYS) as outcomes:
        return list(outcomes)


class _Choice(NamedTuple):
    pool: AbstractContextManager[Executor]
    run: Callable[..., list[Any]]
    batch_seconds: float


def _batches(items: Sequence[Item], seconds: Sequence[float], least: float) -> Iterator[list[Item]]:
    batch, spent = [], 0.0
    for item, cost in zip(items, seconds, strict=True):
        batch.append(item)
        if (spent := spent + cost) >= least:
            yield batch
            batch, spent = [], 0.0
    if batch:
        yield batch


def _run(work: Callable[[Item], Outcome], batch: list[Item]) -> list[Outcome]:
    outcomes = []
    for item in batch:
        progress.checkpoint()
        outcomes.append(work(item))
    return outcomes


def _run_elsewhere(
    folder: str, work: Callable[[Item], Outcome], batch: list[Item]
) -> list[Outcome]:
    # Otherwise every file would be indexed as damaged.
    if folder and not is_url(folder) and not os.path.exists(folder):
        raise UserError(f"a worker cannot see {folder}; use shared storage, or a URL")
    return _run(work, batch)


def _outcomes(futures: deque[Future[list[Outcome]]]) -> Iterator[Outcome]:
    from concurrent.futures import wait

    while futures:
        progress.checkpoint()
        if futures[0].done() or wait([futures[0]], _BETWEEN_CHECKPOINTS).done:
            yield from futures.popleft().result()


@contextmanager
def _threads(count: int) -> Iterator[Executor]:
    from concurrent.futures import ThreadPoolExecutor

    context, stop = contextvars.copy_context(), threading.Event()

    def inherit() -> None:
        for variable, value in context.items():
            variable.set(value)
        progress.watch_from_now_on(progress.Leash(stop.is_set))

    pool = ThreadPoolExecutor(count, initializer=inherit)
    try:
        yield pool
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
