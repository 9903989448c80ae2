"""What a function costs, measured in a fork, so that start-up does not hide growth."""

import os
import resource
import sys
import traceback
from collections.abc import Callable
from typing import NamedTuple

from tfdbg_cli.commands.result import FAILED

MOST_SECONDS = 60
_CRASHED = 70


class Cost(NamedTuple):
    seconds: float  # Of CPU, its children's included.
    megabytes: float  # The peak resident size of the largest process.
    exit_code: int

    @property
    def was_refused(self) -> bool:
        """As `hist` is where a dump holds no values."""
        return self.exit_code == FAILED

    @property
    def has_crashed(self) -> bool:
        """Running out of time counts."""
        return self.exit_code < 0 or self.exit_code == _CRASHED

    def __str__(self) -> str:
        if self.has_crashed or self.was_refused:
            return "crashed" if self.has_crashed else "refused"
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def cost_of(work: Callable[[], int | None]) -> Cost:
    """`work` may return an exit code. What it prints is thrown away."""
    sys.stdout.flush()
    if not (pid := os.fork()):
        _do_and_exit(work)
    _, status, usage = os.wait4(pid, 0)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = usage.ru_utime + usage.ru_stime
    return Cost(seconds, peak_bytes / 1e6, os.waitstatus_to_exitcode(status))


def _do_and_exit(work: Callable[[], int | None]) -> None:
    code, errors = _CRASHED, os.fdopen(os.dup(2), "w")
    try:
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        code = work() or 0
    except Exception:
        print(traceback.format_exc(), file=errors, flush=True)
    finally:
        os._exit(code)
