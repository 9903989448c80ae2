"""`skipped`: why was this tensor not traced?"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass

import click
import numpy as np

from tfdbg_cli.analysis.absences import Absence, absences
from tfdbg_cli.analysis.selection import name_matches
from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.arguments import OP, Regex, as_typed, rank_option
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.ranks import ranks_phrase
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.suggest import did_you_mean
from tfdbg_cli.model.table import Stored
from tfdbg_cli.text.captions import flowed
from tfdbg_cli.text.document import Document
from tfdbg_cli.text.phrases import plural
from tfdbg_cli.text.rich import Line, RichLine, linked

_FIRST_FEW = 10  # Names under each reason.


@command("skipped")
@click.argument("name", type=OP, required=False, metavar="[NAME]")
@click.option("-n", "--node_name_filter", type=Regex(), help="Only names that start like this.")
@click.option("-t", "--op_type_filter", type=Regex(), help="Only op types that start like this.")
@click.option("-a", "--all", "show_all", is_flag=True, help="Every name under each reason.")
@rank_option
def skipped(
    session: Session,
    name: str | None,
    node_name_filter: re.Pattern[str] | None,
    op_type_filter: re.Pattern[str] | None,
    show_all: bool,
    rank: int | None,
) -> Result:
    """Say why tensors have no value, and how to record them.

    NAME is a tensor, an op or a row's @ID. Without one, every tensor of which the dump holds
    nothing, in some step or in all, is listed under its reason.
    """
    dump = session.dump
    if name is not None and name.startswith("@"):
        name = dump[name].name
    dump = dump.on_rank(rank)
    found = absences(dump, name)
    held = [] if name is None else _held(dump, name)
    if name is not None and not (found or held):
        known = {known for part in dump.parts for known in part.graph.tensor_names}
        raise UserError(f"no tensor or op is named {name}{did_you_mean(name, sorted(known))}")
    found = [
        one
        for one in found
        if (not node_name_filter or name_matches(node_name_filter, one.name))
        and (not op_type_filter or op_type_filter.match(one.op_type or ""))
    ]
    filters = as_typed({"-n": node_name_filter, "-t": op_type_filter, "--rank": rank})
    return Skipped(found, held, show_all or name is not None, filters)


def _held(dump: Dump, name: str) -> list[Row]:
    """For each tensor of that name, the first row that holds something."""
    rows = dump.rows_named(name)
    rows = rows[~np.isin(rows.column("stored"), (Stored.NOTHING, Stored.UNINITIALIZED))]
    return list(rows[np.unique(rows.labels("name")[0], return_index=True)[1]])


@dataclass(frozen=True)
class Skipped(Result):
    found: list[Absence]
    held: list[Row]
    show_all: bool
    filters: list[str]  # As they were typed.

    def json(self) -> Json:
        recorded = [
            {
                "name": row.name,
                "id": row.id,
                "has_value": row.stored == Stored.VALUE,
                "reason": _lack(row),
            }
            for row in self.held
        ]
        return {"skipped": [one._asdict() for one in self.found], "recorded": recorded}

    def document(self, display: Display) -> Document:
        groups = defaultdict[str, list[Absence]](list)
        for one in self.found:
            groups[one.reason].append(one)
        lines: list[Line] = []
        for reason, group in sorted(groups.items(), key=lambda item: -len(item[1])):
            lines += ["", *_wrapped(reason, display.width), *self._group_lines(group)]
        for row in self.held:
            name = linked(row.name, lexer.join("pt", row.name), "bold")
            when = " at other times" if any(one.name == row.name for one in self.found) else ""
            lines += [
                "",
                name + f" was recorded{when}.",
                *_wrapped(_lack(row) or "", display.width),
            ]
        names = len({one.name for one in self.found})
        if names > 1:
            return text_of([f"{plural(names, 'tensor')} with nothing recorded:", *lines])
        nothing = "No such tensor was skipped." if self.filters else "No tensor was skipped."
        return text_of(lines[1:] or [nothing])

    def _group_lines(self, group: list[Absence]) -> list[RichLine]:
        shown = group if self.show_all else group[:_FIRST_FEW]
        lines = []
        for one in shown:
            line = "  " + linked(one.name, lexer.join("ni", one.name), "bold")
            times = f", {one.missing:,} of {one.listed:,} times" if one.missing < one.listed else ""
            where = f", on {ranks_phrase(one.ranks)}" if one.ranks else ""
            lines.append(line + RichLine(f"  {one.op_type or '?'}{times}{where}", "dim"))
        if len(shown) < len(group):
            more = f"  and {len(group) - len(shown):,} more; -a lists them"
            lines.append(linked(more, lexer.join("skipped", "-a", *self.filters), "dim"))
        return lines


def _lack(row: Row) -> str | None:
    return None if row.stored == Stored.VALUE else row.reason


def _wrapped(text: str, width: int) -> list[RichLine]:
    return flowed(text.split(), max(width, 20))
