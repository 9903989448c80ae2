"""Strict JSON on one line, written in pieces so that its size costs no memory."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfdbg_cli.model.dtypes import Array, widen
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.view import TensorView

_ITEMS_AT_ONCE = 4096
_ELEMENTS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class LazyList:
    count: int
    fetch: Callable[[int, int], list[Any]]


def row_list(rows: Rows, *extra_fields: str) -> LazyList:
    return LazyList(len(rows), lambda begin, end: rows[begin:end].records(*extra_fields))


def encode(value: Any) -> Iterator[str]:
    """A LazyList or a TensorView may stand anywhere below nothing but dicts."""
    if isinstance(value, dict):
        yield "{"
        for number, (key, item) in enumerate(value.items()):
            yield f"{', ' if number else ''}{json.dumps(key)}: "
            yield from encode(item)
        yield "}"
    elif isinstance(value, LazyList):
        yield from _in_pieces(value.count, _ITEMS_AT_ONCE, value.fetch)
    elif isinstance(value, TensorView):
        yield from _nested(value.buffered())
    else:
        yield _dumps(value)


def _in_pieces(count: int, at_once: int, fetch: Callable[[int, int], Any]) -> Iterator[str]:
    yield "["
    for begin in range(0, count, at_once):
        yield (", " if begin else "") + _dumps(fetch(begin, begin + at_once))[1:-1]
    yield "]"


def _nested(view: TensorView) -> Iterator[str]:
    inner = math.prod(max(length, 1) for length in view.shape[1:])
    if not view.ndim:
        yield _dumps(elements(view.read()))
    elif inner <= _ELEMENTS_AT_ONCE:
        at_once = _ELEMENTS_AT_ONCE // inner
        yield from _in_pieces(view.shape[0], at_once, lambda a, b: elements(view[a:b].read()))
    else:
        yield "["
        for index in range(view.shape[0]):
            yield ", " if index else ""
            yield from _nested(view[index])
        yield "]"


def elements(array: Array) -> Any:
    """Nested lists. A complex number is [real, imaginary]."""
    with np.errstate(invalid="ignore"):
        array = widen(array)
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    if array.dtype.kind != "f":
        return array.tolist()
    with np.errstate(all="ignore"):  # A signalling NaN would be warned of.
        array = array.astype(np.float64)
    if np.isfinite(array).all():
        return array.tolist()
    spelled = array.astype(object)
    spelled[np.isnan(array)] = "nan"
    spelled[array == np.inf] = "inf"
    spelled[array == -np.inf] = "-inf"
    return spelled.tolist()


def _dumps(value: Any) -> str:
    try:
        return json.dumps(value, allow_nan=False, default=_plain, check_circular=False)
    except ValueError:
        return json.dumps(_spell_non_finite(value), default=_plain)


def _spell_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spell_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_spell_non_finite, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _plain(value: object) -> Any:
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"hex": value.hex()}
    return elements(np.asarray(value)) if isinstance(value, np.generic | np.ndarray) else str(value)
