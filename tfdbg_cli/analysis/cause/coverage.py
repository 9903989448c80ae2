"""What a part could not see. Finding no fault means "healthy" only if that is nothing."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from enum import IntEnum
from functools import cached_property

import numpy as np

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.cause.findings import UnreadVariable
from tfdbg_cli.analysis.dataflow import NO_ROW, Node
from tfdbg_cli.analysis.op_kinds import (
    CARRIES_NO_VALUE,
    MOVES,
    PARTIAL,
    WRITES,
    Kind,
    data_operands,
    kind_of_op,
)
from tfdbg_cli.model.dtypes import Array, is_float
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import Health, Stored

_ONLY_FLOAT = (PARTIAL - {Kind.DIVIDE, Kind.POWER}) | {
    *(Kind.EXP, Kind.SOFTMAX, Kind.NORMALIZE, Kind.CROSS_ENTROPY, Kind.COMPLEX),
}
_NAMED = 3


class _Type(IntEnum):
    """What is known of an unmeasured tensor's dtype. A writer may not say which it passed over."""

    EXACT = 0
    ANY = 1
    FLOAT = 2


class Coverage:
    def __init__(self, part: Part) -> None:
        self._part, self._table, self._graph = part, part.table, part.graph
        self._calls = part.derived(Calls)
        self._flow = self._calls.flow

    def blind_spots(self) -> Iterator[str]:
        table = self._table
        if not (table["health"] != Health.UNKNOWN).any() and not (table["nan"] >= 0).any():
            yield "no tensor's health was recorded"
            return
        half_known = self._is_doubtful & (table["stored"] != Stored.NOTHING) & (table["dtype"] < 0)
        half_known |= self._is_doubtful & (table["stored"] == Stored.SUMMARY)
        if half_known.any():
            first = self._flow.row(self._flow.node(int(half_known.argmax())))
            why = f" {first.reason.partition('. ')[0].rstrip('.')}" if first.reason else ""
            yield f"{half_known.sum():,} tensor(s), such as {first.name}, were measured only in part.{why}"
        elif unchecked := self._unchecked():
            names = ", ".join(self._graph.tensor_names[tensor] for tensor in unchecked[:_NAMED])
            more = f" and {len(unchecked) - _NAMED:,} more" if unchecked[_NAMED:] else ""
            yield f"never measured, nor was anything made from them: {names}{more}"

    def notes(self) -> Iterator[str]:
        """Calls that left no rows of their own inside."""
        graph = self._graph
        sealed = [
            graph.op_names[op]
            for op in sorted(set(graph.tensor_ops[self._recorded].tolist()))
            if kind_of_op(graph.op_types[op]) is Kind.CALL
            and not self._active_scopes.intersection(graph.op_callees[op])
        ]
        if sealed:
            yield f"only the results were seen of {len(sealed):,} call(s), such as {sealed[0]}"

    def unread_variables(self) -> list[UnreadVariable]:
        """An update can overflow inside its variable, and only a later read would show it."""
        graph, flow = self._graph, self._flow
        last_writes: dict[Hashable, Node] = {}
        for write in sorted(self._last_updates(), key=lambda node: node.at):
            last_writes[self._calls.variable_of(write) or write.tensor] = write
        unread = []
        for variable, write in last_writes.items():
            op = flow.op_of(write.tensor)
            if not any(self._is_read_after(read, write) for read in self._reads.get(variable, ())):
                source = self._part.source.user_frame(graph.op_stacks[op])
                unread.append(
                    UnreadVariable(self._calls.variable_name(write), graph.op_names[op], source)
                )
        return unread

    def _is_read_after(self, read: Node, write: Node) -> bool:
        flow = self._flow
        if (
            write.is_recorded
            or flow.scope(read) != flow.scope(write)
            or not self._calls.is_in_function(write)
        ):
            return read.row > write.at
        is_later_op = flow.op_of(read.tensor) > flow.op_of(write.tensor)
        return is_later_op and flow.step_at(read.row) is flow.step_at(write.at)

    def _last_updates(self) -> Iterator[Node]:
        """Each update op in the last step that ran it, unless its result was measured."""
        graph, flow = self._graph, self._flow
        for op, op_type in enumerate(graph.op_types):
            if kind_of_op(op_type) is not Kind.UPDATE:
                continue
            tensor = graph.outputs(op)[0]
            rows = self._part.rows_of(tensor)
            if len(rows) and self._table.at("health", rows[-1]) == Health.UNKNOWN:
                yield from map(flow.node, flow.step_at(int(rows[-1])).rows[tensor])
            elif not len(rows) and graph.op_scopes[op] in self._active_scopes:
                if self._types.get(tensor, _Type.FLOAT) is not _Type.EXACT:
                    yield Node(tensor, NO_ROW, self._last_rows[graph.op_scopes[op]])

    @cached_property
    def _reads(self) -> dict[Hashable, list[Node]]:
        """The reads of each variable, in the last step that ran each read op."""
        reads: dict[Hashable, list[Node]] = {}
        for tensor in self._recorded.tolist():
            if self._kind(tensor) in (Kind.READ, Kind.VARIABLE) and tensor not in self._unmeasured:
                for row in self._flow.step_at(int(self._part.rows_of(tensor)[-1])).rows[tensor]:
                    read = self._flow.node(row)
                    reads.setdefault(self._calls.variable_of(read), []).append(read)
        return reads

    def _unchecked(self) -> list[int]:
        """Computed tensors that may be floats, and that reach a result or a variable unmeasured."""
        computed = {}  # For each unmeasured tensor: the unmeasured computation that it holds.
        unchecked = []
        for tensor, own in self._types.items():
            kind = self._kind(tensor)
            held = [computed[source] for source in self._sources(tensor) if source in computed]
            is_sealed = kind is Kind.CALL and not self._sources(tensor)
            if own is not _Type.EXACT and (
                is_sealed
                or not (
                    kind in MOVES
                    or kind in WRITES
                    or kind in (Kind.CAST, Kind.RANDOM, Kind.UNINITIALIZED)
                )
            ):
                computed[tensor] = tensor
            elif held and own is not _Type.EXACT:
                computed[tensor] = held[0]
            is_stored = kind in WRITES and own is _Type.FLOAT
            is_plain_unknown = (
                not self._graph.op_types[self._flow.op_of(tensor)] and tensor in self._has_rows
            )
            if is_plain_unknown and own is not _Type.EXACT:
                unchecked.append(tensor)
            elif tensor in computed and (
                is_stored or (kind not in WRITES and self._is_last(tensor))
            ):
                unchecked.append(computed[tensor])
        return list(dict.fromkeys(unchecked))

    def _is_last(self, tensor: int) -> bool:
        """Whether the program was left holding it."""
        graph, node = self._graph, Node(tensor, NO_ROW, 0)
        if self._kind(tensor) is Kind.FETCH:
            return True
        if self._calls.is_in_function(node):
            return (
                self._calls.is_result(node)
                and graph.op_scopes[self._flow.op_of(tensor)] not in self._called
            )
        outputs = graph.outputs(self._flow.op_of(tensor))
        if self._kind(tensor) is Kind.CALL and graph.tensor_slots[tensor] != NO_OUTPUT:
            outputs = [tensor]
        is_extra = (
            any(other not in self._unmeasured for other in outputs)
            and self._types[tensor] is not _Type.FLOAT
        )
        return not is_extra and not any(map(self._flow.consuming_ops, outputs))

    @cached_property
    def _types(self) -> dict[int, _Type]:
        """For every unmeasured tensor of what ran, in an order that puts sources first."""
        types: dict[int, _Type] = {}
        begun = set()
        stack = sorted(self._unmeasured, reverse=True)
        while stack:
            tensor = stack[-1]
            if tensor in types:
                stack.pop()
            elif tensor not in begun:
                begun.add(tensor)
                stack += [
                    s for s in self._sources(tensor) if s in self._unmeasured and s not in begun
                ]
            else:
                types[tensor] = self._infer_type(tensor, types)
        return types

    def _infer_type(self, tensor: int, types: dict[int, _Type]) -> _Type:
        kind, node = self._kind(tensor), Node(tensor, NO_ROW, 0)
        if (stated := self._stated_types[tensor]) is not _Type.ANY:
            return stated
        if kind in CARRIES_NO_VALUE:
            return _Type.EXACT
        if kind in _ONLY_FLOAT:
            return _Type.FLOAT
        if kind is Kind.CONSTANT and self._calls.is_in_function(node):
            return _Type.EXACT
        if kind is Kind.READ and self._reads:  # Others were measured, so this one is a counter.
            return _Type.EXACT
        sources = [
            types.get(s, _Type.EXACT) if s in self._unmeasured else self._measured_type(s)
            for s in self._sources(tensor)
        ]
        if kind is Kind.CAST:
            return _Type.ANY if _Type.FLOAT in sources else max(sources, default=_Type.ANY)
        if kind in (Kind.OTHER, Kind.PICK, Kind.RANDOM) and self._graph.tensor_slots[tensor] > 0:
            return _Type.ANY  # Often the indices that go with a first result.
        if (
            _Type.FLOAT not in sources
            and _Type.EXACT in sources
            and kind is not Kind.OTHER
            and kind not in MOVES
        ):
            return _Type.EXACT  # The operands of arithmetic have one dtype.
        return max(sources, default=_Type.ANY)

    def _measured_type(self, tensor: int) -> _Type:
        return _Type.EXACT if self._stated_types[tensor] is _Type.EXACT else _Type.FLOAT

    def _sources(self, tensor: int) -> list[int]:
        graph, op = self._graph, self._flow.op_of(tensor)
        slot, kind = int(graph.tensor_slots[tensor]), self._kind(tensor)
        if kind not in (Kind.CALL, Kind.LOOP, Kind.BRANCH):
            return graph.op_inputs[op][data_operands(kind)]
        callees = graph.op_callees[op][:1] if kind is Kind.LOOP else graph.op_callees[op]
        results = [graph.scope_results[scope] for scope in callees if scope in self._active_scopes]
        if slot == NO_OUTPUT:
            return [
                parameter
                for scope in callees
                if scope in self._active_scopes
                for parameter in graph.scope_parameters[scope][:1]
            ]
        return [own[slot] for own in results if slot < len(own)]

    def _kind(self, tensor: int) -> Kind:
        return kind_of_op(self._graph.op_types[self._flow.op_of(tensor)])

    @cached_property
    def _is_doubtful(self) -> Array:
        """By row: its health is unknown, though it may hold floats."""
        table = self._table
        may_be_float = np.array(
            [*(name is None or is_float(name) for name in self._part.dtypes), True]
        )
        is_unknown = (table["health"] == Health.UNKNOWN) & (table["stored"] != Stored.UNINITIALIZED)
        return np.asarray(is_unknown & may_be_float[table["dtype"]])

    @cached_property
    def _recorded(self) -> Array:
        return np.flatnonzero(np.bincount(self._table["tensor"]))

    @cached_property
    def _has_rows(self) -> set[int]:
        return set(self._recorded.tolist())

    @cached_property
    def _stated_types(self) -> list[_Type]:
        by_dtype = [
            _Type.ANY if n is None else _Type.FLOAT if is_float(n) else _Type.EXACT
            for n in self._part.dtypes
        ]
        dtypes = np.full(len(self._graph.tensor_ops), -1)
        dtypes[self._table["tensor"]] = self._table["dtype"]
        return list(map([*by_dtype, _Type.ANY].__getitem__, dtypes.tolist()))

    @cached_property
    def _unmeasured(self) -> set[int]:
        graph = self._graph
        is_active = np.isin(np.array(graph.op_scopes, np.int64), list(self._active_scopes))
        is_unmeasured = is_active[graph.tensor_ops]
        is_unmeasured[self._recorded] = False
        is_unmeasured[self._table["tensor"][self._is_doubtful]] = True
        return set(np.flatnonzero(is_unmeasured).tolist())

    @cached_property
    def _last_rows(self) -> dict[int, int]:
        """By scope."""
        last = np.full(len(self._graph.tensor_ops), NO_ROW)
        last[self._table["tensor"]] = np.arange(len(self._table))
        scopes = np.array(self._graph.op_scopes, np.int64)[self._graph.tensor_ops[self._recorded]]
        return dict(sorted(zip(scopes.tolist(), last[self._recorded].tolist(), strict=True)))

    @cached_property
    def _active_scopes(self) -> set[int]:
        return set(self._last_rows)

    @cached_property
    def _called(self) -> set[int]:
        """Scopes whose results show again elsewhere, or go no further than an input pipeline."""
        graph = self._graph
        pipelines = {s for s, name in enumerate(graph.scope_names) if name.startswith("Dataset_")}
        return {scope for callees in graph.op_callees for scope in callees} | pipelines
