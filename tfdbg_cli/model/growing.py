"""The table of a part that is still being written.

Its rows are settled, up to some point: nothing that is written later can change them, and they
lie in columns that are only ever appended to. The rest, the tail, are worked out anew each time.
"""

from __future__ import annotations

import bisect
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.part import Backing, Location, Part
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.statistics import Columns, Summary
from tfdbg_cli.model.table import DEFAULTS, Entries, Health, default_column, narrowed, wide_type

SECONDS_AT_WORK = 2  # A writer that is silent for longer is no longer trusted to finish a record.

_ROW = "row."
_MOST_SUMMARIES = 50_000
_NOTHING = np.empty(0, np.int8)


class _Column:
    """`values` is replaced and never changed, so whoever took it may keep it."""

    def __init__(self, values: Array = _NOTHING) -> None:
        self._buffer = self.values = values

    def append(self, more: Array) -> None:
        used, total = len(self.values), len(self.values) + len(more)
        if not len(more):
            return
        if _is_one_constant(self.values, more):
            self._buffer = np.broadcast_to(more[:1], total)
        else:
            dtype = np.promote_types(self._buffer.dtype, more.dtype)
            if total > len(self._buffer) or dtype != self._buffer.dtype:
                self._buffer = np.empty(2 * total, dtype)
                self._buffer[:used] = self.values
            self._buffer[used:total] = more
        self.values = self._buffer[:total]


class _Columns:
    """Columns of the table, any of which may first appear in a later chunk."""

    def __init__(self) -> None:
        self.count = 0
        self._columns: dict[str, _Column] = {}

    def append(self, chunk: Columns, count: int) -> None:
        for name in chunk.keys() - self._columns.keys():
            self._columns[name] = _Column(default_column(name, self.count))
        for name, column in self._columns.items():
            column.append(narrowed(chunk[name]) if name in chunk else default_column(name, count))
        self.count += count

    def snapshot(self) -> Columns:
        return {name: column.values for name, column in self._columns.items()}


class GrowingTable:
    def __init__(self) -> None:
        self._rows = _Columns()
        self._edge_starts, self._edge_targets = _Column(), _Column()
        self._noted_rows, self._noted = _Column(), _Columns()
        self._noting = threading.Lock()
        # The latest measurements. They go by where a value lies, since rows of the tail may move.
        self.summaries: dict[tuple[Location, bool], Summary] = {}

    def __len__(self) -> int:
        """How many rows have settled."""
        return self._rows.count

    def settled(self, name: str) -> Array:
        return self._rows.snapshot().get(name, default_column(name, len(self)))

    def publish(self, entries: Entries, settling: int = 0) -> Reading:
        """`entries` has the rows after the settled ones, and the first `settling` now settle too.

        Its edges name rows by their places in the whole table.
        """
        rows = {key.removeprefix(_ROW): entries[key] for key in entries if key.startswith(_ROW)}
        starts, targets = entries["edge.start"].astype(np.int64), entries["edge.target"]
        edges_before = len(self._edge_targets.values)
        self._rows.append({name: column[:settling] for name, column in rows.items()}, settling)
        self._edge_starts.append(narrowed(starts[:settling] + edges_before))
        self._edge_targets.append(targets[: starts[settling]])
        settled = {_ROW + name: column for name, column in self._rows.snapshot().items()}
        settled |= {"edge.start": self._edge_starts.values}
        settled |= {"edge.target": self._edge_targets.values}
        tail = {**entries, **{_ROW + name: _rest(rows[name], settling) for name in rows}}
        tail["edge.start"] = narrowed(starts[settling:] + edges_before)
        tail["edge.target"] = _rest(targets, starts[settling])
        tail["count"] = entries["count"] - settling
        with self._noting:
            return Reading(self, settled, tail, self._noted_rows.values, self._noted.snapshot())

    def note(self, rows: Array, columns: Columns) -> None:
        """Keep what was measured of settled rows, for every later reading."""
        with self._noting:
            self._noted.append(columns, len(rows))
            self._noted_rows.append(rows)


class Reading(Mapping[str, Any]):
    """The entries of a growing part at one moment. A column is joined up when it is first used."""

    def __init__(
        self,
        table: GrowingTable,
        settled: Columns,
        tail: Entries,
        noted_rows: Array,
        noted: Columns,
    ) -> None:
        self.table = table
        self.settled_count = len(table)
        self._settled, self._tail = settled, tail
        self._noted_rows, self._noted = noted_rows, noted
        self._keys = {*settled, *tail, *(_ROW + name for name in noted)}
        self._joined: dict[str, Any] = {"count": self.settled_count + tail["count"]}

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __getitem__(self, key: str) -> Any:
        if key not in self._joined:
            is_column = key in self._keys and key.startswith((_ROW, "edge."))
            self._joined[key] = self._column(key, 0) if is_column else self._tail[key]
        return self._joined[key]

    def since(self, row: int) -> Entries:
        """A part of its own, of the rows from this one on. It costs only as much as they do."""
        if not row:
            return self
        entries = {**self._tail, "count": self["count"] - row}
        entries |= {key: self._column(key, row) for key in self._keys if key.startswith(_ROW)}
        starts = self._column("edge.start", row).astype(np.int64)
        targets = self._column("edge.target", int(starts[0])).astype(np.int64)
        is_earlier = (targets >= 0) & (targets < row)
        earlier = targets[is_earlier]
        targets[targets >= row] -= row
        targets[is_earlier] = ~self.take("tensor", earlier)
        return entries | {"edge.start": starts - starts[0], "edge.target": targets}

    def take(self, name: str, rows: Array) -> Array:
        """Some rows of a column that is never measured."""
        settled, tail = self._pieces(_ROW + name)
        values, is_settled = np.empty(len(rows), wide_type(name)), rows < len(settled)
        values[is_settled] = settled[rows[is_settled]]
        values[~is_settled] = tail[rows[~is_settled] - len(settled)]
        return values

    def first_row_of(self, step: int) -> int:
        """Where this step or the next one begins."""
        return sum(bisect.bisect_left(piece, step) for piece in self._pieces(_ROW + "step"))

    def _pieces(self, key: str) -> tuple[Array, Array]:
        name = key.removeprefix(_ROW)
        if name not in DEFAULTS:
            return self._settled[key], self._tail[key]
        return (
            self._settled.get(key, default_column(name, self.settled_count)),
            self._tail.get(key, default_column(name, self._tail["count"])),
        )

    def _column(self, key: str, start: int) -> Array:
        settled, tail = self._pieces(key)
        settled, tail = settled[start:], tail[max(start - len(settled), 0) :]
        if not len(settled):
            column = tail
        elif _is_one_constant(settled, tail):
            column = np.broadcast_to(tail[:1], len(settled) + len(tail))
        else:
            column = np.concatenate([settled, tail])
        if (noted := self._noted.get(key.removeprefix(_ROW))) is not None:
            column = column.astype(np.promote_types(column.dtype, noted.dtype))
            is_wanted = self._noted_rows >= start
            column[self._noted_rows[is_wanted] - start] = noted[is_wanted]
        return column


class GrowingPart(Part):
    """A part at one moment, or only its rows from `start` on. Later moments share its measuring."""

    def __init__(
        self, reading: Reading, backing: Backing, written_at: float, start: int = 0, **identity: Any
    ) -> None:
        """`written_at` is when its files last changed, by the monotonic clock."""
        super().__init__(reading.since(start), backing, **identity)
        self.reading, self.start, self._identity = reading, start, identity
        self._written_at = written_at

    def since(self, row: int) -> GrowingPart:
        return GrowingPart(self.reading, self.backing, self._written_at, row, **self._identity)

    def abandoned(self) -> GrowingPart:
        """As it is if its writer never comes back."""
        part = self.since(self.start)
        part.problems = [*self.problems, *self.awaited]
        return part

    @property
    def quiet_for(self) -> float:
        """In seconds, if this is still the latest reading."""
        return time.monotonic() - self._written_at

    @cached_property
    def start_time(self) -> float | None:
        first = self.reading.take("time", np.arange(min(self.reading["count"], 1)))
        return float(first[0]) if len(first) and not np.isnan(first[0]) else None

    @property
    def is_closed(self) -> bool:
        """Whether its writer has said that nothing will follow."""
        return bool(self.entries.get("closed"))

    @cached_property
    def problems(self) -> list[Problem]:
        return [one for one in self._indexed_problems() if one not in self.awaited]

    @cached_property
    def awaited(self) -> list[Problem]:
        """What would be a problem if nothing more were written."""
        return [one for one in self._indexed_problems() if one.may_heal and not self.is_closed]

    @property
    def overdue(self) -> list[Problem]:
        """What is still awaited of a writer that has fallen silent."""
        is_silent = self.quiet_for >= SECONDS_AT_WORK
        return [one for one in self.awaited if is_silent and one not in self.problems]

    def _put(self, rows: Array, columns: Columns) -> None:
        super()._put(rows, columns)
        places = rows + self.start
        # Damage has to be met again in each reading, so that each reports it.
        is_sound = len(self.problems) + len(self.awaited) <= len(self.entries["problems"])
        is_kept = (places < self.reading.settled_count) & (
            is_sound | (columns["health"] != Health.UNKNOWN)
        )
        if is_kept.any():
            kept = {name: column[is_kept] for name, column in columns.items()}
            self.reading.table.note(places[is_kept], kept)

    def _summaries(self, locations: Sequence[Location], thorough: bool) -> list[Summary]:
        known = self.reading.table.summaries
        found = {one: summary for one in locations if (summary := known.get((one, thorough)))}
        new = [one for one in locations if one not in found]
        found |= zip(new, super()._summaries(new, thorough), strict=True)
        if len(known) >= _MOST_SUMMARIES:
            known.clear()
        known |= {(one, thorough): found[one] for one in new if found[one].nan is not None}
        return [found[one] for one in locations]


def growing(parts: Sequence[Part]) -> list[GrowingPart]:
    """Those that are followed, and that their writers have not closed."""
    return [part for part in parts if isinstance(part, GrowingPart) and not part.is_closed]


def _is_one_constant(first: Array, second: Array) -> bool:
    if second.strides != (0,) or not len(second):
        return False
    return not len(first) or (
        first.strides == (0,) and np.array_equal(first[:1], second[:1], equal_nan=True)
    )


def _rest(column: Array, start: int) -> Array:
    """A copy, so that what came before is not held on to."""
    return column[start:] if column.strides == (0,) or not start else column[start:].copy()
