"""Which rows wrote the memory that a tensor looks at.

The account hangs on the storage itself. So it dies with it, and memory that the allocator hands
out again starts with a clean one. Tensors are not marked: their attributes go into checkpoints,
and a weak reference to one makes `torch.utils.swap_tensors` fail.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from tfdbg_cli.capture.journal import Row

Geometry = tuple[int, tuple[int, ...], tuple[int, ...], torch.dtype]  # Offset, shape, strides.

MOST_WRITES = 256
_MOST_VIEWS = 1024
_ATTRIBUTE = "_tfdbg_memory"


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
    __slots__ = ("epoch", "is_outside", "origin", "twins", "variables", "views", "writes")

    def __init__(self, epoch: object) -> None:
        self.variables: dict[Geometry, Variable] = {}
        self.origin: Any = None  # The place where the program made it from its own data.
        self.forget(epoch)

    def forget(self, epoch: object) -> None:
        self.epoch = epoch
        self.is_outside = True  # Some of it may hold what no recorded op wrote.
        self.writes: list[Write] = []  # Oldest first.
        self.views: dict[Geometry, Row] = {}  # Rows that describe it as it is now.
        self.twins: dict[tuple[int, Geometry], Row] = {}  # By tensor, where geometries coincide.

    def row_of(self, tensor: Tensor, geometry: Geometry) -> Row | None:
        twin = self.twins.get((id(tensor), geometry)) if self.twins else None
        return twin or self.views.get(geometry)

    def add_view(self, tensor: Tensor, geometry: Geometry, row: Row) -> None:
        if len(self.views) + len(self.twins) > _MOST_VIEWS:
            self.views, self.twins = {}, {}
        if self.views.setdefault(geometry, row) is not row:
            self.twins[id(tensor), geometry] = row

    def rename(self, geometry: Geometry, row: Row) -> None:
        """From now on, this row stands for these elements."""
        self.views, self.twins = {**self.views, geometry: row}, {}
        self.writes = [w._replace(row=row) if w.geometry == geometry else w for w in self.writes]

    def fill(self, geometry: Geometry, row: Row, size: int) -> None:
        """Note a write to all `size` bytes."""
        self.is_outside = False
        self.writes = [Write(geometry, 0, size, row)]
        self.views, self.twins = {geometry: row}, {}

    def write(self, geometry: Geometry, row: Row) -> None:
        """Note a write to some of it."""
        start, stop = span_of(geometry)
        self.writes = [write for write in self.writes if write.geometry != geometry]
        self.writes.append(Write(geometry, start, stop, row))
        self.views, self.twins = {write.geometry: write.row for write in self.writes[-1:]}, {}

    def writes_under(self, geometry: Geometry) -> tuple[list[Write], bool]:
        """The writes that may show in a view, oldest first, and whether they surely cover it."""
        start, stop = span_of(geometry)
        found = []
        for write in reversed(self.writes):
            if write.start < stop and start < write.stop:
                found.append(write)
                is_around = write.start <= start and stop <= write.stop
                if write.geometry == geometry or (is_around and is_dense(write.geometry)):
                    return found[::-1], True
        return found[::-1], not self.is_outside

    def variable_at(self, geometry: Geometry) -> Variable | None:
        """The variable that these elements are, or lie in."""
        if not self.variables or geometry in self.variables:
            return self.variables.get(geometry)
        start, stop = span_of(geometry)
        for other, variable in self.variables.items():
            other_start, other_stop = span_of(other)
            if other_start < stop and start < other_stop:
                return variable
        return None


class Memories:
    def __init__(self) -> None:
        self._epoch = object()
        self._owner = object()

    def of(self, tensor: Tensor) -> Memory:
        storage: Any = tensor.untyped_storage()
        owner, memory = getattr(storage, _ATTRIBUTE, (None, None))
        if memory is None or owner is not self._owner:
            memory = Memory(self._epoch)
            setattr(storage, _ATTRIBUTE, (self._owner, memory))
        elif memory.epoch is not self._epoch:
            memory.forget(self._epoch)
        return memory

    def forget_all(self) -> None:
        """Ops have run unseen, so any tensor may have changed."""
        self._epoch = object()

    def forget(self, tensor: Tensor) -> None:
        self.of(tensor).forget(self._epoch)


def elements_of(tensor: Tensor) -> Tensor:
    """The strided tensor that holds a tensor's numbers, or an empty one if none can be reached."""
    if tensor.is_nested:
        return tensor.values()
    layout = tensor.layout
    if layout is torch.strided:
        return tensor
    if layout is torch.sparse_coo:
        return tensor._values()
    return torch.empty(0, device="cpu") if tensor.is_mkldnn else tensor.values()


def geometry_of(tensor: Tensor) -> Geometry:
    return (tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype)  # type: ignore[return-value]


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
    if any(write.geometry[3].itemsize != tensor.element_size() for write in writes):
        return writes
    count = tensor.untyped_storage().nbytes() // tensor.element_size()
    authors = torch.full((count,), len(writes), dtype=torch.int16, device=tensor.device)
    for number, (geometry, *_) in enumerate(writes):
        if span_of(geometry)[1] <= count * tensor.element_size():
            authors.as_strided(geometry[1], geometry[2], geometry[0]).fill_(number)
    seen = authors.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    is_bad = ~torch.isfinite(tensor if tensor.element_size() > 1 else tensor.float())
    shown, guilty = (set(torch.unique(numbers).tolist()) for numbers in (seen, seen[is_bad]))
    return [w for i, w in enumerate(writes) if i in (guilty if w.row.is_bad else shown)]
