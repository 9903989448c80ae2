"""Where the NaN and Inf of a row went."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import CARRIES_NO_VALUE, MOVES, WRITES, Kind
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import Health, Role


class Way(Enum):
    STORED = auto()  # Written to a variable.
    RETURNED = auto()  # A result, a loss, or a value that the program was left holding.
    STASHED = auto()  # Put aside, to be taken out later.
    CONSUMED = auto()  # By an op whose result was measured.
    TESTED = auto()  # By an op that asks whether it is finite.
    COMPARED = auto()
    DROPPED = auto()  # Nothing took it.
    PASSED_UNSEEN = auto()  # Perhaps to a function whose arguments the dump does not record.


class Fate(NamedTuple):
    way: Way
    node: Node  # The op where it met that fate.


class Fates:
    def __init__(self, part: Part) -> None:
        self._table, self._graph = part.table, part.graph
        self._calls = part.derived(Calls)
        self._flow = self._calls.flow

    def of(self, start: Node) -> list[Fate]:
        """Follows a bad row through whatever was not measured."""
        fates = list(self._own_fates(start))
        waiting, seen = [start], {start}
        while waiting:
            node = waiting.pop()
            sinks = [sink for sink in self._calls.sinks(node) if self._took_place(sink)]
            kinds = list(map(self._flow.kind, sinks))
            if all(kind in CARRIES_NO_VALUE for kind in kinds):
                fates += self._end(node, start, kinds)
            for sink, kind in zip(sinks, kinds, strict=True):
                if sink not in seen:
                    seen.add(sink)
                    way = self._way(sink, kind)
                    fates += [Fate(way, sink)] if way else []
                    if not way and kind not in CARRIES_NO_VALUE:
                        waiting.append(sink)
        return fates

    def _own_fates(self, node: Node) -> Iterator[Fate]:
        role, kind = self._table.at("role", node.row), self._flow.kind(node)
        if role == Role.STATE or kind is Kind.UPDATE:
            yield Fate(Way.STORED, node)
        elif role == Role.RESULT:
            yield Fate(Way.RETURNED, node)
        if kind is Kind.UNSCALE:
            yield Fate(Way.TESTED, node)

    def _way(self, sink: Node, kind: Kind) -> Way | None:
        if kind in WRITES:
            return Way.STORED
        ways = {
            Kind.STASH: Way.STASHED,
            Kind.FETCH: Way.RETURNED,
            Kind.FINITE_TEST: Way.TESTED,
            Kind.COMPARE: Way.COMPARED,
        }
        if kind in ways or kind in CARRIES_NO_VALUE:
            return ways.get(kind)
        is_measured = sink.is_recorded and self._table.at("health", sink.row) != Health.UNKNOWN
        is_muted = not sink.is_recorded and self._graph.tensor_muted[sink.tensor]
        return Way.CONSUMED if is_measured or (is_muted and kind not in MOVES) else None

    def _took_place(self, sink: Node) -> bool:
        """A branch that was not taken leaves no rows, though its ops are in the graph."""
        if sink.is_recorded:
            return True
        if self._flow.kind(sink) is Kind.SWITCH:
            rows = self._flow.step_at(sink.at).rows
            return not any(t in rows for t in self._graph.outputs(self._flow.op_of(sink.tensor)))
        return not self._calls.is_in_branch_not_taken(sink)

    def _end(self, node: Node, start: Node, kinds: list[Kind]) -> Iterator[Fate]:
        """No op computed anything from this value. Was it what the program was after?"""
        is_examined = Kind.COMPARE in kinds or Kind.FINITE_TEST in kinds
        if self._calls.is_in_function(node):
            if self._calls.is_result(node) and not self._calls.is_in_control_flow(node):
                yield Fate(Way.RETURNED, node)
            elif not self._flow.consuming_ops(node.tensor) and self._calls.nested_functions:
                yield Fate(Way.PASSED_UNSEEN, node)
            elif not is_examined:
                yield Fate(Way.DROPPED, node)
        elif self._is_by_product(node):
            yield Fate(Way.DROPPED, node)
        elif not is_examined or self._table.at("ndim", start.row) <= 0:
            yield Fate(Way.RETURNED, node)

    def _is_by_product(self, node: Node) -> bool:
        kind, graph = self._flow.kind(node), self._graph
        if kind in (Kind.SWITCH, Kind.LOOP, Kind.BRANCH, Kind.STASH, Kind.UNINITIALIZED):
            return True
        if kind in MOVES or graph.tensor_slots[node.tensor] < 1:
            return False
        return any(map(self._flow.consuming_ops, graph.outputs(self._flow.op_of(node.tensor))))
