"""Recovers the values of a loop body that was not dumped, from the lists kept for its gradient.

For each tensor that the gradient needs, a while loop pushes its value onto a TensorList in every
iteration. The list that leaves the loop holds them all.
"""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.builder import GraphBuilder, PartBuilder
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import count_of, from_records, join, reorder
from tfdbg_cli.readers.v1.lists import element_records
from tfdbg_cli.readers.v1.summaries import Record

# The op that starts a list: "gradients/loop_grad/root_0/accumulator" is for "root:0". Once the
# optimizer has folded it into a constant, only its name says that the list is empty.
_FOLDED = r"(_\d+)?(/_\d+__cf__\d+)?"
_NAME = re.compile(
    r"(.*?_grad(_\d+)?/|gradient_tape/[^/]+/)?(?P<op>.+)_(?P<slot>\d{1,4})/accumulator" + _FOLDED
)
_FOLDED_EMPTY_LIST = re.compile(rf"(accumulator|EmptyTensorList){_FOLDED}$")
_UNLOWERED_LOOPS = ("While", "StatelessWhile")
_MOST_COPIES = 64  # Identity ops in a row. A damaged graph may have a ring of them.


class Accumulator(NamedTuple):
    """Both are tensors."""

    finished: int  # The list, as it leaves the loop.
    element: int  # What it collects.


class Loop(NamedTuple):
    outputs: list[int]
    accumulators: list[Accumulator]  # What an iteration starts from comes first.


def with_loop_values(columns: Columns, builder: PartBuilder, folder: str) -> Columns:
    """The table, with a row for each element of a finished list whose tensor was not dumped."""
    is_variant = np.isin(columns.get("dtype", ()), builder.dtypes.get("variant", ()))
    if not is_variant.any():
        return columns
    recorded, lists = set(columns["tensor"].tolist()), set(columns["tensor"][is_variant].tolist())
    finder = _LoopFinder(builder.graph, recorded, lists)
    loss = Problem("", None, "without the graph, a loop's values cannot be taken from its lists")
    if builder.problems and finder.has_stray_lists() and loss not in builder.problems:
        builder.problems.append(loss)
    loops = finder.loops()
    builder.graph.elements |= dict(pair for loop in loops for pair in loop.accumulators)
    files = list(builder.files)
    records: list[Record] = []
    order = [(row, np.inf) for row in range(count_of(columns))]
    for element, row, first_output in _lists_to_unpack(loops, columns):
        path = os.path.join(folder, files[columns["file"][row]])
        try:
            found = element_records(path, int(columns["length"][row]), builder)
        except DamageError:
            continue  # Measuring the list itself reports it.
        shared = {name: columns[name][row] for name in ("step", "run", "device", "file")}
        shared |= {"tensor": element, "time": columns["time"][first_output]}
        records += [record | shared for record in found]
        # The body ran before any of the loop's outputs was dumped.
        order += [(first_output, iteration) for iteration in range(len(found))]
    if records:
        columns = join([columns, from_records(records)])
        reorder(columns, np.lexsort(np.array(order).T[::-1]))
    return columns


def _lists_to_unpack(loops: list[Loop], columns: Columns) -> Iterator[tuple[int, int, int]]:
    """The tensor that each collects, its row, and the first row that its run of the loop left."""
    wanted = [t for loop in loops for t in (*loop.outputs, *dict(loop.accumulators).values())]
    rows = defaultdict[int, dict[int, list[int]]](dict)  # By tensor, then by step.
    for row in np.flatnonzero(np.isin(columns["tensor"], wanted)).tolist():
        rows[columns["tensor"].item(row)].setdefault(columns["step"].item(row), []).append(row)
    for loop in loops:
        first_outputs: dict[tuple[int, int], int] = {}  # An inner loop runs several times a step.
        for output in loop.outputs:
            for step, own in rows[output].items():
                for turn, row in enumerate(own):
                    first_outputs[step, turn] = min(row, first_outputs.get((step, turn), row))
        for finished, element in loop.accumulators:
            for step, own in rows[finished].items():
                if step not in rows[element]:
                    rows[element][step] = []  # A second list of this tensor has nothing to add.
                    yield from ((element, row, first_outputs[step, n]) for n, row in enumerate(own))


class _LoopFinder:
    """Goes by the shape of the graph, since TensorFlow's optimizer merges and renames ops."""

    def __init__(self, graph: GraphBuilder, recorded: set[int], lists: set[int]) -> None:
        self._graph, self._keys, self._lists = graph, list(graph.tensors), lists
        # Without what a second debug op made of a tensor, which is only ever a summary.
        self._recorded = [tensor for tensor in sorted(recorded) if len(self._keys[tensor]) == 2]
        self._uses = Counter(tensor for inputs in graph.inputs.values() for tensor in inputs)

    def has_stray_lists(self) -> bool:
        return not all(map(self._type, self._lists))

    def loops(self) -> list[Loop]:
        exits, unlowered = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
        for tensor in self._recorded:
            if self._type(tensor) in _UNLOWERED_LOOPS:
                unlowered[self._op(tensor)].append(tensor)
            elif switch := self._inputs(tensor, "Exit"):
                for condition in self._inputs(switch[0], "Switch")[1:]:
                    exits[condition].append(tensor)
        return [
            *(self._lowered(outputs) for outputs in exits.values()),
            *(self._unlowered(op, outputs) for op, outputs in unlowered.items()),
        ]

    def _lowered(self, exits: list[int]) -> Loop:
        found = [Accumulator(end, pushed) for end in exits for pushed in self._pushed_onto(end)]
        found.sort(key=lambda each: self._type(each.element) not in ("Identity", "Switch"))
        return Loop(exits, found)

    def _pushed_onto(self, end: int) -> list[int]:
        """The tensor, if this Exit is of a list that starts empty and grows by one in each turn."""
        switch = self._inputs(end, "Exit")[0]
        arms = self._inputs(self._inputs(switch, "Switch")[0], "Merge")
        starts = [start for arm in arms for start in self._inputs(arm, "Enter")]
        pushes = [push for arm in arms for push in self._inputs(arm, "NextIteration")]
        if not (end in self._lists and starts and pushes and self._is_empty_list(starts[0])):
            return []
        operands = self._inputs(self._original(pushes[0]), "TensorListPushBack")
        is_only_push = operands and self._op(self._original(operands[0])) == self._op(switch)
        return operands[1:] if is_only_push else []

    def _unlowered(self, op: int, outputs: list[int]) -> Loop:
        """The graph lacks the body, so an op is made up for each tensor that a list collects."""
        graph, inputs = self._graph, self._graph.inputs.get(op, [])
        named = [
            (*self._element_name(op, slot, inputs[slot]), output)
            for output in outputs
            if output in self._lists
            and (slot := self._keys[output][1]) < len(inputs)
            and self._is_empty_list(inputs[slot])
        ]
        if named and op not in graph.callees:  # Earlier runs may have had them made up already.
            graph.callees[op] = [graph.add_scope(f"{graph.names[op]}_body")]
        scopes = graph.callees.get(op, [])
        body = {graph.names[one]: one for one, scope in enumerate(graph.scopes) if scope in scopes}
        found = []
        for name, slot, output in sorted(named, key=lambda n: ("/Placeholder" not in n[0], n)):
            if name not in body:
                body[name] = graph.add_op(name, "", graph.callees[op][0])
            found.append(Accumulator(output, graph.tensors[body[name], slot]))
        return Loop(outputs, found)

    def _element_name(self, loop: int, place: int, start: int) -> tuple[str, int]:
        """Where the optimizer has merged several empty lists, the name left may be of any."""
        prefix = self._graph.names[loop] + "/"
        match = _NAME.fullmatch(self._graph.names[self._op(start)])
        if match and self._uses[start] == 1:
            return prefix + match["op"].removeprefix(prefix), int(match["slot"])
        return f"{prefix}accumulated_{place}", 0

    def _is_empty_list(self, tensor: int) -> bool:
        op = self._op(self._original(tensor))
        if self._graph.types[op] == "Const":
            return _FOLDED_EMPTY_LIST.search(self._graph.names[op]) is not None
        return self._graph.types[op] == "EmptyTensorList"

    def _original(self, tensor: int) -> int:
        for _ in range(_MOST_COPIES):
            tensor = next(iter(self._inputs(tensor, "Identity")), tensor)
        return tensor

    def _inputs(self, tensor: int, op_type: str) -> list[int]:
        """Those of the tensor's op, if it is of this type."""
        return self._graph.inputs.get(self._op(tensor), []) if self._type(tensor) == op_type else []

    def _type(self, tensor: int) -> str:
        return self._graph.types[self._op(tensor)]

    def _op(self, tensor: int) -> int:
        return int(self._keys[tensor][0])
