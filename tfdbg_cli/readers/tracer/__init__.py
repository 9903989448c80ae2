"""Tensor Tracer: what TensorFlow writes into `--trace_dir`, and the report that explains it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Location, Part
from tfdbg_cli.model.table import Entries
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import Workers
from tfdbg_cli.readers.arrays import is_array_file
from tfdbg_cli.readers.format import File, Folder, Format, Origin
from tfdbg_cli.store.ranges import read_bytes, read_starts

COMPACT = re.compile(r"compact_trace\.([0-9]{1,6})")
PRINTED = re.compile(r"trace\.all")
EVENTS = re.compile(r"events\.out\.tfevents\..*\.tensor_tracer(\..*)?")
PROTO_REPORT = "tensor_tracer_report.report_pb"

_TEXT_REPORT = re.compile(rb"\[>>>TT>>>\] !+ section-begin: configuration\r?\n")
_REPLICA = re.compile(rb"@ ([0-9]{1,4}) \r?\n")
_OTHER_DUMPS = ("tfdbg_events.", "tfdbg.", "_tfdbg_")
_MOST_SNIFFED = 100  # Files in a folder.
_REPORT_HEAD, _BLOCK, _OVERLAP = 1 << 16, 1 << 22, 16  # Bytes.


class TensorTracer(Format):
    """A part is one replica's share of one trace file. Its other files are reports."""

    name = "Tensor Tracer"
    looks_for = "compact_trace.*, trace.all, *.tensor_tracer and their reports (Tensor Tracer)"

    def find(self, folders: Sequence[Folder]) -> list[Origin]:
        texts = {folder.relative: _text_reports(folder) for folder in folders}
        origins = [origin for folder in folders for origin in _traces(folder, texts)]
        claimed = {os.path.abspath(o.path(file.name)) for o in origins for file in o.files}
        for folder in folders:
            protos = [name for name in folder.files if name.startswith(PROTO_REPORT)]
            reports = [os.path.basename(path) for path in texts[folder.relative]] + protos
            for name in reports:
                if os.path.abspath(os.path.join(folder.path, name)) not in claimed:
                    label = f"{folder.label}/{name}" if len(reports) > 1 else folder.label
                    origins.append(Origin(folder.path, name, [folder.file(name)], label))
        return origins

    def scan(self, origin: Origin, workers: Workers) -> Entries:
        from tfdbg_cli.readers.tracer.scan import scan

        return scan(origin)

    def decode(self, path: str, location: Location) -> TensorView:
        from tfdbg_cli.readers.tracer import events, printed

        is_printed = PRINTED.fullmatch(os.path.basename(path))
        return printed.decode(path, location) if is_printed else events.decode(path, location)

    def attributes(self, part: Part, op: int) -> dict[str, str]:
        from tfdbg_cli.readers.tracer.report import attributes

        return attributes(part, op)


def is_trace(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (COMPACT, PRINTED, EVENTS))


def _traces(folder: Folder, texts: dict[str, list[str]]) -> Iterator[Origin]:
    names = list(filter(is_trace, folder.files))
    compact = list(filter(COMPACT.fullmatch, names))
    has_several_runs = len(names) - len(compact) + bool(compact) > 1
    for name in names:
        path, run = os.path.join(folder.path, name), name
        ranks: Sequence[int | None]
        if EVENTS.fullmatch(name):
            from tfdbg_cli.readers.tracer.events import peek

            graph, cores = peek(path, folder.file(name).size)
            ranks = range(cores) if cores > 1 else [None]
            reports = [n for n in (f"{PROTO_REPORT}.{graph}", PROTO_REPORT) if n in folder.files][
                :1
            ]
        else:
            reports = [os.path.relpath(path, folder.path) for path in _nearest(folder, texts)]
            if match := COMPACT.fullmatch(name):
                ranks, run = (
                    [None if compact == ["compact_trace.0"] else int(match[1])],
                    "compact_trace",
                )
            else:
                found = _replicas(folder, name, reports)
                ranks = found if any(found) else [None]
        files: list[File] = [folder.file(one) for one in (name, *reports)]
        label = f"{folder.label}/{run}" if has_several_runs else folder.label
        yield from (Origin(folder.path, f"{name} {rank}", files, label, rank) for rank in ranks)


def _nearest(folder: Folder, texts: dict[str, list[str]]) -> list[str]:
    """The text reports in a folder, or else in the nearest one above it that was searched."""
    relative = folder.relative
    while relative and not texts.get(relative):
        relative = relative.rpartition("/")[0]
    return texts.get(relative, [])


def _text_reports(folder: Folder) -> list[str]:
    """`--report_file` may have any name, or be a log. Far from a trace, the name must be a hint."""
    is_likely = not folder.relative or any(map(is_trace, folder.files))
    names = [
        name
        for name in folder.files
        if (is_likely or "report" in name) and not (is_trace(name) or name.startswith(PROTO_REPORT))
    ]
    names = [name for name in names if not name.startswith(_OTHER_DUMPS)]
    names.sort(key=lambda name: "report" not in name)
    names = [name for name in names if not is_array_file(name)]
    paths = [os.path.join(folder.path, name) for name in names[:_MOST_SNIFFED]]
    starts = zip(paths, read_starts(paths, _REPORT_HEAD), strict=True)
    return [path for path, start in starts if _TEXT_REPORT.search(start or b"")]


def _replicas(folder: Folder, name: str, reports: list[str]) -> list[int]:
    """Those that print to one file. Any may be the last to begin, so all of it is searched."""
    heads = (_read(os.path.join(folder.path, report), 0, _REPORT_HEAD) for report in reports[:1])
    if any(b" num-replicas: 1\n" in head for head in heads):
        return []
    path, size = os.path.join(folder.path, name), folder.file(name).size
    blocks = (_read(path, start, _BLOCK + _OVERLAP) for start in range(0, size, _BLOCK))
    return sorted({int(number) for block in blocks for number in set(_REPLICA.findall(block))})


def _read(path: str, offset: int, length: int) -> bytes:
    try:
        return read_bytes(path, offset, length)
    except DamageError:  # If the file is a trace, scanning it will say so.
        return b""
