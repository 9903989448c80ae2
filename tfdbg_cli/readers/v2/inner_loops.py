"""Tells a loop over variables or layers, within one step, from the loop that makes the steps."""

from __future__ import annotations

import re

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.readers.v2.eager import Executions

_USES_VARIABLE = re.compile(r".*VariableOp|Resource.*")
_MAKES_HANDLE = re.compile(r"VarHandleOp|.*Iterator(V\d)?|.*Dataset(V\d)?")
_LOADS_OR_LEARNS = re.compile(
    r"Assign(Add|Sub).*|Resource(Apply|Sparse|Scatter).*|.*Grad|IteratorGetNext.*"
)
_STORES = re.compile(r"AssignVariableOp")  # As an update may, but so may a layer with a memory.


def is_inner_loop(executions: Executions, turns: Array) -> bool:
    """`turns` has each execution's, or -1 before the first."""
    count = int(turns.max(initial=0)) + 1
    return _changes_variables(executions, turns, count) or _only_hands_on(executions, turns, count)


def _changes_variables(executions: Executions, turns: Array, count: int) -> bool:
    """Every step works on the same variables. An optimizer's own loop takes one at a time."""
    owners, ids, _ = executions.inputs
    is_first = np.diff(owners, prepend=-1) > 0
    used = is_first & (executions.are(_USES_VARIABLE) & (turns >= 0))[owners]
    uses, _ = np.unique(ids[used] * count + turns[owners[used]], return_counts=True)
    _, firsts, visits = np.unique(uses // count, return_index=True, return_counts=True)
    visits = visits[uses[firsts + visits - 1] % count > 0]  # Not only in setup.
    return 2 * int(np.count_nonzero(2 * visits <= count)) > len(visits)


def _only_hands_on(executions: Executions, turns: Array, count: int) -> bool:
    """Layers hand a tensor on from turn to turn, and neither load nor learn."""

    def share(chosen: Array) -> float:
        own = turns[chosen]
        return np.count_nonzero(np.bincount(own[own >= 0])) / count

    marks = executions.are(_LOADS_OR_LEARNS)
    if share(marks) >= 0.5:
        return False
    owners, _, rows = executions.inputs
    producers, consumers = executions.row_owners[rows[rows >= 0]], owners[rows >= 0]
    is_value = ~executions.are(_MAKES_HANDLE)[producers] & (turns[producers] >= 0)
    producers, consumers = producers[is_value], consumers[is_value]
    if share(consumers[turns[consumers] == turns[producers] + 1]) < 0.5:
        return False
    stores = executions.are(_STORES)
    if share(marks | stores) < 0.5:
        return True
    # A layer stores what was handed to it, along a chain that each step begins afresh.
    origins = _origins(turns, producers, consumers)
    return bool(origins[stores][-1] > 0) and share(marks | (stores & (origins == turns))) <= 0.5


def _origins(turns: Array, producers: Array, consumers: Array) -> Array:
    """For each execution, the earliest turn that its inputs come down from. Edges are in order."""
    origins = turns.tolist()
    for producer, consumer in zip(producers.tolist(), consumers.tolist(), strict=True):
        origins[consumer] = min(origins[consumer], origins[producer])
    return np.array(origins)
