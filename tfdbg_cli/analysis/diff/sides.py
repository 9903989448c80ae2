"""Which rows of each dump take part, and which step of one faces which of the other."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from tfdbg_cli.analysis import selection
from tfdbg_cli.analysis.diff.labels import is_bookkeeping
from tfdbg_cli.analysis.scopes import Scopes
from tfdbg_cli.model.choice import Choice
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.dump import Dump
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
    wanted = ~selection.having(rows, "dtype", ("resource", "variant").__contains__)
    wanted &= rows.column("stored") != Stored.UNINITIALIZED
    for part, places, own in rows.by_part():
        is_left_out = is_bookkeeping(part.graph) | _is_in_pipeline(part)
        wanted[places] &= ~is_left_out[part.table["tensor"][own]]
    return np.asarray(wanted)


def _is_in_pipeline(part: Part) -> Array:
    """By tensor. A pipeline runs ahead on its own threads, so its rows fall into any step, in any
    order. Its batches are compared as they come out."""
    return np.isin(part.graph.tensor_scopes, list(part.derived(Scopes).pipelines))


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
