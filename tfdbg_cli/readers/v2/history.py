"""What later eager executions need to know of earlier ones."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.table import UNKNOWN

# TensorFlow's ids, and for each the row and the tensor that it became.
_Outputs = tuple[Array, Array, Array]


@dataclass
class History:
    scope: int | None = None
    names: dict[object, str] = field(default_factory=dict)
    namesakes: Counter[str] = field(default_factory=Counter)  # By title: how many names have it.
    ops: dict[object, int] = field(default_factory=dict)
    outsiders: dict[int, int] = field(default_factory=dict)  # By id: the tensor that stands in.
    outputs: list[_Outputs] = field(default_factory=list)  # Oldest first; each is sorted by id.

    def fork(self) -> History:
        """A copy to draft the tail in."""
        tables = {name: value.copy() for name, value in vars(self).items() if name != "scope"}
        return replace(self, **tables)

    def add_outputs(self, *outputs: Array) -> None:
        """Batches of like size are merged, so that there are few to search and few merges."""
        while self.outputs and len(self.outputs[-1][0]) <= 2 * len(outputs[0]):
            outputs = tuple(map(np.concatenate, zip(self.outputs.pop(), outputs, strict=True)))
        ids, rows, tensors = outputs
        order = np.argsort(ids, kind="stable")
        if len(order):
            self.outputs.append((ids[order], rows[order], tensors[order]))

    def producers(self, ids: Array) -> tuple[Array, Array]:
        """The first row that each id came out of, or -1; and that row's tensor."""
        rows, tensors = np.full((2, len(ids)), UNKNOWN)
        for known_ids, known_rows, known_tensors in reversed(self.outputs):
            places = np.searchsorted(known_ids, ids) % len(known_ids)
            found = known_ids[places] == ids
            rows[found], tensors[found] = known_rows[places[found]], known_tensors[places[found]]
        return rows, tensors
