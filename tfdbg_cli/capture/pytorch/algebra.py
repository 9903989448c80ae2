"""Statistics that follow from an operand's, so that the result need not be read.

Half of an Adam update is scaling and shifting by plain numbers, over every weight of the model.
"""

from __future__ import annotations

import math
import re
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tfdbg_cli.capture.journal import Arguments, Stats
from tfdbg_cli.model import fingerprint

LEAST_SIZE = 1 << 16  # Elements. Fewer are as quickly read.
AFFINE = re.compile(r"aten\.(?:_foreach_)?(mul|div|add)_?")
_NUMBER_NAMES = ("other", "scalar", "scalars")
_TYPES: dict[torch.dtype, Any] = {torch.float32: np.float32, torch.float64: np.float64}
_ORDINARY = (1e-30, 1e30)  # Magnitudes at which float32 neither overflows nor loses digits.


def foresee(
    op_type: str, arguments: Arguments, operand: Stats, result: Tensor, names: tuple[str, ...]
) -> Stats | None:
    """For an op with one tensor operand, of the result's dtype. `names` are the mode's measures."""
    if operand[0] or result.dtype not in _TYPES:
        return None
    match, given = AFFINE.fullmatch(op_type), dict(arguments)
    number = next((given[name] for name in _NUMBER_NAMES if name in given), None)
    if not match or not number or given.get("alpha", 1) != 1 or "rounding_mode" in given:
        return None
    if not isinstance(number, int | float) or not _ORDINARY[0] < abs(number) < _ORDINARY[1]:
        return None
    operation = match[1]
    factor = {"mul": number, "div": 1 / number, "add": 1}[operation]
    if not names:
        return operand if abs(factor) <= 1 else None
    known = dict(zip(names, operand[4:], strict=True))
    if "min" not in known:
        magnitude = known[names[0]] * abs(factor)
        return (0, 0, 0, 0, magnitude) if operation != "add" and _is_ordinary(magnitude) else None
    apply = {"mul": np.multiply, "div": np.divide, "add": np.add}[operation]
    cast, shift = _TYPES[result.dtype], number if operation == "add" else 0
    if not _is_ordinary(max(-known["min"], known["max"]) * abs(factor) + abs(shift)):
        return None
    with np.errstate(all="ignore"):
        low, high = sorted(float(apply(cast(known[end]), cast(number))) for end in ("min", "max"))
    mean = min(max(known["mean"] * factor + shift, low), high)
    std = min(known["std"] * abs(factor), (high - low) / 2)
    projection = known["fingerprint"] * factor + shift * _total_weight(result.numel())
    return None if math.isnan(projection) else (0, 0, 0, 0, low, high, mean, std, projection)


def _is_ordinary(magnitude: float) -> bool:
    return magnitude == 0 or _ORDINARY[0] < magnitude < _ORDINARY[1]


@lru_cache(1024)
def _total_weight(size: int) -> float:
    """The fingerprint of so many ones."""
    whole, rest = divmod(size, fingerprint.WIDTH)
    rows = fingerprint.row_weights(whole + 1).astype(np.float64)
    columns = fingerprint.column_weights().astype(np.float64)
    return float(rows[:whole].sum() * columns.sum() + rows[whole] * columns[:rest].sum())
