"""Try every command on dumps of many shapes, each at three sizes, and print a Markdown table.

Times are CPU time, without start-up. Exits with 1 if a probe crashed, or outgrew its job.
"""

import argparse
import gc
import importlib
import multiprocessing
import os
import pkgutil
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tfdbg_cli

from ..jobs import HERE, environment
from .costs import Cost, cost_of
from .dumps import LARGEST, path_of
from .probes import Probe, probes, subject_of

HEADER = "| Shape | Probe | Small | Large | Ten times larger | Finding |\n|---|---|--:|--:|--:|---|"
# The most that ten times the dump may multiply a cost by, and the costs too small to judge.
_GROWTH, _BOUNDED_GROWTH = 15, 3
_NOISE_SECONDS, _NOISE_MEGABYTES = 0.1, 30


def sizes_of(shape: str, scale: float) -> list[int]:
    return [max(int(LARGEST[shape] * scale / shrink), 1) for shrink in (100, 10, 1)]


def write_missing(folder: Path, shapes: dict[str, list[int]]) -> None:
    missing = [
        f"{shape}:{size}"
        for shape, sizes in shapes.items()
        for size in set(sizes)
        if not path_of(folder, shape, size).exists()
    ]
    command = [sys.executable, "-m", f"{__package__}.dumps", folder.resolve(), *missing]
    subprocess.run(command, env=environment(), cwd=HERE.parent, stdout=sys.stderr, check=True)


def start_up() -> None:
    """Once here, rather than in each probe."""
    for module in pkgutil.walk_packages(tfdbg_cli.__path__, "tfdbg_cli."):
        if re.match(r"tfdbg_cli\.(analysis|commands|readers|text)\.", module.name):
            importlib.import_module(module.name)
    gc.freeze()
    gc.set_threshold(400_000)  # As the program has it.


def indexed_probes(dump: Path, scratch: Path) -> list[Probe]:
    """Indexed in a fork, since every probe inherits this process's memory."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        subject = pool.apply(subject_of, [dump])
    return list(probes(dump, subject, Path(tempfile.mkdtemp(dir=scratch))))


def findings(probe: Probe, costs: list[Cost], idle: Cost) -> Iterator[str]:
    if any(cost.has_crashed for cost in costs):
        yield "crashed"
    growth, (large, larger) = _BOUNDED_GROWTH if probe.is_bounded else _GROWTH, costs[1:]
    if larger.seconds > max(_NOISE_SECONDS, growth * large.seconds):
        yield f"time x{larger.seconds / large.seconds:.0f}"
    before, after = (max(cost.megabytes - idle.megabytes, 1) for cost in (large, larger))
    if after > max(_NOISE_MEGABYTES, growth * before):
        yield f"memory x{after / before:.0f}"


def survey(shapes: dict[str, list[int]], args: argparse.Namespace, scratch: Path) -> bool:
    """Whether all is well."""
    is_well, idle = True, cost_of(lambda: None)
    for shape, sizes in shapes.items():
        by_size = [indexed_probes(path_of(args.dumps, shape, size), scratch) for size in sizes]
        for same in zip(*by_size, strict=True):
            if re.search(args.probes, same[0].name):
                costs = [cost_of(probe.work) for probe in same]
                found = ", ".join(findings(same[0], costs, idle))
                is_well &= not found
                if found or costs[-1].seconds >= args.slower_than:
                    print("|", " | ".join([shape, same[0].name, *map(str, costs), found]), "|")
    return is_well


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.survey", description=__doc__)
    add = parser.add_argument
    add("shapes", nargs="?", default="", help=f"a regex, searched for in: {', '.join(LARGEST)}")
    add("--probes", default="", metavar="REGEX", help="only probes whose names hold a match")
    add("--scale", type=float, default=1, help="multiplies the size of every dump (1)")
    add("--slower-than", type=float, default=0, metavar="SECONDS", help="hide the rest, if sound")
    add("--dumps", type=Path, default=HERE.parent / ".bench/survey", help="(.bench/survey)")
    args = parser.parse_args()
    shapes = {name: sizes_of(name, args.scale) for name in LARGEST if re.search(args.shapes, name)}
    if not shapes:
        parser.error(f"no shape matches {args.shapes}")
    write_missing(args.dumps, shapes)
    start_up()
    print(HEADER)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = scratch
        return 0 if survey(shapes, args, Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
