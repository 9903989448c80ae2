"""The tensors of which a dump holds nothing, in some executions or in all, and why."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import UNKNOWN, Stored

_NO_REASON = "The dump does not say why."
_NO_OUTPUT = "The op has no output that any other op uses."
_UNINITIALIZED = "It was not initialized yet."


class Absence(NamedTuple):
    name: str
    op_type: str | None
    reason: str
    missing: int  # Rows that hold nothing, for this reason.
    listed: int  # All its rows. With none, only the graph knows of it.
    ranks: tuple[int, ...] = ()


def absences(dump: Dump, name: str | None = None) -> list[Absence]:
    """In the graph's order, of one name or of all. Parts that agree give one entry."""
    merged: dict[tuple[str, str], Absence] = {}
    for part in dump.parts:
        if name is None:
            tensors = np.flatnonzero(part.graph.tensor_slots != NO_OUTPUT)
        else:
            tensors = np.array(part.graph.tensors_named(name), np.int64)
        for found in _absences(part, tensors):
            if old := merged.get((found.name, found.reason)):
                found = found._replace(
                    missing=old.missing + found.missing, listed=old.listed + found.listed
                )
            if part.rank is not None:
                found = found._replace(ranks=(*(old.ranks if old else ()), part.rank))
            merged[found.name, found.reason] = found
    return list(merged.values())


def _absences(part: Part, tensors: Array) -> Iterator[Absence]:
    graph, table = part.graph, part.table
    names = graph.tensor_names
    counts = np.bincount(table["tensor"], minlength=len(names)).tolist()
    # A function that is traced twice has two tensors of each name, of which one may have rows.
    listed = dict.fromkeys(names, 0)
    for name, count in zip(names, counts, strict=True):
        listed[name] += count
    empty = _empty_rows(part)
    for tensor in tensors[np.argsort(graph.tensor_ops[tensors], kind="stable")].tolist():
        op_type = graph.op_types[graph.tensor_ops[tensor]] or None
        code = int(graph.tensor_reasons[tensor])
        usual = _NO_OUTPUT if graph.tensor_slots[tensor] == NO_OUTPUT else _NO_REASON
        usual = usual if code == UNKNOWN else part.reasons[code]
        if not listed[names[tensor]]:
            yield Absence(names[tensor], op_type, usual, 0, 0)
        for reason, missing in empty.get(tensor, ()):
            yield Absence(names[tensor], op_type, reason or usual, missing, counts[tensor])


def _empty_rows(part: Part) -> dict[int, list[tuple[str | None, int]]]:
    """By tensor: each reason for which its rows hold nothing, and how many do."""
    table, reasons = part.table, [None, *part.reasons, _UNINITIALIZED]
    stored = table["stored"]
    rows = np.flatnonzero((stored == Stored.NOTHING) | (stored == Stored.UNINITIALIZED))
    codes = np.where(
        stored[rows] == Stored.NOTHING, table.take("reason", rows) + 1, len(reasons) - 1
    )
    keys, counts = np.unique(table.take("tensor", rows) * len(reasons) + codes, return_counts=True)
    found: dict[int, list[tuple[str | None, int]]] = {}
    for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
        tensor, code = divmod(key, len(reasons))
        found.setdefault(tensor, []).append((reasons[code], count))
    return found
