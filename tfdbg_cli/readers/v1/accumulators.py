"""Recovers the values of a loop body that was not dumped, from the lists kept for its gradient.

For each tensor that the gradient needs, a while loop fills a TensorList with its value in every
iteration. The list begins as an op named `.../<tensor>_<slot>/accumulator`.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tfdbg_cli.model.builder import GraphBuilder, PartBuilder
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import Stored, count_of, from_records, join, reorder
from tfdbg_cli.readers.tensorflow.tensors import list_elements
from tfdbg_cli.readers.v1.summaries import Record
from tfdbg_cli.readers.v1.tensor_files import WHOLE, read_tensor

_ACCUMULATOR = re.compile(
    r"(.*?_grad(_\d+)?/|gradient_tape/[^/]+/)?(?P<op>.*)_(?P<slot>\d{1,4})/accumulator(_\d+)?"
)
_PASSES_ON = ("Identity", "Enter", "Merge", "Switch")
_LOOPS = ("While", "StatelessWhile")
_INHERITED = ("step", "run", "time", "device", "file", "length")


def with_loop_values(columns: Columns, builder: PartBuilder, folder: str) -> Columns:
    """The table, with a row per iteration just before each finished list."""
    graph, count = builder.graph, count_of(columns)
    if "EmptyTensorList" not in graph.types or "length" not in columns:
        return columns
    loops, files = _Loops(graph), list(builder.files)
    records, places = [], []
    for start, finished in loops.finished_lists():
        for row in np.flatnonzero(columns["tensor"] == finished).tolist():
            in_step = columns["tensor"][columns["step"] == columns["step"][row]]
            if loops.pushed.get(start, -1) in in_step:
                continue  # The body was dumped after all.
            path = os.path.join(folder, files[columns["file"][row]])
            for record in _elements(path, int(columns["length"][row]), builder):
                record |= {name: columns[name][row] for name in _INHERITED}
                records.append({**record, "tensor": loops.accumulated(start, finished)})
                places.append((loops.first_output_row(columns, row), record["piece"]))
    keys = np.array([*((row, 2**62) for row in range(count)), *places]).reshape(-1, 2)
    columns = join([columns, from_records(records)] if records else [columns])
    reorder(columns, np.lexsort(keys.T[::-1]))
    return columns


def _elements(path: str, size: int, builder: PartBuilder) -> Iterator[Record]:
    with contextlib.suppress(DamageError):  # Measuring the list itself reports it.
        for number, element in enumerate(list_elements(read_tensor(path, size)) or ()):
            yield {
                "dtype": builder.dtypes[
                    "string" if element.dtype.hasobject else element.dtype.name
                ],
                "shape": builder.shapes[element.shape],
                "ndim": element.ndim,
                "size": element.size,
                "bytes": element.nbytes,
                "stored": Stored.VALUE,
                "piece": WHOLE + 1 + number,
            }


class _Loops:
    def __init__(self, graph: GraphBuilder) -> None:
        self._graph = graph
        self._keys = list(graph.tensors)
        self._takers = defaultdict[int, list[tuple[int, int]]](
            list
        )  # By op: who, and at which place.
        for op, inputs in graph.inputs.items():
            for place, tensor in enumerate(inputs):
                self._takers[self._keys[tensor][0]].append((op, place))
        self.pushed: dict[int, int] = {}  # By a list's first op: the tensor that fills it.

    def finished_lists(self) -> Iterator[tuple[int, int]]:
        """Each accumulator's first op, and the tensor that holds it when its loop has ended."""
        graph = self._graph
        for start in range(len(graph.types)):
            if graph.types[start] != "EmptyTensorList" or not _ACCUMULATOR.fullmatch(
                graph.names[start]
            ):
                continue
            waiting, seen, ends = [start], {start}, []
            while waiting:
                for op, place in self._takers[waiting.pop()]:
                    if graph.types[op] in _LOOPS or graph.types[op] == "Exit":
                        ends.append((op, place))
                    elif graph.types[op] == "TensorListPushBack":
                        self.pushed[start] = graph.inputs[op][-1]
                    elif graph.types[op] in _PASSES_ON and op not in seen:
                        seen.add(op)
                        waiting.append(op)
            yield from ((start, graph.tensors[end]) for end in ends if end in graph.tensors)

    def accumulated(self, start: int, finished: int) -> int:
        """The tensor whose values a list holds. In a loop that stayed one op, it has to be made."""
        if start in self.pushed:
            return self.pushed[start]
        graph, loop = self._graph, self._keys[finished][0]
        if loop not in graph.callees:
            graph.callees[loop] = [graph.add_scope(f"{graph.names[loop]}_body")]
        match = _ACCUMULATOR.fullmatch(graph.names[start])
        assert match
        name = f"{graph.names[loop]}/{match['op'].removeprefix(graph.names[loop] + '/')}"
        op = graph.add_op(name, "", graph.callees[loop][0])
        self.pushed[start] = graph.tensors[op, int(match["slot"])]
        return self.pushed[start]

    def first_output_row(self, columns: Columns, row: int) -> int:
        """A loop's body ran before any of its outputs was dumped."""
        op = self._keys[columns["tensor"][row]][0]
        outputs = [tensor for tensor, key in enumerate(self._keys) if key[0] == op]
        is_output = np.isin(columns["tensor"], outputs) & (columns["step"] == columns["step"][row])
        return int(is_output.argmax())
