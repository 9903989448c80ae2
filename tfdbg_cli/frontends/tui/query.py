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

_COMPARISON = re.compile(r"[<>=]")


class Query(NamedTuple):
    request: Request = Request()
    text: str = ""  # Words that names or op types must hold, or a condition as for `lt --where`.

    @property
    def description(self) -> str:
        """Its filters, as they are typed."""
        line = self.request.command_line(sort_by=None, reverse=None).removeprefix("lt")
        return f"{line.replace('--tensor_filter ', '')} {self.text}".strip()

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
    priority: list[str]  # The columns, the most needed first.

    @classmethod
    def of(cls, query: Query, listing: Listing) -> Selection:
        rows, columns = listing.rows, listing.columns() if len(listing.rows) else []
        sorted_by = [column for column in columns if listing.is_sorted_by(column)]
        wanted = [
            *("name", "health", *listing.extra_fields, *(set(sorted_by) - {"time"})),
            *(places(rows) if columns else ()),
            *("op_type", "shape", "dtype", "id", "time", "bytes"),
        ]
        widths = {
            column: max(column_width(rows, column), len(title_of(column)) + (column in sorted_by))
            for column in columns
        }
        priority = [column for column in dict.fromkeys(wanted) if column in widths]
        return cls(query, rows, len(listing.unjudged), widths, priority)


def title_of(column: str) -> str:
    return {**TITLES, "name": "name", "op_type": "op", "bytes": "bytes"}.get(column, column)
