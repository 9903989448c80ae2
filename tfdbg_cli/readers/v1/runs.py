"""Sorts the files of a v1 dump into Session.run calls, by their names alone."""

from __future__ import annotations

import bisect
import json
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.readers.format import File, Origin
from tfdbg_cli.readers.tensorflow.schema import parse
from tfdbg_cli.readers.v1 import DEVICE_PREFIX, METADATA_PREFIX
from tfdbg_cli.store.listing import UNLISTED
from tfdbg_cli.store.ranges import read_bytes, reading_ahead

_METADATA = re.compile(METADATA_PREFIX + r"\w*_(\d{1,18})(-\d+)?")
_GRAPH = re.compile(r"_tfdbg_graph_(hash\d+_)?(\d{1,18})(-\d+)?")
# What follows a device's folder. macOS leaves a "._" file beside each that it copies.
_TENSOR = re.compile(
    r"(?s)(?:.*/)?+(?!\._).*_\d+_Debug[A-Za-z0-9]++_(\d{1,18}+)(?:-\d+)?".replace(
        "/", re.escape(os.sep)
    )
)

Stamped = tuple[int, str, File]  # Microseconds, the device's folder, and the file.


@dataclass
class Run:
    folder: str  # Empty if the run has no folder of its own.
    start: int = 0
    signature: str | None = None  # Its feeds and fetches. Runs that share them share graphs.
    metadata: str = ""  # The name of the file that says so.
    label: str = ""
    graphs: dict[str, File] = field(default_factory=dict)  # By the device's folder.
    tensors: list[Stamped] = field(default_factory=list)


def sort_into_runs(origin: Origin, problems: list[Problem]) -> list[Run]:
    metadata, graphs, tensors = (defaultdict[str, list[Stamped]](list) for _ in range(3))
    folder = device = prefix = ""
    for file in origin.files:
        name = file.name
        if not (prefix and name.startswith(prefix)):  # A device's files come together.
            folder, device, prefix = _home_of(name)
        if prefix and (match := _TENSOR.fullmatch(name, len(prefix))):
            tensors[folder].append((int(match[1]), device, file))
        elif file.size == UNLISTED:
            problems.append(Problem(name, None, "the folder cannot be listed"))
        elif not prefix and (match := _METADATA.fullmatch(device)):
            metadata[folder].append((int(match[1]), "", file))
        elif prefix and (match := _GRAPH.fullmatch(name, len(prefix))):
            graphs[folder].append((int(match[2]), device, file))
    runs = []
    with reading_ahead(origin.folder, (f[:2] for own in metadata.values() for _, _, f in own)):
        begun = {
            folder: [_begin_run(origin, folder, stamped, problems) for stamped in sorted(own)]
            for folder, own in metadata.items()
        }
    for folder in sorted({*metadata, *graphs, *tensors}):
        if not (own := begun.get(folder)):
            own = [Run(folder, min(graphs[folder] + tensors[folder])[0])]
            message = f"the {METADATA_PREFIX}* file is missing, so all files count as one step"
            problems.append(Problem(folder, None, message, False))
        elif not (graphs[folder] or tensors[folder]):
            message = f"no {DEVICE_PREFIX}* folder holds a file, so the run's tensors are lost"
            problems.append(Problem(folder, None, message))
        _distribute(own, sorted(graphs[folder]), sorted(tensors[folder]))
        runs += own
    return sorted(runs, key=lambda run: (run.start, run.label))


def _home_of(name: str) -> tuple[str, str, str]:
    """The run's folder, the next name, and the path up to what is inside that, if anything is."""
    folder, _, rest = name.partition(os.sep)
    if not folder.startswith("run_"):
        folder, rest = "", name
    device, _, inside = rest.partition(os.sep)
    return folder, device, name.removesuffix(inside) if inside else ""


def device_name(folder: str) -> str:
    """A folder's name does not say which of its underscores were colons; this is the usual case."""
    pieces = folder.removeprefix(DEVICE_PREFIX).split(",")
    return "/".join(re.sub(r"^device:(.*)_", r"device:\1:", p.replace("_", ":", 1)) for p in pieces)


def _begin_run(origin: Origin, folder: str, stamped: Stamped, problems: list[Problem]) -> Run:
    start, _, file = stamped
    signature = _signature(origin.path(file.name), file)
    if signature is None:
        problems.append(Problem(file.name, 0, "the run's metadata cannot be read", False))
    return Run(folder, start, signature, file.name)


@lru_cache(1 << 16)  # A folder that is followed is sorted again and again.
def _signature(path: str, file: File) -> str | None:
    try:
        facts = json.loads(parse("Event", read_bytes(path, 0, file.size)).log.message)
        return repr([facts[key] for key in ("input_names", "output_names", "target_nodes")])
    except (DamageError, ValueError, KeyError, TypeError, RecursionError):
        return None


def _distribute(runs: list[Run], graphs: list[Stamped], tensors: list[Stamped]) -> None:
    """A graph is written just before its run begins, and only the first time that it runs."""
    starts = [run.start for run in runs]
    for time, device, file in graphs:
        runs[min(bisect.bisect_left(starts, time), len(runs) - 1)].graphs[device] = file
    bounds = [0, *(bisect.bisect_left(tensors, (start,)) for start in starts[1:]), len(tensors)]
    known: dict[str | None, dict[str, File]] = {}
    for number, run in enumerate(runs):
        run.tensors = tensors[bounds[number] : bounds[number + 1]]
        run.graphs = run.graphs or known.get(run.signature) or known.get(None, {})
        known[run.signature] = known[None] = run.graphs
        run.label = "/".join(filter(None, (run.folder, f"run_{number}" if len(runs) > 1 else "")))
