"""What a user can see of a row. Listings, filters, sorting and JSON all read these."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.statistics import BAD_COUNTS, SIGN_COUNTS
from tfdbg_cli.model.table import UNKNOWN, Depth

IDS_PER_PART = 10**9

LABELS = ("name", "op_type", "dtype", "health", "device", "run", "module")
COUNTS = (
    "id",
    "step",
    "iteration",
    "rank",
    "ndim",
    "size",
    "bytes",
    "inf",
    *BAD_COUNTS,
    *SIGN_COUNTS,
)
MEASURES = ("time", "min", "max", "mean", "std", "norm", "max_abs", "sparsity")

# How deeply a stored value must be read for a field. None: only as far as its health needs.
NEEDS: dict[str, Depth | None] = {
    **dict.fromkeys(("health", "inf", *BAD_COUNTS)),
    **dict.fromkeys(("min", "max", "max_abs"), Depth.EXTREMES),
    **dict.fromkeys(("mean", "std", "norm", *SIGN_COUNTS), Depth.THOROUGH),
}


def labels(part: Part, field: str, rows: Array) -> tuple[Array, Sequence[str | None]]:
    """A text field, as a code per row and the text of each code. -1 is unknown."""
    graph, table = part.graph, part.table
    if field == "name":
        return table["tensor"][rows], graph.tensor_names
    if field in ("op_type", "module"):
        ops = graph.tensor_ops[table["tensor"][rows]]
        return ops, graph.op_types if field == "op_type" else graph.op_modules
    if field == "health":
        return table["health"][rows], ("ok", "bad")
    return table[field][rows], getattr(part, f"{field}s")


def numbers(part: Part, field: str, rows: Array) -> Array:
    """A numeric field as float64, with NaN where it is unknown."""

    def of(name: str) -> Array:
        return numbers(part, name, rows)

    if field == "id":
        return part.table.take("serial", rows) + float(part.number * IDS_PER_PART)
    if field == "rank":
        return np.full(len(rows), np.nan if part.rank is None else part.rank, np.float64)
    if field == "inf":
        return np.asarray(of("neg_inf") + of("pos_inf"))
    values = part.table.take(field, rows)
    if field == "max_abs":
        return np.where(np.isnan(values), np.maximum(-of("min"), of("max")), values)
    if field == "norm":
        finite = of("size") - of("nan") - of("inf")
        with np.errstate(all="ignore"):
            derived = np.sqrt(finite) * np.hypot(of("mean"), of("std"))
        return np.where(np.isnan(values), derived, values)
    return values if field in MEASURES else np.where(values == UNKNOWN, np.nan, values)


def values(part: Part, field: str, rows: Array) -> list[Any]:
    """Any field as Python values, with None where it is unknown."""
    if field == "shape":
        columns = (part.table[name][rows].tolist() for name in ("shape", "ndim", "size"))
        return list(map(part.shape_from, *columns))
    if field in LABELS:
        codes, texts = labels(part, field, rows)
        return [None if code == UNKNOWN else texts[code] or None for code in codes.tolist()]
    found = numbers(part, field, rows)
    unknown = np.isnan(found)
    if field in COUNTS:
        found = np.where(unknown, 0, found).astype(np.int64)
    listed: list[Any] = (np.where(unknown, None, found) if unknown.any() else found).tolist()  # type: ignore[call-overload]
    return listed
