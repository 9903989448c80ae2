"""Which parts are the ranks of one job, and which rows of theirs met in a collective.

Rows pair by channel and sequence number. Clocks, and even the numbers of steps, play no part.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.op_kinds import is_sent
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.ranks import MOST_RANKS, ranks_in
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.table import UNKNOWN


class Exchange(NamedTuple):
    """A collective, or a message, as one who receives it sees it."""

    channel: str
    sequence: int
    senders: str

    @classmethod
    def of(cls, row: Row) -> Exchange:
        arguments, sequence = row.arguments, row.part.table.at("sequence", row.index)
        return cls(str(arguments.get("channel")), sequence, str(arguments.get("senders", "")))


class Contributions(NamedTuple):
    rows: list[Row]  # What was sent, as far as it was measured.
    missing: list[int]  # Senders that the dump lacks altogether.
    silent: list[int]  # Those that are there, but with no measurement of this.


class Job:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self._by_rank = {part.rank: part for part in parts}
        sizes = (str(part.facts.get("world_size", "")) for part in parts)
        self.size = max((min(int(s[:8]), MOST_RANKS) for s in sizes if s.isdecimal()), default=0)

    @property
    def missing(self) -> list[int]:
        return [rank for rank in range(self.size) if rank not in self._by_rank]

    def contributions(self, exchange: Exchange) -> Contributions:
        found = Contributions([], [], [])
        for rank in ranks_in(exchange.senders):
            if rank not in self._by_rank:
                found.missing.append(rank)
                continue
            rows = _sent(self._by_rank[rank], exchange)
            found.rows.extend(row for row in rows if row.health)
            if not rows or not all(row.health for row in rows):
                found.silent.append(rank)
        return found


def jobs(parts: Sequence[Part]) -> list[Job]:
    """Those of one run. If no rank occurs twice, each machine may have had a folder of its own."""
    ranked = [part for part in parts if part.rank is not None]
    is_one_job = len({part.rank for part in ranked}) == len(ranked)
    by_run = defaultdict[str, list[Part]](list)
    for part in ranked:
        by_run["" if is_one_job else part.label].append(part)
    return list(map(Job, by_run.values()))


def _sent(part: Part, exchange: Exchange) -> list[Row]:
    if exchange.sequence == UNKNOWN:
        return []
    indices = np.flatnonzero(part.table["sequence"] == exchange.sequence).tolist()
    rows = (Row(part, index) for index in indices)
    return [
        row
        for row in rows
        if is_sent(row.op_type or "") and Exchange.of(row).channel == exchange.channel
    ]
