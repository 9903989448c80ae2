"""The dataflow of a whole step, with no Python object for each row."""

from __future__ import annotations

import numpy as np

from tfdbg_cli.model.dtypes import Array


class Edges:
    """From each of `count` places to a list of others. `owners` must be in ascending order."""

    def __init__(self, owners: Array, targets: Array, count: int) -> None:
        self.owners, self.targets = owners.astype(np.int32), targets.astype(np.int32)
        self.counts = np.bincount(owners, minlength=count).astype(np.int32)
        # A memoryview gives single elements several times faster than an array does.
        self._starts, self._targets = np.append(0, self.counts.cumsum()).data, self.targets.data

    @classmethod
    def sorted(cls, owners: Array, targets: Array, count: int) -> Edges:
        order = np.argsort(owners, kind="stable")
        return cls(owners[order], targets[order], count)

    def __getitem__(self, place: int) -> list[int]:
        return self._targets[self._starts[place] : self._starts[place + 1]].tolist()

    def lead_to(self, is_wanted: Array) -> Array:
        """For each place, whether any of its targets is wanted."""
        found = np.zeros(len(self.counts), bool)
        found[self.owners[is_wanted[self.targets]]] = True
        return found
