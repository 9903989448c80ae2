"""The files of one process: a ledger that is never dropped, and segments within a disk budget."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from tfdbg_cli.capture.options import bytes_recorded
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.store import blocks
from tfdbg_cli.store.recording import ROWS, VALUES, VERSION, StepHealth, ledger_name, segment_name

_LARGEST_SEGMENT = 16_000_000
_SEGMENTS_PER_BUDGET = 16
_LEDGER_SLACK = 2_000  # For the lines that sealing, dropping and closing add.
_BULK_SHARE = 0.75  # Of the budget. The rest awaits rows, and the operands of a fault.


class Worth(IntEnum):
    """Why a segment should outlive later ones."""

    ROUTINE = 0
    NOVEL = 1  # NaN or Inf appears in new places, which may be harmless.
    FAULT = 2


@dataclass
class Segment:
    number: int
    worth: Worth = Worth.ROUTINE
    sizes: dict[str, int] = field(default_factory=dict)  # Of the files that exist, by kind.
    steps: list[StepHealth] = field(default_factory=list)


def position_in_job() -> tuple[int | None, int]:
    """This process's rank, and how many there are."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    rank, count = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    if rank.isdecimal() and count.isdecimal():
        return int(rank), max(int(count), 1)
    return None, 1


class Writer:
    """Files are opened for each write, so a fork or a crash finds no buffer half full."""

    def __init__(
        self, folder: str, budget: int, header: Mapping[str, Any], *, has_bulk: bool
    ) -> None:
        self._folder, self._budget, self._has_bulk = folder, budget, has_bulk
        rank, self._ranks = position_in_job()
        self._name = self._claim("main" if rank is None else f"rank{rank}")
        self._used = 0
        self._segments = [Segment(0)]
        self._allowance = self._share()
        self._unfit_values = 0
        job = {} if rank is None else {"world_size": self._ranks}
        self.note({"header": {"version": VERSION, **header, **job}})

    def note(self, entries: Mapping[str, Any]) -> None:
        """Add a block to the ledger."""
        self._append(ledger_name(self._name), blocks.encode(entries))

    def add_value(self, data: Array, *, is_bulk: bool = False) -> int | None:
        """The offset of these bytes in the current segment's values, or None if they do not fit."""
        if not self._make_room(data.nbytes, is_bulk=is_bulk):
            self._unfit_values += 1
            return None
        offset = self._segments[-1].sizes.get(VALUES, 0)
        self._add(VALUES, [data.data])
        return offset

    def protect(self, worth: Worth) -> None:
        """Keep the current segment for longer. A fault also keeps the one that led up to it."""
        for segment in self._segments[-2 if worth == Worth.FAULT else -1 :]:
            segment.worth = max(segment.worth, worth)

    def add_rows(self, entries: Mapping[str, Any], health: StepHealth) -> None:
        pieces = blocks.encode(entries)
        segment = self._segments[-1]
        if self._make_room(sum(map(len, pieces))):
            self._add(ROWS, pieces)
        else:
            health = health._replace(written=False)
        if segment.steps and segment.steps[-1][2:] == health[2:]:
            health = health._replace(first=segment.steps.pop().first)
        segment.steps.append(health)

    def rotate(self) -> None:
        """Begin a new segment if this one is full. No value may still await its rows."""
        segment = self._segments[-1]
        is_full = sum(segment.sizes.values()) >= min(
            self._allowance // _SEGMENTS_PER_BUDGET, _LARGEST_SEGMENT
        )
        is_blocked = segment.sizes and segment.steps and not segment.steps[-1].written
        if is_full or is_blocked:
            self._seal()
            self._segments.append(Segment(segment.number + 1))
            self._allowance = self._share()

    def close(self, ending: str) -> None:
        self._seal()
        self.note({"closed": ending})

    def _seal(self) -> None:
        segment = self._segments[-1]
        facts = {"segment": segment.number, "sizes": segment.sizes, "steps": segment.steps}
        self.note({"sealed": {**facts, "unfit_values": self._unfit_values}})
        segment.steps, self._unfit_values = [], 0

    def _share(self) -> int:
        others = bytes_recorded(self._folder) - self._used
        if self._ranks > 1:
            return self._budget // self._ranks
        return max(self._budget - others, 0)

    def _make_room(self, size: int, *, is_bulk: bool = False) -> bool:
        """Drop old files until `size` more bytes fit. If they never would, drop nothing."""
        limit = self._allowance * (_BULK_SHARE if is_bulk else 1)
        excess = self._used + size + _LEDGER_SLACK - limit
        if excess <= 0:
            return True
        victims = []
        for segment, kind in self._expendable(is_bulk):
            victims.append((segment, kind))
            excess -= segment.sizes[kind]
            if excess <= 0:
                break
        else:
            return False
        # The mark comes first, so that a reader never takes the gap for damage.
        self.note({"dropped": [[segment.number, kind] for segment, kind in victims]})
        for segment, kind in victims:
            self._used -= segment.sizes.pop(kind)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._path(segment_name(self._name, segment.number, kind)))
        self._segments[:-1] = [segment for segment in self._segments[:-1] if segment.sizes]
        return True

    def _expendable(self, is_bulk: bool) -> list[tuple[Segment, str]]:
        """Sealed files, in the order in which they go. Of novel ones the earliest stay longest."""
        sealed = self._segments[:-1]
        routine = [segment for segment in sealed if segment.worth == Worth.ROUTINE]
        novel = [segment for segment in reversed(sealed) if segment.worth == Worth.NOVEL]
        order = [(routine, VALUES), (routine, ROWS), (novel, VALUES), (novel, ROWS)]
        if self._has_bulk:  # Then novel values are large, and mostly of no interest.
            order.insert(1, order.pop(2))
        return [
            (segment, kind)
            for segments, kind in order[: 2 if is_bulk else None]
            for segment in segments
            if kind in segment.sizes
        ]

    def _add(self, kind: str, pieces: Iterable[bytes | memoryview]) -> None:
        segment = self._segments[-1]
        size = self._append(segment_name(self._name, segment.number, kind), pieces)
        segment.sizes[kind] = segment.sizes.get(kind, 0) + size

    def _append(self, name: str, pieces: Iterable[bytes | memoryview]) -> int:
        with open(self._path(name), "ab") as file:
            size = sum(map(file.write, pieces))
        self._used += size
        return size

    def _claim(self, stem: str) -> str:
        """A second process of the same rank, as after a restart, is another run."""
        for run in itertools.count(1):
            name = stem if run == 1 else f"{stem}-{run}"
            with contextlib.suppress(FileExistsError), open(self._path(ledger_name(name)), "xb"):
                break
        return name

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)
