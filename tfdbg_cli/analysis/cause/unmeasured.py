"""The tensors that were made but not measured, and which of them may hold floats."""

from __future__ import annotations

from enum import IntEnum
from functools import cached_property

import numpy as np

from tfdbg_cli.analysis.dataflow import NO_ROW, Dataflow, Node
from tfdbg_cli.analysis.op_kinds import (
    BORDERS,
    CARRIES_NO_VALUE,
    MOVES,
    WRITES,
    Kind,
    data_operands,
    makes_floats,
)
from tfdbg_cli.model.dtypes import Array, is_float
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import Health, Stored


class Type(IntEnum):
    """What is known of a dtype. A writer passes over integers, or floats, without saying which."""

    EXACT = 0
    ANY = 1
    FLOAT = 2


class Unmeasured:
    def __init__(self, part: Part) -> None:
        self._table, self._graph, self._flow = part.table, part.graph, part.derived(Dataflow)
        stated = (
            Type.ANY if name is None else Type.FLOAT if is_float(name) else Type.EXACT
            for name in part.dtypes
        )
        self._by_dtype = [*stated, Type.ANY]
        self._last_rows = np.full(len(self._graph.tensor_ops), NO_ROW)  # By tensor.
        self._last_rows[self._table["tensor"]] = np.arange(len(self._table))

    @cached_property
    def rows(self) -> Array:
        """Those whose health is unknown, though they may hold floats."""
        table = self._table
        unknown = (table["health"] == Health.UNKNOWN) & (table["stored"] != Stored.UNINITIALIZED)
        rows = np.flatnonzero(unknown)
        may_be_float = np.array(self._by_dtype) != Type.EXACT
        return np.compress(may_be_float[table["dtype"][rows]], rows)

    @cached_property
    def recorded(self) -> list[Node]:
        """The last row of each tensor that has any."""
        return list(map(self._flow.node, np.sort(self._last_rows[self._last_rows >= 0]).tolist()))

    @cached_property
    def scopes_that_ran(self) -> dict[int, int]:
        """With the last row of each."""
        return {self._flow.scope(node): node.row for node in self.recorded}

    @cached_property
    def nodes(self) -> dict[int, Node]:
        """By tensor: its last unmeasured row, or else where it would have been."""
        graph, ran = self._graph, self.scopes_that_ran
        scopes = graph.tensor_scopes
        absent = np.flatnonzero(np.isin(scopes, list(ran)) & (self._last_rows == NO_ROW))
        nodes = {
            tensor: Node(tensor, NO_ROW, ran[scope])
            for tensor, scope in zip(absent.tolist(), scopes[absent].tolist(), strict=True)
        }
        last = np.full(len(self._last_rows), NO_ROW)
        last[self._table["tensor"][self.rows]] = self.rows
        return nodes | {n.tensor: n for n in map(self._flow.node, last[last >= 0].tolist())}

    def sources(self, node: Node) -> list[Node]:
        """What its values were made from, in the graph. For a call, what the function returns."""
        graph, flow, kind = self._graph, self._flow, self._flow.kind(node)
        op, slot = flow.op_of(node.tensor), flow.slot(node)
        if kind in BORDERS:
            callees = graph.op_callees[op][:1] if kind is Kind.LOOP else graph.op_callees[op]
            results = (graph.scope_results[s] for s in callees if s in self.scopes_that_ran)
            tensors = [own[slot] for own in results if 0 <= slot < len(own)]
        elif node.is_recorded and flow.names_its_edges(node):
            return flow.operands(node)[data_operands(kind)]
        else:
            tensors = graph.op_inputs[op][data_operands(kind)]
        return [
            self.nodes.get(t) or flow.node(self._last_rows.item(t))
            for t in tensors
            if self._exists(t)
        ]

    def _exists(self, tensor: int) -> bool:
        return tensor in self.nodes or self._last_rows[tensor] != NO_ROW

    @cached_property
    def types(self) -> dict[int, Type]:
        """By tensor, in an order that puts sources first."""
        return self.proven_types if self.is_filtered else self._plain_types

    @cached_property
    def proven_types(self) -> dict[int, Type]:
        """Likewise, but they hold whatever filter was set."""
        return self._infer_types(trusts_silence=False)

    def is_exact(self, node: Node) -> bool:
        """As the dump itself states."""
        return self._stated(node) is Type.EXACT

    @cached_property
    def is_filtered(self) -> bool:
        """Whether the writer was told to pass over some floats, as far as that shows."""
        if any(map(self._is_computed, self.withheld)):  # No handle is made by arithmetic.
            return True
        kinds = {self._flow.kind(node) for node in self.nodes.values()}
        floats = (self.nodes[t] for t, own in self._plain_types.items() if own is Type.FLOAT)
        return Kind.COMPLEX not in kinds and any(map(self._must_be_filtered, floats))

    @cached_property
    def withheld(self) -> list[Node]:
        return [node for node in self.nodes.values() if self._flow.fact("withheld", node) == 1]

    def _is_computed(self, node: Node) -> bool:
        """Whether it is the result of arithmetic, or a copy of one that a function returned."""
        seen = {node}
        while self._flow.kind(node) in (Kind.CALL, Kind.COPY):
            source = next(iter(self.sources(node)), node)
            if source in seen:
                return False
            seen.add(node := source)
        return self._flow.kind(node) not in MOVES | WRITES | CARRIES_NO_VALUE | {Kind.OTHER}

    @cached_property
    def _plain_types(self) -> dict[int, Type]:
        return self._infer_types(trusts_silence=True)

    def _must_be_filtered(self, node: Node) -> bool:
        """Whether only a filter can explain that this float was not measured."""
        flow = self._flow
        is_arithmetic = flow.kind(node) not in MOVES | WRITES | {Kind.OTHER}
        healths = {flow.fact("health", source) for source in self.sources(node)}
        is_surely_float = makes_floats(flow.op_type(node)) or Health.OK in healths
        return is_arithmetic and is_surely_float and self._flow.slot(node) == 0

    def _infer_types(self, *, trusts_silence: bool) -> dict[int, Type]:
        """Unless a filter was set, a constant or a variable that was passed over is an integer."""
        types: dict[int, Type] = {}
        stack, begun = sorted(self.nodes, reverse=True), dict[int, list[Node]]()
        while stack:
            tensor = stack[-1]
            if tensor in types:
                stack.pop()
            elif tensor not in begun:
                begun[tensor] = self.sources(self.nodes[tensor])
                stack += [t for t, _, _ in begun[tensor] if t in self.nodes and t not in begun]
            else:
                sources = [self._type_of(source, types) for source in begun[tensor]]
                types[tensor] = self._infer_type(self.nodes[tensor], sources, trusts_silence)
        return types

    def _type_of(self, node: Node, types: dict[int, Type]) -> Type:
        if self._stated(node) is not Type.ANY:
            return self._stated(node)
        is_measured = self._flow.fact("health", node) != Health.UNKNOWN
        return Type.FLOAT if is_measured else types.get(node.tensor, Type.EXACT)

    def _stated(self, node: Node) -> Type:
        return self._by_dtype[self._flow.fact("dtype", node)]

    def _infer_type(self, node: Node, sources: list[Type], trusts_silence: bool) -> Type:
        flow, kind = self._flow, self._flow.kind(node)
        if self._stated(node) is not Type.ANY:
            return self._stated(node)
        if makes_floats(flow.op_type(node)):
            return Type.FLOAT
        if kind in CARRIES_NO_VALUE:
            return Type.EXACT
        if kind is Kind.READ or (kind is Kind.CONSTANT and flow.has_functions):
            return Type.EXACT if trusts_silence else Type.ANY
        if kind is Kind.CAST:
            return min(max(sources, default=Type.ANY), Type.ANY) if trusts_silence else Type.ANY
        if kind in (Kind.OTHER, Kind.PICK, Kind.RANDOM) and self._flow.slot(node) > 0:
            return Type.ANY  # Often the indices that go with a first result.
        has_one_dtype = kind is not Kind.OTHER and kind not in MOVES
        if has_one_dtype and Type.EXACT in sources and Type.FLOAT not in sources:
            return Type.EXACT
        return max(sources, default=Type.ANY)
