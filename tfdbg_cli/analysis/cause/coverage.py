"""What a part could not see. Finding no fault means "healthy" only if that is nothing."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.cause.silent_writes import silent_writes
from tfdbg_cli.analysis.cause.unmeasured import Type, Unmeasured
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import INNOCENT, WRITES, Kind, may_write_variables
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.growing import growing
from tfdbg_cli.model.names import some_of
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import UNKNOWN, Health, Stored

_NAMED = 3
_WATCH_EVERYTHING = "Record with no filter, and with full values if they are complex."
_SHOW_DTYPES = (
    "They are integers, or floats that a dtype filter excluded. "
    "Full values with no filter would show which."
)
_SAVE_PLAINLY = "Save it as a tensor, or in a .npy file."
_BEGIN_EARLIER = "Begin the dump before the function is first called."
_MAKES_NOTHING_BAD = INNOCENT | {Kind.RANDOM, Kind.UNINITIALIZED}


class Coverage:
    def __init__(self, part: Part) -> None:
        self._table, self._graph = part.table, part.graph
        self._calls, self._unmeasured = part.derived(Calls), part.derived(Unmeasured)
        self._flow = self._calls.flow

    def blind_spots(self) -> Iterator[str]:
        table, rows = self._table, self._unmeasured.rows
        if not (table["health"] != Health.UNKNOWN).any() and not (table["nan"] >= 0).any():
            yield "no tensor's health was recorded"
            return
        if self._has_lost_its_graph():
            yield "the graph is missing: it alone shows which results were not measured"
        elif any(problem.loses_edges for problem in self._flow.part.problems):
            yield "the graph is damaged: it alone shows which tensors are results"
        elif any(one.loses_edges for part in growing([self._flow.part]) for one in part.awaited):
            yield "the graph is not all written yet: it alone shows which tensors are results"
        stored = table["stored"][rows]
        is_unreadable = (stored == Stored.VALUE) & (table["dtype"][rows] < 0)
        if len(partly := rows[(stored == Stored.SUMMARY) | is_unreadable]):
            first = self._flow.row(self._flow.node(int(partly[0])))
            why = (first.reason or "").partition(". ")[0].rstrip(".")
            yield f"some tensors, such as {first.name}, were measured only in part. {why}".strip()
        elif unchecked := list(dict.fromkeys(self._unchecked())):
            names = some_of([self._graph.tensor_names[tensor] for tensor in unchecked], _NAMED)
            yield f"some results were never measured: {names}. {self._remedy(unchecked[0])}"
        elif written := list(dict.fromkeys(silent_writes(self._flow.part))):
            names = some_of([self._graph.tensor_names[tensor] for tensor in written], _NAMED)
            yield f"some values written to variables were never measured: {names}. {_SHOW_DTYPES}"
        if unknown := list(dict.fromkeys(map(self._flow.op_name, self._unknown_calls()))):
            names = some_of(unknown, _NAMED)
            yield f"an unrecorded function may have written to variables: {names}. {_BEGIN_EARLIER}"

    def _remedy(self, tensor: int) -> str:
        """No program was traced to make a file of arrays, so no recording can be bettered."""
        node = self._unmeasured.nodes[tensor]
        if self._flow.fact("step", node) != UNKNOWN or self._flow.op_type(node):
            return _WATCH_EVERYTHING
        reason = self._flow.row(node).reason if node.is_recorded else None
        return f"{reason or ''} {_SAVE_PLAINLY}".strip()

    def _has_lost_its_graph(self) -> bool:
        """Files of arrays never had one, and have no steps."""
        flow = self._flow
        ran = (node for node in self._unmeasured.recorded if flow.fact("step", node) != UNKNOWN)
        return bool(flow.part.problems) and not all(map(flow.op_type, ran))

    def notes(self) -> Iterator[str]:
        names = list(dict.fromkeys(map(self._flow.op_name, self._calls_without_rows)))
        if names:
            yield f"only the results were seen of: {some_of(names, _NAMED)}"

    @cached_property
    def _calls_without_rows(self) -> list[Node]:
        """Those that returned something, though their functions left no rows of their own."""
        ran = self._unmeasured.scopes_that_ran
        return [
            node
            for node in self._unmeasured.recorded
            if self._flow.kind(node) is Kind.CALL
            and self._flow.slot(node) != NO_OUTPUT
            and ran.keys().isdisjoint(self._callees(node))
        ]

    def _unknown_calls(self) -> Iterator[Node]:
        """Such as those of a function that was traced before the dump began."""
        flow = self._flow
        for node in (*self._unmeasured.recorded, *self._unmeasured.nodes.values()):
            is_unknown = flow.kind(node) is Kind.CALL and not self._callees(node)
            if (
                is_unknown
                and may_write_variables(flow.op_type(node))
                and self._may_take_state(node)
            ):
                yield node

    def _may_take_state(self, call: Node) -> bool:
        """A variable is passed as a handle, and handles are never measured."""
        operands = self._flow.operands(call)
        healths = (self._flow.fact("health", operand) for operand in operands)
        return not call.is_recorded or Health.UNKNOWN in healths

    def _unchecked(self) -> Iterator[int]:
        """Computed tensors that may be floats, and that reach a result or a variable unmeasured."""
        unmeasured, flow = self._unmeasured, self._flow
        holds: dict[int, int] = {}  # By tensor: the unmeasured computation whose values it has.
        for tensor, own in unmeasured.types.items():
            node = unmeasured.nodes[tensor]
            held = [
                source.tensor
                for source in (unmeasured.sources(node) if own is not Type.EXACT else ())
                if source.tensor in holds and flow.fact("health", source) == Health.UNKNOWN
            ]
            if flow.kind(node) in WRITES:  # Unless a filter hid it, what may be an index is one.
                least = Type.ANY if unmeasured.is_filtered else Type.FLOAT
                yield from (holds[source] for source in held if unmeasured.types[source] >= least)
            elif own is not Type.EXACT and (self._computes(node) or held):
                holds[tensor] = tensor if self._computes(node) else holds[held[0]]
                if self._is_last(node):
                    yield holds[tensor]

    def _computes(self, node: Node) -> bool:
        kind = self._flow.kind(node)
        if kind is Kind.CALL:  # Past its function's results come values kept for a gradient.
            has_output = self._flow.slot(node) != NO_OUTPUT
            ran = self._unmeasured.scopes_that_ran
            return bool(has_output) and ran.keys().isdisjoint(self._callees(node))
        return kind not in _MAKES_NOTHING_BAD

    def _is_last(self, node: Node) -> bool:
        """Whether the program was left holding it."""
        graph, flow, kind = self._graph, self._flow, self._flow.kind(node)
        if kind is Kind.FETCH or (node.is_recorded and not flow.op_type(node)):
            return True
        if self._calls.scopes.is_in_function(node):
            return self._calls.scopes.is_result(node) and flow.scope(node) not in self._called
        siblings = [node.tensor] if kind is Kind.CALL else graph.outputs(flow.op_of(node.tensor))
        is_extra_output = self._unmeasured.types[node.tensor] is not Type.FLOAT and any(
            sibling not in self._unmeasured.nodes for sibling in siblings
        )
        if is_extra_output or any(map(flow.consuming_ops, siblings)):
            return False
        return not (node.is_recorded and flow.names_its_edges(node) and flow.consumers(node))

    def _callees(self, node: Node) -> list[int]:
        return self._graph.op_callees[self._flow.op_of(node.tensor)]

    @cached_property
    def _called(self) -> set[int]:
        """Scopes whose results show again elsewhere, or go no further than an input pipeline."""
        called = {scope for callees in self._graph.op_callees for scope in callees}
        if self._unmeasured.is_filtered:  # A call's record does not say which results it left out.
            called -= {scope for node in self._unmeasured.withheld for scope in self._callees(node)}
        return called | self._calls.scopes.pipelines
