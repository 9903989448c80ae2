"""All that an expression can reach. Nothing here touches a file, imports, or writes in place."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Collection
from types import SimpleNamespace
from typing import Any

import numpy as np

SYNTAX = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.keyword),
    *(ast.UnaryOp, ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Tuple, ast.List),
    *(ast.ListComp, ast.comprehension, ast.expr_context),
    *(ast.unaryop, ast.operator, ast.boolop, ast.cmpop),
)

_BUILTINS = "abs all any bool complex float int len list max min range round sorted sum tuple zip"
_NUMPY = """
    e inf nan newaxis pi
    bool bool_ complex64 complex128 float16 float32 float64 int8 int16 int32 int64
    uint8 uint16 uint32 uint64 finfo iinfo
    arange array asarray eye full full_like linspace ones ones_like zeros zeros_like
    all amax amin any argmax argmin average count_nonzero cumprod cumsum max mean median min
    percentile prod ptp quantile std sum trace var
    nanargmax nanargmin nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod
    nanquantile nanstd nansum nanvar
    allclose array_equal isclose isin isneginf isposinf
    angle around clip diff imag nan_to_num real round where
    argsort argwhere bincount flatnonzero histogram nonzero searchsorted sort unique
    ndim ravel_multi_index shape size unravel_index
    broadcast_to concatenate diag diagonal expand_dims flip hstack moveaxis ravel repeat reshape
    roll squeeze stack swapaxes take take_along_axis tile transpose tril triu vstack
    corrcoef cov dot einsum matmul outer vdot
"""
_LINALG = "cond det eigh eigvals eigvalsh inv matrix_rank norm pinv slogdet svdvals"
_OF_ARRAYS = """
    T dtype imag itemsize mT nbytes ndim real shape size
    all any argmax argmin argsort astype clip conj copy cumprod cumsum diagonal dot flatten item max
    mean min nonzero prod ravel repeat reshape round squeeze std sum swapaxes take tolist trace
    transpose var
"""
_OF_TYPES = "bits eps itemsize kind max min name resolution smallest_normal smallest_subnormal tiny"


def global_names() -> dict[str, Any]:
    ufuncs = {name: one for name, one in vars(np).items() if isinstance(one, np.ufunc)}
    numpy = _pick(np, _NUMPY) | {name: one for name, one in ufuncs.items() if not one.signature}
    namespace = SimpleNamespace(**numpy, linalg=SimpleNamespace(**_pick(np.linalg, _LINALG)))
    return {**_pick(builtins, _BUILTINS), "np": namespace, "inf": np.inf, "nan": np.nan}


def attributes_of(value: object) -> Collection[str]:
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, np.ndarray | np.generic):
        return _OF_ARRAYS.split()
    if isinstance(value, np.dtype | np.finfo | np.iinfo):
        return _OF_TYPES.split()
    return getattr(value, "_fields", ())  # Such as the result of np.linalg.eigh.


def _pick(module: object, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}
