"""The rows of each op, rolled up into one figure."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import Health


class Rollup(NamedTuple):
    """Arrays by op."""

    rows: Array
    bad: Array
    unknown: Array

    @classmethod
    def of(cls, part: Part, span: slice = slice(None)) -> Rollup:
        part.measure(span)
        tensors, health = part.table["tensor"][span], part.table["health"][span]
        is_unknown = (health == Health.UNKNOWN) & (part.table["hidden"][span] == 0)
        graph = part.graph

        def by_op(chosen: Array) -> Array:
            by_tensor = np.bincount(chosen, minlength=len(graph.tensor_ops))
            return np.bincount(graph.tensor_ops, by_tensor, len(graph.op_types)).astype(np.int64)

        listed = tensors[part.table["hidden"][span] == 0]
        return cls(by_op(listed), by_op(tensors[health == Health.BAD]), by_op(tensors[is_unknown]))

    def health(self, op: int) -> str | None:
        return "bad" if self.bad[op] else "ok" if self.rows[op] and not self.unknown[op] else None


def worst(healths: Iterable[str | None]) -> str | None:
    found = set(healths)
    return "bad" if "bad" in found else "ok" if found == {"ok"} else None


def step_span(part: Part, step: int | None) -> slice:
    """The rows of one step, or all. A negative step counts from the last."""
    steps = part.table["step"]
    if step is None or not len(steps):
        return slice(None)
    step += (int(steps[-1]) + 1) * (step < 0)
    return slice(*(int(np.count_nonzero(steps < bound)) for bound in (step, step + 1)))
