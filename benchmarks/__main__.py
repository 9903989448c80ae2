"""Time tfdbg-cli beside TensorFlow's readers, and print a Markdown table.

Exits with 1 if a job failed or gave a wrong answer. A missed target only shows in the table.
"""

import argparse
import compileall
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from . import diff, following, graph, ranks, recorder, report, ui
from .jobs import HERE, Job, JobFailed, Sample, environment, measure
from .rows import ROWS, Row


def ensure_workload(dump: Path) -> None:
    """Build the dump once. It gets its name last, so that half of one is never measured."""
    if dump.exists():
        return
    print(f"Building {dump}", file=sys.stderr)
    partial = dump.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    builder = "diff_workloads.py" if dump.name.startswith("diff-") else "workloads.py"
    command = [sys.executable, HERE / builder, dump.name, partial]
    subprocess.run(command, env=environment(), check=True)
    partial.rename(dump)


def byte_compile() -> None:
    compileall.compile_dir(HERE.parent / "tfdbg_cli", quiet=1)
    peer_imports = "import tensorflow.python.debug.cli.analyzer_cli"
    command = [sys.executable, "-c", peer_imports]
    subprocess.run(command, env=environment(), capture_output=True, check=True)


def fill_page_cache(dump: Path) -> None:
    for path in filter(Path.is_file, dump.rglob("*")):
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass


def run_row(row: Row, dump: Path, repeats: int, samples: dict[Job, list[Sample]]) -> str:
    """The two sides take turns, so that a busy spell slows both."""
    fill_page_cache(dump)
    measure(row.ours, dump)  # Compiles whatever it imports, and fails early.
    for repeat in range(repeats):
        for job in (row.peer, row.ours):
            if len(samples[job]) <= repeat:
                samples[job].append(measure(job, dump))
    ours, peer = samples[row.ours], samples[row.peer]
    for sample in ours + peer:
        if sample.answer != peer[0].answer:
            raise JobFailed(f"the answers differ: {sample.answer} and {peer[0].answer}")
    return report.result_line(row, ours, peer)


def run_ui_rows(rows: list[ui.Comparison], workloads: Path, repeats: int) -> int:
    def workload(name: str) -> Path:
        ensure_workload(workloads / name)
        fill_page_cache(workloads / name)
        return workloads / name

    print(f"\n{ui.HEADER}", flush=True)
    try:
        for row in rows:
            print(ui.result_line(row, workload, repeats), flush=True)
    except JobFailed as failure:
        print(failure, file=sys.stderr)
        return 1
    return 0


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "patterns",
        nargs="*",
        default=[""],
        metavar="PATTERN",
        help="regular expressions, searched for in each row's 'JOB DUMP'; by default, every row",
    )
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each job (3)")
    parser.add_argument(
        "--workloads", type=Path, default=HERE.parent / ".bench", help="the dumps' folder (.bench)"
    )
    args = parser.parse_args()
    titles = {row: f"{row.name} {row.workload}" for row in ROWS + graph.ROWS + diff.ROWS}
    rows = [row for row in titles if any(re.search(p, titles[row]) for p in args.patterns)]
    comparisons = ui.COMPARISONS + following.COMPARISONS
    ui_rows = [row for row in comparisons if any(re.search(p, row.name) for p in args.patterns)]
    recorder_rows = [
        row for row in recorder.COMPARISONS if any(re.search(p, row.name) for p in args.patterns)
    ]
    has_ranks = any(re.search(pattern, ranks.NAME) for pattern in args.patterns)
    if not (rows or ui_rows or recorder_rows or has_ranks):
        names = [*titles.values(), *(row.name for row in comparisons + recorder.COMPARISONS)]
        names.append(ranks.NAME)
        parser.error(f"no row matches; the rows are: {'; '.join(names)}")
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")

    for row in rows:
        ensure_workload(args.workloads / row.workload)
    byte_compile()
    print(report.preamble(args.repeats), flush=True)
    samples: dict[str, dict[Job, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    exit_code = 0
    for row in rows:
        try:
            line = run_row(row, args.workloads / row.workload, args.repeats, samples[row.workload])
        except JobFailed as failure:
            print(failure, file=sys.stderr)
            line, exit_code = report.failure_line(row), 1
        print(line, flush=True)
    if ui_rows:
        exit_code |= run_ui_rows(ui_rows, args.workloads, args.repeats)
    if recorder_rows:
        exit_code |= recorder.run_rows(recorder_rows, args.repeats)
    if has_ranks:
        exit_code |= ranks.run(args.workloads, args.repeats)
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
