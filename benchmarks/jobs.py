"""A job is one process. This module describes, runs and measures it."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
DUMP = "{dump}"
TIMEOUT_SECONDS = 1800

Answer = Callable[[str], object]
"""Picks the answer out of a job's output. It is falsy if it is absent, or plainly wrong."""


@dataclass(frozen=True)
class Job:
    command: tuple[str, ...]
    """DUMP stands for the workload's folder."""
    answer: Answer
    indexed: bool = False
    """Whether an untimed run fills the index cache first. Otherwise the cache is empty."""
    exit_code: int = 0


def ours(line: str, answer: Answer, indexed: bool = False, exit_code: int = 0) -> Job:
    program = str(Path(sysconfig.get_path("scripts")) / "tfdbg-cli")
    return Job((program, DUMP, *shlex.split(line)), answer, indexed, exit_code)


def tensorflow(line: str, answer: Answer) -> Job:
    return Job((sys.executable, str(HERE / "peer.py"), DUMP, *shlex.split(line)), answer)


@dataclass(frozen=True)
class Sample:
    seconds: float
    peak_bytes: int
    """Resident memory of the largest process, mapped pages included."""
    answer: object


class JobFailed(Exception):
    pass


def environment(**extra: str) -> dict[str, str]:
    """Bytecode is kept, so that neither side compiles while it is timed."""
    return {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "TF_CPP_MIN_LOG_LEVEL": "3", **extra}


def measure(job: Job, dump: Path) -> Sample:
    with tempfile.TemporaryDirectory() as scratch:
        if job.indexed:
            run_once(job, dump, Path(scratch))
        return run_once(job, dump, Path(scratch))


def run_once(job: Job, dump: Path, scratch: Path) -> Sample:
    command = [word.replace(DUMP, str(dump)) for word in job.command]
    folders = {f"XDG_{kind}_HOME": str(scratch / kind) for kind in ("CACHE", "CONFIG", "STATE")}
    with (scratch / "output").open("w") as output:
        errors = subprocess.run(
            [sys.executable, "-I", "-S", HERE / "stopwatch.py", scratch / "report", *command],
            env=environment(**folders),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            check=True,
            timeout=TIMEOUT_SECONDS,
        ).stderr
    exit_code, seconds, peak_bytes = (scratch / "report").read_text().split()
    if int(exit_code) != job.exit_code:
        raise JobFailed(f"{shlex.join(command)} exited with {exit_code}:\n{errors[-500:]}")
    text = (scratch / "output").read_text()
    answer = job.answer(text)
    if not answer:
        raise JobFailed(f"{shlex.join(command)} gave a wrong answer:\n{text[:500]}")
    return Sample(float(seconds), int(peak_bytes), answer)
