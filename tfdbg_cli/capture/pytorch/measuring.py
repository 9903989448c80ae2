"""Statistics of tensors, computed where the tensors are.

A probe is a few reductions, which settle the common case: finite numbers of ordinary size. A
survey is exact for any numbers, and several times slower. Both leave their results in tensors,
so that an accelerator need not be waited for.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.linalg import vector_norm

from tfdbg_cli.capture.journal import Stats
from tfdbg_cli.model import fingerprint
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.table import UNKNOWN
from tfdbg_cli.store.recording import MEASURES

Numbers = Sequence[float]

HOST = "cpu"  # To read a number on any other device means waiting for it.

_BLOCK = 1 << 20  # Elements. It stays in the cache between passes.
_DEVICE_BLOCK = 1 << 24  # A pass over it takes an accelerator longer than launching one does.
_SHORT = 1 << 14  # Up to here, one weight per element is the quickest way to a fingerprint.
_REDUCIBLE = frozenset({torch.float64, torch.float32, torch.float16, torch.bfloat16})
_WIDE = frozenset({torch.float64, torch.float32})
_SMALLEST = 1e-15  # The squares of less than this lose their digits in float32.
_LEAST_SPREAD = 0.1  # A variance below this share of the mean square would too.
_INF = math.inf


def can_be_bad(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def wait_for(device: torch.device) -> None:
    """On every stream. Apple's device has only one, which reading waits for."""
    if device.type not in ("cpu", "mps"):
        torch.get_device_module(device).synchronize(device)


class Meter:
    def __init__(self, mode: str) -> None:
        self.names = MEASURES[mode]
        self._blank = (math.nan,) * len(self.names)
        self.has_fingerprint = "fingerprint" in self.names
        self._waiting: list[tuple[list[Any], list[Tensor], Callable[[Numbers], Stats]]] = []

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def measure(self, tensor: Tensor) -> Stats:
        size = tensor.numel()
        if not size or not (self.names or can_be_bad(tensor.dtype)):
            return (0, 0, 0, 0, *self._blank)
        if size == 1 and self.has_fingerprint and not tensor.dtype.is_complex:
            value = float(tensor.item())
            if math.isfinite(value):
                return (0, 0, 0, 0, value, value, value, 0.0, value * _FIRST_WEIGHT)
        numbers = [result.item() for result in self._probe(tensor)]
        stats = self._read_probe(numbers, size, tensor)
        if stats:
            return stats
        return self._read_survey([r.item() for r in self._survey(tensor)], _block_starts(tensor))

    def measure_later(self, tensor: Tensor, *, exactly: bool) -> Stats:
        """Statistics that stay unknown until `fetch`. Unless `exactly`, NaN may go uncounted."""
        size = tensor.numel()
        if not size or not (self.names or can_be_bad(tensor.dtype)):
            return self.measure(tensor)
        stats: list[Any] = [UNKNOWN] * 4 + list(self._blank)
        if exactly:
            results, starts = self._survey(tensor), _block_starts(tensor)
            self._waiting.append((stats, results, lambda found: self._read_survey(found, starts)))
        else:
            results = self._probe(tensor, needs_extremes=True)
            self._waiting.append((stats, results, lambda found: self._read_late(found, size)))
        return stats

    def fetch(self) -> None:
        """Bring in all that waits, in one transfer for each device and dtype."""
        waiting, self._waiting = self._waiting, []
        groups: dict[tuple[Any, Any], list[Tensor]] = {}
        for _, results, _ in waiting:
            for result in results:
                groups.setdefault((result.device, result.dtype), []).append(result)
        for device in {device for device, _ in groups}:
            wait_for(device)
        found = {key: iter(torch.stack(results).tolist()) for key, results in groups.items()}
        for stats, results, read in waiting:
            stats[:] = read([next(found[result.device, result.dtype]) for result in results])

    def rearranged(self, stats: Stats, view: Tensor) -> Stats:
        """Those of finite elements in another order. Only a short view is read again."""
        is_cheap = view.numel() <= _SHORT and view.device.type == HOST
        return (*stats[:-1], _project(_blocks(view)[0][1], 0).item() if is_cheap else math.nan)

    def _probe(self, tensor: Tensor, *, needs_extremes: bool = False) -> list[Tensor]:
        names = self.names
        if not names and not needs_extremes and tensor.dtype in _WIDE:
            return [tensor.sum()]
        if not names or names == ("max_abs",):
            if tensor.dtype in _REDUCIBLE and tensor.is_contiguous():
                return list(torch.aminmax(tensor))
            return [end for _, block in _blocks(tensor) for end in torch.aminmax(block)]
        results: list[Tensor] = []
        for start, block in _blocks(tensor):
            results += (*torch.aminmax(block), _norm(block))
            if self.has_fingerprint:
                results += (block.sum(), _project(block, start))
        return results

    def _read_probe(self, found: Numbers, size: int, tensor: Tensor | None = None) -> Stats | None:
        """None if the probe cannot tell."""
        names = self.names
        if not math.isfinite(sum(found)):
            return None
        if not names:
            return (0, 0, 0, 0)
        if names == ("max_abs",):
            return (0, 0, 0, 0, float(max(map(abs, found))))
        each = 5 if self.has_fingerprint else 3
        low, high, norm = min(found[::each]), max(found[1::each]), math.hypot(*found[2::each])
        if 0 < max(-low, high) < _SMALLEST:
            return None
        if not self.has_fingerprint:
            return (0, 0, 0, 0, norm)
        mean = min(max(sum(found[3::each]) / size, low), high)
        variance = 0.0 if low == high else norm * norm / size - mean * mean
        if low != high and variance < _LEAST_SPREAD * mean * mean:
            variance = math.nan if tensor is None else _variance_around(tensor, mean)
        return (0, 0, 0, 0, low, high, mean, math.sqrt(variance), sum(found[4::each]))

    def _read_late(self, found: Numbers, size: int) -> Stats:
        """The tensor may be gone, so its extremes must say all that they can."""
        if stats := self._read_probe(found, size):
            return stats
        each = 5 if self.has_fingerprint else 3 if self.names == ("norm",) else 2
        ends = [*found[::each], *found[1::each]]
        if any(map(math.isnan, ends)):
            return (1, UNKNOWN, UNKNOWN, UNKNOWN, *self._blank)
        counts = [UNKNOWN if end in ends else 0 for end in (-_INF, _INF)]
        known = {} if any(counts) else {"min": min(ends), "max": max(ends)}
        return (int(any(counts)), 0, *counts, *(known.get(name, math.nan) for name in self.names))

    def _survey(self, tensor: Tensor) -> list[Tensor]:
        results: list[Tensor] = []
        for start, block in _blocks(tensor):
            results += (block.isnan().sum(), block.isneginf().sum(), block.isposinf().sum())
            if self.names:
                low = block.nan_to_num(_INF, _INF, _INF).min()
                high = block.nan_to_num(-_INF, -_INF, -_INF).max()
                scale = _power_of_two_near(torch.maximum(-low, high))
                clean, is_finite = block.nan_to_num(0, 0, 0).div_(scale), block.isfinite()
                mean = clean.sum() / is_finite.sum()
                projection = _project(clean, start)
                deviations = clean.sub_(mean).mul_(is_finite)
                results += (low, high, scale, mean, _norm(deviations) ** 2, projection)
        return results

    def _read_survey(self, found: Numbers, starts: range) -> Stats:
        each = 9 if self.names else 3
        counts = [int(sum(found[i::each])) for i in range(3)]
        blocks = [
            (finite, *found[at + 3 : at + each])
            for start, at in zip(starts, range(0, len(found), each), strict=True)
            if (finite := min(starts.step, starts.stop - start) - sum(found[at : at + 3]))
        ]
        measures = _pooled(blocks) if blocks and self.names else {"fingerprint": 0.0}
        return (int(any(counts)), *counts, *(measures.get(name, math.nan) for name in self.names))


def _pooled(blocks: Sequence[Numbers]) -> dict[str, float]:
    """The measures of surveyed blocks together, worked out at a scale where nothing overflows."""
    counts, lows, highs, scales, means, squares, projections = zip(*blocks, strict=True)
    low, high, total, unit = min(lows), max(highs), sum(counts), max(scales)
    mean = sum(n * m * (s / unit) for n, m, s in zip(counts, means, scales, strict=True)) / total
    spread = sum(
        q * (s / unit) ** 2 + n * (m * (s / unit) - mean) ** 2
        for n, m, s, q in zip(counts, means, scales, squares, strict=True)
    )
    std = 0.0 if low == high else math.sqrt(spread / total)
    return {
        "min": low,
        "max": high,
        "max_abs": max(-low, high),
        "mean": min(max(mean * unit, low), high),
        "std": std * unit,
        "norm": math.sqrt(total) * math.hypot(mean, std) * unit,
        "fingerprint": sum(p * s for p, s in zip(projections, scales, strict=True)),
    }


def _power_of_two_near(magnitude: Tensor) -> Tensor:
    """Dividing by it loses no digits. It errs towards 1, and so stays within the dtype's range."""
    exponent = magnitude.clamp(min=torch.finfo(magnitude.dtype).tiny).log2()
    return (exponent * 0.99).trunc().exp2()


def _variance_around(tensor: Tensor, mean: float) -> float:
    total = squares = 0.0
    for _, block in _blocks(tensor):
        deviations = block - mean
        total += deviations.sum().item()
        squares += _norm(deviations).item() ** 2
    return max(squares / tensor.numel() - (total / tensor.numel()) ** 2, 0.0)


def _block_starts(tensor: Tensor) -> range:
    return range(0, tensor.numel(), _BLOCK if tensor.is_cpu else _DEVICE_BLOCK)


def _blocks(tensor: Tensor) -> Sequence[tuple[int, Tensor]]:
    """Stretches of the elements in row-major order, as float32 or float64, with their starts."""
    flat = tensor.reshape(-1).contiguous()
    if len(_block_starts(flat)) <= 1:
        return ((0, flat if flat.dtype in _WIDE else _as_real(flat)),)
    return _Blocks(flat)


class _Blocks(Sequence[tuple[int, Tensor]]):
    """Each is converted only when its turn comes, so that no whole copy is ever made."""

    def __init__(self, flat: Tensor) -> None:
        self._starts = _block_starts(flat)
        self._pieces: Sequence[Tensor] = torch.split(flat, self._starts.step)

    def __len__(self) -> int:
        return len(self._pieces)

    def __getitem__(self, number: Any) -> Any:
        return self._starts[number], _as_real(self._pieces[number])


def _as_real(flat: Tensor) -> Tensor:
    """The numbers that `model.statistics` measures."""
    if flat.dtype in _WIDE:
        return flat
    if not flat.dtype.is_complex:
        is_long = flat.element_size() >= 4 and not flat.is_mps  # Which has no float64.
        return flat.double() if is_long else flat.float()
    parts = _as_real(torch.view_as_real(flat._conj() if flat.is_conj() else flat))
    magnitude = torch.hypot(parts[:, 0], parts[:, 1]).clamp(max=torch.finfo(parts.dtype).max)
    for is_special, value in (
        (torch.isinf, _INF),
        (torch.isneginf, -_INF),
        (torch.isnan, math.nan),
    ):
        magnitude.masked_fill_(is_special(parts).any(1), value)
    return magnitude


def _norm(block: Tensor) -> Tensor:
    """Row by row, which keeps more digits, and uses more threads.

    BLAS would be six times slower on weights that are mapped from a file, and so are unaligned.
    """
    rows, rest = divmod(block.numel(), fingerprint.WIDTH)
    if block.numel() > _SHORT:
        whole = block[:-rest] if rest else block
        norms = vector_norm(whole.view(rows, -1), dim=1)
        block = torch.cat([norms, block[-rest:]]) if rest else norms
    norm: Tensor = vector_norm(block)
    return norm


def _project(block: Tensor, start: int) -> Tensor:
    """A block's share of the fingerprint."""
    size, width, device, dtype = block.numel(), fingerprint.WIDTH, block.device, block.dtype
    if size <= _SHORT:
        return torch.dot(block, _element_weights(start, size, device, dtype))
    rows, rest = divmod(size, width)
    whole = block[: size - rest] if rest else block
    sums = _row_weights(start // width, rows, device, dtype) @ whole.view(rows, width)
    total = torch.dot(sums, _column_weights(device, dtype))
    return total + _project(block[size - rest :], start + size - rest) if rest else total


@lru_cache(256)
def _element_weights(start: int, count: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    return _placed(fingerprint.element_weights(count, start), device, dtype)


@lru_cache(4096)
def _row_weights(first: int, count: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    return _placed(fingerprint.row_weights(first + count)[first:], device, dtype)


@lru_cache
def _column_weights(device: torch.device, dtype: torch.dtype) -> Tensor:
    return _placed(fingerprint.column_weights(), device, dtype)


def _placed(weights: Array, device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.tensor(weights, dtype=dtype, device=device)


def bytes_of(tensor: Tensor) -> Array:
    """A copy, row-major. Never the tensor's own `numpy()`, which would forbid resizing it."""
    flat = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    flat.copy_(tensor._conj() if tensor.is_conj() else tensor)
    if tensor.is_conj():
        flat.conj_physical_()
    return flat.reshape(-1).view(torch.uint8).numpy()


_FIRST_WEIGHT = float(fingerprint.element_weights(1)[0])
