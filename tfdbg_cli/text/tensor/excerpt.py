"""A tensor of which only the ends of each axis are known."""

from __future__ import annotations

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.table import EXCERPT_EDGE


def excerpt_lines(indices: list[list[int]], values: Array, width: int) -> list[str]:
    """As NumPy would print the whole tensor, with dots for what is missing."""
    has_gaps = [axis for axis, kept in enumerate(indices) if kept[-1] >= len(kept)]
    for axis in has_gaps:  # One more element makes NumPy elide the axis, and is never shown.
        values = np.insert(values, EXCERPT_EDGE, 0, axis)
    text = np.array2string(values, width, separator=", ", threshold=0, edgeitems=EXCERPT_EDGE)
    return text.splitlines()
