"""Edges across the borders of functions, loops and branches."""

from __future__ import annotations

import bisect
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tfdbg_cli.analysis.dataflow import Dataflow, Node
from tfdbg_cli.analysis.op_kinds import BORDERS, Kind, kind_of_op, pairs_outputs_with_operands
from tfdbg_cli.analysis.scopes import Scopes
from tfdbg_cli.model.part import Part

_COPIES = (Kind.COPY, Kind.INPUT, Kind.SWITCH, Kind.MERGE, *BORDERS)


class Link(NamedTuple):
    node: Node
    is_inferred: bool = False  # The dump does not record it, but this is the best evidence.
    is_guess: bool = False  # It is one of several that fit, and perhaps none of them is right.


class Calls:
    def __init__(self, part: Part) -> None:
        self.flow, self.scopes = part.derived(Dataflow), part.derived(Scopes)
        self._graph, self._callees = part.graph, part.graph.op_callees
        self._parameters, self._results = part.graph.scope_parameters, part.graph.scope_results

    def sources(self, node: Node) -> list[Link]:
        """Where a value came from: its operands, or the other side of a border."""
        op = self.flow.op_of(node.tensor)
        if self._callees[op] and (returned := self._returned_by(node, op)):
            return returned
        if node.tensor in self.scopes.parameter_places:
            return self._passed_to(node)
        operands = self.flow.operands(node)
        if pairs_outputs_with_operands(self._graph.op_types[op]):
            operands = operands[self.flow.slot(node) :][:1]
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
        for slot in self.scopes.result_slots.get(node.tensor, ()):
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
            links = links[-1:] if node.tensor in self.scopes.parameter_places else links
            links = links[:1] if self.flow.kind(node) is Kind.SWITCH else links
            if len(links) != 1 or links[0].node in seen:
                break
            seen.add(node := links[0].node)
        return node

    def is_unmatched_parameter(self, node: Node) -> bool:
        """Whether it is an argument of a call whose arguments the dump does not record."""
        return node.tensor in self.scopes.parameter_places and not self._passed_to(node)

    def _returned_by(self, output: Node, op: int) -> list[Link]:
        slot, kind = self.flow.slot(output), self.flow.kind(output)
        callees = self._callees[op][:1] if kind is Kind.LOOP else self._callees[op]
        ran = [scope for scope in callees if self.scopes.has_run(scope, output.at)]
        is_nested = kind is Kind.CALL and not output.is_recorded
        if kind is Kind.LOOP and not ran and self._results[callees[0]]:
            return list(map(Link, self.flow.operands(output)[slot:][:1]))
        if output.is_recorded and len(ran) > 1:  # Of several traces, the one that ran last.
            ran = [max(ran, key=lambda scope: self.scopes.last_row(scope, output.at))]
        links = []
        for scope in ran if ran or is_nested else callees:
            if 0 <= slot < len(self._results[scope]):
                result = self.flow.latest(self._results[scope][slot], output.at)
                nodes = self._every_execution(result) if is_nested else [result]
                links += [Link(node, kind is Kind.CALL, is_nested) for node in nodes]
        return links

    def _passed_to(self, parameter: Node) -> list[Link]:
        scope, place = self.scopes.parameter_places[parameter.tensor]
        flow = self.flow
        if scope not in self.scopes.control_flow:
            call = self.scopes.next_call(parameter.at)
            is_caller = call and scope in self._callees[flow.op_of(call.tensor)]
            return list(map(Link, flow.operands(call)[place:][:1])) if call and is_caller else []
        op = self.scopes.control_flow[scope]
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
        start = self.scopes.call_start(output.row) if output.is_recorded else argument.at
        places = [
            place - (kind is Kind.BRANCH)
            for place, operand in enumerate(self.flow.operands(output))
            if operand.tensor == argument.tensor
            and (operand.row == argument.row or not output.is_recorded)
        ]
        ran = [scope for scope in callees if self.scopes.is_active(scope, start)]
        if not any(self._parameters[scope] for scope in callees) or (not ran and kind is Kind.CALL):
            return [output]
        if not ran and kind is Kind.LOOP:
            return [output] if self.flow.slot(output) in places else []
        parameters = (self._parameters[scope] for scope in ran or callees)
        tensors = [own[place] for own in parameters for place in places if 0 <= place < len(own)]
        return [self.flow.earliest(tensor, start) for tensor in tensors]

    def _returned_to(self, result: Node, scope: int, slot: int) -> list[Node]:
        flow = self.flow
        if scope in self.scopes.control_flow:
            op = self.scopes.control_flow[scope]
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
        call = self.scopes.next_call(result.at)
        if call and scope in self._callees[op := flow.op_of(call.tensor)]:
            return self._outputs(op, slot, call.row)
        return [
            output
            for op in self.scopes.nested_calls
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

    def _has_earlier_row(self, node: Node) -> bool:
        return self.flow.step_at(node.at).rows[node.tensor][0] < node.row
