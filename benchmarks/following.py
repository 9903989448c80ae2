"""What one update of a followed dump costs: the same growth, on a short run and a long one."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tfdbg_cli.analysis.guard import Guard
from tfdbg_cli.readers.following import Follower

from .jobs import JobFailed
from .ui import Comparison, Timer, Workload

EVENT_FILES = (".execution", ".graph_execution_traces")
UPDATES = 7


def median_update(folder: str, growth: Iterator[None]) -> float:
    """Of what `check --follow` does at each look, leaving out the first."""
    follower, guard, seconds, length = Follower(folder), Guard(strict=False), [], 0
    for _ in growth:
        start = time.perf_counter()
        dump = follower.read()
        if dump is None or guard.finds_fault(dump) or len(dump.parts[0].table) <= length:
            raise JobFailed("the dump that is followed should be healthy, and grow")
        seconds.append(time.perf_counter() - start)
        length = len(dump.parts[0].table)
    return median(seconds[1:])


def v2_update(name: str, begun: float, added: float) -> Timer:
    """Both are shares of the run."""

    def grow(source: Path, folder: Path) -> Iterator[None]:
        for update in range(UPDATES + 1):
            for path in source.iterdir():
                size = path.stat().st_size
                if path.suffix in EVENT_FILES:
                    size = int(size * (begun + update * added))
                with path.open("rb") as whole, (folder / path.name).open("ab") as copy:
                    copy.write(whole.read(size - whole.seek(copy.tell())))
            yield

    def timer(workload: Workload) -> float:
        with tempfile.TemporaryDirectory() as folder:
            return median_update(folder, grow(workload(name), Path(folder)))

    return timer


def v1_update(begun: int, added: int) -> Timer:
    """Both count runs."""

    def grow(source: Path, folder: Path) -> Iterator[None]:
        runs, done = sorted(source.iterdir()), 0
        for update in range(UPDATES + 1):
            for run in runs[done : (done := begun + update * added)]:
                (folder / run.name).symlink_to(run.resolve())
            yield

    def timer(workload: Workload) -> float:
        with tempfile.TemporaryDirectory() as folder:
            return median_update(folder, grow(workload("v1-runs"), Path(folder)))

    return timer


COMPARISONS = [
    Comparison(
        "follow `v2-health`, 3,600 more rows",
        *("after 270,000", v2_update("v2-health", 0.3, 0.004)),
        *("after 860,000", v2_update("v2-health", 0.95, 0.004)),
    ),
    Comparison(
        "follow `v2-eager`, 1,000 more rows",
        *("after 25,000", v2_update("v2-eager", 0.25, 0.01)),
        *("after 92,000", v2_update("v2-eager", 0.9, 0.01)),
    ),
    Comparison(
        "follow `v1-runs`, 5 more runs",
        *("after 40", v1_update(40, 5)),
        *("after 360", v1_update(360, 5)),
    ),
]
