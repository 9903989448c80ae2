"""The cost of recording a PyTorch training step, beside the plain step and beside other tools.

Each comparison runs in a process of its own: python -m benchmarks.recorder NAME REPEATS
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from .jobs import HERE, TIMEOUT_SECONDS, JobFailed, environment

HEADER = (
    "| Job | Baseline | Per step | Recorded | Per step | Ratio | Target | Result |\n"
    "|---|---|--:|---|--:|--:|--:|---|"
)
LONG_RUN = 10_000


class Comparison(NamedTuple):
    name: str
    model: str
    baseline: str
    mode: str
    most: float
    """The greatest ratio of our time to the baseline's."""


COMPARISONS = [
    Comparison("record distilgpt2, summary", "distilgpt2", "plain", "summary", 1.35),
    Comparison("record distilgpt2, nan-inf", "distilgpt2", "plain", "nan-inf", 1.2),
    Comparison("record a tiny model, DebugMode", "tiny", "DebugMode", "summary", 1 / 2),
    Comparison("record a tiny model, TorchLens", "tiny", "TorchLens", "summary", 1 / 5),
    Comparison(f"record {LONG_RUN:,} steps, memory", "tiny", "memory", "summary", 1.02),
]


def run_rows(rows: list[Comparison], repeats: int) -> int:
    print(f"\n{HEADER}", flush=True)
    exit_code = 0
    for row in rows:
        try:
            line = result_line(row, repeats)
        except JobFailed as failure:
            print(failure, file=sys.stderr)
            line, exit_code = f"| {row.name} |{' |' * 6} **failed** |", 1
        print(line, flush=True)
    return exit_code


def result_line(row: Comparison, repeats: int) -> str:
    command = [sys.executable, "-m", "benchmarks.recorder", row.name, str(repeats)]
    job = subprocess.run(
        command,
        cwd=HERE.parent,
        env=environment(),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    if job.returncode:
        raise JobFailed(f"{row.name} exited with {job.returncode}:\n{job.stderr[-500:]}")
    theirs, ours = json.loads(job.stdout.splitlines()[-1])
    if row.baseline == "memory":
        cells = [
            "peak at step 1,000",
            f"{theirs / 1e6:.1f} MB",
            "at the end",
            f"{ours / 1e6:.1f} MB",
        ]
    else:
        cells = [row.baseline, f"{theirs * 1e3:,.1f} ms", f"`{row.mode}`", f"{ours * 1e3:,.1f} ms"]
    result = "met" if ours / theirs <= row.most else "**missed**"
    return (
        f"| {' | '.join([row.name, *cells, f'{ours / theirs:.2f}x', f'{row.most:g}x', result])} |"
    )


class Training:
    """AdamW with its defaults, which is the costliest to record: eight ops over every weight."""

    def __init__(self, name: str) -> None:
        import torch

        torch.manual_seed(0)
        if name == "distilgpt2":
            from transformers import AutoModelForCausalLM

            self.model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").train()
            self.batch = torch.randint(self.model.config.vocab_size, (2, 64))
            self.loss = lambda: self.model(self.batch, labels=self.batch).loss
        else:
            layers = [(torch.nn.Linear(16, 16), torch.nn.Tanh()) for _ in range(8)]
            self.model = torch.nn.Sequential(*(layer for pair in layers for layer in pair))
            self.batch = torch.randn(4, 16)
            self.loss = lambda: self.model(self.batch).square().mean()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-5)

    def step(self) -> None:
        self.loss().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()


@contextlib.contextmanager
def stepping(training: Training, tool: str) -> Iterator[Callable[[], None]]:
    """One training step under a tool, or under one of the recorder's modes."""
    if tool == "plain":
        yield training.step
    elif tool == "DebugMode":
        from torch.utils._debug_mode import DebugMode

        def hashed_step() -> None:
            with DebugMode(), DebugMode.log_tensor_hashes():
                training.step()

        yield hashed_step
    elif tool == "TorchLens":
        import torchlens

        def traced_step() -> None:
            """It is charged for the forward pass only; the rest of the step runs plain."""
            torchlens.trace(training.model, training.batch)
            plain.step()

        plain = Training("tiny")
        yield traced_step
    else:
        import tfdbg_cli

        with tempfile.TemporaryDirectory() as folder:
            with tfdbg_cli.record(folder, mode=tool, quiet=True):
                yield training.step
            dump = tfdbg_cli.open_dump(folder, cache=False)
            if dump.problems or any(health is None for health in dump.rows.values("health")):
                raise JobFailed(f"the recording is incomplete: {dump.problems}")


def time_steps(row: Comparison, repeats: int) -> list[float]:
    """The two sides take turns, so that a busy spell slows both."""
    training, count = Training(row.model), 3 if row.model == "distilgpt2" else 20
    times: dict[str, list[float]] = {row.mode: [], row.baseline: []}
    # TorchLens leaves PyTorch's functions wrapped, so it runs last.
    is_lasting = row.baseline == "TorchLens"
    for tool in sorted([*times] * repeats, reverse=True) if is_lasting else [*times] * repeats:
        with stepping(training, tool) as step:
            step()  # In which the recorder learns the ops.
            for _ in range(count):
                start = time.perf_counter()
                step()
                times[tool].append(time.perf_counter() - start)
    return [median(times[row.baseline]), median(times[row.mode])]


def peak_memory(row: Comparison) -> list[Any]:
    peaks = []
    with stepping(Training(row.model), row.mode) as step:
        for count in (LONG_RUN // 10, LONG_RUN - LONG_RUN // 10):
            for _ in range(count):
                step()
            # `getrusage` would also count the peak of the process that started this one.
            kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
            peaks.append(int(kilobytes) * 1024)
    return peaks


if __name__ == "__main__":
    chosen = next(row for row in COMPARISONS if row.name == sys.argv[1])
    is_timed = chosen.baseline != "memory"
    print(json.dumps(time_steps(chosen, int(sys.argv[2])) if is_timed else peak_memory(chosen)))
