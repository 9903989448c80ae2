"""One step of one run, with its dataflow. Its rows go by their places, counted from 0."""

from __future__ import annotations

import bisect
from functools import cached_property
from typing import Any

import numpy as np

from tfdbg_cli.analysis.dataflow import Dataflow, input_rows
from tfdbg_cli.analysis.diff.edges import Edges
from tfdbg_cli.analysis.diff.labels import Labels
from tfdbg_cli.analysis.op_kinds import SOURCES, Kind
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.table import UNKNOWN

_COPIES = (Kind.COPY, Kind.CAST, Kind.MERGE, Kind.SWITCH)
_MOST_COPIES = 64  # In a row; a loop of a graph may consist of nothing else.
_KINDS = {kind.value: kind for kind in Kind}


class Stretch:
    def __init__(self, labels: Labels, indices: Array) -> None:
        self.labels, self.part, self.indices = labels, labels.part, indices
        self.tensors = self.part.table["tensor"][indices]
        self.kinds = labels.kinds[self.tensors]
        self._traced: dict[int, list[int]] = {}
        self._with_state: set[int] = set()
        self._with_unseen: set[int] = set()

    def __len__(self) -> int:
        return len(self.indices)

    def row(self, place: int) -> Row:
        return Row(self.part, self.indices.item(place))

    def rows(self, places: Array) -> Rows:
        return Rows([self.part], self.indices[places])

    def column(self, name: str) -> Array:
        return np.asarray(self.part.table[name][self.indices])

    def at(self, column: str, place: int) -> Any:
        return self.part.table.at(column, self.indices.item(place))

    def kind(self, place: int) -> Kind:
        return _KINDS[self.kinds.item(place)]

    def op_type(self, place: int) -> str:
        code: int = self.labels.op_types.item(self.tensors.item(place))
        return self.part.graph.op_types.distinct[code]

    def slot(self, place: int) -> int:
        return int(self.part.graph.tensor_slots.item(self.tensors.item(place)))

    def dtype(self, place: int) -> str | None:
        code = self.at("dtype", place)
        return None if code == UNKNOWN else self.part.dtypes[code]

    def is_copy(self, place: int) -> bool:
        """Whether it is its first input again."""
        kind = self.kind(place)
        return kind in _COPIES and len(self.inputs(place)) == 1 + (kind is Kind.SWITCH)

    def is_leaf(self, place: int) -> bool:
        """Whether the value enters the step here, and is not computed."""
        return self.kind(place) in SOURCES and not self.inputs(place)

    def is_bare(self, place: int) -> bool:
        """Whether it is only an array with a name, and no op's result."""
        return not self.labels.has_ops or bool(self.labels.is_watch[self.tensors[place]])

    def inputs(self, place: int) -> list[int]:
        """Those that are part of the stretch."""
        if not self.labels.has_ops:
            return []
        if named := self._named_inputs[place]:
            return named
        if place not in self._traced:
            self._traced[place] = self._trace_inputs(place)
        return self._traced[place]

    def operands(self, place: int) -> list[int]:
        """Its inputs, as they were before any copy or cast."""
        return list(map(self.origin, self.inputs(place)))

    def origin(self, place: int) -> int:
        for _ in range(_MOST_COPIES):
            if not self.is_copy(place):
                break
            place = self.inputs(place)[0]
        return place

    def takes_state(self, place: int) -> bool:
        """Whether it reads what an earlier step computed."""
        is_variable = not self.inputs(place) and self.kind(place) in (Kind.VARIABLE, Kind.READ)
        return is_variable or place in self._with_state

    def takes_unseen(self, place: int) -> bool:
        """Whether it was computed from something that has no row here."""
        if self.kind(place) in SOURCES or not self.labels.has_ops:
            return not self.labels.has_ops
        makes_its_own = self.kind(place) in (Kind.RANDOM, Kind.SHAPE)
        return not (self.inputs(place) or makes_its_own) or place in self._with_unseen

    @cached_property
    def all_inputs(self) -> Edges:
        named = self._named_inputs
        places = np.flatnonzero((named.counts == 0) & self.labels.has_ops)
        traced = list(map(self.inputs, places.tolist()))
        owners = np.append(named.owners, np.repeat(places, list(map(len, traced))))
        targets = np.append(named.targets, [source for sources in traced for source in sources])
        return Edges.sorted(owners, targets, len(self)) if any(traced) else named

    @cached_property
    def all_operands(self) -> Edges:
        inputs, copies = self.all_inputs, np.flatnonzero(np.isin(self.kinds, _COPIES))
        origins = np.arange(len(self))
        origins[copies] = list(map(self.origin, copies.tolist()))
        return Edges(inputs.owners, origins[inputs.targets], len(self)) if len(copies) else inputs

    @cached_property
    def consumers(self) -> Edges:
        return Edges.sorted(self.all_inputs.targets, self.all_inputs.owners, len(self))

    @cached_property
    def _named_inputs(self) -> Edges:
        """Of the rows that name their inputs and find them all here. A call may lead elsewhere."""
        part, indices, count = self.part, self.indices, len(self)
        if part.derived(Dataflow).has_functions:
            return Edges(indices[:0], indices[:0], count)
        starts = part.edge_starts[indices].astype(np.int64)
        counts = part.edge_starts[indices + 1] - starts
        owners = np.repeat(np.arange(count), counts)
        rows = part.edge_targets[
            np.arange(len(owners)) + (starts + counts - counts.cumsum())[owners]
        ]
        places = np.minimum(indices.searchsorted(rows), count - 1)
        is_whole = ~np.isin(owners, owners[indices[places] != rows])
        return Edges(owners[is_whole], places[is_whole], count)

    def _trace_inputs(self, place: int) -> list[int]:
        """Across calls, and across rows that are not listed."""
        flow, row = self.part.derived(Dataflow), self.row(place)
        operands = flow.operands(flow.node(row.index))
        if any(not node.is_recorded and not flow.operands(node) for node in operands):
            self._with_unseen.add(place)
        found, waiting, seen = [], input_rows(row)[::-1], {row.index}
        while waiting:
            source = waiting.pop()
            at = bisect.bisect_left(self.indices.data, source.index)
            if at < len(self) and self.indices[at] == source.index:
                found.append(at)
            elif self.part.table.at("step", source.index) != self.at("step", place):
                self._with_state.add(place)
            elif not self.part.table.at("hidden", source.index):
                is_variable = self.labels.kinds[source.tensor] == Kind.VARIABLE
                if not (is_variable or self.labels.is_bookkeeping[source.tensor]):
                    self._with_unseen.add(place)
            elif source.index not in seen:
                seen.add(source.index)
                waiting += input_rows(source)[::-1]
        return found
