"""Where the elements of a tensor lie in its storage."""

from __future__ import annotations

from functools import lru_cache
from weakref import WeakValueDictionary

import torch

from tfdbg_cli.capture.journal import Kind


class Geometry:
    """Equal ones are one object, so that all of this is worked out once. Use `geometry_of`."""

    def __init__(
        self, offset: int, shape: torch.Size, strides: tuple[int, ...], dtype: torch.dtype
    ) -> None:
        self.offset, self.shape, self.strides, self.dtype = offset, tuple(shape), strides, dtype
        self.size = shape.numel()
        axes = [(stride, n) for stride, n in zip(strides, shape, strict=True) if n > 1]
        reach = 1 + sum(stride * (length - 1) for stride, length in axes) if self.size else 0
        self.start, self.stop = offset * dtype.itemsize, (offset + reach) * dtype.itemsize
        self.is_row_major = _is_packed(axes[::-1])
        self.is_dense = _is_packed(sorted(axes))  # Its elements fill its span, each once.
        self.kind_on_cpu: Kind = (dtype_name(dtype), self.shape, "cpu")

    def overlaps(self, other: Geometry) -> bool:
        return max(self.start, other.start) < min(self.stop, other.stop)

    def covers(self, other: Geometry) -> bool:
        """False may also mean that it is hard to tell."""
        is_around = self.start <= other.start and other.stop <= self.stop
        return self is other or (self.is_dense and is_around)


_in_use = WeakValueDictionary[tuple[object, ...], Geometry]()


@lru_cache(1024)
def geometry_of(
    offset: int, shape: torch.Size, strides: tuple[int, ...], dtype: torch.dtype
) -> Geometry:
    key = (offset, shape, strides, dtype)
    return _in_use.get(key) or _in_use.setdefault(key, Geometry(*key))


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _is_packed(axes: list[tuple[int, int]]) -> bool:
    """Whether each of these strides is the product of the lengths before it."""
    expected = 1
    for stride, length in axes:
        if stride != expected:
            return False
        expected *= length
    return True
