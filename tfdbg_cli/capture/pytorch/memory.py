"""Which rows wrote the memory that a tensor looks at.

The account hangs on the storage itself. So it dies with it, and memory that the allocator hands
out again starts with a clean one. Tensors are not marked: their attributes go into checkpoints,
and a weak reference to one makes `torch.utils.swap_tensors` fail.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tfdbg_cli.capture.catalog import Op
from tfdbg_cli.capture.journal import Row
from tfdbg_cli.capture.pytorch.geometry import Geometry, geometry_of

Write = tuple[Geometry, Row]

MOST_WRITES = 256
_MOST_VIEWS = 1024
_NOTHING: Mapping[Any, Any] = MappingProxyType({})
_recordings = itertools.count()


class Variable(NamedTuple):
    name: str
    type: str  # "Parameter" or "Buffer"
    module: str | None
    subject: str  # Its own name or, for an optimizer's state, that of its parameter.


class Memory:
    def __init__(self, epoch: object, device: str) -> None:
        self.epoch, self.device = epoch, device
        self.variables: Mapping[Geometry, Variable] = _NOTHING
        self.is_freed = False  # Shrunk to nothing and not written since, so it holds garbage.
        self.origin: Op | None = None  # The op that made it, if that left no row.
        self.whole: Write | None = None  # The last write to all of it.
        self.parts: Sequence[Write] = ()  # Those since, oldest first.
        self.views: dict[Geometry, Row] = {}  # Rows that describe it as it is now.
        self.twins: Mapping[tuple[int, Geometry], Row] = _NOTHING  # By tensor, if views coincide.

    def forget(self, epoch: object) -> None:
        self.epoch, self.origin, self.whole, self.parts = epoch, None, None, ()
        self.views, self.twins = {}, _NOTHING

    def label(self, geometry: Geometry, variable: Variable) -> bool:
        """Whether it was unnamed. Tied weights keep their first name."""
        if geometry in self.variables:
            return False
        self.variables = {**self.variables, geometry: variable}
        return True

    def add_view(self, spot: Spot, row: Row) -> None:
        if len(self.views) + len(self.twins) > _MOST_VIEWS:
            self.views, self.twins = {}, _NOTHING
        if self.views.setdefault(spot.geometry, row) is not row:
            self.twins = {**self.twins, (id(spot.tensor), spot.geometry): row}

    def write(self, spot: Spot, row: Row) -> None:
        geometry, self.is_freed = spot.geometry, False
        if geometry.is_dense and geometry.stop - geometry.start >= spot.storage.nbytes():
            self.whole, self.parts = (geometry, row), ()
        else:
            self.parts = [
                *(part for part in self.parts if part[0] is not geometry),
                (geometry, row),
            ]
        self.views, self.twins = {geometry: row}, _NOTHING

    def writes_under(self, view: Geometry) -> tuple[list[Write], bool]:
        """The writes that may show in a view, oldest first, and whether they surely cover it."""
        found = []
        for geometry, row in reversed(self.parts):
            if geometry.overlaps(view):
                found.append((geometry, row))
                if geometry.covers(view):
                    return found[::-1], True
        if self.whole:
            found.append(self.whole)
        return found[::-1], bool(self.whole)

    def variable_at(self, view: Geometry) -> Variable | None:
        """The variable that these elements are, or lie in."""
        if exact := self.variables.get(view):
            return exact
        return next((one for where, one in self.variables.items() if where.overlaps(view)), None)


class Spot:
    """A tensor, with where its numbers lie and the row that it is known to be, if any."""

    __slots__ = ("elements", "geometry", "memory", "row", "storage", "tensor")

    tensor: Tensor
    elements: Tensor  # The same, unless it is sparse or nested.
    storage: torch.UntypedStorage
    memory: Memory
    geometry: Geometry
    row: Row | None


class Memories:
    def __init__(self) -> None:
        self._epoch = object()
        self._attribute = f"_tfdbg_memory_{next(_recordings)}"

    def locate(self, tensor: Tensor) -> Spot:
        spot = Spot()
        spot.tensor = spot.elements = tensor
        try:
            spot.storage = storage = tensor.untyped_storage()
            spot.geometry = geometry = geometry_of(
                tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
            )
        except (RuntimeError, NotImplementedError):  # Asking first would slow every other tensor.
            spot = self.locate(_elements_of(tensor))
            spot.tensor = tensor
            return spot
        memory = getattr(storage, self._attribute, None)
        if memory is None:
            spot.memory = Memory(self._epoch, "cpu" if tensor.is_cpu else str(tensor.device))
            spot.row = None
            setattr(storage, self._attribute, spot.memory)
            return spot
        if memory.epoch is not self._epoch:
            memory.forget(self._epoch)
        spot.memory, spot.row = memory, memory.views.get(geometry)
        if memory.twins is not _NOTHING:
            spot.row = memory.twins.get((id(tensor), geometry), spot.row)
        return spot

    def free(self, storage: torch.UntypedStorage) -> None:
        if memory := getattr(storage, self._attribute, None):
            memory.forget(self._epoch)
            memory.is_freed = True

    def forget_all(self) -> None:
        """Ops have run unseen, so any tensor may have changed."""
        self._epoch = object()

    def forget(self, tensor: Tensor) -> None:
        self.locate(tensor).memory.forget(self._epoch)


def _elements_of(tensor: Tensor) -> Tensor:
    """The strided tensor that holds a tensor's numbers, or an empty one if none can be reached."""
    if tensor.is_mkldnn:
        return torch.empty(0, dtype=tensor.dtype, device="cpu")
    return tensor._values() if tensor.layout is torch.sparse_coo else tensor.values()


def responsible(tensor: Tensor, writes: list[Write]) -> list[Write]:
    """The writes that still show in a view. Of the bad ones, those whose NaN or Inf does."""
    size = tensor.element_size()
    if any(geometry.dtype.itemsize != size for geometry, _ in writes):
        return writes
    count = tensor.untyped_storage().nbytes() // size
    authors = torch.full((count,), len(writes), dtype=torch.int16, device=tensor.device)
    for number, (geometry, _) in enumerate(writes):
        if geometry.stop <= count * size:
            authors.as_strided(geometry.shape, geometry.strides, geometry.offset).fill_(number)
    seen = authors.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    is_bad = ~torch.isfinite(tensor if size > 1 else tensor.float())
    shown, guilty = (set(torch.unique(numbers).tolist()) for numbers in (seen, seen[is_bad]))
    return [write for i, write in enumerate(writes) if i in (guilty if write[1].is_bad else shown)]
