"""The rows of the running step, and how they reach the disk. It knows no framework."""

from __future__ import annotations

import itertools
import math
import struct
import time
import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from tfdbg_cli.capture.catalog import Catalog, Op
from tfdbg_cli.capture.options import Options
from tfdbg_cli.capture.selection import Selection
from tfdbg_cli.capture.writer import Worth, Writer
from tfdbg_cli.model.builder import Interned
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.table import UNKNOWN, Health, Role
from tfdbg_cli.store.recording import MEASURES, StepHealth, row_fields

# Health, the counts of NaN, -Inf and Inf, and the mode's measures. While an accelerator still
# holds the numbers, it is a list that says "unknown" and is filled in later.
Stats = Sequence[Any]
Kind = tuple[str, Sequence[int], str]  # dtype, shape, device
Arguments = tuple[tuple[str, Any], ...]

MOST_ROWS_IN_MEMORY = 20_000
_MOST_PATTERNS = 4096
_MOST_FAULTS = 3  # Those after the first are mostly its consequences.
_MOST_BIRTHS_PER_SITE = 4  # In one step.
_MOST_EVIDENCE_BYTES = 512_000_000
_LARGEST_CHECKED_BYTES = 1 << 24  # Of a value. A checksum makes a reader read all of it.
_BAD, _NO_ROLE = int(Health.BAD), int(Role.NONE)


class Row:
    """It names its inputs by number, so that an old row keeps no older ones alive."""

    __slots__ = (
        *("arguments", "edges", "has_value", "is_garbage", "kind", "op", "reason", "role"),
        *("serial", "stats", "step", "subject", "tensor", "time", "variable"),
    )

    op: Op
    serial: int
    step: int
    tensor: int
    time: float
    kind: Kind
    stats: Stats
    arguments: Arguments
    edges: list[int]  # The serial and the tensor of each input.
    role: int
    reason: int  # Why it was skipped.
    has_value: bool
    is_garbage: bool  # Memory that nothing has written yet.
    variable: str | None  # The state that it is or sets.
    subject: str | None  # The parameter for whose sake it was computed.

    @property
    def is_bad(self) -> bool:
        return bool(self.stats[0] == _BAD)


class Journal:
    def __init__(self, options: Options, open_writer: Callable[[], Writer]) -> None:
        self.options = options
        self.catalog = Catalog()
        self.selection = Selection(options)
        blank = (math.nan,) * len(MEASURES[options.mode])
        self.is_terse = not blank  # Counts are all that is measured.
        self.finite: Stats = (int(Health.OK), 0, 0, 0, *blank)
        self.unknown: Stats = (UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, *blank)
        self.rows: list[Row] = []  # Not yet written.
        self.serial = 0  # Of the next row.
        self.step = 0
        self.position = 0  # How many ops have run in this step.
        self.is_wanted = self.selection.wants_step(0)
        self.scaled_step = UNKNOWN  # The last whose gradients a scaler checked.
        self.is_suspicious = False  # Something was written that may be a fault.
        self.sequences: dict[int, int] = {}  # By serial: the number of a row's collective.
        self._open_writer = open_writer
        self._writer: Writer | None = None
        self._packer = struct.Struct("<" + "".join(row_fields(options.mode).values()))
        self._values: list[tuple[int, int, int]] = []
        self._checksums: list[int] = []  # Of each of the values.
        self._held: dict[int, tuple[Row, Array]] = {}
        self._births = Counter[Hashable]()
        self._is_awaited = False
        self._patterns: set[int] = set()
        self._faults = self._alarms = 0
        self._notices: set[str] = set()

    @property
    def writer(self) -> Writer:
        """Made on first use, so that a process that computes nothing leaves nothing."""
        if self._writer is None:
            self._writer = self._open_writer()
        return self._writer

    def add(
        self,
        op: Op,
        slot: int,
        kind: Kind,
        stats: Stats,
        inputs: Iterable[Row] = (),
        arguments: Arguments = (),
    ) -> Row:
        row = Row()
        edges: list[int] = []
        row.edges = edges
        for source in inputs:
            edges += (source.serial, source.tensor)
        tensor = op.tensors.get(slot)
        row.tensor = self.catalog.tensor(op, slot, edges[1::2]) if tensor is None else tensor
        row.op, row.kind, row.stats, row.arguments = op, kind, stats, arguments
        row.serial, row.step, row.time = self.serial, self.step, time.time()
        row.role, row.reason = _NO_ROLE, UNKNOWN
        row.has_value = row.is_garbage = False
        row.variable = row.subject = None
        self.serial += 1
        self.rows.append(row)
        return row

    def set_variable(self, row: Row, name: str) -> None:
        row.variable = name
        self.catalog.set_variable(row.tensor, name)

    def go_to(self, step: int, since: int | None = None) -> None:
        """Change the step. Unwritten rows from the serial `since` on turn out to belong to it."""
        self.step, self.position = step, 0
        self.is_wanted = self.selection.wants_step(step)
        kept = len(self.rows)
        while since is not None and kept and self.rows[kept - 1].serial >= since:
            kept -= 1
            self.rows[kept].step = step
        if not self.is_wanted:
            del self.rows[kept:]
            message = "only the steps that --steps and --every select were recorded"
            self.notice(message, rerun_with="")

    def notice(self, message: str, *, loses: bool = True, rerun_with: str | None = None) -> None:
        """Tell the reader, once, of something unseen. `rerun_with` are flags that would see it."""
        if message not in self._notices:
            self._notices.add(message)
            self.writer.note({"notice": {"message": message, "loses": loses, "flags": rerun_with}})

    def store(self, row: Row, data: Array, *, is_bulk: bool = False) -> None:
        """Write the bytes of a row's value, if they fit."""
        offset = self.writer.add_value(data, is_bulk=is_bulk)
        if offset is not None:
            row.has_value = True
            self._values.append((row.serial, offset, data.nbytes))
            is_checked = data.nbytes <= _LARGEST_CHECKED_BYTES
            self._checksums.append(zlib.crc32(data.data) if is_checked else UNKNOWN)

    def wants_evidence(self, op: Op, size: int) -> bool:
        """Whether to keep `size` bytes of operands and results of an op that made NaN or Inf."""
        held = sum(data.nbytes for _, data in self._held.values())
        self._births[op.site] += 1
        return (
            self._births[op.site] <= _MOST_BIRTHS_PER_SITE and held + size <= _MOST_EVIDENCE_BYTES
        )

    def hold(self, row: Row, data: Array, *, is_awaited: bool = False) -> None:
        """Keep a value until the step ends. It is written unless the step repeats an earlier one.

        Evidence that the earlier one lacked `is_awaited`.
        """
        self._held[row.serial] = (row, data)
        self._is_awaited |= is_awaited

    def flush(self, *, keep_current: bool = False) -> None:
        """Write the rows so far, or only those of earlier steps."""
        count = len(self.rows)
        while keep_current and count and self.rows[count - 1].step == self.step:
            count -= 1
        rows, self.rows = self.rows[:count], self.rows[count:]
        if not rows:
            return
        for entries in self.catalog.take_news():
            self.writer.note(entries)
        for _, group in itertools.groupby(rows, lambda row: row.step):
            self._write(list(group))
        self._births.clear()
        self._is_awaited = False
        self.writer.rotate()

    def close(self, ending: str) -> None:
        self.flush()
        if self._writer is not None:
            self._writer.close(ending)

    def _write(self, rows: list[Row]) -> None:
        health = self._judge(rows)
        worth = self._worth(health)
        if worth:
            self.writer.protect(worth)
        for serial in [serial for serial in self._held if serial <= rows[-1].serial]:
            row, data = self._held.pop(serial)
            if worth and not row.has_value:
                self.store(row, data)
        kinds, arguments, pack = Interned[Kind](), Interned[Arguments](), self._packer.pack
        packed = [
            pack(
                row.tensor,
                kinds[row.kind],
                arguments[row.arguments],
                len(row.edges) >> 1,
                row.reason,
                row.role,
                row.time,
                *row.stats,
            )
            for row in rows
        ]
        edges = list(itertools.chain.from_iterable([row.edges for row in rows]))
        entries = {
            "about": {
                "mode": self.options.mode,
                "step": health.first,
                "serial": rows[0].serial,
                "pattern": health.pattern,
                "kinds": list(kinds),
                "arguments": list(map(dict, arguments)),
            },
            "rows": np.frombuffer(b"".join(packed), np.uint8),
            "edges": np.array(edges, "<i8").reshape(-1, 2),
        }
        if self._values:
            entries["values"], self._values = np.array(self._values, "<i8"), []
            entries["checksums"], self._checksums = np.array(self._checksums, "<i8"), []
        if numbered := [serial for serial in self.sequences if serial <= rows[-1].serial]:
            pairs = [(serial, self.sequences.pop(serial)) for serial in numbered]
            entries["sequences"] = np.array(pairs, "<i8")
        self.writer.add_rows(entries, health)

    def _judge(self, rows: list[Row]) -> StepHealth:
        unclean = [row for row in rows if row.stats[0] and not row.is_garbage]
        bad = [row for row in unclean if row.is_bad]
        places = sorted({(row.tensor, *map(bool, row.stats[1:4])) for row in bad})
        return StepHealth(
            first=rows[0].step,
            last=rows[0].step,
            pattern=zlib.crc32(repr(places).encode()) + 1 if bad else 0,
            unmeasured=len(bad) < len(unclean),
            damaged=any(row.role for row in bad),
            skipped=bool(bad) and rows[0].step == self.scaled_step,
            written=True,
        )

    def _worth(self, health: StepHealth) -> Worth:
        """A mask that recurs in every step is novel only once."""
        is_novel = bool(health.pattern) and health.pattern not in self._patterns
        if is_novel and len(self._patterns) < _MOST_PATTERNS:
            self._patterns.add(health.pattern)
        elif not health.damaged:
            is_novel = False
        if health.damaged or health.skipped:  # These can turn into a fault by going on.
            self._alarms += 1
            self.is_suspicious |= self._alarms.bit_count() == 1
        if not (is_novel or (self._is_awaited and health.pattern)):
            return Worth.ROUTINE
        self.is_suspicious = True
        self._faults += health.damaged
        if health.damaged:
            return Worth.FAULT if self._faults <= _MOST_FAULTS else Worth.ROUTINE
        return Worth.NOVEL


def is_birth(stats: Stats, inputs: Iterable[Row]) -> bool:
    """Whether a bad result is worse than its inputs: they were finite, or it turned Inf to NaN."""
    bad = [row.stats for row in inputs if row.is_bad]
    return not bad or (bool(stats[1]) and not any(source[1] for source in bad))
