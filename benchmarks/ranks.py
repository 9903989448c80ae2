"""A job of 64 ranks: how time and memory grow with the dump, and what a second core gives.

Two ranks are really recorded. The one with the bad batch becomes rank 41 and the other all the
rest, with the size of the group rewritten to match.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from tfdbg_cli import open_dump
from tfdbg_cli.store import blocks

from .jobs import HERE, TIMEOUT_SECONDS, Job, JobFailed, environment, measure, ours

NAME = "64 ranks"
RANKS, CULPRIT = 64, 41
STEPS = {"ranks-1m": 27, "ranks-10m": 262}
HEADER = (
    "| Job | Tensors | One core | Two cores | Gain (1.6x) | Per million | Memory (1 GB) |\n"
    "|---|--:|--:|--:|--:|--:|--:|"
)


def names_the_culprit(text: str) -> bool:
    (cause,) = json.loads(text)["causes"]
    return bool(cause["rank"] == CULPRIT and len(cause["reached"]) == RANKS - 1)


def counts_bad_tensors(text: str) -> int:
    return int(text.split(maxsplit=1)[0])


LINES = {"lt -f has_inf_or_nan": counts_bad_tensors, "--json why": names_the_culprit}


def record_two_ranks(folder: Path, steps: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    program = [sys.executable, *launch.split(), str(HERE / "ranks_job.py"), str(steps)]
    command = [sys.executable, "-m", "tfdbg_cli", "record", "-o", str(folder), "--", *program]
    loopback = environment(GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo")
    job = subprocess.run(
        command, env=loopback, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    if len(list(folder.glob("*.ledger"))) != 2:
        raise JobFailed(f"the job could not be recorded:\n{job.stderr[-500:]}")


def widened(content: bytes) -> bytes:
    """A file of a recording, as if its group had had all the ranks."""
    pieces, offset = list[bytes | memoryview](), 0
    while offset < len(content):
        block = blocks.Block("", offset, len(content), content)
        entries: dict[str, Any] = dict(block)
        if "header" in entries:
            entries["header"]["world_size"] = RANKS
        for arguments in entries.get("about", {}).get("arguments", ()):
            if arguments.get("senders") == "0-1":
                arguments["senders"] = f"0-{RANKS - 1}"
        pieces += blocks.encode(entries)
        offset = block.end
    return b"".join(pieces)


def ensure_workload(dump: Path) -> None:
    if dump.exists():
        return
    print(f"Building {dump}", file=sys.stderr)
    dump.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=dump.parent) as scratch:
        real, whole = Path(scratch, "real"), Path(scratch, "whole")
        record_two_ranks(real, STEPS[dump.name])
        whole.mkdir()
        for path in real.iterdir():
            if path.suffix != ".values":
                path.write_bytes(widened(path.read_bytes()))
        for rank in range(RANKS):
            original = f"rank{int(rank == CULPRIT)}."
            for path in real.glob(f"tfdbg.{original}*"):
                os.link(path, whole / path.name.replace(original, f"rank{rank}."))
        whole.rename(dump)


def result_line(line: str, dump: Path, tensors: int, repeats: int) -> str:
    """One core and two take turns, so that a busy spell slows both."""
    jobs: list[Job] = [ours(f"--jobs {cores} {line}", LINES[line]) for cores in (1, 2)]
    one, two = zip(*([measure(job, dump) for job in jobs] for _ in range(repeats)), strict=True)
    if len({sample.answer for sample in one + two}) > 1:
        raise JobFailed(f"{line} answers differently on two cores")
    alone, shared = (median(sample.seconds for sample in side) for side in (one, two))
    megabytes = max(sample.peak_bytes for sample in one + two) / 1e6
    return (
        f"| `{line.removeprefix('--json ')}` | {tensors:,} | {alone:.2f} s | {shared:.2f} s "
        f"| {alone / shared:.2f}x | {shared / tensors * 1e6:.2f} s | {megabytes:.0f} MB |"
    )


def run(workloads: Path, repeats: int) -> int:
    try:
        for name in STEPS:
            ensure_workload(workloads / name)
        # Counting also brings the files into the page cache.
        sizes = {name: len(open_dump(workloads / name, cache=False)) for name in STEPS}
        print(f"\n{HEADER}", flush=True)
        for line in LINES:
            for name, tensors in sizes.items():
                print(result_line(line, workloads / name, tensors, repeats), flush=True)
    except JobFailed as failure:
        print(failure, file=sys.stderr)
        return 1
    return 0
