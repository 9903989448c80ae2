"""Follows a recording. Its rows are final as written, but for the values that a later step adds."""

from __future__ import annotations

import bisect

import numpy as np

from tfdbg_cli.model.growing import GrowingTable, Reading
from tfdbg_cli.model.table import count_of, join
from tfdbg_cli.readers.format import Origin, Scanner, StartOver
from tfdbg_cli.readers.recording.scan import Reader
from tfdbg_cli.store.recording import ROWS

_OPEN_STEPS = 2


class GrowingRecording(Scanner):
    def __init__(self) -> None:
        self._table = GrowingTable()
        self._reader: Reader | None = None
        self._sizes: dict[str, int] = {}
        self._dropped_bytes = 0

    def read(self, origin: Origin) -> Reading:
        reader = self._reader = self._reader or Reader(origin.key)
        self._require_only_growth(origin, reader)
        reader.read(origin)
        segments, settled = reader.segments, self._table.settled("serial")
        if len(settled) and any((own[:, 0] <= settled[-1]).any() for _, own in segments.values):
            raise StartOver  # A value has been kept for a row that has settled.
        columns, edges = join(segments.chunks), join(segments.edges)
        draft = reader.draft(dict(columns), edges, settled)
        count = 0
        if columns and not draft.lacks_values:
            steps = columns["step"]
            count = bisect.bisect_left(steps, int(steps[-1]) + 1 - _OPEN_STEPS)
            reader.builder.settle({"tensor": columns["tensor"][:count]})
        segments.chunks, segments.edges = [], []
        if count_of(columns):
            first_edge, serial = int(columns["edges"][:count].sum()), columns["serial"][count]
            segments.chunks.append({name: np.array(own[count:]) for name, own in columns.items()})
            segments.edges.append({name: np.array(own[first_edge:]) for name, own in edges.items()})
            kept = [(number, own[own[:, 0] >= serial]) for number, own in segments.values]
            segments.values = [(number, own) for number, own in kept if len(own)]
        return self._table.publish(reader.finish(origin, draft, reader.builder.fork()), count)

    def _require_only_growth(self, origin: Origin, reader: Reader) -> None:
        """Rows that the budget has dropped are kept, until they outweigh those that are left."""
        before, self._sizes = self._sizes, {file.name: file.size for file in origin.files}
        rows = {name: size for name, size in self._sizes.items() if name.endswith(ROWS)}
        last_read = max((name for name in before if name.endswith(ROWS)), default="")
        for name in before.keys() | self._sizes.keys():
            old, new = before.get(name, 0), self._sizes.get(name)
            if new is None and name.endswith(ROWS):
                self._dropped_bytes += old
            elif new is None or new < old:
                raise StartOver
            elif new > old and name in rows and name < last_read:
                raise StartOver  # Rows have come out of order.
            elif new > old and name == reader.ledger.name and reader.ledger.lacks_definitions:
                raise StartOver
        if self._dropped_bytes > sum(rows.values()):
            raise StartOver
