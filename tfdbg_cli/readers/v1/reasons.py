"""Why a v1 dump has no file for a tensor. The debugger's own nodes in the graph tell."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.readers.tensorflow.graphs import attributes_of, split_tensor_name
from tfdbg_cli.readers.v1.summaries import WATCH_VALUES

if TYPE_CHECKING:
    from tfdbg_cli.readers.v1.graphs import DeviceGraph

_MUTED = (
    "It was watched with mute_if_healthy=true, so it was healthy or did not run. "
    "Record without that setting to keep healthy tensors."
)
_SILENT = (
    "It was watched but left no file: it is in a branch that was not taken or a loop that never "
    "ran, or the run stopped before it."
)
_GATED = (
    "Its watch is gated, and was not asked for in any run that computed it. "
    "Ask with `tfdbg-cli listen --watch REGEX`, or with `watch`."
)
_UNWATCHED = (
    "It was not watched. watch_graph covers every tensor that some op uses, unless its "
    "node_name, op_type or tensor_dtype regex leaves it out."
)
_UNTOLD = "The part of the graph that would say why is damaged."
_OR_DAMAGED = " It may also be in one of the damaged files that `info` lists."
_RECORD_VALUES = (
    'debug_utils.watch_graph(run_options, graph, debug_ops=["DebugIdentity"], debug_urls=URLS)'
)


def explain(graphs: Iterable[DeviceGraph], builder: PartBuilder) -> None:
    """Call it once `builder.graph.watches` holds the tensors that have rows."""
    graph = builder.graph
    by_scope = {one.scope: one for one in graphs}
    for one in by_scope.values():
        for node, slot in map(split_tensor_name, sorted(one.muted or ())):
            if node in one.ops:
                graph.muted.add(graph.tensors[one.ops[node], slot])
    doubt = _OR_DAMAGED * any(problem.loses_tensors for problem in builder.problems)
    for (op, slot, *_), tensor in graph.tensors.items():
        if tensor in graph.watches or graph.scopes[op] not in by_scope:  # The body of a loop.
            continue
        if tensor in graph.muted:
            reason = _MUTED + doubt
        else:
            try:
                reason = _why_absent(by_scope[graph.scopes[op]], graph.names[op], slot, doubt)
            except DamageError:
                reason = _UNTOLD
        graph.reasons[tensor] = builder.reasons[reason]
    if graph.muted or set(graph.watches.values()) == {"DebugNanCount"}:
        builder.advice.append(_RECORD_VALUES)


def _why_absent(graph: DeviceGraph, node: str, slot: int, doubt: str) -> str:
    """A watched tensor gets a Copy node, which stays even if no debug op could be made for it."""
    copy = graph.watches.get(f"__copy_{node}_{slot}")
    if copy is None:
        return _UNWATCHED
    settings = attributes_of(copy)
    specs = settings.get("debug_ops_spec", "").strip("[]").split(", ")
    wanted = sorted({spec.partition(";")[0].partition("(")[0] for spec in specs} - {""})
    watches = [graph.watch_settings(f"{node}:{slot}", op) for op in wanted]
    if any(watch.get("gated_grpc") == "True" for watch in watches):
        return _GATED + doubt
    if not wanted or any(watches):
        return _SILENT + doubt
    dtype = settings.get("T", "?")
    if dtype == "resource":
        return "It is the handle of a variable. The value is in the ops that read it."
    remedy = "" if "DebugIdentity" in wanted else f" {WATCH_VALUES}"
    return f"{' and '.join(wanted)} cannot watch its dtype, {dtype}.{remedy}"
