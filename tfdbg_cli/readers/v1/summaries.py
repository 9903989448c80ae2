"""What the debug ops DebugNanCount and DebugNumericSummary store in place of a value."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.dtypes import Array, is_float
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.statistics import SIGN_COUNTS
from tfdbg_cli.model.table import Stored
from tfdbg_cli.readers.limits import checked_size
from tfdbg_cli.readers.tensorflow.tensors import dtype_name

WATCH_VALUES = 'Watch it with debug_ops=["DebugIdentity"] to keep its value.'
_COUNTS = ("size", "nan", "neg_inf", "negative", "zero", "positive", "pos_inf")
_FIXED_SLOTS = 14  # Then the dimensions.

Record = dict[str, Any]


def nan_count(vector: Array, builder: PartBuilder) -> Record:
    if vector.shape != (1,) or vector.dtype != np.int64 or vector[0] < 0:
        raise DamageError("the file holds no NaN count")
    reason = f"DebugNanCount counts NaN only, and does not see Inf. {WATCH_VALUES}"
    return {"stored": Stored.SUMMARY, "nan": int(vector[0]), "reason": builder.reasons[reason]}


def numeric_summary(
    vector: Array, builder: PartBuilder, settings: Callable[[], dict[str, str]]
) -> Record:
    if vector.ndim != 1 or len(vector) < _FIXED_SLOTS or vector.dtype != np.float64:
        raise DamageError("the file holds no numeric summary")
    slots = vector.tolist()
    if not all(0 <= slot < 2**62 for slot in slots[:8] + slots[12:]):
        raise DamageError("the numeric summary holds impossible counts")
    shape, dtype = tuple(map(int, slots[_FIXED_SLOTS:])), dtype_name(int(slots[12]))
    record: Record = {"dtype": builder.dtypes[dtype], "shape": builder.shapes[shape]}
    record |= {"ndim": len(shape), "size": checked_size(shape)}
    if not slots[0]:
        return {**record, "stored": Stored.UNINITIALIZED}
    reason = f"DebugNumericSummary keeps statistics only. {WATCH_VALUES}"
    record |= dict(zip(_COUNTS, map(int, slots[1:8]), strict=True))
    low, high, mean, variance = slots[8:12]
    if low <= high:  # With no finite element, they are +inf and -inf.
        record |= {"min": low, "max": high, "mean": mean, "std": math.sqrt(abs(variance))}
        if record["neg_inf"] or record["pos_inf"]:
            reason = _discount_bounds(record, settings(), is_float(dtype or "")) + reason
    return {**record, "stored": Stored.SUMMARY, "reason": builder.reasons[reason]}


def _discount_bounds(record: Record, settings: dict[str, str], may_be_infinite: bool) -> str:
    """With bounds, finite elements count as infinite. Keep only the counts that are certain."""
    lower, upper = (_float32(settings.get(f"{side}_bound", "nan")) for side in ("lower", "upper"))
    explanation = ""
    for count, is_passed, side in (
        ("neg_inf", record["min"] <= lower, f"at or below the lower bound {lower:g}"),
        ("pos_inf", record["max"] >= upper, f"at or above the upper bound {upper:g}"),
    ):
        if is_passed:
            explanation += f"{record[count]} element(s) are {side}, finite or not. "
            # The finite extreme is one of them; of any others, nothing is known.
            record[count] = None if record[count] > 1 and may_be_infinite else 0
            record |= dict.fromkeys(SIGN_COUNTS)
    return explanation


def _float32(text: str) -> float:
    """A bound exactly as the op held it. An element may lie between that and its decimal form."""
    try:
        return float(np.float32(text))
    except ValueError:
        raise DamageError(f"its debug op has the impossible bound {text!r}") from None
