"""Finding elements in a tensor of any size."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from tfdbg_cli.model.dtypes import Array, kind_of, widen
from tfdbg_cli.model.view import BLOCK_ELEMENTS, TensorView

Position = tuple[int, ...]


def is_not_finite(values: Array) -> Array:
    if kind_of(values.dtype) not in "fc":
        return np.zeros(values.shape, bool)
    with np.errstate(invalid="ignore"):
        return np.asarray(~np.isfinite(widen(values)))


def position_in(shape: tuple[int, ...], flat: int) -> Position:
    return tuple(map(int, np.unravel_index(flat, shape)))


def find(view: TensorView, wanted: Callable[[Array], Array]) -> Iterator[Position]:
    """The index of each wanted element, in row-major order."""
    for begin in range(0, view.size, BLOCK_ELEMENTS):
        for hit in np.flatnonzero(wanted(view.stretch(begin, begin + BLOCK_ELEMENTS))):
            yield position_in(view.shape, begin + int(hit))
