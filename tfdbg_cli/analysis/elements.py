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


def find(view: TensorView, wanted: Callable[[Array], Array], start: int = 0) -> Iterator[Position]:
    """The index of each wanted element, in row-major order from the flat position `start`."""
    for begin in range(start, view.size, BLOCK_ELEMENTS):
        for hit in np.flatnonzero(wanted(view.stretch(begin, begin + BLOCK_ELEMENTS))):
            yield tuple(map(int, np.unravel_index(begin + hit, view.shape)))
