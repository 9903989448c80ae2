"""Small tensors, measured many at a time.

For a few numbers, each call of a kernel costs more than its work. So their bytes are copied, a
glance at the exponents proves them finite, and NumPy works out the rest when the step ends.
"""

from __future__ import annotations

import math
from ctypes import c_char
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tfdbg_cli.capture.journal import Stats
from tfdbg_cli.model import fingerprint

LARGEST = 2048  # Elements.
_MOST_WAITING = 256  # Tensors. Their numbers stay in the cache.
_WEIGHTS = fingerprint.element_weights(LARGEST).astype(np.float64)


@cache
def _bytes_type(count: int) -> Any:
    return c_char * count


class Snapshots:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._blank = [0, 0, 0, 0, *[math.nan] * len(names)]
        self._waiting: list[tuple[bytes, list[Any]]] = []

    def take(self, tensor: Tensor) -> Stats | None:
        """Of a small float32 tensor in main memory. None if it may hold NaN or Inf."""
        if not tensor.is_contiguous():
            tensor = torch.clone(tensor, memory_format=torch.contiguous_format)
        if not (address := tensor.data_ptr()):
            return None
        copy: bytes = _bytes_type(tensor.nbytes).from_address(address).raw
        leading = copy[3::4]  # The sign, and all but one bit of the exponent.
        if 0x7F in leading or 0xFF in leading:
            return None
        stats = self._blank.copy()
        if self._names:
            self._waiting.append((copy, stats))
            if len(self._waiting) >= _MOST_WAITING:
                self.complete()
        return stats

    def complete(self) -> None:
        """Fill in the measures of those taken so far."""
        if not self._waiting:
            return
        copies, waiting = zip(*self._waiting, strict=True)
        self._waiting = []
        values = np.frombuffer(b"".join(copies), np.float32).astype(np.float64)
        sizes = np.array([len(copy) >> 2 for copy in copies])
        starts = sizes.cumsum() - sizes
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        mean = np.clip(np.add.reduceat(values, starts) / sizes, low, high)
        deviations = values - mean.repeat(sizes)
        std = np.sqrt(np.add.reduceat(deviations * deviations, starts) / sizes)
        weights = _WEIGHTS[np.arange(len(values)) - starts.repeat(sizes)]
        found = {
            "min": low,
            "max": high,
            "mean": mean,
            "std": std,
            "max_abs": np.maximum(-low, high),
            "norm": np.sqrt(sizes) * np.hypot(mean, std),
            "fingerprint": np.add.reduceat(values * weights, starts),
        }
        table = np.stack([found[name] for name in self._names], axis=1).tolist()
        for stats, measures in zip(waiting, table, strict=True):
            stats[4:] = measures
