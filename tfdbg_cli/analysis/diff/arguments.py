"""Compares the arguments of two ops that are not tensors, such as `eps` and `dim`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from tfdbg_cli.analysis.diff.gaps import lowest_of

ARGUMENT_RTOL = 1e-6  # A float may have been recorded as float32 in one run.

# These say how a result is stored or computed, and not what it is.
_INCIDENTAL = frozenset({
    "dtype", "device", "layout", "memory_format", "pin_memory", "non_blocking", "half_to_float",
    "input_dtype", "out_dtype", "output_mask", "T", "U", "SrcT", "DstT",
})  # fmt: skip
_FOREACH_NAMES = ("scalar", "scalars")
_LOWEST_ARGUMENT = lowest_of("float16")


class Change(NamedTuple):
    name: str
    a: Any  # None if it was not given.
    b: Any

    @property
    def is_amount(self) -> bool:
        kinds = {type(self.a), type(self.b)}
        return float in kinds and kinds <= {int, float}

    @property
    def matters(self) -> bool:
        """Even if no value shows it. An axis or a size has many spellings."""
        return self.is_amount or (self.name == "approximate" and None not in (self.a, self.b))


def changes(a: dict[str, Any], b: dict[str, Any], rtol: float) -> list[Change]:
    if b.keys() & _FOREACH_NAMES:
        b = _named_as(a, b)
    elif a.keys() & _FOREACH_NAMES:
        a = _named_as(b, a)
    names = (name for name in a | b if name not in _INCIDENTAL and not name.startswith("_"))
    found = (Change(name, a.get(name), b.get(name)) for name in names)
    return [change for change in found if not _agree(change.a, change.b, rtol)]


def _named_as(model: dict[str, Any], foreach: dict[str, Any]) -> dict[str, Any]:
    """The number that a `foreach` op takes, under the name that the other op has for it."""
    name = next((name for name in ("other", "value", *_FOREACH_NAMES) if name in model), None)
    return {name if name and own in _FOREACH_NAMES else own: foreach[own] for own in foreach}


def _agree(a: Any, b: Any, rtol: float) -> bool:
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(_agree(x, y, rtol) for x, y in zip(a, b, strict=True))
    if not Change("", a, b).is_amount:
        return bool(a == b)
    both_mask = max(a, b) <= _LOWEST_ARGUMENT and min(a, b) <= lowest_of("bfloat16")
    return both_mask or math.isclose(a, b, rel_tol=rtol) or (math.isnan(a) and math.isnan(b))
