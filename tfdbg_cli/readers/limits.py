"""Shapes are checked against these before anything is allocated for them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tfdbg_cli.model.errors import DamageError

MOST_AXES = 64  # NumPy's own limit.
MOST_ELEMENTS = 1 << 56


def checked_size(shape: Sequence[int]) -> int:
    if len(shape) > MOST_AXES:
        raise DamageError(f"a tensor claims {len(shape)} axes, and the limit is {MOST_AXES}")
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > MOST_ELEMENTS:
        raise DamageError(f"a tensor claims the impossible shape {tuple(shape)}")
    return math.prod(shape)
