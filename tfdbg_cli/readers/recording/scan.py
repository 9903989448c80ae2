"""One writer's files, as the entries of a part."""

from __future__ import annotations

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import UNKNOWN, Entries, Stored, count_of, join, scatter
from tfdbg_cli.readers.format import File, Origin
from tfdbg_cli.readers.recording import losses
from tfdbg_cli.readers.recording.ledger import Ledger
from tfdbg_cli.readers.recording.segments import Segments, itemsize_of
from tfdbg_cli.readers.recording.walk import walk
from tfdbg_cli.store.recording import FILE_NAME, ROWS, VALUES, ledger_name

_FACTS = ("mode", "program", "torch", "python", "recorder")


def scan(origin: Origin) -> Entries:
    builder = PartBuilder()
    ledger = Ledger(ledger_name(origin.key), builder)
    segments = Segments(builder, ledger)
    files: dict[tuple[int, str], File] = {}
    for file in origin.files:
        match = FILE_NAME.fullmatch(file.name)
        if match and match["segment"]:
            files[int(match["segment"]), match["kind"]] = file
        else:
            walk(origin, file, ledger.take, builder.problems)
    wanted = {number: file for (number, kind), file in sorted(files.items()) if kind == ROWS}
    with progress.task("Reading", sum(file.size for file in wanted.values())) as advance:
        for number, file in wanted.items():
            walk(origin, file, lambda block, _, n=number: segments.take(n, block), builder.problems)  # type: ignore[misc]
            segments.end_segment()
            advance(file.size)

    columns = join(segments.chunks)
    if columns:
        _link(columns, join(segments.edges), ledger, builder)
        _place_values(columns, segments, files, ledger, builder)
    losses.report(origin, ledger, files, segments.patterns, builder)
    builder.facts |= {key: printable(str(v)) for key in _FACTS if (v := ledger.header.get(key))}
    if ledger.ending:
        builder.facts["ending"] = ledger.ending
    return {
        **builder.finish(columns),
        "arguments": segments.arguments,
        "closed": bool(ledger.ending),
    }


def _rows_with(serials: Array, columns: Columns) -> tuple[Array, Array]:
    """The row of each serial, and whether it has one."""
    known = columns["serial"].astype(np.int64)
    rows = np.minimum(known.searchsorted(serials), len(known) - 1)
    return rows, known[rows] == serials


def _link(columns: Columns, edges: Columns, ledger: Ledger, builder: PartBuilder) -> None:
    builder.edge_counts = counts = columns.pop("edges")
    rows, is_found = _rows_with(edges["serial"], columns)
    is_found &= rows < np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    rows[~is_found] = ~ledger.tensors(edges["tensor"][~is_found])
    builder.edge_targets = rows


def _place_values(
    columns: Columns,
    segments: Segments,
    files: dict[tuple[int, str], File],
    ledger: Ledger,
    builder: PartBuilder,
) -> None:
    is_skipped = columns["reason"] != UNKNOWN
    columns["stored"] = np.where(is_skipped, np.int8(Stored.NOTHING), np.int8(Stored.SUMMARY))
    usual = builder.reasons[losses.why_no_value(segments.mode, ledger)]
    columns["reason"] = np.where(is_skipped, columns["reason"], np.int32(usual))
    itemsizes = np.array(list(map(itemsize_of, builder.dtypes))) if segments.values else None
    by_segment: dict[int, list[Array]] = {}
    for segment, values in segments.values:
        by_segment.setdefault(segment, []).append(values)
    for segment, pieces in by_segment.items():
        serials, offsets, lengths = np.concatenate(pieces).T
        rows, is_found = _rows_with(serials, columns)
        file = files.get((segment, VALUES))
        if file is None:
            gone = "dropped to keep within --budget" if ledger.dropped else "in a missing file"
            columns["reason"][rows[is_found]] = builder.reasons[f"Its value was {gone}."]
            continue
        assert itemsizes is not None
        sizes = itemsizes[columns["dtype"][rows]] * columns["size"][rows].astype(np.int64)
        is_whole = (lengths == sizes) & (offsets >= 0) & (offsets <= file.size - lengths)
        is_whole &= lengths >= 0
        if (is_found & ~is_whole).any():
            message = f"{np.count_nonzero(is_found & ~is_whole):,} values are cut short or missing"
            builder.problems.append(Problem(file.name, file.size, message, loses_tensors=False))
        chosen = is_found & is_whole
        place = {"offset": offsets[chosen], "length": lengths[chosen], "bytes": lengths[chosen]}
        facts = {"file": builder.files[file.name], "stored": Stored.VALUE, "reason": UNKNOWN}
        place |= {name: np.array(fact) for name, fact in facts.items()}
        scatter(place, rows[chosen], columns, count_of(columns))
