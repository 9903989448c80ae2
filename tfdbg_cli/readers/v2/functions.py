"""The function graphs of a v2 file set, and the calls between them, which it does not record."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import islice, repeat

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.names import printable
from tfdbg_cli.readers.tensorflow.graphs import split_tensor_name
from tfdbg_cli.readers.tensorflow.merging import columns_of
from tfdbg_cli.readers.tensorflow.records import HEADER, INVALID
from tfdbg_cli.readers.tensorflow.schema import parse
from tfdbg_cli.readers.v2.files import FileSet
from tfdbg_cli.readers.v2.stacks import Stacks

_CONTROL_FLOW = re.compile(
    r".*_(?P<role>body|cond|true|false|branch\d+)_\d+(_rewritten|_grad_\d+)*"
)
_ROLES = {"While": ("body", "cond"), "If": ("true", "false"), "Case": ("branch",)}
_CALL = re.compile(r"(.*/)?(?P<type>(Stateful)?PartitionedCall)(_\d+)?")
_RESULT = re.compile(r"(?P<scope>(.*/)?)Identity(_\d+)?")
_KEPT_FOR_GRADIENT = ("TensorListPushBack", "OptionalFromValue", "OptionalNone")
_SHAPING = {
    "Placeholder",
    "Identity",
    *_KEPT_FOR_GRADIENT,
    *_ROLES,
    *(f"Stateless{t}" for t in _ROLES),
}
_UNUSED = re.compile(r"(.*/)?Placeholder(_\d+)?")
_MOST_OUTPUTS = 1 << 16


@dataclass(eq=False)
class Function:
    scope: int
    name: str
    outer: Function | None = None
    ops: dict[str, int] = field(default_factory=dict)
    inner: list[Function] = field(default_factory=list)  # Those first traced inside this one.
    # Those of them that no op here is yet known to run.
    unclaimed: list[Function] = field(default_factory=list)
    parameters: list[int] = field(default_factory=list)
    results: list[int] = field(default_factory=list)  # So far: the latest run of Identity ops.
    results_scope: str = ""
    condition: Function | None = None  # If it is the body of a loop.
    is_closed: bool = False
    end: int = 0  # Its tensors from this one on were added for a gradient, and need not run.

    @property
    def role(self) -> str | None:
        """Its part in a loop or a branch; None for a function that is called."""
        match = _CONTROL_FLOW.fullmatch(self.name)
        return match["role"].rstrip("0123456789") if match else None

    @property
    def is_pipeline(self) -> bool:
        """Whether an input pipeline runs it, on threads of its own."""
        return self.name.startswith("Dataset_")

    def with_inner(self) -> list[Function]:
        """Itself, and all inside it that run only while it does."""
        found = [self]
        for function in found:
            found += [one for one in function.inner if not one.is_pipeline]
        return found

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
        self._tensor_keys: list[tuple[int, ...]] = []  # By tensor, as far as it has been needed.
        self._first_outputs: dict[int | None, int] = {}  # By op: a short cut to the usual tensor.
        for offsets, payloads in files.record_lists("graphs"):
            self._add_records(files, offsets, payloads)
        for function in self.by_id.values():
            self._graph.parameters[function.scope] = function.parameters
            self._graph.results[function.scope] = function.results

    def function(self, graph_id: str) -> Function:
        if graph_id not in self.by_id:
            self.has_dangling_ids = True
            self._add_function(graph_id, f"graph_{graph_id[:8]}", "")
        return self.by_id[graph_id]

    def traced_tensor(self, graph_id: str, name: str, slot: int) -> int:
        function = self.by_id.get(graph_id) or self.function(graph_id)
        op = function.ops.get(name)
        if not slot and op in self._first_outputs:
            return self._first_outputs[op]
        if op is None:
            self.has_dangling_ids = True
            op = function.ops[name] = self._graph.add_op(name, "", function.scope)
        return self._graph.tensors[op, max(slot, 0)]

    def _add_records(self, files: FileSet, offsets: list[int], payloads: list[bytes]) -> None:
        columns, invalid = columns_of("GraphEvents", payloads)
        for number in reversed(invalid):
            files.report("graphs", INVALID, offsets.pop(number) - HEADER)
        names, types, graph_ids = (columns[key].single("") for key in ("name", "type", "graph_id"))
        graphs, devices, locations = (
            columns[key].single(b"") for key in ("graph", "device", "location")
        )
        stacks = {location: self._stacks.number(location) for location in dict.fromkeys(locations)}
        ops = zip(
            graph_ids,
            names,
            types,
            columns["inputs"].repeated(),
            columns["output_count"].single(0),
            map(stacks.__getitem__, locations),
            strict=True,
        )
        for offset, op, graph, device in zip(offsets, ops, graphs, devices, strict=True):
            if op[1]:
                self._add_op(*op)
                continue
            with files.skipping_damage("graphs", offset):
                if graph and (record := parse("DebuggedGraph", graph)).id not in self.by_id:
                    self._add_function(record.id, record.name, record.outer_id)
                elif device and (record := parse("Device", device)):
                    self.devices[record.id] = self._builder.devices[record.name]

    def _add_function(self, graph_id: str, name: str, outer_id: str) -> None:
        function = Function(self._graph.add_scope(name), printable(name), self.by_id.get(outer_id))
        if function.outer:
            function.outer.inner.append(function)
            function.outer.unclaimed.append(function)
        self.by_id[graph_id] = function

    def _add_op(
        self, graph_id: str, name: str, op_type: str, inputs: list[str], count: int, stack: int
    ) -> None:
        graph, function = self._graph, self.by_id.get(graph_id) or self.function(graph_id)
        tensors, operands = graph.tensors, list(map(self._input, repeat(function), inputs))
        if (op := function.ops.get(name)) is None:
            op = function.ops[name] = graph.add_op(name, op_type, function.scope)
        graph.types[op], graph.inputs[op], graph.stacks[op] = op_type, operands, stack
        first = tensors.setdefault((op, 0 if count > 0 else NO_OUTPUT), len(tensors))
        if count > 0:
            self._first_outputs[op] = first
        if count > 1:
            tensors.numbers((op, slot) for slot in range(min(count, _MOST_OUTPUTS)))
        if function.results or op_type in _SHAPING:
            self._shape(function, op, first, name, op_type)

    def _shape(self, function: Function, op: int, tensor: int, name: str, op_type: str) -> None:
        """What an op says of its function's parameters, results and callees."""
        if op_type == "Placeholder":
            function.parameters.append(tensor)
        self._track_results(function, tensor, name, op_type)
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
            function.end = tensor + 1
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
                inner.condition = claimed[-1] if claimed[-1].role == "cond" else None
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
        keys, graph = self._tensor_keys, self._graph
        keys += reversed(list(islice(reversed(graph.tensors), len(graph.tensors) - len(keys))))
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
        if name[-2:] == ":0" and (op := function.ops.get(name[:-2])) in self._first_outputs:
            return self._first_outputs[op]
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
