"""The bodies of functions, loops and branches: which is which, and when each ran."""

from __future__ import annotations

import bisect
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.dataflow import NO_ROW, Dataflow, Node
from tfdbg_cli.analysis.op_kinds import Kind, is_pipeline_function, kind_of_op
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.packed import Groups
from tfdbg_cli.model.part import Part

_NEAREST_OPS = 8


class _Activity(NamedTuple):
    """What ran in one step."""

    scopes: Groups  # The rows of each.
    call_rows: list[int]  # Of calls from eager code, which come after their function's rows.


class Scopes:
    def __init__(self, part: Part) -> None:
        self._flow, self._graph = part.derived(Dataflow), part.graph
        self._callees, self._results = self._graph.op_callees, self._graph.scope_results
        self._parameters = self._graph.scope_parameters
        self._activity = lru_cache(maxsize=8)(self._index_activity)

    def is_in_function(self, node: Node) -> bool:
        return self._is_function(self._flow.scope(node))

    def is_in_control_flow(self, node: Node) -> bool:
        return self._flow.scope(node) in self.control_flow

    def is_in_pipeline(self, node: Node) -> bool:
        return self._flow.scope(node) in self.pipelines

    def is_result(self, node: Node) -> bool:
        return node.tensor in self.result_slots

    def is_nested_call(self, node: Node) -> bool:
        return self._flow.kind(node) is Kind.CALL and self.is_in_function(node)

    def is_in_branch_not_taken(self, node: Node) -> bool:
        scope, active = self._flow.scope(node), self._activity_at(node.at).scopes
        others = self._callees[self.control_flow[scope]] if scope in self.control_flow else ()
        return scope not in active and any(other in active for other in others)

    def rows_inside(self, output: Node, scopes: Iterable[int] = ()) -> list[int]:
        """The rows that a recorded call, a loop or a branch left in its own or the given scopes."""
        by_scope = self._activity_at(output.at).scopes
        start = self.call_start(output.at) if self._flow.names_its_edges(output) else 0
        scopes = scopes or self._callees[self._flow.op_of(output.tensor)]
        rows = (row for scope in scopes for row in by_scope.get(scope, ()))
        return sorted(row for row in rows if start <= row <= output.at)

    def entry_row(self, node: Node) -> int:
        """Where the current run of a function began."""
        rows = self._activity_at(node.at).scopes.get(self._flow.scope(node))
        opening = rows and self._flow.latest(self._flow.node(rows[0]).tensor, node.at)
        return opening.at if opening else node.at

    def late_arguments(self, parameter: Node) -> list[Node]:
        """Values made just before a function was traced, whose own rows come only after it ran."""
        flow, first = self._flow, self._parameters[self._flow.scope(parameter)][0]
        tensors = range(max(first - _NEAREST_OPS, 0), first)
        missing = (t for t in tensors if not flow.latest(t, parameter.at).is_recorded)
        return [node for t in missing if (node := flow.earliest(t, parameter.at)).is_recorded]

    def next_traced_parameters(self, node: Node) -> list[Node]:
        """Those of the first nested function traced after this op, which may have taken it."""
        firsts = self._nested_parameters
        place = bisect.bisect_right(firsts, node.tensor, key=lambda tensors: tensors[0])
        return [self._flow.earliest(t, node.at) for tensors in firsts[place:][:1] for t in tensors]

    def is_active(self, scope: int, at: int) -> bool:
        """Whether it left any row in that row's step, before or after it."""
        return scope in self._activity_at(at).scopes

    def has_run(self, scope: int, at: int) -> bool:
        return self.last_row(scope, at) != NO_ROW

    def last_row(self, scope: int, at: int) -> int:
        rows = self._activity_at(at).scopes.get(scope, [])
        place = bisect.bisect_right(rows, at)
        return rows[place - 1] if place else NO_ROW

    def next_call(self, at: int) -> Node | None:
        """The call from eager code that a function's row belongs to."""
        rows = self._activity_at(at).call_rows
        place = bisect.bisect_left(rows, at)
        return self._flow.node(rows[place]) if place < len(rows) else None

    def call_start(self, row: int) -> int:
        """The first row after the call before this one."""
        rows = self._activity_at(row).call_rows
        first_output = row - max(self._flow.slot(self._flow.node(row)), 0)
        place = bisect.bisect_left(rows, first_output)
        return rows[place - 1] + 1 if place else self._flow.step_at(row).start

    @cached_property
    def pipelines(self) -> set[int]:
        return {s for s, name in enumerate(self._graph.scope_names) if is_pipeline_function(name)}

    @cached_property
    def nested_functions(self) -> set[int]:
        """Functions that only other functions can have called."""
        nested = set(self.nested_calls)
        callers = self._callees.filled().items()
        called = {s for op, scopes in callers if op not in nested for s in scopes}
        functions = {scope for scope, parameters in enumerate(self._parameters) if parameters}
        return functions - called - self.pipelines

    @cached_property
    def nested_calls(self) -> list[int]:
        """Calls from inside a function. All that is known of one is which outputs were used."""
        types, scopes = self._graph.op_types, self._graph.op_scopes
        return [
            op
            for op in self._callees.filled()
            if kind_of_op(types[op]) is Kind.CALL and self._is_function(scopes[op])
        ]

    @cached_property
    def control_flow(self) -> dict[int, int]:
        """The loop or branch op that runs each scope."""
        types = self._graph.op_types
        return {
            scope: op
            for op, scopes in self._callees.filled().items()
            for scope in scopes
            if kind_of_op(types[op]) is not Kind.CALL
        }

    @cached_property
    def parameter_places(self) -> dict[int, tuple[int, int]]:
        """By tensor: the scope that it is a parameter of, and which one it is."""
        return {
            tensor: (scope, place)
            for scope, tensors in enumerate(self._parameters)
            for place, tensor in enumerate(tensors)
        }

    @cached_property
    def result_slots(self) -> dict[int, list[int]]:
        """By tensor: which of its scope's results it is."""
        slots: dict[int, list[int]] = {}
        for tensors in self._results:
            for slot, tensor in enumerate(tensors):
                slots.setdefault(tensor, []).append(slot)
        return slots

    @cached_property
    def _nested_parameters(self) -> list[list[int]]:
        return sorted(self._parameters[scope] for scope in self.nested_functions)

    def _is_function(self, scope: int) -> bool:
        return bool(self._parameters[scope] or self._results[scope])

    def _activity_at(self, row: int) -> _Activity:
        return self._activity(self._flow.step_at(row).start)

    def _index_activity(self, start: int) -> _Activity:
        step = self._flow.step_at(start)
        rows = np.arange(step.start, step.stop)
        tensors = self._flow.part.table["tensor"][step.start : step.stop]
        types = self._graph.op_types.codes[self._graph.tensor_ops[tensors]]
        calls = rows[self._is_call_type[types]]
        return _Activity(Groups(self._graph.tensor_scopes[tensors], rows), calls.tolist())

    @cached_property
    def _is_call_type(self) -> Array:
        return np.array([kind_of_op(t) is Kind.CALL for t in self._graph.op_types.distinct], bool)
