"""`history`: how did it change over steps and loop iterations?"""

from __future__ import annotations

import click
import numpy as np

from tfdbg_cli.analysis import selection
from tfdbg_cli.commands.arguments import TENSOR, Pick, Span
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.row_table import health_of, place_of, places, row_table
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.table import Health
from tfdbg_cli.text import phrases
from tfdbg_cli.text.document import Document, Lazy, Stack
from tfdbg_cli.text.rich import MenuItem, RichLine, RichTextLines
from tfdbg_cli.text.sparkline import sparkline

_STATISTICS = ("min", "max", "mean", "std", "norm", "max_abs", "negative", "zero", "positive")
# The first of these groups that the dump holds makes the columns.
_COLUMNS = (("min", "max", "mean", "std"), ("norm", "max_abs"), ("negative", "zero", "positive"))
_PLOTTED = ("max_abs", "norm", "mean", "zero")
_MARK = "<- first bad"


@command("history", "hi")
@click.argument("tensor", type=TENSOR)
@click.option("--step", type=Span(), help="Only these steps, such as 10:20.")
@click.option("--run", metavar="LABEL", help="Only this run.")
@click.option("--rank", type=int, help="Only this worker.")
def history(
    session: Session, tensor: str, step: slice | None, run: str | None, rank: int | None
) -> Result:
    """Show a tensor in every step and loop iteration, and where it first went bad."""
    dump = session.dump
    rows = Pick(run=run, rank=rank).rows(dump, tensor)
    if tensor.startswith("@"):  # A row stands for its tensor, in its own part.
        row, tensor = rows[0], rows[0].name
        rows = dump.find(tensor)
        rows = rows[rows.part_numbers() == row.part.number]
    if step is not None:
        rows = rows[selection.in_span(rows, "step", step)]
        if not len(rows):
            raise UserError(f"{tensor} was not recorded in those steps")
    return History(tensor, rows, len(dump.runs) > 1)


class History(Result):
    def __init__(self, name: str, rows: Rows, has_runs: bool) -> None:
        rows.measure(*_STATISTICS)
        self.name, self.rows, self._has_runs = name, rows, has_runs
        self._health = rows.column("health")
        is_bad = self._health == Health.BAD
        self.first_bad = int(is_bad.argmax()) if is_bad.any() else None

    def json(self) -> Json:
        from tfdbg_cli.commands.json_output import row_list

        first_bad = None if self.first_bad is None else self.rows[self.first_bad].record()
        return {
            "name": self.name,
            "first_bad": first_bad,
            "rows": row_list(self.rows, *_STATISTICS),
        }

    def document(self, display: Display) -> Document:
        rows = self.rows
        held = [[f for f in group if not np.isnan(rows.numbers(f)).all()] for group in _COLUMNS]
        fitting = max((display.width - 22) // 12, 1)  # Beside the id, the step and the health.
        statistics = next(filter(None, held), [])[:fitting]
        names = ["name"] if len(rows.labels("name")[1]) > 1 else []
        table = row_table(rows, ["id", *places(rows), *names, *statistics, "health"], display)

        def marked(begin: int, end: int) -> RichTextLines:
            window = table.slice(begin, end)
            if self.first_bad is not None and begin <= self.first_bad + 1 < end:
                line = self.first_bad + 1 - begin
                start = len(window.lines[line]) + 2
                window.lines[line] += f"  {_MARK}"
                window.font_attr_segs.setdefault(line, []).append(
                    (start, start + len(_MARK), "bad")
                )
            return window

        title = RichLine(self.name, "bold") + f": {phrases.plural(len(rows), 'value')}"
        head = text_of([title + self._outcome(), self._plot(display.width), ""])
        return Stack(head, Lazy(table.num_lines(), marked))

    def _outcome(self) -> RichLine:
        if self.first_bad is None:
            unknown = int(np.count_nonzero(self._health == Health.UNKNOWN))
            return ", " + (
                RichLine(f"{unknown:,} of unknown health", "unknown")
                if unknown
                else RichLine("all finite", "ok")
            )
        row = self.rows[self.first_bad]
        place = place_of(row, with_run=self._has_runs) or row.name
        return (
            ", first bad at "
            + RichLine(place, MenuItem(None, f"pt @{row.id}"))
            + ": "
            + health_of(row)
        )

    def _plot(self, width: int) -> RichLine:
        field = next((f for f in _PLOTTED if not np.isnan(self.rows.numbers(f)).all()), None)
        values = (
            np.where(self._health == Health.OK, 0.0, np.nan)
            if field is None
            else self.rows.numbers(field)
        )
        known = values[~np.isnan(values)]
        span = f"  {known.min():.4g} to {known.max():.4g}" if field else ""
        values[self._health == Health.BAD] = np.inf
        label = f"{field or 'health'}  "
        return (
            RichLine(label, "dim")
            + sparkline(values, max(width - len(label) - len(span) - 1, 10))
            + span
        )
