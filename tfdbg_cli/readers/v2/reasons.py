"""Why a v2 dump holds less than a tensor's value, and how to record more."""

from __future__ import annotations

import numpy as np

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import UNKNOWN, Stored
from tfdbg_cli.readers.v2.eager import SCOPE
from tfdbg_cli.readers.v2.values import Mode, recording_call

_KEEPS = {
    Mode.NO_TENSOR: "nothing about values",
    Mode.CURT_HEALTH: "only whether a tensor holds any NaN or Inf",
    Mode.CONCISE_HEALTH: "only the counts of NaN and Inf",
    Mode.FULL_HEALTH: "only counts of the elements",
    Mode.SHAPE: "only dtypes and shapes",
}
_OUTSIDE = "It came from outside the trace, from Python or NumPy, and TensorFlow keeps only its id."
_BLIND = (Mode.NO_TENSOR, Mode.SHAPE)
NEVER_TRACED = {
    *("Identity", "Enter", "Exit", "Merge", "Switch", "NextIteration", "LoopCond"),
    *("If", "StatelessIf", "While", "StatelessWhile", "PartitionedCall", "StatefulPartitionedCall"),
}


def explain(columns: Columns, found_modes: set[int], dropped: bool, builder: PartBuilder) -> None:
    modes = [mode for mode in Mode if mode in found_modes]
    if modes:
        builder.facts["mode"] = ", ".join(mode.name for mode in modes)
    mode = modes[0] if modes else Mode.NO_TENSOR
    if dropped or mode in _BLIND:
        builder.advice.append(recording_call(Mode.FULL_HEALTH if mode in _BLIND else mode))

    kept = f"The mode {mode.name} keeps {_KEEPS.get(mode)}. For values, record with "
    kept += recording_call(Mode.FULL_TENSOR)
    uncovered = kept if mode == Mode.NO_TENSOR else f"The mode {mode.name} {_passes_over(mode)}."
    by_stored = np.full(len(Stored), UNKNOWN, np.int8)
    by_stored[Stored.NOTHING] = builder.reasons[uncovered]
    by_stored[Stored.SUMMARY] = builder.reasons[kept] if mode in _KEEPS else UNKNOWN
    stored = columns.get("stored", np.zeros(len(columns["tensor"]), np.int8))
    columns["reason"] = by_stored[stored]
    _explain_unrecorded(builder.recorded(columns), mode, builder)


def _passes_over(mode: Mode) -> str:
    if mode in (Mode.FULL_TENSOR, Mode.NO_TENSOR):
        return "passes over resource and variant handles, and whatever a filter excludes"
    covered = "floats, integers and booleans" if mode == Mode.SHAPE else "floats of 16 to 64 bits"
    return f"covers only {covered}, and none that a filter excludes"


def _explain_unrecorded(recorded: Array, mode: Mode, builder: PartBuilder) -> None:
    graph, reasons = builder.graph, builder.reasons
    if len(recorded) == len(graph.tensors):
        return
    ran, has_rows = set(graph.tensor_scopes()[recorded].tolist()), set(recorded.tolist())
    for (op, slot), tensor in graph.tensors.items():
        if tensor in has_rows:
            continue
        op_type, scope = graph.types[op], graph.scopes[op]
        if graph.scope_names[scope] == SCOPE:
            reason = _OUTSIDE
        elif slot == NO_OUTPUT:
            reason = "The op has no outputs."
        elif op_type in NEVER_TRACED:
            reason = f"TensorFlow never traces {op_type} ops; they only pass values on."
        elif op_type == "Placeholder":
            reason = "TensorFlow does not trace the arguments of a function."
        elif scope not in ran:
            reason = "Its function left no traces: it never ran, or ran without being instrumented."
        else:
            reason = f"It left no trace. The mode {mode.name} {_passes_over(mode)}."
        graph.reasons[tensor] = reasons[reason]
