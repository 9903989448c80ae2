"""One row in running text: its name as a link, its health, and when it ran."""

from __future__ import annotations

from tfdbg_cli.model.rows import Row
from tfdbg_cli.text import phrases
from tfdbg_cli.text.rich import RichLine, linked


def link_to(row: Row, text: str | None = None) -> RichLine:
    """Some text, or else the row's name, leading to its value."""
    return linked(text or row.name, f"pt @{row.id}")


def health_of(row: Row) -> RichLine:
    health = row.health
    text = phrases.health_text(health, row.nan, row.neg_inf, row.pos_inf)
    return RichLine(text, phrases.HEALTH_STYLES[health])


def place_of(row: Row, *, with_run: bool, with_iteration: bool = True) -> str:
    """Such as "rank 1, step 4, iteration 2", with only what applies."""
    table = row.part.table
    in_loop = row.iteration or (table["iteration"][table["tensor"] == row.tensor]).any()
    known = {
        "run": row.run if with_run else None,
        "rank": row.rank,
        "step": row.step,
        "iteration": row.iteration if in_loop and with_iteration else None,
    }
    return ", ".join(f"{name} {value}" for name, value in known.items() if value is not None)
