"""Spreads independent pieces of work over the local cores."""

from __future__ import annotations

import contextvars
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_BY_DEFAULT = 8  # Past this, memory bandwidth and the GIL leave nothing to gain.


def default_jobs() -> int:
    return min(os.cpu_count() or 1, _MOST_BY_DEFAULT)


def map_in_threads(
    work: Callable[[Item], Outcome], items: Sequence[Item], jobs: int
) -> list[Outcome]:
    """Threads suffice: reading, checksums and NumPy's loops all release the GIL."""
    if jobs < 2 or len(items) < 2:
        return [work(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    context = contextvars.copy_context()  # It holds the watcher, who may cancel.
    pool = ThreadPoolExecutor(jobs)
    try:
        return list(pool.map(lambda item: context.copy().run(work, item), items))
    finally:
        pool.shutdown(cancel_futures=True)
