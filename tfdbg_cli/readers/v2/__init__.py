"""tfdbg v2: the file sets that `tf.debugging.experimental.enable_dump_debug_info` writes."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Location
from tfdbg_cli.model.table import Entries
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import Workers
from tfdbg_cli.readers.format import File, Folder, Format, Origin, Scanner
from tfdbg_cli.readers.tensorflow.wire import Rule, carve
from tfdbg_cli.store.ranges import read_starts

PREFIX = "tfdbg_events."
PROGRAM_FILES = ("source_files", "stack_frames", "graphs")
EVENT_FILES = ("execution", "graph_execution_traces")

_NAME = re.compile(rf"({re.escape(PREFIX)}.*)\.(metadata|{'|'.join(PROGRAM_FILES + EVENT_FILES)})")

_BySuffix = dict[str, File]


class DebugEvents(Format):
    name = "tfdbg v2"
    looks_for = f"{PREFIX}* files (tfdbg v2)"

    def find(self, folders: Sequence[Folder]) -> list[Origin]:
        return [origin for folder in folders for origin in _origins(folder)]

    def scan(self, origin: Origin, workers: Workers) -> Entries:
        from tfdbg_cli.readers.v2.scan import scan

        return scan(origin, workers)

    def is_divisible(self, origin: Origin) -> bool:
        from tfdbg_cli.readers.tensorflow.records import starts_bulky

        largest = max(origin.files, key=lambda file: file.size)
        return largest.name.endswith(EVENT_FILES) and starts_bulky(
            origin.path(largest.name), largest.size
        )

    def scanner(self, workers: Workers) -> Scanner:
        from tfdbg_cli.readers.v2.growing import GrowingFileSet

        return GrowingFileSet(workers)

    def decode(self, path: str, location: Location) -> TensorView:
        from tfdbg_cli.readers.tensorflow.records import BULKY
        from tfdbg_cli.readers.v2 import bulky, values

        decode = bulky.decode if location.length > BULKY else values.decode
        return decode(path, location)

    def text(self, path: str, offset: int, length: int) -> list[str]:
        from tfdbg_cli.readers.v2.stacks import source_lines

        return source_lines(path, offset, length)


def _origins(folder: Folder) -> Iterator[Origin]:
    """A part per file set. Sets that share a run id are the workers of one run."""
    sets = defaultdict[str, _BySuffix](dict)
    for name in folder.files:
        if match := _NAME.fullmatch(name):
            sets[match[1]][match[2]] = folder.file(name)
    runs = defaultdict[object, list[str]](list)
    ids = _run_ids(folder, sets) if len(sets) > 1 else {}
    for stem in sets:
        runs[ids.get(stem) or stem].append(stem)
    for stems in runs.values():
        label = stems[0].removeprefix(PREFIX)
        label = folder.label if len(runs) == 1 else "/".join(filter(None, (folder.relative, label)))
        # A worker that only runs an instrumented graph leaves its description to the builder.
        builder = next((sets[stem] for stem in stems if _has_program(sets[stem])), {})
        borrowed = {suffix: builder[suffix] for suffix in PROGRAM_FILES if suffix in builder}
        for rank, stem in enumerate(stems):
            files = sets[stem] if _has_program(sets[stem]) else sets[stem] | borrowed
            yield Origin(
                folder.path, stem, list(files.values()), label, rank if stems[1:] else None
            )


def _has_program(files: _BySuffix) -> bool:
    return "graphs" in files and files["graphs"].size > 0


def _run_ids(folder: Folder, sets: dict[str, _BySuffix]) -> dict[str, bytes]:
    """By stem. Read without the protobuf library, whose import would slow every start."""
    stems, ids = [stem for stem, files in sets.items() if "metadata" in files], {}
    starts = read_starts([f"{folder.path}/{stem}.metadata" for stem in stems], 1 << 12)
    for stem, start in zip(stems, starts, strict=True):
        with contextlib.suppress(DamageError):
            payload = (start or b"")[12:-4]
            for cut in carve(payload, {3: {3: Rule.CUT}}).cuts[:1]:
                ids[stem] = payload[cut.start : cut.stop]
    return ids
