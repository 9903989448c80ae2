"""Small tensors, measured many at a time.

For a few numbers, each call of a kernel costs more than its work. So their bytes are copied, a
glance at the exponents proves them finite, and NumPy works out the rest when the step ends.
"""

from __future__ import annotations

import math
from ctypes import c_char
from functools import cache, lru_cache
from typing import Any

import numpy as np

from tfdbg_cli.capture.journal import Stats
from tfdbg_cli.capture.pytorch.memory import Spot
from tfdbg_cli.model import fingerprint
from tfdbg_cli.model.dtypes import Array

LARGEST = 2048  # Elements.
_MOST_WAITING = 256  # Tensors. Their numbers stay in the cache.
_WEIGHTS = fingerprint.element_weights(LARGEST).astype(np.float64)


@cache
def _bytes_type(size: int) -> Any:
    return c_char * (size * 4)


class Snapshots:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._blank = [0, 0, 0, 0, *[math.nan] * len(names)]
        self._copies: list[bytes] = []
        self._waiting: list[list[Any]] = []  # The statistics of each.

    def take(self, spot: Spot) -> Stats | None:
        """Of a small float32 tensor in main memory. None if it may hold NaN or Inf."""
        geometry = spot.geometry
        tensor = spot.tensor if geometry.is_dense else spot.tensor.contiguous()
        if not (address := tensor.data_ptr()):
            return None
        copy: bytes = _bytes_type(geometry.size).from_address(address).raw
        leading = copy[3::4]  # The sign, and all but one bit of the exponent.
        if 0x7F in leading or 0xFF in leading:
            return None
        if not self._names:
            return self._blank
        if geometry.is_dense and not geometry.is_row_major:
            strides = [stride * 4 for stride in geometry.strides]
            copy = np.ndarray(geometry.shape, np.float32, copy, 0, strides).tobytes()
        stats = self._blank.copy()
        self._copies.append(copy)
        self._waiting.append(stats)
        if len(self._waiting) >= _MOST_WAITING:
            self.complete()
        return stats

    def complete(self) -> None:
        """Fill in the measures of those taken so far."""
        copies, waiting, self._copies, self._waiting = self._copies, self._waiting, [], []
        if not waiting:
            return
        values = np.frombuffer(b"".join(copies), np.float32).astype(np.float64)
        sizes, starts, weights = _layout(tuple(map(len, copies)))
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        mean = np.minimum(np.maximum(np.add.reduceat(values, starts) / sizes, low), high)
        deviations = values - mean.repeat(sizes)
        std = np.sqrt(np.add.reduceat(np.square(deviations, out=deviations), starts) / sizes)
        found = {
            "min": low,
            "max": high,
            "mean": mean,
            "std": std,
            "max_abs": np.maximum(-low, high),
            "norm": np.sqrt(sizes) * np.hypot(mean, std),
            "fingerprint": np.add.reduceat(np.multiply(values, weights, out=values), starts),
        }
        table = np.array([found[name] for name in self._names]).T.tolist()
        for stats, measures in zip(waiting, table, strict=True):
            stats[4:] = measures


@lru_cache(8)  # Each step repeats the last.
def _layout(byte_counts: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The sizes and starts of tensors that lie end to end, and the weight of each element."""
    sizes = np.array(byte_counts) // 4
    starts = sizes.cumsum() - sizes
    return sizes, starts, _WEIGHTS[np.arange(sizes.sum()) - starts.repeat(sizes)]
