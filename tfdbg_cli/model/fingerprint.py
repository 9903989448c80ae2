"""One number that depends on where each element is: a fixed random projection of a tensor.

It is the sum of each element times its weight, in row-major order whatever the strides. NaN and
Inf count as 0, and the elements of other dtypes as the numbers that `statistics` measures. The
weights have a root mean square of 1, so the fingerprints of two tensors differ by about the norm
of the tensors' difference. That exposes a transposition, which no statistic does.

With the elements laid out in rows of WIDTH, a weight is that of its row times that of its column.
So a recorder needs one pass, in float32 or wider, in whichever framework holds the tensor:

    flat @ element_weights(size)                                          # a small tensor
    row_weights(rows) @ flat.reshape(rows, WIDTH) @ column_weights()      # whole rows
    flat[rows * WIDTH :] @ column_weights()[:rest] * row_weights(rows + 1)[-1]   # plus the rest

Recordings hold fingerprints, so the weights must never change.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.statistics import as_real

WIDTH = 1024


def column_weights() -> Array:
    return _weights(0, WIDTH)


def row_weights(count: int) -> Array:
    """Those of the first rows. A longer list starts with every shorter one."""
    return _weights(WIDTH, count)


def element_weights(count: int, start: int = 0) -> Array:
    """Those of `count` elements in a row-major stretch."""
    first, skipped = divmod(start, WIDTH)
    rows = _weights(WIDTH + first, -(-(skipped + count) // WIDTH))
    return np.outer(rows, column_weights()).reshape(-1)[skipped : skipped + count]


def fingerprint(blocks: Iterable[Array]) -> float:
    """Of a tensor's elements in row-major order, cut anywhere into flat blocks."""
    total, start = 0.0, 0
    with np.errstate(all="ignore"):
        for block in blocks:
            values = np.nan_to_num(as_real(block).astype(np.float64), posinf=0, neginf=0)
            total += float(values @ element_weights(len(values), start))
            start += len(values)
    return total


def _weights(start: int, count: int) -> Array:
    """Of either sign and never near 0, so that each element counts.

    They come from the SplitMix64 hash of their position, since NumPy's generators may change.
    """
    bits = np.arange(start + 1, start + count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    uniform = (bits >> np.uint64(40)) / 2.0**23 - 1
    return np.asarray((uniform + np.copysign(0.5, uniform)) * (12 / 13) ** 0.5, np.float32)
