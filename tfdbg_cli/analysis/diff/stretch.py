"""One step of one run, with its dataflow. Its rows go by their places, counted from 0."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tfdbg_cli.analysis.dataflow import Dataflow, input_rows
from tfdbg_cli.analysis.diff.labels import Labels
from tfdbg_cli.analysis.op_kinds import SOURCES, Kind, is_watch
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.table import UNKNOWN

_COPIES = (Kind.COPY, Kind.CAST, Kind.MERGE, Kind.SWITCH)
_MOST_COPIES = 64  # In a row; a loop of a graph may consist of nothing else.


class Stretch:
    def __init__(self, labels: Labels, indices: Array) -> None:
        self.labels, self.part, self.indices = labels, labels.part, indices
        self.tensors = self.part.table["tensor"][indices]
        self._op: Callable[[int], int] = self.part.graph.tensor_ops[self.tensors].item
        self._op_types = self.part.graph.op_types
        self._inputs: dict[int, tuple[int, ...]] = {}
        self._operands: dict[int, tuple[int, ...]] = {}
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
        return self.labels.kinds[self._op(place)]

    def op_type(self, place: int) -> str:
        return self._op_types[self._op(place)]

    def module(self, place: int) -> str:
        return self.labels.modules[self._op(place)]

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
        return not self.labels.has_ops or is_watch(self.op_type(place))

    def inputs(self, place: int) -> tuple[int, ...]:
        """Those that are part of the stretch."""
        if place not in self._inputs:
            self._inputs[place] = self._find_inputs(place) if self.labels.has_ops else ()
        return self._inputs[place]

    def operands(self, place: int) -> tuple[int, ...]:
        """Its inputs, as they were before any copy or cast."""
        if place not in self._operands:
            inputs = self.inputs(place)
            origins = tuple(map(self.origin, inputs))
            self._operands[place] = inputs if origins == inputs else origins
        return self._operands[place]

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
    def consumers(self) -> list[list[int]]:
        consumers: list[list[int]] = [[] for _ in range(len(self))]
        for place in range(len(self)):
            for source in self.inputs(place):
                consumers[source].append(place)
        return consumers

    @cached_property
    def _places(self) -> dict[int, int]:
        return dict(zip(self.indices.tolist(), range(len(self)), strict=True))

    @cached_property
    def _edges(self) -> tuple[Array, Array] | None:
        """Those that executions name, unless a call may lead somewhere else."""
        is_plain = not self.part.derived(Dataflow).has_functions
        return (self.part.edge_starts, self.part.edge_targets) if is_plain else None

    def _find_inputs(self, place: int) -> tuple[int, ...]:
        if self._edges:
            (starts, targets), index = self._edges, self.indices.item(place)
            named = targets[starts.item(index) : starts.item(index + 1)].tolist()
            if named and all(map(self._places.__contains__, named)):
                return tuple(map(self._places.__getitem__, named))
        flow, row = self.part.derived(Dataflow), self.row(place)
        operands = flow.operands(flow.node(row.index))
        if any(not node.is_recorded and not flow.operands(node) for node in operands):
            self._with_unseen.add(place)
        found, waiting, seen = [], input_rows(row)[::-1], {row.index}
        while waiting:
            source = waiting.pop()
            if source.index in self._places:
                found.append(self._places[source.index])
            elif self.part.table.at("step", source.index) != self.at("step", place):
                self._with_state.add(place)
            elif not self.part.table.at("hidden", source.index):
                kind = self.labels.kinds[source.op]
                if kind not in (Kind.HANDLE, Kind.VARIABLE, Kind.UNINITIALIZED):
                    self._with_unseen.add(place)
            elif source.index not in seen:
                seen.add(source.index)
                waiting += input_rows(source)[::-1]
        return tuple(found)
