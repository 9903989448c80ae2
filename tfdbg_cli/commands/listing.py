"""`lt`: which tensors?"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import click
import numpy as np

from tfdbg_cli.analysis import selection
from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.arguments import Regex, Span, as_typed, run_option
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.row_table import TITLES, fitting, places, row_table
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.choice import Choice
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import RECORD_FIELDS, Rows
from tfdbg_cli.model.table import UNKNOWN
from tfdbg_cli.text.document import Document, Stack
from tfdbg_cli.text.rich import FontAttr, Line, MenuItem, RichLine

NOT_FINITE = "has_inf_or_nan"
# tfdbg's names for columns, and ours that sort by another field.
_SORT_ALIASES = {"timestamp": None, "dump_size": "bytes", "tensor_name": "name", "shape": "size"}
SORT_KEYS = (*_SORT_ALIASES, *selection.FIELDS)
_LEAST_MISSED = ("bytes", "time", "dtype", "op_type", "shape")  # The first goes first.


def sort_field(key: str) -> str | None:
    """The field that a sort key or a column stands for. None is the execution order."""
    return None if key == "time" else _SORT_ALIASES.get(key, key)


@command("lt", "list_tensors")
@click.option(
    "-f", "--tensor_filter", type=click.Choice([NOT_FINITE]), help="Only tensors with NaN or Inf."
)
@click.option(
    "-fenn",
    "--filter_exclude_node_names",
    type=Regex(),
    help="With -f, leave out ops whose names match.",
)
@click.option("-n", "--node_name_filter", type=Regex(), help="Names that start with a match.")
@click.option("-t", "--op_type_filter", type=Regex(), help="Op types that start with a match.")
@click.option("--step", type=Span(), help="One step, or a range such as 10:20; -1 is the last.")
@run_option
@click.option("--rank", type=Span(), help="Only this worker, or a range of them.")
@click.option("--where", metavar="CONDITION", help='Such as "max > 1e4 and step >= 10".')
@click.option(
    "-s",
    "--sort_by",
    type=click.Choice(SORT_KEYS),
    default="timestamp",
    metavar="FIELD",
    help="timestamp (the default), dump_size, tensor_name, shape, or any field.",
)
@click.option("-r", "--reverse", is_flag=True, help="Reverse the order.")
@click.option("--limit", type=click.IntRange(min=0), metavar="N", help="Show only the first N.")
def list_tensors(session: Session, **options: Any) -> Result:
    """List the recorded tensors, in execution order.

    A condition compares fields with numbers or quoted text, using and, or, not, in, abs() and
    arithmetic. The fields are name, op_type, dtype, health, device, run, module, id, step,
    iteration, rank, ndim, size, bytes, time, the counts nan, inf, neg_inf, pos_inf, negative, zero
    and positive, and min, max, mean, std, norm and max_abs over the finite elements.

    A filter never passes a tensor that it cannot judge. It says how many there were.

    A narrow terminal gets the columns that fit. A pipe or a file gets them all.
    """
    Choice(options["run"]).parts(session.dump.parts)  # A misspelt run is an error.
    return Listing.of(session.dump.rows, Request(**options))


@dataclass(frozen=True)
class Request:
    """The options of `lt`, by their long names."""

    tensor_filter: str | None = None
    filter_exclude_node_names: re.Pattern[str] | None = None
    node_name_filter: re.Pattern[str] | None = None
    op_type_filter: re.Pattern[str] | None = None
    step: int | slice | None = None
    run: str | None = None
    rank: int | slice | None = None
    where: str | None = None
    sort_by: str = "timestamp"
    reverse: bool = False
    limit: int | None = None

    def command_line(self, **changes: object) -> str:
        options = {f"--{name}": value for name, value in (vars(self) | changes).items()}
        return lexer.join("lt", *as_typed(options))


@dataclass(frozen=True)
class Listing(Result):
    request: Request
    rows: Rows  # Those to show.
    total: int  # Those that passed, before any limit.
    unjudged: Rows
    extra_fields: tuple[str, ...]  # Those that the request names and a listing would not show.

    @classmethod
    def of(cls, rows: Rows, request: Request) -> Listing:
        """The filters that read no values go first."""
        if request.filter_exclude_node_names and not request.tensor_filter:
            raise UserError("lt: -fenn works only together with -f")
        unjudged, named = [], {request.sort_by}
        rows = Choice(request.run, request.rank).among(rows)
        if request.step is not None:
            unjudged.append(rows[rows.column("step") == UNKNOWN])
            rows = Choice(request.run, request.rank, request.step).among(rows)
        if pattern := request.node_name_filter:
            rows = rows[selection.having(rows, "name", partial(selection.name_matches, pattern))]
        if pattern := request.filter_exclude_node_names:
            rows = rows[~selection.having(rows, "name", partial(selection.name_matches, pattern))]
        if pattern := request.op_type_filter:
            unjudged.append(rows[~selection.having(rows, "op_type", bool)])
            rows = rows[selection.having(rows, "op_type", pattern.match)]
        if request.where is not None:
            from tfdbg_cli.analysis.query import Condition

            condition = Condition(request.where)
            yes, no = condition.judge(rows)
            unjudged.append(rows[~(yes | no)])
            rows, named = rows[yes], named | condition.fields
        if request.tensor_filter:
            rows, unknown = selection.not_finite(rows)
            unjudged.append(unknown)
        field = _SORT_ALIASES.get(request.sort_by, request.sort_by)
        rows = selection.sorted_by(rows, field, request.reverse)
        doubtful = np.concatenate([rows.positions[:0], *(some.positions for some in unjudged)])
        extra = [f for f in selection.FIELDS if f in named and f not in (*RECORD_FIELDS, *TITLES)]
        return cls(
            request, rows[: request.limit], len(rows), Rows(rows.parts, doubtful), tuple(extra)
        )

    def json(self) -> Json:
        from tfdbg_cli.commands.json_output import row_list

        self.rows.measure("health", *self.extra_fields)
        tensors = row_list(self.rows, *self.extra_fields)
        return {"total": self.total, "unjudged": len(self.unjudged), "tensors": tensors}

    def document(self, display: Display) -> Document:
        named = self.request.tensor_filter
        passing = f' passing filter "{named}"' if named else ""
        where = f" where {self.request.where}" if self.request.where else ""
        first = f", the first {len(self.rows)} shown" if len(self.rows) < self.total else ""
        lines: list[Line] = [f"{self.total} dumped tensor(s){passing}{where}{first}:"]
        if len(self.unjudged):
            doubt = f"{len(self.unjudged)} tensor(s) could not be judged."
            lines.append(RichLine(doubt, "unknown") + f" {self.unjudged[0].reason or ''}".rstrip())
        if not len(self.rows):
            return text_of(lines)
        spare = [c for c in _LEAST_MISSED if c == "time" or not self.is_sorted_by(c)]
        columns = fitting(self.rows, self.columns(), display, spare)
        table = row_table(self.rows, columns, display, self._sort_link)
        return Stack(text_of([*lines, ""]), table)

    def columns(self) -> list[str]:
        has_ops = any(part.start_time is not None or part.step_count for part in self.rows.parts)
        origin = ("time", "bytes", "op_type") if has_ops else ("bytes",)
        own = ("name", "dtype", "shape", *self.extra_fields, "health")
        return ["id", *places(self.rows), *origin, *own]

    def is_sorted_by(self, column: str) -> bool:
        return sort_field(column) == sort_field(self.request.sort_by)

    def _sort_link(self, column: str) -> FontAttr:
        field = "timestamp" if column == "time" else column
        is_current = self.is_sorted_by(column)
        line = self.request.command_line(
            sort_by=field, reverse=is_current and not self.request.reverse
        )
        return ["bold", MenuItem(None, line)]
