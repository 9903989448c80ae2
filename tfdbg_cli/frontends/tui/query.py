"""Which rows the list holds: what `lt` asked for, narrowed by what was typed in the filter."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tfdbg_cli.analysis.selection import having
from tfdbg_cli.commands.listing import Listing, Request
from tfdbg_cli.commands.row_table import TITLES, column_width, places
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.rows import Rows

GAP = 2
_COMPARISON = re.compile(r"[<>=]")
_BRIEF_OPTIONS = {"--tensor_filter ": "", "--node_name_filter": "-n", "--op_type_filter": "-t"}
_WIDEST_HEALTH = 24
# Columns get room in this order, each up to the width given.
_FIRST_WISHES = (("name", 12), ("health", 8))
_LATER_WISHES = (
    *(("name", 20), ("op_type", 8), ("name", 26), ("health", 13), ("shape", 16), ("op_type", 12)),
    *(("name", 36), ("dtype", 13), ("id", 12), ("name", 48), ("op_type", 24), ("run", 32)),
    *(("time", 16), ("bytes", 9), ("name", 64), ("shape", 64), ("device", 64)),
)


class Query(NamedTuple):
    request: Request = Request()
    text: str = ""  # Words that names or op types must hold, or a condition as for `lt --where`.

    @property
    def description(self) -> str:
        """Its filters, as they are typed."""
        line = self.request.command_line(sort_by=None, reverse=None).removeprefix("lt")
        for option, brief in _BRIEF_OPTIONS.items():
            line = line.replace(option, brief)
        return f"{line} {self.text}".strip()

    def with_options(self, **changes: object) -> Query:
        return self._replace(request=replace(self.request, **changes))  # type: ignore[arg-type]

    def run(self, dump: Dump) -> Selection:
        rows, request = dump.rows, self.request
        if _COMPARISON.search(self.text):
            both = f"({request.where}) and ({self.text})"
            request = replace(request, where=both if request.where else self.text)
        else:
            for word in self.text.lower().split():
                holds = partial(_holds, word)
                rows = rows[having(rows, "name", holds) | having(rows, "op_type", holds)]
        return Selection.of(self, Listing.of(rows, request))


def _holds(word: str, text: str) -> bool:
    return word in text.lower()


class Selection(NamedTuple):
    query: Query
    rows: Rows
    unjudged: int
    widths: dict[str, int]  # Of each column, in the order shown.
    vital: list[str]  # The columns that were asked for, or that tell executions apart.

    @classmethod
    def of(cls, query: Query, listing: Listing) -> Selection:
        rows, columns = listing.rows, listing.columns() if len(listing.rows) else []
        sorted_by = [column for column in columns if listing.is_sorted_by(column)]
        asked_for = [*listing.extra_fields, *(set(sorted_by) - {"time"})]
        widths = {
            column: max(column_width(rows, column), len(title_of(column))) for column in columns
        }
        for column in sorted_by:  # Its title ends in an arrow.
            widths[column] = max(widths[column], len(title_of(column)) + 1)
        vital = [*asked_for, *places(rows)] if columns else []
        return cls(query, rows, len(listing.unjudged), widths, vital)

    def columns_in(self, room: int) -> dict[str, int]:
        """The width of each column that fits. The last takes what is left."""
        full = {**self.widths, "health": _WIDEST_HEALTH}
        widths: dict[str, int] = {}
        room += GAP
        for column, wish in (*_FIRST_WISHES, *((c, 14) for c in self.vital), *_LATER_WISHES):
            more = min(wish, full.get(column, 0)) - widths.get(column, 0)
            if more > 0 and column in widths:
                widths[column], room = widths[column] + min(more, room), room - min(more, room)
            elif more > 0 and (more + GAP <= room or not widths):
                widths[column], room = more, max(room - more - GAP, 0)
        widths["health" if "health" in widths else "name"] += room
        return {column: widths[column] for column in self.widths if column in widths}


def title_of(column: str) -> str:
    return {**TITLES, "name": "name", "op_type": "op", "bytes": "bytes"}.get(column, column)
