"""The function graphs of a v2 file set, and the calls between them, which it does not record."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.names import printable
from tfdbg_cli.readers.tensorflow.graphs import split_tensor_name
from tfdbg_cli.readers.tensorflow.schema import Message
from tfdbg_cli.readers.v2.files import FileSet
from tfdbg_cli.readers.v2.stacks import Stacks

_CONTROL_FLOW = re.compile(
    r".*_(?P<role>body|cond|true|false|branch\d+)_\d+(_rewritten|_grad_\d+)*"
)
_ROLES = {"While": ("body", "cond"), "If": ("true", "false"), "Case": ("branch",)}
_CALL = re.compile(r"(.*/)?(?P<type>(Stateful)?PartitionedCall)(_\d+)?")
_RESULT = re.compile(r"(?P<scope>(.*/)?)Identity(_\d+)?")
_KEPT_FOR_GRADIENT = ("TensorListPushBack", "OptionalFromValue", "OptionalNone")
_UNUSED = re.compile(r"(.*/)?Placeholder(_\d+)?")
_MOST_OUTPUTS = 1 << 16


@dataclass
class Function:
    scope: int
    name: str
    outer: Function | None = None
    ops: dict[str, int] = field(default_factory=dict)
    # Functions first traced inside this one, that no op here is yet known to run.
    unclaimed: list[Function] = field(default_factory=list)
    parameters: list[int] = field(default_factory=list)
    results: list[int] = field(default_factory=list)  # So far: the latest run of Identity ops.
    results_scope: str = ""
    is_closed: bool = False

    @property
    def role(self) -> str | None:
        """Its part in a loop or a branch; None for a function that is called."""
        match = _CONTROL_FLOW.fullmatch(self.name)
        return match["role"].rstrip("0123456789") if match else None

    @property
    def depth(self) -> int:
        depth, outer = 0, self.outer
        while outer:
            depth, outer = depth + 1, outer.outer
        return depth


class Functions:
    def __init__(self, files: FileSet, stacks: Stacks, builder: PartBuilder) -> None:
        self._builder, self._graph, self._stacks = builder, builder.graph, stacks
        self.by_id: dict[str, Function] = {}
        self.devices: dict[int, int] = {}  # From TensorFlow's numbers to ours.
        self.has_dangling_ids = False
        for event in files.events("graphs"):
            if event.HasField("op"):
                self._add_op(event.op)
            elif event.HasField("graph") and event.graph.id not in self.by_id:
                self._add_function(event.graph.id, event.graph.name, event.graph.outer_id)
            elif event.HasField("device"):
                self.devices[event.device.id] = builder.devices[event.device.name]
        for function in self.by_id.values():
            self._graph.parameters[function.scope] = function.parameters
            self._graph.results[function.scope] = function.results

    def function(self, graph_id: str) -> Function:
        if graph_id not in self.by_id:
            self.has_dangling_ids = True
            self._add_function(graph_id, f"graph_{graph_id[:8]}", "")
        return self.by_id[graph_id]

    def traced_tensor(self, trace: Message) -> int:
        function = self.function(trace.graph_id)
        if trace.op not in function.ops:
            self.has_dangling_ids = True
            function.ops[trace.op] = self._graph.add_op(trace.op, "", function.scope)
        return self._graph.tensors[function.ops[trace.op], max(trace.slot, 0)]

    def _add_function(self, graph_id: str, name: str, outer_id: str) -> None:
        function = Function(self._graph.add_scope(name), printable(name), self.by_id.get(outer_id))
        if function.outer:
            function.outer.unclaimed.append(function)
        self.by_id[graph_id] = function

    def _add_op(self, record: Message) -> None:
        graph, function = self._graph, self.function(record.graph_id)
        op_type = record.type
        inputs = [self._input(function, name) for name in record.inputs]
        op = function.ops.get(record.name)
        if op is None:
            op = function.ops[record.name] = graph.add_op(record.name, op_type, function.scope)
        graph.types[op], graph.inputs[op] = op_type, inputs
        graph.stacks[op] = self._stacks.number(record.location.frame_ids)
        slots = range(min(record.output_count, _MOST_OUTPUTS)) or [NO_OUTPUT]
        outputs = [graph.tensors[op, slot] for slot in slots]
        if op_type == "Placeholder":
            function.parameters.append(outputs[0])
        self._track_results(function, outputs[0], record.name, op_type)
        if roles := _ROLES.get(op_type.removeprefix("Stateless")):
            self._claim_control_flow(function, op, roles)

    def _track_results(self, function: Function, tensor: int, name: str, op_type: str) -> None:
        """A function ends in one Identity per result. Taking a gradient adds results later."""
        if function.is_closed:
            if op_type in _KEPT_FOR_GRADIENT:
                function.results.append(tensor)
        elif op_type == "Identity" and (match := _RESULT.fullmatch(name)):
            if match["scope"] != function.results_scope:
                function.results, function.results_scope = [], match["scope"]
            function.results.append(tensor)
        elif op_type == "NoOp" and function.results:
            function.is_closed = True
        else:
            function.results = []

    def _claim_control_flow(self, function: Function, op: int, roles: tuple[str, ...]) -> None:
        """The graphs of a loop or a branch are recorded just before its op."""
        claimed = [
            inner
            for role in roles
            for inner in [f for f in function.unclaimed if f.role == role][-1 if roles[1:] else 0 :]
        ]
        function.unclaimed = [inner for inner in function.unclaimed if inner.role not in roles]
        for inner in claimed:
            inner.is_closed = True
            if inner.role == "body":  # What a loop captures, it returns as it is.
                inner.results += inner.parameters[len(inner.results) :]
        self._graph.callees[op] = [inner.scope for inner in claimed]
        for inner in claimed[1:] if "body" not in roles else ():
            inner.parameters = self._in_call_order(inner.parameters, self._graph.inputs[op][1:])

    def _in_call_order(self, parameters: list[int], arguments: list[int]) -> list[int]:
        """All branches take what any of them captured, in the order that the first did.

        A capture is named after the op that it captures. What a branch does not use, it takes as
        a plain "Placeholder".
        """
        if len(parameters) != len(arguments):
            return parameters
        keys, graph = list(self._graph.tensors), self._graph
        names = {tensor: graph.names[keys[tensor][0]] for tensor in (*parameters, *arguments)}
        free, placed = list(parameters), dict[int, int]()
        for place in sorted(range(len(arguments)), key=lambda at: -len(names[arguments[at]])):
            captures = re.compile(rf"(.*/)?{re.escape(names[arguments[place]])}(_\d+)?")
            if (match := next((p for p in free if captures.fullmatch(names[p])), None)) is not None:
                placed[place] = match
                free.remove(match)
        # What is left of the real ones are variables, which come after the first branch's own.
        free.sort(key=lambda tensor: not _UNUSED.fullmatch(names[tensor]))
        rest = iter(free)
        return [placed[at] if at in placed else next(rest) for at in range(len(parameters))]

    def _input(self, function: Function, name: str) -> int:
        node, slot = split_tensor_name(name)
        if node not in function.ops:
            call = _CALL.fullmatch(node)
            op = function.ops[node] = self._graph.add_op(
                node, call["type"] if call else "", function.scope
            )
            if call:
                self._graph.callees[op] = self._possible_callees(function)
        return self._graph.tensors[function.ops[node], slot]

    def _possible_callees(self, function: Function) -> list[int]:
        """Any function that was traced before this point, and is not part of a loop or branch."""
        return [
            other.scope
            for other in self.by_id.values()
            if other is not function and other.results and other.role is None
        ]
