"""Narrowing and ordering a selection of rows."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from tfdbg_cli.model import fields
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.names import unqualified
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.table import Health

FIELDS = (*fields.LABELS, *fields.COUNTS, *fields.MEASURES)  # To sort or filter by.


def having(rows: Rows, field: str, accepts: Callable[[str], object]) -> Array:
    """Which rows have a text field that is known and accepted. Each distinct text is tried once."""
    codes, texts = rows.labels(field)
    return np.asarray(np.array([*(bool(accepts(text)) for text in texts), False])[codes])


def name_matches(pattern: re.Pattern[str], name: str) -> bool:
    """As in tfdbg, from the start of the op's name. The slot and any qualifier are optional."""
    forms = {name, unqualified(name)}
    return any(map(pattern.match, forms | {re.sub(r":\d+(:\w+)?$", "", form) for form in forms}))


def health(rows: Rows) -> Array:
    rows.measure("health")
    return rows.column("health")


def not_finite(rows: Rows) -> tuple[Rows, Rows]:
    """The rows that hold NaN or Inf, and those of which that is not known."""
    column = health(rows)
    return rows[column == Health.BAD], rows[column == Health.UNKNOWN]


def sorted_by(rows: Rows, field: str | None, reverse: bool = False) -> Rows:
    """None keeps the execution order, which also breaks ties. What is unknown comes last."""
    rows = rows[::-1] if reverse else rows
    if field is None:
        return rows
    if field in fields.LABELS:
        codes, texts = rows.labels(field)
        order = sorted(range(len(texts)), key=texts.__getitem__)
        keys = np.append(np.argsort(order), np.nan)[codes]
    else:
        keys = rows.numbers(field)
    return rows[np.argsort(-keys if reverse else keys, kind="stable")]
