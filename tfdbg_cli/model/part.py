"""What one writer left: a timeline of rows, with its graph, its source and its problems."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.graph import Entry, Graph
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.source import Source
from tfdbg_cli.model.statistics import Columns, Summary, summarize
from tfdbg_cli.model.table import (
    MEASURED,
    UNKNOWN,
    Depth,
    Entries,
    Health,
    Stored,
    Table,
    from_records,
    health_of,
)
from tfdbg_cli.model.urls import is_url
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import Load, Workers

Shape = tuple[int | None, ...]
Derived = TypeVar("Derived")

_LARGE_VALUE, _WORTH_REMEMBERING = 1 << 18, 1 << 22  # Bytes.
_MANY_VALUES = 1000
_SECONDS_PER_VALUE, _SECONDS_PER_BYTE = 1e-4, 3e-10
_NOTING = threading.Lock()  # The UI measures in several threads at once.


class Location(NamedTuple):
    """Where a value lies, and what it should turn out to be."""

    file: str
    offset: int
    length: int
    piece: int
    dtype: str
    shape: tuple[int, ...]


ReadValue = Callable[[Location], TensorView]


class Backing(Protocol):
    """The files behind a part. Whatever is bulky stays in them until it is asked for."""

    def path(self, file: str) -> str: ...

    def owns(self, path: str) -> bool:
        """Whether writing to this path would change the dump."""

    @property
    def value(self) -> ReadValue:
        """It can be pickled, so that any worker can read values."""

    def text(self, file: str, offset: int, length: int) -> list[str]: ...

    def attributes(self, part: Part, op: int) -> dict[str, str]: ...

    def remember(self, columns: dict[str, Array]) -> None:
        """Keep these measurements for the next time that the dump is opened."""


class Part:
    files = Entry[list[str]]("files")
    devices = Entry[list[str]]("devices")
    dtypes = Entry[list[str | None]]("dtypes")
    reasons = Entry[list[str]]("reasons")
    advice = Entry[list[str]]("advice")  # How to record a dump that holds more.
    facts = Entry[dict[str, Any]]("facts")  # The writer's version and settings, to show.
    # Executions that name their inputs: row i has edge_targets[edge_starts[i]:edge_starts[i+1]].
    # A target is a row, or ~tensor for a tensor that has no row.
    edge_starts = Entry[Array]("edge.start")
    edge_targets = Entry[Array]("edge.target")

    def __init__(
        self,
        entries: Entries,
        backing: Backing,
        *,
        format: str,
        label: str,
        rank: int | None,
        number: int,
        workers: Workers,
    ) -> None:
        self.entries = entries
        self.backing = backing
        self.format = format
        self.label = label
        self.rank = rank
        self.number = number  # Its place in the dump.
        self.workers = workers
        self.table = Table(entries)
        self.graph = Graph(entries)
        self.source = Source(entries)
        self._derived: dict[object, Any] = {}

    def derived(self, make: Callable[[Part], Derived]) -> Derived:
        """`make(self)`, made once. Analyses keep their indexes here."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return cast(Derived, self._derived[make])

    def has_derived(self, make: Callable[[Part], object]) -> bool:
        return make in self._derived

    def adopt(self, make: Callable[[Part], Derived], result: Derived) -> None:
        """Keep what `make` gave elsewhere."""
        self._derived[make] = result

    @cached_property
    def problems(self) -> list[Problem]:
        return self._indexed_problems()

    def _indexed_problems(self) -> list[Problem]:
        stored = self.entries["problems"]
        return [Problem(self.backing.path(file), *rest) for file, *rest in stored]

    @cached_property
    def runs(self) -> list[str]:
        """The labels of the `run` column."""
        return ["/".join(filter(None, (self.label, run))) for run in self.entries["runs"]]

    @cached_property
    def shapes(self) -> list[Shape]:
        return [tuple(shape) for shape in self.entries["shapes"]]

    @cached_property
    def step_count(self) -> int:
        steps = self.table["step"]
        return int(np.count_nonzero(steps[1:] != steps[:-1]) + (steps[:1] != UNKNOWN).sum())

    @cached_property
    def start_time(self) -> float | None:
        time = self.table.at("time", 0) if len(self.table) else np.nan
        return None if np.isnan(time) else float(time)

    def shape_from(self, shape: int, ndim: int, size: int) -> Shape | None:
        """The shape that those three columns describe, with None for each unknown length."""
        if shape != UNKNOWN:
            return self.shapes[shape]
        if ndim == UNKNOWN:
            return None
        return (size,) if ndim == 1 and size != UNKNOWN else (None,) * ndim

    def why_unrecorded(self, tensor: int) -> str:
        """Empty if the reader did not know."""
        reason = self.graph.tensor_reasons[tensor]
        return "" if reason == UNKNOWN else str(self.reasons[reason])

    def rows_of(self, tensor: int) -> Array:
        """Every row of one of the graph's tensors, in order."""
        order, starts = self._rows_by_tensor
        return order[starts[tensor] : starts[tensor + 1]]

    @cached_property
    def _rows_by_tensor(self) -> tuple[Array, Array]:
        tensors = self.table["tensor"]
        counts = np.bincount(tensors, minlength=len(self.graph.tensor_ops))
        return np.argsort(tensors, kind="stable"), np.concatenate([[0], np.cumsum(counts)])

    def value(self, row: int) -> TensorView:
        return self.backing.value(self.location(row))

    def location(self, row: int) -> Location:
        file, offset, length, piece, dtype, shape = (
            self.table.at(name, row) for name in Location._fields
        )
        lengths = tuple(self.entries["shapes"][shape])
        name = str(self.dtypes[dtype])
        return Location(self.files[file], offset, length, piece, name, lengths)

    def source_lines(self, path: str) -> list[str] | None:
        """A source file as it was when the program ran, if the dump holds it."""
        if path not in self.source.texts:
            return None
        file, offset, length = self.source.texts[path]
        return self.backing.text(self.files[file], offset, length)

    def unmeasured(self, rows: Array | slice, depth: Depth | None = None) -> Array:
        """Those of the rows whose value must still be read: to `depth`, or to know its health."""
        table = self.table
        waiting = table["stored"][rows] == Stored.VALUE
        if waiting.any():
            waiting &= table["depth"][rows] < (depth or Depth.EXTREMES)
            if depth is None:
                waiting &= table["health"][rows] == Health.UNKNOWN
        if isinstance(rows, slice):
            return np.flatnonzero(waiting) + (rows.start or 0)
        return np.asarray(rows[waiting])

    def measure(self, rows: Array | slice = slice(None), depth: Depth | None = None) -> None:
        """Read the stored values that the columns of these rows still depend on."""
        waiting = self.unmeasured(rows, depth)
        if not len(waiting):
            return
        summaries = self._summaries(
            list(map(self.location, waiting.tolist())), depth == Depth.THOROUGH
        )
        self.note(waiting, summaries, depth or Depth.EXTREMES)

    def note(self, rows: Array, summaries: Sequence[Summary], depth: Depth) -> None:
        """Enter what was measured into the table."""
        columns = from_records({**vars(summary), "depth": depth} for summary in summaries)
        del columns["size"]
        # Health and depth say that a row is measured, so another thread must see them last.
        columns |= {"health": health_of(columns), "depth": columns.pop("depth")}
        with _NOTING:
            is_news = self.table["depth"][rows] <= depth
            self._put(rows[is_news], {name: new[is_news] for name, new in columns.items()})
        # Damage met while measuring is not in the index, so it has to be met again next time.
        undamaged = len(self.problems) == len(self.entries["problems"])
        are_many = len(rows) > max(_MANY_VALUES, len(self.table) // 16)  # Whole columns are saved.
        if undamaged and (are_many or self.table.take("length", rows).sum() > _WORTH_REMEMBERING):
            self.backing.remember({f"row.{name}": self.table[name] for name in MEASURED})

    def _put(self, rows: Array, columns: Columns) -> None:
        self.table.put(rows, columns)

    def _summaries(self, locations: Sequence[Location], thorough: bool) -> list[Summary]:
        size, summaries = sum(location.length for location in locations), []
        seconds = [_SECONDS_PER_VALUE + _SECONDS_PER_BYTE * one.length for one in locations]
        is_waiting = size > _LARGE_VALUE * len(locations) or is_url(self.workers.folder)
        load = Load.ARRAYS if is_waiting else Load.PYTHON
        work = partial(_summarize, self.backing.value, thorough)
        with (
            progress.task("Measuring", size) as advance,
            self.workers.map(work, locations, seconds, load) as outcomes,
        ):
            for location, (summary, damage) in zip(locations, outcomes, strict=True):
                if damage:
                    file = self.backing.path(location.file)
                    self.problems.append(Problem(file, location.offset, damage))
                summaries.append(summary)
                advance(location.length)
        return summaries


def _summarize(value: ReadValue, thorough: bool, location: Location) -> tuple[Summary, str]:
    """With what is wrong with the value, if anything is."""
    if location.dtype == "resource":
        return Summary(), ""
    if location.dtype.startswith(("string", "datetime", "timedelta")):
        return Summary(nan=0, neg_inf=0, pos_inf=0), ""
    try:
        return summarize(value(location), thorough=thorough), ""
    except DamageError as error:
        return Summary(), str(error)
