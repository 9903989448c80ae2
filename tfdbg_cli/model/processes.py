"""Worker processes: when they are safe to start, and how they are kept from outliving us."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from tfdbg_cli.model import progress

if TYPE_CHECKING:
    from concurrent.futures import Executor

_WORTH_SECONDS = {"fork": 0.1, "spawn": 2.0}  # Of work on one core.
_SWITCH_SECONDS = 0.0002

_is_our_program = False


def allow() -> None:
    """Only our own program may have workers.

    Another may run native threads whose locks a fork would copy, and spawning runs its main module
    again.
    """
    global _is_our_program
    _is_our_program = True


def start_method(seconds: float) -> str | None:
    """How to start workers for so much work, if that is safe and pays."""
    method = "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"
    return method if _is_our_program and seconds > _WORTH_SECONDS[method] else None


@contextmanager
def pool(count: int, method: str) -> Iterator[Executor]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # After each read of a pipe, the pool's threads wait this long for the GIL.
    sys.setswitchinterval(_SWITCH_SECONDS)
    context = multiprocessing.get_context(method)
    # Workers are asked to stop, since killing one as it sends an outcome would hang the pool.
    # An Event would not do: a worker may die holding its lock.
    stop = context.RawValue("b", False)
    executor = ProcessPoolExecutor(count, context, _serve, (partial(bool, stop),))
    try:
        yield executor
    finally:
        stop.value = True
        executor.shutdown(cancel_futures=True)


def _serve(should_stop: Callable[[], bool]) -> None:
    """Ctrl-C is the parent's business, and a worker ends with it even if it is killed."""
    import multiprocessing
    import signal

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    progress.watch_from_now_on(progress.Leash(should_stop))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
