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
from torch import Tensor, strided

from tfdbg_cli.capture.catalog import Op
from tfdbg_cli.capture.journal import Row

Geometry = tuple[int, torch.Size, tuple[int, ...], torch.dtype]  # Offset, shape, strides.

MOST_WRITES = 256
_MOST_VIEWS = 1024
_NOTHING: Mapping[Any, Any] = MappingProxyType({})
_recordings = itertools.count()


class Variable(NamedTuple):
    name: str
    type: str  # "Parameter" or "Buffer"
    module: str | None
    subject: str  # Its own name or, for an optimizer's state, that of its parameter.


class Write(NamedTuple):
    geometry: Geometry
    start: int  # In bytes.
    stop: int
    row: Row


class Memory:
    """Most are written once, whole, and never named. The defaults keep that case cheap."""

    variables: Mapping[Geometry, Variable] = _NOTHING
    is_freed = False  # Shrunk to nothing and not written since, so whatever it holds is garbage.
    origin: Op | None = None  # The op that made it, if that left no row.
    whole: tuple[Geometry, Row] | None = None  # The last write to all of it.
    parts: Sequence[Write] = ()  # Those since, oldest first.
    twins: Mapping[tuple[int, Geometry], Row] = _NOTHING  # Views by tensor, if geometries coincide.

    def __init__(self, epoch: object) -> None:
        self.epoch = epoch
        self.views: dict[Geometry, Row] = {}  # Rows that describe it as it is now.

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
        geometry, elements, self.is_freed = spot.geometry, spot.elements, False
        is_large_enough = elements.nbytes >= spot.storage.nbytes()
        if is_large_enough and (elements.is_contiguous() or is_dense(geometry)):
            self.whole, self.parts = (geometry, row), ()
        else:
            kept = [write for write in self.parts if write.geometry != geometry]
            self.parts = [*kept, Write(geometry, *span_of(geometry), row)]
        self.views, self.twins = {geometry: row}, _NOTHING

    def writes_under(self, geometry: Geometry) -> tuple[list[Write], bool]:
        """The writes that may show in a view, oldest first, and whether they surely cover it."""
        start, stop = span_of(geometry)
        found = []
        for write in reversed(self.parts):
            if write.start < stop and start < write.stop:
                found.append(write)
                is_around = write.start <= start and stop <= write.stop
                if write.geometry == geometry or (is_around and is_dense(write.geometry)):
                    return found[::-1], True
        if self.whole:
            found.append(Write(self.whole[0], *span_of(self.whole[0]), self.whole[1]))
        return found[::-1], bool(self.whole)

    def variable_at(self, geometry: Geometry) -> Variable | None:
        """The variable that these elements are, or lie in."""
        if exact := self.variables.get(geometry):
            return exact
        start, stop = span_of(geometry)
        for other, variable in self.variables.items():
            other_start, other_stop = span_of(other)
            if other_start < stop and start < other_stop:
                return variable
        return None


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
        is_strided = tensor.layout is strided and not tensor.is_nested
        spot.tensor = tensor
        spot.elements = elements = tensor if is_strided else _elements_of(tensor)
        spot.storage = storage = elements.untyped_storage()
        memory = getattr(storage, self._attribute, None)
        if memory is None:
            memory = Memory(self._epoch)
            setattr(storage, self._attribute, memory)
        elif memory.epoch is not self._epoch:
            memory.forget(self._epoch)
        geometry: Any = (elements.storage_offset(), elements.shape, elements.stride(), tensor.dtype)
        spot.memory, spot.geometry = memory, geometry
        twin = memory.twins.get((id(tensor), geometry)) if memory.twins else None
        spot.row = twin or (memory.views.get(geometry) if memory.views else None)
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
        return torch.empty(0, device="cpu")
    return tensor._values() if tensor.layout is torch.sparse_coo else tensor.values()


def span_of(geometry: Geometry) -> tuple[int, int]:
    offset, shape, strides, dtype = geometry
    if 0 in shape:
        return 0, 0
    last = offset + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    return offset * dtype.itemsize, (last + 1) * dtype.itemsize


def is_dense(geometry: Geometry) -> bool:
    """Whether its elements fill its span, each once."""
    expected = 1
    for stride, length in sorted(zip(geometry[2], geometry[1], strict=True)):
        if length > 1 and stride != expected:
            return False
        expected *= length
    return True


def responsible(tensor: Tensor, writes: list[Write]) -> list[Write]:
    """The writes that still show in a view. Of the bad ones, those whose NaN or Inf does."""
    size = tensor.element_size()
    if any(write.geometry[3].itemsize != size for write in writes):
        return writes
    count = tensor.untyped_storage().nbytes() // size
    authors = torch.full((count,), len(writes), dtype=torch.int16, device=tensor.device)
    for number, ((offset, shape, strides, _), _, stop, _) in enumerate(writes):
        if stop <= count * size:
            authors.as_strided(shape, strides, offset).fill_(number)
    seen = authors.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    is_bad = ~torch.isfinite(tensor if size > 1 else tensor.float())
    shown, guilty = (set(torch.unique(numbers).tolist()) for numbers in (seen, seen[is_bad]))
    return [w for i, w in enumerate(writes) if i in (guilty if w.row.is_bad else shown)]
