"""One part while it is read: the report's graph, and the tensors that rows refer to."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import reorder
from tfdbg_cli.readers.format import Origin
from tfdbg_cli.readers.tensorflow.graphs import split_tensor_name
from tfdbg_cli.readers.tracer.report import Report
from tfdbg_cli.readers.tracer.surroundings import Surroundings, survey


class Trace:
    def __init__(self, origin: Origin, report: Report, builder: PartBuilder) -> None:
        self.origin, self.builder = origin, builder
        self.file = origin.files[0]
        self.path = origin.path(self.file.name)
        self.report = report
        self.mismatch: str | None = None  # Why the report was set aside.
        builder.files[self.file.name] = 0  # Where every row lies, by default.

    def complain(self, offset: int | None, message: str, *, may_heal: bool = False) -> None:
        self.builder.problems.append(Problem(self.file.name, offset, message, may_heal=may_heal))

    def set_report_aside(self, because: str) -> None:
        """A report of another run would put wrong names on the values. Call it before `tensor`."""
        if self.report.file:
            self.mismatch = f"{self.report.file} does not describe this trace, as {because}"
            self.report = Report()

    def name_at(self, cache_index: int) -> str:
        return self.report.traced.get(cache_index, f"cache_{cache_index}:0")

    def tensor(self, name: str) -> int:
        """Its number in the graph, which gains an op if it has none for it."""
        graph, (node, slot) = self.builder.graph, split_tensor_name(name)
        if node not in self.ops:
            self.ops[node] = graph.add_op(node, "", 0)
        return graph.tensors[self.ops[node], slot]

    def in_graph_order(self, columns: Columns, names: Sequence[str]) -> Columns:
        """Name the rows, and sort each step's. Ops report as they please, even before an input."""
        places = {name: place for place, name in self.report.traced.items()}
        columns["tensor"] = np.array(list(map(self.tensor, names)))
        columns["serial"] = np.arange(len(names))
        in_step = np.array([places.get(name, 0) for name in names])
        reorder(columns, np.lexsort((in_step, columns["step"])))
        return columns

    def around(self, name: str) -> Surroundings:
        return self._surroundings.get(split_tensor_name(name)[0]) or Surroundings()

    @cached_property
    def _surroundings(self) -> dict[str, Surroundings]:
        return survey(self.report)

    @cached_property
    def ops(self) -> dict[str, int]:
        """By name. They enter the model only when needed, by which time the report is trusted."""
        graph, nodes = self.builder.graph, self.report.nodes
        names = [node.name for node in nodes]
        ops = graph.add_ops(names, [node.op for node in nodes], graph.add_scope(""))
        return dict(zip(names, ops, strict=True))


def step_numbers(global_steps: Sequence[int]) -> Array:
    """The program's own, unless they fail to count up, as when it never advances them."""
    steps = np.array(global_steps, np.int64)
    return steps if (np.diff(steps, prepend=-1) > 0).all() else np.arange(len(steps))
