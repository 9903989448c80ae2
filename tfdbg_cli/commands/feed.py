"""`lt --follow`: each row once, as it comes."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

import numpy as np

from tfdbg_cli.commands.listing import Listing, Request, sort_field
from tfdbg_cli.commands.result import Display, Json, Result
from tfdbg_cli.commands.row_table import column_width, row_table
from tfdbg_cli.model.choice import counts_back
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.growing import GrowingPart, GrowingTable
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.text.document import Document, Lazy

# A step that has not ended may yet lose its last rows to the next. They wait so many seconds.
_HOLD = 1.0


class _Cursor:
    """How far one part has been listed. Rows go by their serials, since the last ones may move."""

    def __init__(self) -> None:
        self.done: GrowingPart | None = None  # The last reading, unless some of it was held back.
        self._table: GrowingTable | None = None
        self._start = 0
        self._settled: list[Array] = []
        self._unsettled = np.empty(0, np.int64)
        self._held_since: float | None = None

    def advance(self, part: GrowingPart, may_hold: bool) -> tuple[GrowingPart, Array]:
        """Its latest rows, and which of them are due."""
        if part.reading.table is not self._table:
            self._start_over(part)
        recent = part.since(self._start)
        serials, steps = recent.table.take("serial"), recent.table["step"]
        is_new = ~np.isin(serials, self._unsettled)
        is_held = is_new & (steps == steps.max(initial=0))
        if self._held_since is None or (is_new & ~is_held).any():
            self._held_since = time.monotonic()
        is_held &= may_hold and max(time.monotonic() - self._held_since, part.quiet_for) < _HOLD
        self.done, self._held_since = (None, self._held_since) if is_held.any() else (part, None)
        count = part.reading.settled_count - self._start
        self._settled.append(serials[:count].copy())
        self._start, self._unsettled = self._start + count, serials[count:][~is_held[count:]]
        return recent, np.flatnonzero(is_new & ~is_held & (recent.table["hidden"] == 0))

    def _start_over(self, part: GrowingPart) -> None:
        listed = np.concatenate([*self._settled, self._unsettled])
        is_another_run = part.table["serial"].max(initial=-1) < listed.max(initial=-1)
        self._table, self._start = part.reading.table, 0
        self._settled, self._unsettled = [], listed[:0] if is_another_run else listed


class Feed:
    def __init__(self, request: Request) -> None:
        if request.reverse or sort_field(request.sort_by) is not None:
            raise UserError("lt: --follow lists rows as they come, so it cannot sort them")
        if counts_back(request.step) or counts_back(request.rank):
            raise UserError("lt: with --follow there is no last step or rank to count from")
        self._request = request
        self._cursors: dict[int, _Cursor] = {}
        self.widths: dict[str, int] = {}  # Of the columns, as last shown.
        self.unjudged = 0

    @property
    def is_full(self) -> bool:
        return self._request.limit == 0

    def news(self, dump: Dump, *, is_last: bool) -> Result | None:
        parts, rows = [], []
        for part in dump.parts:
            assert isinstance(part, GrowingPart)
            cursor = self._cursors.setdefault(part.number, _Cursor())
            is_same = cursor.done is part
            recent, due = (part, np.empty(0, int)) if is_same else cursor.advance(part, not is_last)
            parts.append(recent)
            rows.append(due)
        request = self._request
        listing = Listing.of(Rows.of(parts, rows), request)
        self.unjudged += len(listing.unjudged)
        if request.limit is not None:
            self._request = replace(request, limit=request.limit - len(listing.rows))
        return _News(self, listing) if len(listing.rows) else None


@dataclass(frozen=True)
class _News(Result):
    feed: Feed
    listing: Listing

    def json(self) -> Json:
        return self.listing.json()

    def document(self, display: Display) -> Document:
        """The headings come again only when the columns change."""
        rows, known = self.listing.rows, self.feed.widths
        columns = self.listing.columns()
        if not known.keys() >= set(columns):
            known = dict.fromkeys(columns, 0)
        widths = {name: max(width, column_width(rows, name)) for name, width in known.items()}
        table = row_table(rows, list(widths), display, widths=widths)
        skipped = 1 if list(widths) == list(self.feed.widths) else 0
        self.feed.widths = widths
        return Lazy(table.num_lines() - skipped, lambda a, b: table.slice(a + skipped, b + skipped))
