"""Rows as the columns of a table, for `lt`, for `history` and for the UI."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tfdbg_cli.commands.result import Display
from tfdbg_cli.model import fields
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.statistics import BAD_COUNTS
from tfdbg_cli.text import phrases
from tfdbg_cli.text.rich import FontAttr, MenuItem, RichLine
from tfdbg_cli.text.table import GAP, Cells, Heading, Table
from tfdbg_cli.text.width import width_of

TITLES = {
    "time": "t (ms)",
    "bytes": "Size (B)",
    "op_type": "Op type",
    "name": "Tensor name",
    "iteration": "iter",
}
NOTHING_FINITE = "-"
_WRITERS: dict[str, Callable[..., str]] = {"shape": phrases.shape_text, "bytes": phrases.size_text}
_WIDEST = 64
_USUAL_HEALTH = len("1 nan, 1 -inf")
_LONGEST_RUN_MS = 1e13  # Centuries. A time further off is nonsense.
_SAMPLE = 64  # Rows, spread over the selection, from which a column's width is judged.


def places(rows: Rows) -> list[str]:
    """The columns that tell these rows' executions apart."""
    parts = [part for part, _, _ in rows.by_part()]
    shown = {
        "run": len({run for part in rows.parts for run in part.runs}) > 1,
        "rank": any(part.rank is not None for part in parts),
        "step": any(part.step_count for part in parts),
        "iteration": bool(rows.column("iteration").any()),
        "device": any(len(part.devices) > 1 for part in parts)
        and len(rows.labels("device")[1]) > 1,
    }
    return [column for column, is_shown in shown.items() if is_shown]


def is_numeric(column: str) -> bool:
    return column not in (*fields.LABELS, "shape")


def cell_texts(rows: Rows, column: str) -> list[str]:
    if column == "health":
        states = list(zip(*map(rows.values, ("health", *BAD_COUNTS)), strict=True))
        worded = {state: phrases.health_text(*state) for state in set(states)}
        return list(map(worded.__getitem__, states))
    if column == "time":
        starts = [part.start_time for part in rows.parts if part.start_time is not None]
        start = min(starts, default=0)
        elapsed = ((time - start) * 1000 for time in rows.numbers("time").tolist())
        return [f"[{ms:.3f}]" if abs(ms) < _LONGEST_RUN_MS else phrases.UNKNOWN for ms in elapsed]
    values = rows.values(column)
    if column == "id":
        return [f"@{id}" for id in values]
    texts = {value: _text(column, value) for value in set(values)}
    cells = list(map(texts.__getitem__, values))
    if column in fields.MEASURES and None in texts:  # Statistics cover the finite elements.
        has_none = rows.numbers("size") == rows.numbers("nan") + rows.numbers("inf")
        for at in np.flatnonzero(has_none).tolist():
            cells[at] = NOTHING_FINITE
    return cells


def _text(column: str, value: object) -> str:
    if column == "device" and value:
        return str(value).removeprefix("/job:localhost/replica:0/task:0/device:")
    return value if isinstance(value, str) else _WRITERS.get(column, phrases.number_text)(value)


def cell_attrs(rows: Rows, column: str) -> list[FontAttr | None] | None:
    if column == "health":
        return [phrases.HEALTH_STYLES[health] for health in rows.values("health")]
    if column in ("name", "id"):
        style = ["dim"] if column == "id" else []
        return [[MenuItem(None, f"pt @{id}"), *style] for id in rows.values("id")]
    return None


def column_width(rows: Rows, column: str) -> int:
    """Without reading any value, and without formatting every row."""
    if column in fields.NEEDS:
        return 10
    if column in ("name", "op_type", "dtype", "run", "module"):
        texts = rows.labels(column)[1]
    else:
        sample = np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE), dtype=np.int64)
        if column == "shape" and len(rows):
            sample = np.append(sample, [rows.column(name).argmax() for name in ("size", "ndim")])
        texts = cell_texts(rows[sample], column)
    return min(max(map(width_of, texts), default=0), _WIDEST)


def fitting(
    rows: Rows, columns: Sequence[str], display: Display, spare: Sequence[str]
) -> list[str]:
    """On a screen, `spare` columns are left out in turn until the rest fit."""
    if not display.is_screen:
        return list(columns)
    widths = {c: max(column_width(rows, c), len(TITLES.get(c, c))) for c in columns}
    widths["health"] = _USUAL_HEALTH
    if len(rows.parts) == 1 and "step" in widths:  # Then each run is a step, which says the same.
        spare = ["run", *spare]
    for column in spare:
        if sum(widths.values()) + len(GAP) * (len(widths) - 1) > display.width:
            widths.pop(column, None)
    return list(widths)


def row_table(
    rows: Rows,
    columns: Sequence[str],
    display: Display,
    heading_attr: Callable[[str], FontAttr] = lambda column: "bold",
    widths: Mapping[str, int] | None = None,
) -> Table:
    if widths is None:
        rows.load(*columns)
    headings = [
        Heading(
            TITLES.get(column, column),
            widths[column] if widths else column_width(rows, column),
            is_numeric(column),
            heading_attr(column),
        )
        for column in columns
    ]

    def fetch(begin: int, end: int) -> list[Cells]:
        window = rows[begin:end]
        window.measure(*columns)
        return [
            Cells(
                cell_texts(window, column),
                cell_attrs(window, column) if display.is_styled else None,
            )
            for column in columns
        ]

    return Table(headings, len(rows), fetch)


def moments(rows: Rows, columns: Sequence[str]) -> list[RichLine]:
    """Such as "step 3  iteration 1  ok" for each row: a table's last columns, without headings."""
    cells = {column: cell_texts(rows, column) for column in ("health", *columns)}
    return [
        "".join(f"{column} {cells[column][at]}  " for column in columns)
        + RichLine(cells["health"][at], phrases.HEALTH_STYLES[health])
        for at, health in enumerate(rows.values("health"))
    ]
