"""Elements as the texts of a grid's cells."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tfdbg_cli.analysis.elements import is_not_finite
from tfdbg_cli.model.dtypes import Array, kind_of, widen
from tfdbg_cli.text.tensor import HighlightOptions
from tfdbg_cli.text.width import shortened, width_of

_WIDEST = 24


class Cells(NamedTuple):
    """Some elements, in row-major order."""

    values: Array
    texts: list[str]
    styles: list[str]
    width: int

    @classmethod
    def of(cls, values: Array, places: int, ranges: HighlightOptions | None) -> Cells:
        texts = cell_texts(values, places)
        styles = np.full(len(values), "", object)
        if kind_of(values.dtype) in "biufc":
            with np.errstate(invalid="ignore"):
                styles[widen(values) == 0] = "dim"
        if ranges is not None:
            styles[ranges.criterion(values)] = "marked"
        styles[is_not_finite(values)] += " bad"
        return cls(values, texts, styles.tolist(), max(map(width_of, texts), default=1))


def cell_texts(values: Array, places: int) -> list[str]:
    kind = kind_of(values.dtype)
    if kind in "mM":
        return list(map(str, values))
    with np.errstate(invalid="ignore"):
        items = widen(values).tolist()
    if kind == "f":
        return [_float_text(item, places) for item in items]
    if kind == "c":
        return [_complex_text(item, places) for item in items]
    return [shortened(repr(item), _WIDEST) for item in items]


def _float_text(value: float, places: int) -> str:
    """Only a true zero looks like one."""
    if not value:
        return "-0" if math.copysign(1, value) < 0 else "0"
    if min(10 ** (1 - places), 1) <= abs(value) < 1e5:
        return f"{value:.{places}f}"
    return f"{value:.{max(places - 2, 0)}e}"


def _complex_text(value: complex, places: int) -> str:
    imaginary = _float_text(value.imag, places)
    return f"{_float_text(value.real, places)}{'' if imaginary[0] == '-' else '+'}{imaginary}j"


def exact_text(element: Array) -> str:
    """An array of one element, with the fewest digits that single out its value."""
    with np.errstate(invalid="ignore"):
        item: Any = (element if element.dtype.type.__module__ == "numpy" else widen(element))[0]
    if isinstance(item, bytes | str):
        return repr(element.tolist()[0][:1000])
    return str(item)
