"""A tensor that stays in its file: slicing it is free, and reading costs what is read."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tfdbg_cli.model.dtypes import Array

Index = int | slice | EllipsisType | None
ReadElements = Callable[[int, int], Array]

BLOCK_ELEMENTS = 1 << 17  # Small enough to stay in a core's cache while it is measured.
# Reading across a gap this long is cheaper than another system call.
_CHEAP_SPAN = 1 << 13
_BUFFER_BYTES = 1 << 24


def read_in_pieces(piece: Callable[[int], Array], length: int) -> ReadElements:
    """Reads from storage that comes in numbered pieces of one length. The last two are kept."""
    kept = lru_cache(2)(piece)

    def read_elements(start: int, count: int) -> Array:
        numbers = range(start // length, (start + max(count, 1) - 1) // length + 1)
        parts = [kept(n)[max(start - n * length, 0) : start + count - n * length] for n in numbers]
        return np.concatenate(parts, dtype=parts[0].dtype)

    return read_elements


@dataclass(frozen=True)
class TensorView:
    """A strided window onto flat storage. Strides and offset count elements."""

    read_elements: ReadElements  # (start, count) -> that stretch of the storage
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def row_major(
        cls, read_elements: ReadElements, dtype: np.dtype[Any], shape: Sequence[int]
    ) -> TensorView:
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(read_elements, dtype, tuple(shape), strides)

    @classmethod
    def of(cls, value: TensorView | Array | np.generic) -> TensorView:
        if isinstance(value, TensorView):
            return value
        array = np.asarray(value)
        flat = array.reshape(-1) if array.flags.c_contiguous else array.flat  # Neither copies.
        return cls.row_major(lambda start, n: flat[start : start + n], array.dtype, array.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def transpose(self, axes: Sequence[int]) -> TensorView:
        shape = tuple(self.shape[axis] for axis in axes)
        return replace(self, shape=shape, strides=tuple(self.strides[axis] for axis in axes))

    def __getitem__(self, key: Index | tuple[Index, ...]) -> TensorView:
        """Any NumPy basic index. Raises IndexError where NumPy would."""
        shape, strides, offset, axis = [], [], self.offset, 0
        for index in self._one_per_axis(key if isinstance(key, tuple) else (key,)):
            if index is None:
                shape.append(1)
                strides.append(0)
                continue
            length, stride = self.shape[axis], self.strides[axis]
            if isinstance(index, slice):
                chosen = range(length)[index]
                shape.append(len(chosen))
                strides.append(stride * chosen.step if len(chosen) > 1 else 0)
                offset += stride * chosen.start
            elif -length <= index < length:
                offset += stride * (int(index) % length)
            else:
                raise IndexError(f"index {index} is outside axis {axis}, which has size {length}")
            axis += 1
        return replace(self, shape=tuple(shape), strides=tuple(strides), offset=offset)

    def _one_per_axis(self, key: tuple[Index, ...]) -> list[int | slice | None]:
        given = [index for index in key if index is not ...]
        if len(key) - len(given) > 1:
            raise IndexError("an index can have only one '...'")
        used = sum(index is not None for index in given)
        if used > self.ndim:
            raise IndexError(f"{used} indices for a tensor of shape {self.shape}")
        gap = key.index(...) if len(key) > len(given) else len(given)
        return [*given[:gap], *[slice(None)] * (self.ndim - used), *given[gap:]]

    def read(self) -> Array:
        """All of it, in memory. The result may share memory, so do not write to it."""
        size = self.size
        if size == 0:
            return np.empty(self.shape, self.dtype)
        if self.is_row_major():
            return self.read_elements(self.offset, size).reshape(self.shape)
        reaches = [s * (n - 1) for s, n in zip(self.strides, self.shape, strict=True)]
        span = sum(map(abs, reaches)) + 1
        if span > max(size, min(16 * size, 8 * BLOCK_ELEMENTS), _CHEAP_SPAN):
            axis = max(range(self.ndim), key=lambda axis: abs(reaches[axis]))
            lead, half = (slice(None),) * axis, self.shape[axis] // 2
            halves = (self[(*lead, slice(half))], self[(*lead, slice(half, None))])
            return np.concatenate([view.read() for view in halves], axis, dtype=self.dtype)
        behind = -sum(reach for reach in reaches if reach < 0)
        storage = self.read_elements(self.offset - behind, span)
        if self.dtype.hasobject:  # References cannot be viewed as bytes, so they are gathered.
            return storage.take(behind + np.tensordot(self.strides, np.indices(self.shape), 1))
        # as_strided cannot describe the types of ml_dtypes, so it is shown opaque bytes.
        raw = storage[behind:].view(f"V{storage.itemsize}")
        steps = [stride * raw.strides[0] for stride in self.strides]
        return as_strided(raw, self.shape, steps, writeable=False).view(self.dtype)

    def stretch(self, start: int, stop: int) -> Array:
        """The elements from `start` to `stop` in row-major order, as a flat array."""
        stop = min(stop, self.size)
        if start >= stop:
            return np.empty(0, self.dtype)
        if self.is_row_major():
            return self.read_elements(self.offset + start, stop - start)
        inner = self.size // self.shape[0]
        first, last = -(-start // inner), stop // inner  # The whole rows in between.
        if first > last:
            return self[last].stretch(start - last * inner, stop - last * inner)
        pieces = [self[first:last].read().reshape(-1)]
        if start % inner:
            pieces.insert(0, self[first - 1].stretch(start % inner, inner))
        if stop % inner:
            pieces.append(self[last].stretch(0, stop % inner))
        return np.concatenate(pieces, dtype=self.dtype)  # Left alone, it swaps foreign bytes.

    def blocks(self, elements: int = BLOCK_ELEMENTS) -> Iterator[Array]:
        """Every element in row-major order, in flat arrays of bounded size."""
        view = self.buffered()
        for start in range(0, self.size, elements):
            yield view.stretch(start, start + elements)

    def buffered(self) -> TensorView:
        """For reading through in row-major order. If it is transposed, each read visits all of
        the storage, so reads are made few and long.
        """
        steps = [abs(step) for step, n in zip(self.strides, self.shape, strict=True) if n > 1]
        if steps == sorted(steps, reverse=True):
            return self
        length = max(_BUFFER_BYTES // self.dtype.itemsize, 1)
        read = read_in_pieces(lambda n: self.stretch(n * length, (n + 1) * length), length)
        return self.row_major(read, self.dtype, self.shape)

    def in_storage_order(self) -> TensorView:
        """The same elements with the axes ordered for the fastest reading."""
        return self.transpose(sorted(range(self.ndim), key=lambda a: -abs(self.strides[a])))

    def is_row_major(self) -> bool:
        expected = 1
        for length, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if length > 1 and stride != expected:
                return False
            expected *= length
        return True
