"""Element types by name, and the NumPy types that hold them."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]

# Handles to state that lives elsewhere. They hold no numbers of their own.
OPAQUE = frozenset({"resource", "variant", "object"})


def is_float(name: str) -> bool:
    """Whether the type is a real or complex float, and so may hold NaN or Inf."""
    return name.startswith(("float", "bfloat", "complex"))


def is_exact(name: str | None) -> bool:
    """Whether the type is known to have no NaN or Inf."""
    return name is not None and not is_float(name) and name not in OPAQUE


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "string" or name in OPAQUE:
        return np.dtype(object)
    name = name.removeprefix("q")  # A quantized type is its integer type.
    if name in np.sctypeDict:
        return np.dtype(name)
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def kind_of(dtype: np.dtype[Any]) -> str:
    """NumPy's `kind`, but "f" or "i" for the types of ml_dtypes, which mostly claim "V"."""
    if dtype.kind == "V" and dtype.name.startswith(("float", "bfloat")):
        return "f"
    if dtype.kind == "V" and dtype.name.startswith(("int", "uint")):
        return "i"
    return dtype.kind


def widen(array: Array) -> Array:
    """The same numbers in a type that NumPy computes with quickly."""
    kind = kind_of(array.dtype)
    if kind == "f" and array.itemsize < 4:
        return array.astype(np.float32)
    if kind == "i" and array.dtype.kind == "V":
        return array.astype(np.int8)
    return array
