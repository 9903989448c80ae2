"""What the tabs beside the list say of a row. Each runs in a job, and most run commands."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import cast

from tfdbg_cli.commands.interpreter import run_command
from tfdbg_cli.commands.printing import Held
from tfdbg_cli.commands.registry import command_named
from tfdbg_cli.commands.result import Display, Result, text_of
from tfdbg_cli.commands.row_text import health_of, link_to
from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.tui.reader import Content
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.statistics import BAD_COUNTS
from tfdbg_cli.model.table import Stored
from tfdbg_cli.text import phrases
from tfdbg_cli.text.captions import flowed
from tfdbg_cli.text.document import Lazy, Stack
from tfdbg_cli.text.rich import RichLine, linked
from tfdbg_cli.text.width import shortened, width_of

_FIGURE_WIDTH = 17
_FIGURES = {
    **{name: name for name in ("min", "max", "mean", "std", "norm", "max_abs", "nan")},
    "neg_inf": "-inf",
    "pos_inf": "+inf",
    "negative": "< 0",
    "zero": "= 0",
    "positive": "> 0",
}
_PLOTS = {"hist": "Histogram", "heatmap": "Heatmap"}
_MOST_NEIGHBOURS = (200, 4)  # Of the row, and of each of those.


def _answer(session: Session, name: str, row: Row) -> Result:
    return run_command(session, command_named(name), [f"@{row.id}"])


def held(session: Session, row: Row, display: Display) -> Content:
    """In place of the grid, for a row without a value."""
    result = cast(Held, _answer(session, "pt", row))
    lines = [RichLine("health ", "dim") + health_of(row), RichLine()]
    if result.has_statistics:
        lines += [*_figures(row, display.width), RichLine()]
    return Content.fitted(text_of([*lines, *result.in_place_of_value(display.width)]), display)


def summary(session: Session, row: Row, display: Display) -> Content:
    from tfdbg_cli.commands.pictures import Plot

    lines = list(_figures(row, display.width))
    for plot in _PLOTS if row.stored == Stored.VALUE else ():
        lines += [RichLine(), RichLine(_PLOTS[plot], "accent")]
        try:
            lines += cast(Plot, _answer(session, plot, row)).drawing(display.width)
        except UserError as error:
            lines.append(RichLine(str(error), "dim"))
    return Content.fitted(text_of(lines), display)


def _figures(row: Row, width: int) -> Iterator[RichLine]:
    figures = asdict(row.summary()) | {name: row.field(name) for name in ("norm", "max_abs")}
    across = next(n for n in (6, 3, 2, 1) if n == 1 or n * (_FIGURE_WIDTH + 2) <= width + 2)
    for first in range(0, len(_FIGURES), across):
        cells = []
        for name, title in list(_FIGURES.items())[first : first + across]:
            figure = figures[name]
            is_bad = name in BAD_COUNTS and figure
            style = "unknown" if figure is None else "bad" if is_bad else None
            text = phrases.number_text(figure).rjust(_FIGURE_WIDTH - len(title) - 1)
            cells.append(RichLine(title, "dim") + " " + RichLine(text, style))
        yield from flowed(cells, sys.maxsize, "  ")


def history(session: Session, row: Row, display: Display) -> Content:
    from tfdbg_cli.commands.history import History

    result = cast(History, _answer(session, "history", row))
    document = result.document(display)
    above = document.num_lines() - len(result.rows) - 1  # The lines above the table.
    title = Content.fitted(document.slice(0, above), display).document
    table = Lazy(
        len(result.rows) + 1, lambda begin, end: document.slice(above + begin, above + end)
    )
    heading = title.num_lines() + 1
    return Content(Stack(title, table), heading + (result.rows.find(row) or 0), heading)


def graph(session: Session, row: Row, display: Display) -> Content:
    """Two levels of inputs above the row, and two of consumers below it."""
    from tfdbg_cli.analysis.dataflow import consumer_rows, input_rows

    above = list(_branches(row, input_rows, "┌", display.width))[::-1]
    below = list(_branches(row, consumer_rows, "└", display.width))
    if not above and not below:
        return Content.fitted(_answer(session, "ni", row).document(display), display)
    own = linked(row.name, f"ni @{row.id}") + _facts(row, row)
    more = [
        linked(title, f"{name} -r @{row.id}", "dim")
        for title, name in (("all inputs", "li"), ("all consumers", "lo"))
    ]
    return Content(text_of([*above, own, *below, "", more[0] + "  " + more[1]]), len(above))


def _branches(
    row: Row, neighbours: Callable[[Row], list[Row]], corner: str, width: int, depth: int = 0
) -> Iterator[RichLine]:
    """From the row outwards. Upside down, with the other corner, it reads as a tree too."""
    found = neighbours(row) if depth < len(_MOST_NEIGHBOURS) else []
    shown = found[: _MOST_NEIGHBOURS[depth]] if found else []
    if corner == "┌":
        shown.reverse()
    for number, other in enumerate(shown, 1):
        is_last, facts = number == len(found), _facts(other, row)
        name = shortened(other.name, max(width - 2 - width_of(facts), 16), keep_end=True)
        link = link_to(other, name)
        yield RichLine(f"{corner if is_last else '├'} ", "dim") + link + facts
        for line in _branches(other, neighbours, corner, width - 2, depth + 1):
            yield RichLine("  " if is_last else "│ ", "dim") + line
    if len(found) > len(shown):
        yield RichLine(f"{corner} {len(found) - len(shown):,} more", "dim")


def _facts(row: Row, origin: Row) -> RichLine:
    """Its health and its op, and when it ran if that was not together with `origin`."""
    moments = {"step": (row.step, origin.step), "iter": (row.iteration, origin.iteration)}
    when = [f"{name} {own}" for name, (own, other) in moments.items() if own not in (other, None)]
    return "  " + health_of(row) + RichLine("  ".join(["", row.op_type or "", *when]), "dim")


def neighbour_lines(rows: Sequence[Row], origin: Row) -> list[RichLine]:
    width = max((width_of(row.name) for row in rows), default=0)
    return [row.name + " " * (width - width_of(row.name)) + _facts(row, origin) for row in rows]


def source(session: Session, row: Row, display: Display) -> Content:
    from tfdbg_cli.frontends.tui.source import source_of

    return source_of(row, display.width)


TABS: dict[str, Callable[[Session, Row, Display], Content]] = {
    "Value": held,
    "Summary": summary,
    "History": history,
    "Graph": graph,
    "Source": source,
}
