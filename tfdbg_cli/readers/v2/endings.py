"""Whether the two event files end together. Neither marks its end, but each implies the other.

A call is recorded when it returns. By then each of its graphs has run through some number of
times, and has traced the same tensors each time.
"""

from __future__ import annotations

from itertools import chain

import numpy as np

from tfdbg_cli.model.builder import GraphBuilder
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.readers.v2.eager import Executions
from tfdbg_cli.readers.v2.functions import Function
from tfdbg_cli.readers.v2.reasons import NEVER_TRACED
from tfdbg_cli.readers.v2.timeline import Traces

# These give the dtype that they take. So if an operand was traced, only a filter skips the result.
_ARITHMETIC = {
    *("Add", "AddV2", "AddN", "BiasAdd", "Sub", "Mul", "RealDiv", "Neg", "Pow", "Square", "Sqrt"),
    *("Rsqrt", "Exp", "Log", "Log1p", "Maximum", "Minimum", "Sum", "Mean", "Max", "Min", "MatMul"),
    *("BatchMatMulV2", "Conv2D", "Relu", "Tanh", "Sigmoid", "Softmax", "Reshape", "Transpose"),
}
_UNTRACEABLE = {"", "Placeholder", *NEVER_TRACED}


class Endings:
    """Examines the steps that have not settled, and remembers what it needs of the others."""

    def __init__(self, graph: GraphBuilder) -> None:
        self._graph = graph
        self._is_traced: Array = np.empty(0, bool)  # By tensor, as the scopes are.
        self._scope_of: Array = np.empty(0, np.int8)
        self._outlived: set[Function] = set()  # Some trace came after a call of each.
        self.lacks_traces = self.lacks_execution = False

    def examine(self, executions: Executions, traces: Traces, traces_before: Array) -> None:
        self._scope_of, total = traces.scope_of, len(traces.tensors)
        counts, known = self._counts(traces.tensors), self._is_traced
        self._is_traced = counts > 0
        self._is_traced[: len(known)] |= known
        calls: dict[Function, list[int]] = {}
        for call in np.flatnonzero(executions.is_call).tolist():
            if function := executions.callee(call):
                calls.setdefault(function, []).append(call)

        self.lacks_traces = self.lacks_execution = False
        unclaimed = self._counts(traces.tensors[traces_before[-1] :]) if calls else counts
        firsts: dict[Function, list[int]] = {}
        for function, own in calls.items():
            if traces_before[own[0]] < total:
                self._outlived.add(function)
            if traces_before[own[-1]] == total:
                start = traces_before[own[-2]] if own[1:] else 0
                self.lacks_traces |= self._is_partial(function, traces.tensors[start:])
                if function not in self._outlived:
                    floats = (at for at in executions.floats(own[-1]) if at < len(function.results))
                    firsts[function] = [function.results[at] for at in floats]
            elif traces_before[-1] < total and len(usual := self._usual(function)):
                # Otherwise its calls are known to run late, or on threads that are not recorded.
                were_claimed = (counts[usual] - unclaimed[usual]).min() == len(own)
                self.lacks_execution |= bool(were_claimed and unclaimed[usual].all())
        if firsts and not self.lacks_traces:
            self.lacks_traces = self._stops_early(list(firsts), list(chain(*firsts.values())))

    def _counts(self, tensors: Array) -> Array:
        return np.bincount(tensors, minlength=len(self._scope_of))

    def _usual(self, function: Function) -> Array:
        """The tensors that one run through its graph traces."""
        is_own = self._scope_of[: function.end] == function.scope
        return np.flatnonzero(is_own & self._is_traced[: function.end])

    def _is_partial(self, function: Function, tensors: Array) -> bool:
        """Whether these are less than a whole call's traces."""
        counts = self._counts(tensors)
        runs = {one: set(counts[self._usual(one)].tolist()) for one in function.with_inner()}
        if 0 in runs[function]:
            return True
        if runs[function] - {1}:  # Some are of a call that raised, and so stopped anywhere.
            return False
        # A loop tests its condition once more than it runs its body.
        loops = ((runs[one], runs.get(one.condition)) for one in runs if one.condition)
        return any(len(own) > 1 for own in runs.values()) or any(
            body and condition and 0 < max(body) >= max(condition) for body, condition in loops
        )

    def _stops_early(self, functions: list[Function], float_results: list[int]) -> bool:
        """With no earlier call to go by: whether an op that must leave a trace has left none."""
        graph, ops_by_tensor = self._graph, self._graph.tensor_ops()
        op_of, is_traced = ops_by_tensor.tolist(), self._is_traced.tolist()
        traced = set(ops_by_tensor[self._is_traced].tolist())
        owed = {
            op
            for one in {one for function in functions for one in function.with_inner()}
            for op in one.ops.values()
            if op not in traced
            and graph.types[op] in _ARITHMETIC
            and graph.tensors.get((op, 0), one.end) < one.end
            and any(is_traced[operand] for operand in graph.inputs[op][:1])
        }
        for result in float_results:
            op = op_of[self._before_identities(result, op_of)]
            if op not in traced and graph.types[op] not in _UNTRACEABLE:
                owed.add(op)
            elif graph.types[op].endswith("While"):  # Its condition ran, and traces what it takes.
                for scope in graph.callees.get(op, [])[1:]:
                    taken = {op_of[tensor] for tensor in graph.parameters[scope]}
                    owed |= taken if taken.isdisjoint(traced) else set()
        if not owed:
            return False
        # A filter goes by type, and would have left the call's own results out as well. If it
        # names the types to leave out, it leaves holes; a cut leaves nothing further on.
        types = {graph.types[op] for op in owed}
        feeders = {op_of[tensor] for op in traced for tensor in graph.inputs.get(op, ())}
        unexplained = types - {graph.types[op] for op in owed & feeders}
        return bool(types & {graph.types[op] for op in traced} or (float_results and unexplained))

    def _before_identities(self, tensor: int, op_of: list[int]) -> int:
        graph = self._graph
        while graph.types[op_of[tensor]] == "Identity":
            operand = min(graph.inputs[op_of[tensor]], default=tensor)
            if operand >= tensor:  # Only in a damaged graph.
                break
            tensor = operand
        return tensor
