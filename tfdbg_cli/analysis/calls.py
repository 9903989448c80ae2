"""Edges across the borders of functions, loops and branches."""

from __future__ import annotations

import bisect
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.dataflow import NO_ROW, Dataflow, Node
from tfdbg_cli.analysis.op_kinds import (
    BORDERS,
    Kind,
    is_pipeline_function,
    kind_of_op,
    pairs_outputs_with_operands,
)
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.packed import Groups
from tfdbg_cli.model.part import Part

_NEAREST_OPS = 8
_COPIES = (Kind.COPY, Kind.INPUT, Kind.SWITCH, Kind.MERGE, *BORDERS)


class Link(NamedTuple):
    node: Node
    is_inferred: bool = False  # The dump does not record it, but this is the best evidence.
    is_guess: bool = False  # It is one of several that fit, and perhaps none of them is right.


class _Activity(NamedTuple):
    """What ran in one step."""

    scopes: Groups  # The rows of each.
    call_rows: list[int]  # Of calls from eager code, which come after their function's rows.


class Calls:
    def __init__(self, part: Part) -> None:
        self.flow, self._graph = part.derived(Dataflow), part.graph
        self._callees, self._results = self._graph.op_callees, self._graph.scope_results
        self._parameters = self._graph.scope_parameters
        self._activity = lru_cache(maxsize=8)(self._index_activity)

    def sources(self, node: Node) -> list[Link]:
        """Where a value came from: its operands, or the other side of a border."""
        op = self.flow.op_of(node.tensor)
        if self._callees[op] and (returned := self._returned_by(node, op)):
            return returned
        if node.tensor in self._parameter_places:
            return self._passed_to(node)
        operands = self.flow.operands(node)
        if pairs_outputs_with_operands(self._graph.op_types[op]):
            operands = operands[self._slot(node) :][:1]
        elif self.flow.kind(node) is Kind.COLLECT and not node.is_recorded:
            operands = [each for operand in operands for each in self._every_execution(operand)]
        return list(map(Link, operands))

    def sinks(self, node: Node) -> list[Node]:
        """Where a value went: to its consumers, and across borders."""
        sinks = []
        for consumer in self.flow.consumers(node):
            op = self.flow.op_of(consumer.tensor)
            if self._callees[op]:
                sinks += self._received_by(node, consumer, op)
            elif not pairs_outputs_with_operands(self._graph.op_types[op]) or (
                Link(node) in self.sources(consumer)
            ):
                sinks.append(consumer)
        scope = self.flow.scope(node)
        for slot in self._result_slots.get(node.tensor, ()):
            sinks += self._returned_to(node, scope, slot)
        return list(dict.fromkeys(sinks))

    def ancestors(
        self, node: Node, goes_on: Callable[[Node], bool] = lambda node: True
    ) -> Iterator[Node]:
        """Everything that it was made from, nearest first. `goes_on` says which to look behind."""
        waiting, seen = deque([node]), {node}
        while waiting:
            for link in self.sources(waiting.popleft()):
                if link.node not in seen:
                    seen.add(link.node)
                    yield link.node
                    waiting += [link.node] * goes_on(link.node)

    def kind(self, node: Node) -> Kind:
        """A call, loop or branch only moves values. One that we cannot see into may do anything."""
        kind, op = self.flow.kind(node), self.flow.op_of(node.tensor)
        is_sealed = kind in BORDERS and not (self._callees[op] and self._returned_by(node, op))
        return Kind.OTHER if is_sealed else kind

    def rows_inside(self, output: Node, scopes: Iterable[int] = ()) -> list[int]:
        """The rows that a recorded call, a loop or a branch left in its own or the given scopes."""
        by_scope = self._activity_at(output.at).scopes
        start = self._call_start(output.at) if self.flow.names_its_edges(output) else 0
        scopes = scopes or self._callees[self.flow.op_of(output.tensor)]
        rows = (row for scope in scopes for row in by_scope.get(scope, ()))
        return sorted(row for row in rows if start <= row <= output.at)

    def recorded_source(self, node: Node) -> Node:
        """The nearest row that has exactly this value; failing that, where the value came in."""
        return self._through_copies(node, lambda found: found.is_recorded)

    def original(self, node: Node) -> Node:
        """The first of the copies of this value."""
        return self._through_copies(node, lambda found: False)

    def _through_copies(self, node: Node, is_enough: Callable[[Node], bool]) -> Node:
        seen = {node}
        while not is_enough(node) and self.kind(node) in _COPIES:
            links = self.sources(node)
            links = links[-1:] if node.tensor in self._parameter_places else links
            links = links[:1] if self.flow.kind(node) is Kind.SWITCH else links
            if len(links) != 1 or links[0].node in seen:
                break
            seen.add(node := links[0].node)
        return node

    def variable_of(self, access: Node) -> Hashable:
        """What a read or a write works on, as a key; None if the dump does not say."""
        handle = self._handle(access)
        if handle is None:
            return None
        is_named = self.flow.kind(handle) is Kind.VARIABLE and not self.flow.names_its_edges(handle)
        return self._graph.op_names[self.flow.op_of(handle.tensor)] if is_named else handle[:2]

    def variable_name(self, access: Node) -> str:
        """Its name or, where the dump has none, where it was made or used."""
        if name := self._graph.tensor_variables[access.tensor]:
            return name
        if isinstance(key := self.variable_of(access), str):
            return key
        handle = self._handle(access)
        if handle and handle.is_recorded and (source := self.flow.row(handle).source):
            return f"the variable made at {source}"
        return f"the variable of {self._graph.op_names[self.flow.op_of(access.tensor)]}"

    def _handle(self, access: Node) -> Node | None:
        is_variable = self.flow.kind(access) is Kind.VARIABLE
        operands = [access] if is_variable else self.flow.operands(access)
        handle = self.original(operands[0]) if operands else None
        return None if handle is None or handle.tensor in self._parameter_places else handle

    def is_in_control_flow(self, node: Node) -> bool:
        return self.flow.scope(node) in self._control_flow

    def is_in_branch_not_taken(self, node: Node) -> bool:
        scope, active = self.flow.scope(node), self._activity_at(node.at).scopes
        others = self._callees[self._control_flow[scope]] if scope in self._control_flow else ()
        return scope not in active and any(other in active for other in others)

    def is_result(self, node: Node) -> bool:
        return node.tensor in self._result_slots

    def is_in_function(self, node: Node) -> bool:
        return self._is_function(self.flow.scope(node))

    def is_unmatched_parameter(self, node: Node) -> bool:
        """Whether it is an argument of a call whose arguments the dump does not record."""
        return node.tensor in self._parameter_places and not self._passed_to(node)

    def is_nested_call(self, node: Node) -> bool:
        return self.flow.kind(node) is Kind.CALL and self.is_in_function(node)

    def is_in_pipeline(self, node: Node) -> bool:
        return self.flow.scope(node) in self.pipelines

    def entry_row(self, node: Node) -> int:
        """Where the current run of a function began."""
        rows = self._activity_at(node.at).scopes.get(self.flow.scope(node))
        opening = rows and self.flow.latest(self.flow.node(rows[0]).tensor, node.at)
        return opening.at if opening else node.at

    def late_arguments(self, parameter: Node) -> list[Node]:
        """Values made just before a function was traced, whose own rows come only after it ran."""
        flow, first = self.flow, self._parameters[self.flow.scope(parameter)][0]
        tensors = range(max(first - _NEAREST_OPS, 0), first)
        missing = (t for t in tensors if not flow.latest(t, parameter.at).is_recorded)
        return [node for t in missing if (node := flow.earliest(t, parameter.at)).is_recorded]

    def next_traced_parameters(self, node: Node) -> list[Node]:
        """Those of the first nested function traced after this op, which may have taken it."""
        firsts = self._nested_parameters
        place = bisect.bisect_right(firsts, node.tensor, key=lambda tensors: tensors[0])
        return [self.flow.earliest(t, node.at) for tensors in firsts[place:][:1] for t in tensors]

    @cached_property
    def pipelines(self) -> set[int]:
        return {s for s, name in enumerate(self._graph.scope_names) if is_pipeline_function(name)}

    @cached_property
    def nested_functions(self) -> set[int]:
        """Functions that only other functions can have called."""
        nested = set(self._nested_calls)
        callers = self._callees.filled().items()
        called = {s for op, scopes in callers if op not in nested for s in scopes}
        functions = {scope for scope, parameters in enumerate(self._parameters) if parameters}
        return functions - called - self.pipelines

    @cached_property
    def _nested_parameters(self) -> list[list[int]]:
        return sorted(self._parameters[scope] for scope in self.nested_functions)

    def _returned_by(self, output: Node, op: int) -> list[Link]:
        slot, kind = self._slot(output), self.flow.kind(output)
        callees = self._callees[op][:1] if kind is Kind.LOOP else self._callees[op]
        ran = [scope for scope in callees if self._has_run(scope, output.at)]
        is_nested = kind is Kind.CALL and not output.is_recorded
        if kind is Kind.LOOP and not ran and self._results[callees[0]]:
            return list(map(Link, self.flow.operands(output)[slot:][:1]))
        if output.is_recorded and len(ran) > 1:  # Of several traces, the one that ran last.
            ran = [max(ran, key=lambda scope: self._last_row(scope, output.at))]
        links = []
        for scope in ran if ran or is_nested else callees:
            if 0 <= slot < len(self._results[scope]):
                result = self.flow.latest(self._results[scope][slot], output.at)
                nodes = self._every_execution(result) if is_nested else [result]
                links += [Link(node, kind is Kind.CALL, is_nested) for node in nodes]
        return links

    def _passed_to(self, parameter: Node) -> list[Link]:
        scope, place = self._parameter_places[parameter.tensor]
        flow = self.flow
        if scope not in self._control_flow:
            call = self._next_call(parameter.at)
            is_caller = call and scope in self._callees[flow.op_of(call.tensor)]
            return list(map(Link, flow.operands(call)[place:][:1])) if call and is_caller else []
        op = self._control_flow[scope]
        is_loop = kind_of_op(self._graph.op_types[op]) is Kind.LOOP
        tensors = self._graph.op_inputs[op][place + (not is_loop) :][:1]  # After the condition.
        body = self._callees[op][0]
        is_first = parameter.is_recorded and not self._has_earlier_row(parameter)
        fed_back = self._results[body][place:][:1] if is_loop and not is_first else []
        nodes = [flow.latest(t, parameter.at) for t in fed_back if t != parameter.tensor]
        return list(map(Link, nodes + [self._argument(tensor, parameter) for tensor in tensors]))

    def _argument(self, tensor: int, parameter: Node) -> Node:
        """Under a gradient, a loop or branch may be traced ahead of a value that it was passed."""
        flow = self.flow
        before, after = flow.latest(tensor, parameter.at), flow.earliest(tensor, parameter.at)
        is_wanting = not before.is_recorded or (
            flow.is_bad(parameter) and flow.is_bad(after) and not flow.is_bad(before)
        )
        return after if is_wanting and after.is_recorded else before

    def _received_by(self, argument: Node, output: Node, op: int) -> list[Node]:
        """The parameters that an argument became; or the output, if the inside is unknown."""
        kind, callees = self.flow.kind(output), self._callees[op]
        start = self._call_start(output.row) if output.is_recorded else argument.at
        places = [
            place - (kind is Kind.BRANCH)
            for place, operand in enumerate(self.flow.operands(output))
            if operand.tensor == argument.tensor
            and (operand.row == argument.row or not output.is_recorded)
        ]
        ran = [scope for scope in callees if scope in self._activity_at(start).scopes]
        if not any(self._parameters[scope] for scope in callees) or (not ran and kind is Kind.CALL):
            return [output]
        if not ran and kind is Kind.LOOP:
            return [output] if self._slot(output) in places else []
        parameters = (self._parameters[scope] for scope in ran or callees)
        tensors = [own[place] for own in parameters for place in places if 0 <= place < len(own)]
        return [self.flow.earliest(tensor, start) for tensor in tensors]

    def _returned_to(self, result: Node, scope: int, slot: int) -> list[Node]:
        flow = self.flow
        if scope in self._control_flow:
            op = self._control_flow[scope]
            is_loop = kind_of_op(self._graph.op_types[op]) is Kind.LOOP
            if is_loop and scope != self._callees[op][0]:
                return []  # A loop's condition returns a boolean.
            for tensor in self._parameters[scope][slot:][:1] if is_loop else ():
                carried = flow.earliest(
                    tensor, min(result.at + 1, flow.step_at(result.at).stop - 1)
                )
                if carried.is_recorded and carried.row > result.at:
                    return [carried]
            return self._outputs(op, slot, result.at)
        call = self._next_call(result.at)
        if call and scope in self._callees[op := flow.op_of(call.tensor)]:
            return self._outputs(op, slot, call.row)
        return [
            output
            for op in self._nested_calls
            if scope in self._callees[op]
            for output in self._outputs(op, slot, result.at)
        ]

    def _outputs(self, op: int, slot: int, at: int) -> list[Node]:
        slots = self._graph.tensor_slots
        return [self.flow.earliest(t, at) for t in self._graph.outputs(op) if slots[t] == slot]

    def _every_execution(self, node: Node) -> list[Node]:
        """Those of the step so far, of the nearest tensor that was recorded."""
        flow = self.flow
        node = self._through_copies(node, lambda n: n.is_recorded or flow.kind(n) is not Kind.COPY)
        if not node.is_recorded:
            return [node]
        rows = flow.step_at(node.at).rows[node.tensor]
        return [flow.node(row) for row in rows[: bisect.bisect_right(rows, node.row)]]

    def _slot(self, node: Node) -> int:
        return int(self._graph.tensor_slots[node.tensor])

    def _has_earlier_row(self, node: Node) -> bool:
        return self.flow.step_at(node.at).rows[node.tensor][0] < node.row

    def _has_run(self, scope: int, at: int) -> bool:
        return self._last_row(scope, at) != NO_ROW

    def _last_row(self, scope: int, at: int) -> int:
        rows = self._activity_at(at).scopes.get(scope, [])
        place = bisect.bisect_right(rows, at)
        return rows[place - 1] if place else NO_ROW

    def _next_call(self, at: int) -> Node | None:
        rows = self._activity_at(at).call_rows
        place = bisect.bisect_left(rows, at)
        return self.flow.node(rows[place]) if place < len(rows) else None

    def _call_start(self, row: int) -> int:
        """The first row after the call before this one."""
        rows, first_output = (
            self._activity_at(row).call_rows,
            row - max(self._slot(self.flow.node(row)), 0),
        )
        place = bisect.bisect_left(rows, first_output)
        return rows[place - 1] + 1 if place else self.flow.step_at(row).start

    def _activity_at(self, row: int) -> _Activity:
        return self._activity(self.flow.step_at(row).start)

    def _index_activity(self, start: int) -> _Activity:
        step = self.flow.step_at(start)
        rows = np.arange(step.start, step.stop)
        tensors = self.flow.part.table["tensor"][step.start : step.stop]
        types = self._graph.op_types.codes[self._graph.tensor_ops[tensors]]
        calls = rows[self._is_call_type[types]]
        return _Activity(Groups(self._graph.tensor_scopes[tensors], rows), calls.tolist())

    @cached_property
    def _is_call_type(self) -> Array:
        return np.array([kind_of_op(t) is Kind.CALL for t in self._graph.op_types.distinct], bool)

    @cached_property
    def _parameter_places(self) -> dict[int, tuple[int, int]]:
        return {
            tensor: (scope, place)
            for scope, tensors in enumerate(self._parameters)
            for place, tensor in enumerate(tensors)
        }

    @cached_property
    def _result_slots(self) -> dict[int, list[int]]:
        slots: dict[int, list[int]] = {}
        for tensors in self._results:
            for slot, tensor in enumerate(tensors):
                slots.setdefault(tensor, []).append(slot)
        return slots

    @cached_property
    def _control_flow(self) -> dict[int, int]:
        """The loop or branch op that runs each scope."""
        types = self._graph.op_types
        return {
            scope: op
            for op, scopes in self._callees.filled().items()
            for scope in scopes
            if kind_of_op(types[op]) is not Kind.CALL
        }

    @cached_property
    def _nested_calls(self) -> list[int]:
        """Calls from inside a function. All that is known of one is which outputs were used."""
        types, scopes = self._graph.op_types, self._graph.op_scopes
        return [
            op
            for op in self._callees.filled()
            if kind_of_op(types[op]) is Kind.CALL and self._is_function(scopes[op])
        ]

    def _is_function(self, scope: int) -> bool:
        return bool(self._parameters[scope] or self._results[scope])
