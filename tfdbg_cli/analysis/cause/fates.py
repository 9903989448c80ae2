"""Where the NaN and Inf of a row went."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from functools import cache, cached_property
from typing import NamedTuple

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.cause.gradients import Gradients
from tfdbg_cli.analysis.dataflow import NO_ROW, Node
from tfdbg_cli.analysis.op_kinds import (
    CARRIES_NO_VALUE,
    MOVES,
    WRITES,
    Kind,
    is_handed_over,
    kind_of_op,
    scales_loss,
)
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import Health, Role


class Way(Enum):
    STORED = auto()  # Written to a variable.
    RETURNED = auto()  # A result, a loss, or a value that the program was left holding.
    STASHED = auto()  # Put aside, to be taken out later.
    QUEUED = auto()  # Handed on by a stage of an input pipeline.
    CONSUMED = auto()  # By an op whose result was measured.
    TESTED = auto()  # By an op that asks whether it is finite.
    COMPARED = auto()
    DROPPED = auto()  # Nothing took it.
    SPARE = auto()  # A gradient that nothing took, beside finite ones that were applied.
    PASSED_UNSEEN = auto()  # Perhaps to a function whose arguments the dump does not record.


class Fate(NamedTuple):
    way: Way
    node: Node  # The op where it met that fate.
    is_guess: bool = False


_WAYS = {
    **dict.fromkeys(WRITES, Way.STORED),
    Kind.STASH: Way.STASHED,
    Kind.FETCH: Way.RETURNED,
    Kind.FINITE_TEST: Way.TESTED,
    Kind.COMPARE: Way.COMPARED,
}


class Fates:
    def __init__(self, part: Part) -> None:
        self._graph, self._calls = part.graph, part.derived(Calls)
        self._flow, self._gradients = self._calls.flow, part.derived(Gradients)
        self._last_clean_write = cache(self._find_last_clean_write)

    def of(self, start: Node) -> list[Fate]:
        fates = [*self._own_fates(start), *self._follow(start)]
        loose = [fate.node for fate in fates if fate.way is Way.PASSED_UNSEEN]
        return fates + [fate for node in loose for fate in self._stores_by_callee(node)]

    def _stores_by_callee(self, argument: Node) -> Iterator[Fate]:
        """A function that only stores its argument leaves no row to be traced in its turn."""
        calls = self._calls
        for parameter in calls.scopes.next_traced_parameters(argument):
            for way, write, _ in () if parameter.is_recorded else self._follow(parameter):
                values = self._flow.operands(write)[1:] if way is Way.STORED else ()
                if any(calls.original(value).tensor == parameter.tensor for value in values):
                    yield Fate(way, write, is_guess=True)

    def _own_fates(self, node: Node) -> Iterator[Fate]:
        role, kind = self._flow.fact("role", node), self._flow.kind(node)
        if role == Role.STATE or kind is Kind.UPDATE:
            yield Fate(Way.STORED, node)
        elif role == Role.RESULT:
            yield Fate(Way.RETURNED, node)
        if kind is Kind.UNSCALE:
            yield Fate(Way.TESTED, node)

    def _follow(self, start: Node) -> Iterator[Fate]:
        """Through whatever was not measured."""
        waiting, seen = [(start, False)], {start}
        while waiting:
            node, is_guess = waiting.pop()
            sinks = {s: self._flow.kind(s) for s in self._calls.sinks(node) if self._took_place(s)}
            is_last = CARRIES_NO_VALUE.issuperset(sinks.values())
            if is_last and (way := self._last_way(node, start, Kind.COMPARE in sinks.values())):
                yield Fate(way, node, is_guess)
            for sink, kind in sinks.items():
                if sink in seen:
                    continue
                seen.add(sink)
                if kind in _WAYS:
                    yield Fate(_WAYS[kind], sink, is_guess)
                elif kind not in CARRIES_NO_VALUE and self._is_measured(sink):
                    yield Fate(Way.CONSUMED, sink, is_guess)
                elif kind not in CARRIES_NO_VALUE:
                    waiting.append((sink, is_guess or self._calls.scopes.is_nested_call(sink)))

    def _is_measured(self, node: Node) -> bool:
        if node.is_recorded:
            return self._flow.fact("health", node) != Health.UNKNOWN
        return bool(self._graph.tensor_muted[node.tensor]) and self._flow.kind(node) not in MOVES

    def _took_place(self, sink: Node) -> bool:
        """A branch that was not taken leaves no rows, though its ops are in the graph."""
        if sink.is_recorded:
            return True
        if self._flow.kind(sink) is Kind.SWITCH:
            rows = self._flow.step_at(sink.at).rows
            return not any(t in rows for t in self._graph.outputs(self._flow.op_of(sink.tensor)))
        return not self._calls.scopes.is_in_branch_not_taken(sink)

    def _last_way(self, node: Node, start: Node, is_compared: bool) -> Way | None:
        """No op computed anything from this value. Was it what the program was after?"""
        calls = self._calls
        if not calls.scopes.is_in_function(node):
            if self._is_by_product(node):
                return Way.DROPPED
            if self._is_spare_gradient(node):
                return Way.SPARE
            is_a_number = self._flow.fact("ndim", start) <= 0
            return Way.RETURNED if is_a_number or not is_compared else None
        if calls.scopes.is_result(node) and not calls.scopes.is_in_control_flow(node):
            return Way.QUEUED if calls.scopes.is_in_pipeline(node) else Way.RETURNED
        if calls.scopes.nested_functions and not self._flow.consuming_ops(node.tensor):
            return Way.PASSED_UNSEEN
        return Way.DROPPED

    def _is_by_product(self, node: Node) -> bool:
        flow, kind = self._flow, self._flow.kind(node)
        if kind in (Kind.SWITCH, Kind.LOOP, Kind.BRANCH, Kind.STASH, Kind.UNINITIALIZED):
            return True
        if scales_loss(flow.op_name(node)) or is_handed_over(flow.op_type(node)):
            return True
        if not flow.names_its_edges(node) and kind in MOVES:
            return self._names_its_results
        siblings = self._graph.outputs(flow.op_of(node.tensor))
        is_extra_output = kind not in MOVES and self._flow.slot(node) > 0
        return bool(is_extra_output) and any(map(flow.consuming_ops, siblings))

    def _is_spare_gradient(self, node: Node) -> bool:
        """An eager tape works out the slopes for constants too, and drops them."""
        flow = self._flow
        if not (flow.names_its_edges(node) and self._gradients.is_backward(node)):
            return False
        return node.at < self._last_clean_write(flow.step_at(node.at).start)

    def _find_last_clean_write(self, start: int) -> int:
        """In the step that starts at a row. There is none if any write in it is bad."""
        flow = self._flow
        nodes = map(flow.node, range(start, flow.step_at(start).stop))
        writes = [node for node in nodes if flow.kind(node) in WRITES]
        is_spoilt = any(flow.is_bad(one) for w in writes for one in (w, *flow.operands(w)))
        return writes[-1].row if writes and not is_spoilt else NO_ROW

    @cached_property
    def _names_its_results(self) -> bool:
        return any(
            kind_of_op(name) in (Kind.FETCH, *WRITES) for name in self._graph.op_types.distinct
        )
