"""Handles on the table: one row, and any selection of rows. Neither copies anything."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast, overload

import numpy as np

from tfdbg_cli.model import fields
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.part import Part, Shape
from tfdbg_cli.model.source import Frame
from tfdbg_cli.model.statistics import BAD_COUNTS, MOMENTS, SIGN_COUNTS, Summary
from tfdbg_cli.model.table import EXCERPT_EDGE, UNKNOWN, Depth, Stored
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import Load

Value = TypeVar("Value")

_SECONDS_TO_LOAD_A_ROW = 2e-8

RECORD_FIELDS = (
    *("id", "name", "op_type", "dtype", "shape", "size", "run", "rank", "device", "step"),
    *("iteration", "health", *BAD_COUNTS),
)


class _Field(Generic[Value]):
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, row: Row, _: type) -> Value:
        return cast(Value, row.field(self._name))


@dataclass(frozen=True, slots=True, repr=False)
class Row:
    """One tensor from one execution of its op. Whatever the dump does not hold is None."""

    part: Part
    index: int

    id = _Field[int]()
    name = _Field[str]()
    op_type = _Field[str | None]()
    module = _Field[str | None]()
    dtype = _Field[str | None]()
    shape = _Field[Shape | None]()
    size = _Field[int | None]()
    run = _Field[str | None]()
    rank = _Field[int | None]()
    device = _Field[str | None]()
    step = _Field[int | None]()
    iteration = _Field[int]()
    time = _Field[float | None]()
    health = _Field[str | None]()
    nan = _Field[int | None]()
    neg_inf = _Field[int | None]()
    pos_inf = _Field[int | None]()

    def __repr__(self) -> str:
        return f"<Row @{self.id} {self.name} step={self.step} iteration={self.iteration}>"

    def field(self, name: str) -> Any:
        rows = np.array([self.index])
        if name in fields.NEEDS:
            self.part.measure(rows, fields.NEEDS[name])
        return fields.values(self.part, name, rows)[0]

    def record(self) -> dict[str, Any]:
        """The row as it stands in JSON output."""
        return Rows([self.part], np.array([self.index])).records()[0]

    @property
    def tensor(self) -> int:
        return int(self.part.table.at("tensor", self.index))

    @property
    def op(self) -> int:
        return int(self.part.graph.tensor_ops[self.tensor])

    @property
    def stored(self) -> Stored:
        return Stored(self.part.table.at("stored", self.index))

    @property
    def reason(self) -> str | None:
        """Why the dump holds less than the value."""
        reason = self.part.table.at("reason", self.index)
        if reason == UNKNOWN:
            return self.part.why_unrecorded(self.tensor) or None
        return str(self.part.reasons[reason])

    @property
    def arguments(self) -> dict[str, Any]:
        """The op's arguments that are not tensors, such as `eps`, where they were recorded."""
        number = self.part.table.at("arguments", self.index)
        return {} if number == UNKNOWN else dict(self.part.entries["arguments"][number])

    @property
    def source(self) -> Frame | None:
        """The user's own line that made the op."""
        return self.part.source.user_frame(self.part.graph.op_stacks[self.op])

    @property
    def library_source(self) -> Frame | None:
        """The line in a library that made the op, where the user's own only called that."""
        return self.part.source.library_frame(self.part.graph.op_stacks[self.op])

    def view(self) -> TensorView:
        """The value, still on disk. Slice it to read only a part."""
        if self.stored != Stored.VALUE:
            raise UserError(f"{self.name} has no stored value. {self.reason or ''}".strip())
        return self.part.value(self.index)

    def value(self) -> Array:
        """The whole value, as a NumPy array of the caller's own."""
        return np.array(self.view().read())

    def excerpt(self) -> tuple[list[list[int]], Array] | None:
        """If only the ends of each axis were kept: their indices by axis, and the elements."""
        if self.stored != Stored.EXCERPT:
            return None
        axes = (range(length or 0) for length in self.shape or ())
        ends = [sorted({*axis[:EXCERPT_EDGE], *axis[-EXCERPT_EDGE:]}) for axis in axes]
        return ends, self.part.value(self.index).read()

    def summary(self, *, thorough: bool = True) -> Summary:
        """What is known of the elements, measured from the value if there is one."""
        rows = np.array([self.index])
        self.part.measure(rows, Depth.THOROUGH if thorough else Depth.EXTREMES)
        names = ("size", *BAD_COUNTS, *SIGN_COUNTS, *MOMENTS)
        return Summary(**{name: fields.values(self.part, name, rows)[0] for name in names})


class Rows(Sequence[Row]):
    """Rows in a chosen order, by their positions in the parts laid end to end."""

    def __init__(self, parts: Sequence[Part], positions: Array) -> None:
        self.parts = parts
        self.positions = positions
        self._starts = np.cumsum([0, *(len(part.table) for part in parts)])

    @classmethod
    def of(cls, parts: Sequence[Part], rows_by_part: Sequence[Array]) -> Rows:
        starts = np.cumsum([0, *(len(part.table) for part in parts)]).tolist()
        positions, place = np.empty(sum(map(len, rows_by_part)), np.int64), 0
        for rows, start in zip(rows_by_part, starts, strict=False):
            np.add(rows, start, out=positions[place : (place := place + len(rows))], dtype=np.int64)
        return cls(parts, positions)

    def __len__(self) -> int:
        return len(self.positions)

    @overload
    def __getitem__(self, key: int) -> Row: ...
    @overload
    def __getitem__(self, key: slice | Array) -> Rows: ...
    def __getitem__(self, key: int | slice | Array) -> Row | Rows:
        if isinstance(key, slice | np.ndarray):
            return Rows(self.parts, self.positions[key])
        position = int(self.positions[key])
        number = int(self._starts.searchsorted(position, "right")) - 1
        return Row(self.parts[number], position - int(self._starts[number]))

    def find(self, row: Row) -> int | None:
        """Where a row stands in this selection."""
        hits = np.flatnonzero(
            self.positions == self._starts[self.parts.index(row.part)] + row.index
        )
        return int(hits[0]) if len(hits) else None

    def part_numbers(self) -> Array:
        """For each row, its part's place in `parts`."""
        return (self._starts.searchsorted(self.positions, "right") - 1).astype(np.int32)

    def by_part(self) -> Iterator[tuple[Part, Array | slice, Array]]:
        """For each part: where its rows stand in this selection, and their indices in the part."""
        if len(self.parts) == 1:
            yield self.parts[0], slice(None), self.positions
            return
        positions = self.positions
        if (positions[1:] >= positions[:-1]).all():  # In execution order, as most are.
            bounds = itertools.pairwise(positions.searchsorted(self._starts).tolist())
            for number, (start, stop) in enumerate(bounds):
                if start < stop:
                    rows = positions[start:stop] - self._starts[number]
                    yield self.parts[number], slice(start, stop), rows
            return
        numbers = self.part_numbers()
        order = np.argsort(numbers, kind="stable")
        for number, places in enumerate(np.split(order, np.cumsum(np.bincount(numbers))[:-1])):
            if len(places):
                yield self.parts[number], places, self.positions[places] - self._starts[number]

    def measure(self, *names: str) -> None:
        """Read whatever stored values these fields still depend on."""
        for depth in _deepest_need(names):
            for part, _, rows in self.by_part():
                part.measure(rows, depth)

    def load(self, *names: str) -> None:
        """Bring in the columns behind these fields, for many parts at once. It measures nothing."""

        def touch(part: Part) -> None:
            for name in (*names, *BAD_COUNTS) if "health" in names else names:
                fields.values(part, name, np.zeros(1, np.int64))

        if len(self.parts) > 1 and (parts := [part for part, _, _ in self.by_part()]):
            seconds = [len(part.table) * _SECONDS_TO_LOAD_A_ROW for part in parts]
            with parts[0].workers.local().map(touch, parts, seconds, Load.ARRAYS) as touched:
                list(touched)

    def unmeasured(self, *names: str) -> Array:
        """Which rows `measure` would have to read."""
        waiting = np.zeros(len(self), bool)
        for depth in _deepest_need(names):
            for part, places, rows in self.by_part():
                waiting[places] = np.isin(rows, part.unmeasured(rows, depth))
        return waiting

    def column(self, name: str) -> Array:
        """A column of the table as it stands, with no measuring."""
        if len(self.parts) == 1:
            return np.asarray(self.parts[0].table[name][self.positions])
        column = np.empty(len(self), self.parts[0].table.take(name, slice(0)).dtype)
        for part, places, rows in self.by_part():
            column[places] = part.table[name][rows]
        return column

    def numbers(self, field: str) -> Array:
        """A numeric field as float64, with NaN where it is unknown."""
        self.measure(field)
        numbers = np.empty(len(self))
        for part, places, rows in self.by_part():
            numbers[places] = fields.numbers(part, field, rows)
        return numbers

    def labels(self, field: str) -> tuple[Array, list[str]]:
        """A text field, as a code per row and the distinct texts in use. -1 is unknown."""
        self.measure(field)
        codes, texts = np.empty(len(self), np.int32), dict[str, int]()
        for part, places, rows in self.by_part():
            own_codes, own_texts = fields.labels(part, field, rows)
            used, recoded = np.zeros(len(own_texts) + 1, bool), np.full(len(own_texts) + 1, UNKNOWN)
            used[own_codes] = True
            for code in np.flatnonzero(used[:-1]).tolist():
                if text := own_texts[code]:
                    recoded[code] = texts.setdefault(text, len(texts))
            codes[places] = recoded[own_codes]
        return codes, list(texts)

    def values(self, field: str) -> list[Any]:
        """Any field as Python values, with None where it is unknown."""
        self.measure(field)
        if len(self.parts) == 1:
            return fields.values(self.parts[0], field, self.positions)
        values = np.empty(len(self), object)
        for part, places, rows in self.by_part():
            values[places] = np.fromiter(fields.values(part, field, rows), object, len(rows))
        return values.tolist()

    def records(self, *extra: str) -> list[dict[str, Any]]:
        """The rows as they stand in JSON output."""
        names = RECORD_FIELDS + extra
        self.measure(*names)
        columns = {name: self.values(name) for name in names}
        columns["shape"] = [None if s is None or None in s else list(s) for s in columns["shape"]]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _deepest_need(names: Sequence[str]) -> list[Depth | None]:
    """How far values must be read for these fields: one depth, or none if they need no reading."""
    depths = {fields.NEEDS[name] for name in names if name in fields.NEEDS}
    return sorted(depths, key=lambda depth: depth or 0)[-1:]
