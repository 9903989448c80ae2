"""One writer's files, as the entries of a part."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import UNKNOWN, Entries, Stored, count_of, join, scatter
from tfdbg_cli.readers.format import File, Origin, StartOver
from tfdbg_cli.readers.recording import losses
from tfdbg_cli.readers.recording.ledger import Ledger
from tfdbg_cli.readers.recording.segments import Segments, itemsize_of
from tfdbg_cli.readers.recording.walk import walk
from tfdbg_cli.store.blocks import Block
from tfdbg_cli.store.recording import FILE_NAME, ROWS, VALUES, ledger_name

_FACTS = ("mode", "program", "torch", "python", "recorder", "world_size")
_NO_SERIALS = np.empty(0, np.int8)


def scan(origin: Origin) -> Entries:
    reader = Reader(origin.key)
    reader.read(origin)
    draft = reader.draft(join(reader.segments.chunks), join(reader.segments.edges), _NO_SERIALS)
    return reader.finish(origin, draft, reader.builder)


class Draft(NamedTuple):
    columns: Columns
    problems: list[Problem]
    lacks_values: bool


class Reader:
    """Gathers a writer's blocks, each time from where it left off."""

    def __init__(self, writer: str) -> None:
        self.builder = PartBuilder()
        self.ledger = Ledger(ledger_name(writer), self.builder)
        self.segments = Segments(self.builder, self.ledger)
        self._files: dict[tuple[int, str], File] = {}
        self._ends: dict[str, int] = {}

    def read(self, origin: Origin) -> None:
        self._files, problems = {}, self.builder.problems
        problems[:] = [problem for problem in problems if not problem.may_heal]
        for file in origin.files:
            match = FILE_NAME.fullmatch(file.name)
            if match and match["segment"]:
                self._files[int(match["segment"]), match["kind"]] = file
            else:
                self._walk(origin, file, self.ledger.take)
        wanted = {n: file for (n, kind), file in sorted(self._files.items()) if kind == ROWS}
        unread = {n: file.size - self._ends.get(file.name, 0) for n, file in wanted.items()}
        with progress.task("Reading", sum(unread.values())) as advance:
            for number, file in wanted.items():
                self._walk(origin, file, lambda block, _, n=number: self.segments.take(n, block))  # type: ignore[misc]
                self.segments.end_segment()
                advance(unread[number])

    def _walk(self, origin: Origin, file: File, take: Callable[[Block, int], None]) -> None:
        start, problems = self._ends.get(file.name, 0), self.builder.problems
        known = len(problems)
        self._ends[file.name] = walk(origin, file, take, problems, start)
        if start and any(one.offset == start and not one.may_heal for one in problems[known:]):
            raise StartOver  # No block begins where the last one ended, so this is another file.

    def draft(self, columns: Columns, edges: Columns, earlier: Array) -> Draft:
        """`earlier` has the serials of the rows that come before these."""
        problems: list[Problem] = []
        if columns:
            _link(columns, edges, earlier, self.ledger, self.builder)
            _place_values(columns, self.segments, self._files, self.ledger, self.builder, problems)
        wanted = {(number, VALUES) for number, _ in self.segments.values}
        return Draft(
            columns, problems, bool(problems or wanted - self._files.keys() - self.ledger.dropped)
        )

    def finish(self, origin: Origin, draft: Draft, builder: PartBuilder) -> Entries:
        ledger = self.ledger
        builder.problems += draft.problems
        losses.report(origin, ledger, self._files, self.segments.patterns, builder)
        builder.facts |= {key: printable(str(v)) for key in _FACTS if (v := ledger.header.get(key))}
        if ledger.ending:
            builder.facts["ending"] = ledger.ending
        return {
            **builder.finish(draft.columns),
            "arguments": self.segments.arguments,
            "closed": bool(ledger.ending),
        }


def _rows_with(serials: Array, known: Array) -> tuple[Array, Array]:
    """The row of each serial, and whether it has one."""
    rows = known.searchsorted(np.clip(serials, 0, known[-1], dtype=np.int64).astype(known.dtype))
    return rows, known[rows] == serials


def _link(
    columns: Columns, edges: Columns, earlier: Array, ledger: Ledger, builder: PartBuilder
) -> None:
    builder.edge_counts = counts = columns.pop("edges")
    rows, is_found = _rows_with(edges["serial"], columns["serial"])
    is_found &= rows < np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    if len(earlier):
        rows += len(earlier)
        others = np.flatnonzero(~is_found)
        rows[others], is_found[others] = _rows_with(edges["serial"][others], earlier)
    rows[~is_found] = ~ledger.tensors(edges["tensor"][~is_found])
    builder.edge_targets = rows


def _place_values(
    columns: Columns,
    segments: Segments,
    files: dict[tuple[int, str], File],
    ledger: Ledger,
    builder: PartBuilder,
    problems: list[Problem],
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
        serials, offsets, lengths, checksums = np.concatenate(pieces).T
        rows, is_found = _rows_with(serials, columns["serial"])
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
            problems.append(Problem(file.name, file.size, message, loses_tensors=False))
        chosen = is_found & is_whole
        place = {"offset": offsets[chosen], "length": lengths[chosen], "bytes": lengths[chosen]}
        place["piece"] = checksums[chosen]
        facts = {"file": builder.files[file.name], "stored": Stored.VALUE, "reason": UNKNOWN}
        place |= {name: np.array(fact) for name, fact in facts.items()}
        scatter(place, rows[chosen], columns, count_of(columns))
