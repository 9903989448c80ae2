"""The rows of a recording, as columns. They are stored packed, so nothing is parsed per row."""

from __future__ import annotations

import mmap
from functools import cache
from typing import Any

import numpy as np

from tfdbg_cli.model.builder import Interned, PartBuilder
from tfdbg_cli.model.dtypes import Array, numpy_dtype
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.statistics import BAD_COUNTS, Columns
from tfdbg_cli.model.table import RAW, UNKNOWN, Role, narrowed
from tfdbg_cli.readers.limits import MOST_ELEMENTS, checked_size
from tfdbg_cli.readers.recording.ledger import Ledger
from tfdbg_cli.store.blocks import Block
from tfdbg_cli.store.recording import row_fields

_WORTH_OWN_PAGES = 1 << 17  # Bytes.


@cache
def _row_dtype(mode: str) -> np.dtype[Any]:
    return np.dtype([(name, f"<{code}") for name, code in row_fields(mode).items()])


class Segments:
    """Gathers blocks, and turns each segment's into a chunk of narrow columns."""

    def __init__(self, builder: PartBuilder, ledger: Ledger) -> None:
        self._builder, self._ledger = builder, ledger
        self.chunks: list[Columns] = []
        self.edges: list[Columns] = []  # The serial and the tensor of each input.
        self.values: list[tuple[int, Array]] = []  # By segment: serial, offset, length, checksum.
        self.patterns: set[int] = set()
        self.arguments: list[dict[str, Any]] = []
        self.mode: str | None = None
        self._argument_numbers = Interned[str]()
        self._kinds: list[tuple[int, ...]] = []  # dtype, shape, ndim, size, device
        self._kind_numbers: dict[str, int] = {}
        self._last_kinds: tuple[object, Array] = ([], np.empty(0, int))
        self._blocks: list[tuple[Any, ...]] = []
        self._sequences: list[Array] = []  # The serial and the number of each collective's row.
        self._next_serial = self._step = 0

    def take(self, segment: int, block: Block) -> None:
        about = block["about"]
        mode, step, serial = about["mode"], int(about["step"]), int(about["serial"])
        rows = np.frombuffer(block["rows"].tobytes(), _row_dtype(mode))
        edges = block["edges"].astype(np.int64, copy=False).reshape(-1, 2)
        is_in_order = self._next_serial <= serial < 1 << 60 and self._step <= step < 1 << 60
        if not is_in_order or mode != (self.mode or mode):
            raise DamageError("the block does not follow the one before it")
        if about["kinds"] != self._last_kinds[0]:  # Most steps repeat the last.
            self._last_kinds = about["kinds"], np.array(list(map(self._kind, about["kinds"])))
        kinds = self._last_kinds[1][rows["kind"]]
        arguments = np.array(list(map(self._arguments, about["arguments"])))[rows["arguments"]]
        if rows["edges"].min() < 0 or rows["edges"].sum() != len(edges):
            raise DamageError("the block's edges do not match its rows")
        if "sequences" in block:
            self._sequences.append(block["sequences"].astype(np.int64).reshape(-1, 2))
        if "values" in block:
            places = block["values"].astype(np.int64).reshape(-1, 3)
            checksums = np.broadcast_to(block.get("checksums", RAW), len(places))
            self.values.append((segment, np.column_stack([places, checksums.astype(np.int64)])))
        self.patterns.add(about["pattern"])
        self.mode, self._step, self._next_serial = mode, step, serial + len(rows)
        self._blocks.append((rows.data, edges, kinds, arguments, step, serial))

    def end_segment(self) -> None:
        if not self._blocks or self.mode is None:
            return
        packed, edges, kinds, arguments, steps, serials = zip(*self._blocks, strict=True)
        self._blocks = []
        rows = np.frombuffer(b"".join(packed), _row_dtype(self.mode))
        counts = np.array(list(map(len, kinds)))
        columns = {name: rows[name] for name in row_fields(self.mode) if name != "kind"}
        described = np.array(self._kinds)[np.concatenate(kinds)].T
        columns |= dict(zip(("dtype", "shape", "ndim", "size", "device"), described, strict=True))
        columns |= {
            "tensor": self._ledger.tensors(rows["tensor"]),
            "reason": self._ledger.reasons(rows["reason"]),
            **{name: np.clip(rows[name], UNKNOWN, MOST_ELEMENTS) for name in BAD_COUNTS},
            "role": np.clip(rows["role"], 0, max(Role)),
            "arguments": np.concatenate(arguments),
            "step": np.repeat(steps, counts),
            "serial": np.repeat(serials - counts.cumsum() + counts, counts) + np.arange(len(rows)),
        }
        if self._sequences:
            columns["sequence"] = _spread(np.concatenate(self._sequences), columns["serial"])
            self._sequences = []
        self.chunks.append({name: _kept(column) for name, column in columns.items()})
        serial, tensor = np.concatenate(edges).T
        self.edges.append({"serial": _kept(serial), "tensor": _kept(tensor)})

    def _kind(self, kind: list[Any]) -> int:
        key = repr(kind)
        if key not in self._kind_numbers:
            dtype, lengths, device = kind
            builder, shape = self._builder, tuple(map(int, lengths))
            size, where = checked_size(shape), builder.devices[device + ""] if device else UNKNOWN
            described = (builder.dtypes[printable(dtype)], builder.shapes[shape], len(shape))
            self._kinds.append((*described, size, where))
            self._kind_numbers[key] = len(self._kinds) - 1
        return self._kind_numbers[key]

    def _arguments(self, arguments: dict[str, Any]) -> int:
        if not arguments:
            return UNKNOWN
        checked, number = dict(arguments), self._argument_numbers[repr(arguments)]
        if number == len(self.arguments):
            self.arguments.append(checked)
        return number


def _kept(column: Array) -> Array:
    """A narrow copy. A long one gets pages of its own, which go back to the system with it.

    The allocator would hold on to them, and so double the memory while the chunks are joined.
    """
    column = narrowed(column)
    if column.strides == (0,):
        return column
    if column.nbytes < _WORTH_OWN_PAGES:
        return column.copy()
    kept = np.frombuffer(mmap.mmap(-1, column.nbytes, access=mmap.ACCESS_COPY), column.dtype)
    kept[:] = column
    return kept


def _spread(pairs: Array, serials: Array) -> Array:
    """A column from the values of a few rows, each given with its serial."""
    column = np.full(len(serials), UNKNOWN)
    rows = serials.searchsorted(pairs[:, 0]).clip(max=len(serials) - 1)
    is_found = serials[rows] == pairs[:, 0]
    column[rows[is_found]] = pairs[is_found, 1]
    return column


def itemsize_of(dtype: str | None) -> int:
    """-1 for a type whose elements cannot be read."""
    try:
        found = numpy_dtype(str(dtype))
    except (AttributeError, TypeError):
        return UNKNOWN
    return UNKNOWN if found.hasobject else found.itemsize
