"""The rows of one writer as NumPy columns: a row is one tensor from one execution of its op."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.statistics import BAD_COUNTS, MOMENTS, SIGN_COUNTS, Columns

# A part as the store keeps it: arrays and JSON values by name, each loaded on first use.
Entries = Mapping[str, Any]

UNKNOWN = -1
RAW = -1  # In the `piece` column: the elements lie at `offset`, little-endian and row-major.
EXCERPT_EDGE = 3


class Health(IntEnum):
    UNKNOWN = -1
    OK = 0
    BAD = 1


class Stored(IntEnum):
    """The most that the dump holds for a row."""

    NOTHING = 0
    SUMMARY = 1
    VALUE = 2
    UNINITIALIZED = 3
    EXCERPT = 4  # The first and last EXCERPT_EDGE elements along each axis.


class Role(IntEnum):
    """What the program did with a value, where the writer knew."""

    NONE = 0
    RESULT = 1  # A loss, or something else that the program set out to compute.
    STATE = 2  # The new contents of a parameter, a buffer or an optimizer's state.


class Depth(IntEnum):
    """How far a stored value has been measured."""

    NONE = 0
    EXTREMES = 1  # NaN and Inf counts, min and max
    THOROUGH = 2


# Every column, with the value that it has where a reader says nothing.
DEFAULTS: dict[str, float] = {
    "tensor": UNKNOWN,  # Into the graph's tensors.
    "serial": UNKNOWN,  # Unique in the part, and unchanged as the part grows.
    "hidden": 0,  # Not listed: a write to a variable, or a value derived from another row.
    "withheld": 0,  # The writer left it out altogether: it is a handle, or a filter excluded it.
    "role": Role.NONE,
    "arguments": UNKNOWN,  # Into "arguments": those of the op's that are not tensors.
    "sequence": UNKNOWN,  # For a collective, how many came before it on its channel.
    "step": UNKNOWN,
    "iteration": 0,  # How many rows of this name came earlier in the step.
    "time": np.nan,  # Seconds since the epoch.
    "run": 0,  # Into "runs".
    "device": UNKNOWN,  # Into "devices".
    "dtype": UNKNOWN,  # Into "dtypes".
    "shape": UNKNOWN,  # Into "shapes".
    "ndim": UNKNOWN,
    "size": UNKNOWN,
    "stored": Stored.NOTHING,
    "reason": UNKNOWN,  # Into "reasons": why the dump holds less than the value.
    "bytes": UNKNOWN,  # What the row takes on disk.
    "file": 0,  # Into "files". With the next three, where the value is.
    "offset": 0,
    "length": 0,
    "piece": RAW,  # Anything else means something only to the reader.
    "depth": Depth.NONE,
    "health": Health.UNKNOWN,
    **dict.fromkeys(BAD_COUNTS + SIGN_COUNTS, UNKNOWN),
    **dict.fromkeys((*MOMENTS, "norm", "max_abs", "sparsity", "fingerprint"), np.nan),
}
MEASURED = ("depth", "health", *BAD_COUNTS, *SIGN_COUNTS, *MOMENTS)


def wide_type(name: str) -> type[np.generic]:
    return np.float64 if isinstance(DEFAULTS[name], float) else np.int64


class Table:
    """Columns are kept as narrow as their values allow, and absent ones take no memory."""

    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        self._columns: Columns = {}
        self._count: int = entries["count"]
        self.is_amended = False  # Measurements have been put in.

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, name: str) -> Array:
        """A whole column, for comparing and indexing. For arithmetic, `take` it."""
        if name not in self._columns:
            column = self._entries.get(f"row.{name}")
            column = _narrow_default(name) if column is None else column
            # Another thread may have filled it in meanwhile.
            self._columns.setdefault(name, np.broadcast_to(column, self._count))
        return self._columns[name]

    def take(self, name: str, rows: Array | slice = slice(None)) -> Array:
        """Some rows of a column, as int64 or float64."""
        return self[name][rows].astype(wide_type(name))

    def at(self, name: str, row: int) -> Any:
        return self[name].item(row)

    def put(self, rows: Array, columns: Columns) -> None:
        self.is_amended = True
        for name, values in columns.items():
            self._columns[name] = _written(self[name], rows, values)


def _written(column: Array, rows: Array, values: Array) -> Array:
    """The column with these values in it. It is a copy only if it had to widen, or was shared."""
    dtype = np.promote_types(column.dtype, narrowed(values).dtype)
    if not column.flags.writeable or column.dtype != dtype:
        column = column.astype(dtype)
    column[rows] = values
    return column


def narrowed(values: Array) -> Array:
    """The same values in the least memory. A constant column keeps a single element."""
    if values.dtype.kind == "f" or not values.size:
        return values
    distinct = values[:1] if values.strides == (0,) else values
    low, high = int(distinct.min()), int(distinct.max())
    dtype = np.min_scalar_type(-max(high + 1, -low, 1))
    if low == high:
        return np.broadcast_to(dtype.type(low), values.shape)
    return values.astype(dtype, copy=False)


def count_of(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def join(chunks: Sequence[Columns], places: Sequence[Array | slice] = ()) -> Columns:
    """Chunks end to end, or each at its `places`. They are emptied, so that nothing is held twice.

    After its first column, a chunk may give one value, as a 0-d array, for all its rows.
    """
    bounds = np.cumsum([0, *map(count_of, chunks)]).tolist()
    places, joined = places or list(map(slice, bounds, bounds[1:])), {}
    for name in dict.fromkeys(name for chunk in chunks for name in chunk):
        pieces = [chunk.pop(name) if name in chunk else _narrow_default(name) for chunk in chunks]
        column = np.empty(bounds[-1], np.result_type(*{piece.dtype for piece in pieces}))
        for piece, place in zip(pieces, places, strict=True):
            column[place] = piece
        joined[name] = narrowed(column)
    return joined


def reorder(columns: Columns, order: Array) -> None:
    for name, column in columns.items():
        is_constant = column.strides == (0,)
        columns[name] = np.broadcast_to(column[:1], len(order)) if is_constant else column[order]


def scatter(chunk: Columns, rows: Array, columns: Columns, count: int) -> None:
    """Write a chunk into some rows of columns that are `count` long, adding those it needs."""
    for name, values in chunk.items():
        blank = np.broadcast_to(_narrow_default(name), count)
        columns[name] = _written(columns.get(name, blank), rows, values)


def from_records(records: Iterable[Mapping[str, Any]]) -> Columns:
    """Columns from one mapping per row, for formats whose rows are few."""
    rows = list(records)
    columns = {}
    for name in set().union(*rows):
        default = DEFAULTS[name]
        values = [default if (value := row.get(name)) is None else value for row in rows]
        columns[name] = np.array(values, wide_type(name))
    return columns


def as_stored(measured: Columns, depth: Depth) -> Columns:
    """What `statistics.measure` gave, as columns of the table."""
    columns = {name: values.astype(wide_type(name)) for name, values in measured.items()}
    return {**columns, "depth": np.full(count_of(columns), depth, np.int8)}


def health_of(columns: Columns) -> Array:
    """Bad if any count, or a flag, says so; fine only if all three counts are known to be 0."""
    count = count_of(columns)
    nan, neg_inf, pos_inf = (columns.get(name, np.int8(UNKNOWN)) for name in BAD_COUNTS)
    health = np.full(count, Health.UNKNOWN, np.int8)
    health[(nan == 0) & (neg_inf == 0) & (pos_inf == 0)] = Health.OK
    flagged = columns.get("health", np.int8(Health.UNKNOWN)) == Health.BAD
    health[(nan > 0) | (neg_inf > 0) | (pos_inf > 0) | flagged] = Health.BAD
    return health


def occurrences(keys: Array, groups: Array) -> Array:
    """For each element, how many earlier ones have its key in its group. Groups never recur."""
    order = np.argsort(narrowed(keys), kind="stable")
    keys, groups = keys[order], groups[order]
    position = np.arange(len(order), dtype=np.int32)
    starts = position.copy()
    starts[1:] *= (keys[1:] != keys[:-1]) | (groups[1:] != groups[:-1])
    counts = np.empty_like(position)
    counts[order] = position - np.maximum.accumulate(starts)
    return counts


def default_column(name: str, count: int) -> Array:
    """A column that no reader has filled. It takes no memory."""
    return np.broadcast_to(_narrow_default(name), count)


def _narrow_default(name: str) -> Array:
    default = DEFAULTS[name]
    return np.array(default, np.float64 if isinstance(default, float) else np.int8)
