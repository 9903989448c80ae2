"""Which rows of each dump take part, and which step of one faces which of the other."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from tfdbg_cli.analysis import selection
from tfdbg_cli.analysis.op_kinds import Kind, kind_of_op, makes_no_data
from tfdbg_cli.model.choice import Choice
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.table import Stored

Item = TypeVar("Item")


class Track(NamedTuple):
    """Some rows of one writer, in order."""

    part: Part
    rows: Array
    start: int  # The position of the part's first row among those of its dump.


def chosen_rows(dump: Dump, choice: Choice, names: re.Pattern[str] | None) -> Rows:
    rows = choice.some_of(dump.rows, dump.path)
    if names is not None:
        rows = rows[selection.having(rows, "name", partial(selection.name_matches, names))]
    return rows[_holds_data(rows)]


def _holds_data(rows: Rows) -> Array:
    """Handles and memory that was never written are neither the same nor different."""
    wanted = ~selection.having(rows, "op_type", makes_no_data)
    wanted &= ~selection.having(rows, "dtype", ("resource", "variant").__contains__)
    wanted &= rows.column("stored") != Stored.UNINITIALIZED
    # The second output of a Merge only says which input arrived.
    is_merge = selection.having(rows, "op_type", lambda op_type: kind_of_op(op_type) is Kind.MERGE)
    for part, places, own in rows.by_part():
        slots = part.graph.tensor_slots[part.table["tensor"][own]]
        wanted[places] &= (slots != NO_OUTPUT) & ~(is_merge[places] & (slots > 0))
    return np.asarray(wanted)


def facing_writers(a: Rows, b: Rows) -> list[tuple[Track, Track]]:
    """By run and rank; failing that by rank; failing that in order."""
    left, right = _tracks(a), _tracks(b)
    keys: tuple[Callable[[Track], object], ...] = (
        lambda track: (track.part.label, track.part.rank),
        lambda track: track.part.rank,
    )
    if len(left) > 1 or len(right) > 1:
        for key in keys:
            if pairs := _with_equal(key, left, right):
                return pairs
    return list(zip(left, right, strict=False))


def _tracks(rows: Rows) -> list[Track]:
    return [
        Track(part, own, int(rows.positions[places][0] - own[0]))
        for part, places, own in rows.by_part()
        if len(own)
    ]


def facing_steps(a: Track, b: Track, *, in_order: bool) -> Iterator[tuple[Array, Array]]:
    """By number, unless no number is shared."""
    left, right = _steps(a.part, a.rows), _steps(b.part, b.rows)
    shared = [] if in_order else [step for step in left if step in right]
    if shared:
        return ((left[step], right[step]) for step in shared)
    return zip(left.values(), right.values(), strict=False)


def _steps(part: Part, rows: Array) -> dict[int, Array]:
    steps = part.table["step"][rows]
    starts = np.flatnonzero(steps[1:] != steps[:-1]) + 1
    return dict(zip(steps[np.append(0, starts)].tolist(), np.split(rows, starts), strict=True))


def _with_equal(
    key: Callable[[Item], object], left: list[Item], right: list[Item]
) -> list[tuple[Item, Item]]:
    waiting: dict[object, list[Item]] = {}
    for item in reversed(right):
        waiting.setdefault(key(item), []).append(item)
    return [(item, waiting[key(item)].pop()) for item in left if waiting.get(key(item))]
