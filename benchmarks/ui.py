"""The UI through a real pseudo-terminal: time to the first paint, and from a key to its frame."""

import contextlib
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pexpect

from .jobs import JobFailed, environment

ROWS, COLUMNS = 30, 120
QUIET_SECONDS = 0.1  # With no output for this long, a frame is whole.
DOWN_AND_UP = "j" * 49 + "k" * 49  # More than a screen, so that it scrolls.
VERDICT = "FAULT|HEALTHY|UNKNOWN"
TARGET = 2
HEADER = (
    "| Job | Baseline | Time | Case | Time | Ratio | Target | Result |\n"
    "|---|---|--:|---|--:|--:|--:|---|"
)

Workload = Callable[[str], Path]
Timer = Callable[[Workload], float]


class Comparison(NamedTuple):
    name: str
    baseline_title: str
    baseline: Timer
    title: str
    case: Timer


@contextlib.contextmanager
def terminal(*command: object) -> Iterator[pexpect.spawn]:
    """A process with an empty home, and so an empty index cache."""
    with tempfile.TemporaryDirectory() as home:
        variables = environment(HOME=home, XDG_CACHE_HOME=home, TERM="xterm-256color")
        program, *arguments = map(str, command)
        child = pexpect.spawn(
            program, arguments, 120, 1 << 16, env=variables, dimensions=(ROWS, COLUMNS)
        )
        child.delaybeforesend = child.delayafterread = None
        try:
            yield child
        except (pexpect.EOF, pexpect.TIMEOUT) as error:
            raise JobFailed(f"{command} stopped drawing after: {child.before!r}") from error
        finally:
            child.close(force=True)


def ui(dump: Path, *options: str) -> contextlib.AbstractContextManager[pexpect.spawn]:
    return terminal(Path(sysconfig.get_path("scripts")) / "tfdbg-cli", dump, *options)


def imports(_: Workload) -> float:
    start = time.perf_counter()
    with terminal(sys.executable, "-c", "import numpy, urwid") as child:
        child.expect(pexpect.EOF)
        return time.perf_counter() - start


def paint_of(text: str, name: str) -> Timer:
    def timer(workload: Workload) -> float:
        dump, start = workload(name), time.perf_counter()
        with ui(dump) as child:
            child.expect_exact(text)
            return time.perf_counter() - start

    return timer


def frame_after(child: pexpect.spawn, keys: str) -> float:
    start = time.perf_counter()
    child.send(keys)
    child.read_nonblocking(1 << 16)
    with contextlib.suppress(pexpect.TIMEOUT):
        while end := time.perf_counter():
            child.read_nonblocking(1 << 16, QUIET_SECONDS)
    return end - start


def median_key(dump: Path, preparation: str) -> float:
    with ui(dump) as child:
        child.expect(VERDICT)
        frame_after(child, preparation)
        time.sleep(1)
        return median(frame_after(child, key) for key in DOWN_AND_UP)


def key_in_list(name: str) -> Timer:
    return lambda workload: median_key(workload(name), "g")


def key_in_tensor(shape: tuple[int, int]) -> Timer:
    """The file is sparse: only the corner that the keys reach is written."""

    def timer(_: Workload) -> float:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "tensor.npy"
            corner = np.lib.format.open_memmap(path, "w+", np.float32, shape)[:100, :100]
            corner[:] = np.random.default_rng(0).standard_normal(corner.shape)
            corner.flush()
            return median_key(path, "\t")

    return timer


IMPORTS = "`import numpy, urwid`", imports
COMPARISONS = [
    Comparison("UI first paint", *IMPORTS, "`v2-health`", paint_of("tfdbg>", "v2-health")),
    Comparison("UI verdict shown", *IMPORTS, "`v2-small`", paint_of("FAULT", "v2-small")),
    Comparison(
        "UI key in the list",
        *("`v2-small`", key_in_list("v2-small")),
        *("`v2-health`", key_in_list("v2-health")),
    ),
    Comparison(
        "UI key in a tensor",
        *("100 elements", key_in_tensor((50, 2))),
        *("a billion", key_in_tensor((40_000, 25_000))),
    ),
]


def result_line(comparison: Comparison, workload: Workload, repeats: int) -> str:
    """The two sides take turns, so that a busy spell slows both."""
    name, baseline_title, baseline, title, case = comparison
    samples = [(baseline(workload), case(workload)) for _ in range(repeats)]
    before, after = map(median, zip(*samples, strict=True))
    ratio = after / before
    cells = [name, baseline_title, f"{before * 1000:.1f} ms", title, f"{after * 1000:.1f} ms"]
    cells += [f"{ratio:.2f}x", f"at most {TARGET}x", "met" if ratio <= TARGET else "**missed**"]
    return f"| {' | '.join(cells)} |"
