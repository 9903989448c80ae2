"""The results as a Markdown table, with the machine that gave them."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path
from statistics import median

from .jobs import Sample
from .rows import Row

HEADER = (
    "| Job | Dump | Peer | Peer memory | tfdbg-cli | Memory | Speed-up | Target | Result |\n"
    "|---|---|--:|--:|--:|--:|--:|--:|---|"
)


def describe_machine() -> str:
    cpu_info = Path("/proc/cpuinfo")
    model = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"{model[1] if model else platform.machine()}, {cores} cores, {memory / 2**30:.0f} GiB; "
        f"{platform.system()}, Python {platform.python_version()}, NumPy {version('numpy')}, "
        f"TensorFlow {version('tensorflow-cpu')}"
    )


def preamble(repeats: int) -> str:
    return (
        f"{describe_machine()}.\n"
        f"Times are medians of {repeats}, with the dump in the page cache. "
        "Memory is the peak resident size of the largest process.\n\n"
        f"{HEADER}"
    )


def result_line(row: Row, ours: list[Sample], peer: list[Sample]) -> str:
    (our_time, our_peak), (peer_time, peer_peak) = summarise(ours), summarise(peer)
    ratio = peer_time / our_time
    missed = ["speed"] if ratio < row.target else []
    if row.memory_limit is not None and our_peak >= row.memory_limit:
        missed.append("memory")
    limit = "" if row.memory_limit is None else f", {megabytes(row.memory_limit)}"
    return line(
        row,
        f"{peer_time:.2f} s",
        megabytes(peer_peak),
        f"{our_time:.2f} s",
        megabytes(our_peak),
        f"{ratio:.1f}x",
        f"{row.target:g}x{limit}",
        f"**missed** {' and '.join(missed)}" if missed else "met",
    )


def failure_line(row: Row) -> str:
    return line(row, *[""] * 6, "**failed**")


def summarise(samples: list[Sample]) -> tuple[float, int]:
    return median(s.seconds for s in samples), max(s.peak_bytes for s in samples)


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def line(row: Row, *cells: str) -> str:
    return f"| {' | '.join([row.name, f'`{row.workload}`', *cells])} |"
