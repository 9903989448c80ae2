"""How many elements an operation would make, worked out before it is run."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from tfdbg_cli.model.errors import UserError

MOST_ELEMENTS = 1 << 28
MOST_ITEMS = 1 << 22  # In a Python list, where each costs an object.
MOST_BITS = 1 << 13  # In a Python integer.
MOST_PRODUCTS = 1 << 41  # In a matrix product. An einsum gets a 64th, having no fast kernel.
_WIDEST_DTYPE = 64  # Bytes.

Shape = tuple[int, ...]


def check(count: float, limit: int = MOST_ELEMENTS, unit: str = "elements") -> None:
    if count > limit:
        size = f"{int(count):,}" if count < 1e18 else "over 10**18"
        raise UserError(f"this takes {size} {unit}, and the limit is {limit:,}")


def check_operation(operator: ast.AST, left: Any, right: Any) -> None:
    if isinstance(operator, ast.MatMult):
        check(_matmul(left, right))
    elif isinstance(left, np.ndarray | np.generic) or isinstance(right, np.ndarray | np.generic):
        check(_broadcast(left, right))
        if isinstance(operator, ast.operator):
            _check_numbers(left, right)
    elif isinstance(left, int) and isinstance(right, int):
        if isinstance(operator, ast.Pow) and abs(left) > 1:
            check(right * (left.bit_length() - 1), MOST_BITS, "bits")
        elif isinstance(operator, ast.Mult | ast.LShift):
            added = right if isinstance(operator, ast.LShift) else right.bit_length()
            check(left.bit_length() + added, MOST_BITS, "bits")
    elif isinstance(operator, ast.Mod) and isinstance(left, str | bytes):
        raise UserError("an expression cannot format text")
    if isinstance(operator, ast.Mult):
        for items, times in ((left, right), (right, left)):
            if isinstance(items, list | tuple | str | bytes) and isinstance(
                times, int | np.integer
            ):
                check(len(items) * int(times), MOST_ITEMS, "items")
                check(elements_in(items) * int(times))


def check_index(value: Any, key: Any) -> None:
    """Arrays of indices broadcast against each other, and may repeat whole rows."""
    items = key if isinstance(key, tuple) else (key,)
    arrays = [np.asarray(item) for item in items if isinstance(item, np.ndarray | list)]
    if isinstance(value, np.ndarray) and any(array.dtype != bool for array in arrays):
        lengths = [np.count_nonzero(a) if a.dtype == bool else a.shape for a in arrays]
        # With one index in place of each array, what is left is what each of them selects.
        single = tuple(_first_only(item) for item in items)
        check(math.prod(np.broadcast_shapes(*lengths)) * value[single].size)


def _first_only(index: Any) -> Any:
    if not isinstance(index, np.ndarray | list):
        return index
    array = np.asarray(index)
    if array.dtype != bool:
        return array.reshape(-1)[:1]
    return (array.cumsum() == 1).reshape(array.shape) & array


def check_call(function: Any, arguments: list[Any], options: dict[str, Any]) -> None:
    given = [*arguments, *options.values()]
    if isinstance(owner := getattr(function, "__self__", None), np.ndarray | np.generic):
        arguments = [owner, *arguments]
    for argument in given:
        if isinstance(argument, list | tuple):
            check(elements_in(argument))
        elif isinstance(argument, str):
            _check_dtype(argument)
    name = function.__name__
    if name in _GROWING:
        try:
            check(_GROWING[name](*arguments, **options))
        except TypeError:
            raise UserError(f"these are not the arguments that {name} takes") from None
    elif isinstance(function, np.ufunc) or name in ("where", "clip", "isclose", "allclose"):
        check(_broadcast(*arguments, *options.values()))
        if name not in ("equal", "not_equal", "where"):
            _check_numbers(*arguments)
    elif name == "tolist":
        check(np.size(arguments[0]), MOST_ITEMS, "items")
    elif function in (all, any, list, max, min, sorted, sum, tuple, zip):  # These loop in Python.
        lengths = (len(one) for one in arguments if isinstance(one, np.ndarray) and one.ndim)
        check(max(lengths, default=0), MOST_ITEMS, "items")


def elements_in(value: Any) -> int:
    if not isinstance(value, list | tuple):
        is_array = isinstance(value, np.ndarray)
        return int(value.size) if is_array else len(value) if isinstance(value, range) else 1
    if not any(isinstance(item, list | tuple | range | np.ndarray) for item in value):
        return len(value)
    sizes = {id(item): item for item in value}  # A repeated list is counted once.
    counted = {key: elements_in(item) for key, item in sizes.items()}
    return sum(counted[id(item)] for item in value)


def _check_numbers(*values: Any) -> None:
    """NumPy would hand each object to Python, whose strings and integers have no bound."""
    if any(value is not None and np.asarray(value).dtype.kind in "OSU" for value in values):
        raise UserError("arithmetic on arrays needs numbers of at most 64 bits")


def _check_dtype(text: str) -> None:
    try:
        width = np.dtype(text).itemsize
    except (TypeError, ValueError, SyntaxError):
        return
    check(width, _WIDEST_DTYPE, "bytes per element")


def _shape(value: Any) -> Shape:
    check(elements_in(value))
    return tuple(np.shape(value)) if isinstance(value, np.ndarray | list | tuple | range) else ()


def _count(shape: Any) -> int:
    return math.prod(map(int, np.atleast_1d(np.array(shape, object))))


def _broadcast(*values: Any) -> int:
    return math.prod(np.broadcast_shapes(*map(_shape, values)))


def _matmul(left: Any, right: Any, *_: Any, **__: Any) -> int:
    a, b = _shape(left), _shape(right)
    columns = b[-1] if len(b) > 1 else 1
    size = math.prod(np.broadcast_shapes(a[:-2], b[:-2])) * math.prod(a[-2:-1]) * columns
    check(size * math.prod(a[-1:]), MOST_PRODUCTS, "multiplications")
    return size


def _dot(a: Any, b: Any, *_: Any, **__: Any) -> int:
    inner = max(math.prod(_shape(a)[-1:]), 1) if _shape(b) else 1
    size = math.prod(_shape(a)) * math.prod(_shape(b)) // inner**2
    check(size * inner, MOST_PRODUCTS, "multiplications")
    return size


def _einsum(subscripts: str, *operands: Any, **_: Any) -> int:
    if not isinstance(subscripts, str):
        raise UserError("np.einsum needs its subscripts as text, such as 'ij,jk->ik'")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    lengths, batches = dict[str, int](), []
    for term, shape in zip(inputs.split(","), map(_shape, operands), strict=False):
        head, _dots, tail = term.partition("...")
        batches.append(shape[len(head) : len(shape) - len(tail)])
        ends = (*shape[: len(head)], *shape[len(shape) - len(tail) :])
        for letter, length in zip(head + tail, ends, strict=False):
            lengths[letter] = max(lengths.get(letter, 1), length)
    batch = math.prod(np.broadcast_shapes(*batches))
    check(batch * math.prod(lengths.values()), MOST_PRODUCTS // 64, "multiplications")
    kept = output if arrow else [letter for letter in lengths if inputs.count(letter) == 1]
    return batch * math.prod(lengths.get(letter, 1) for letter in kept)


def _steps(start: Any = 0, stop: Any = None, step: Any = None, *_: Any, **__: Any) -> float:
    return float((start if stop is None else stop - start) / (step or 1))


def _range(*bounds: int) -> int:
    check(_steps(*bounds), MOST_ITEMS, "items")
    return 0


def _repetitions(_: Any, times: Any = 0, *__: Any, **options: Any) -> int:
    """Of `diff` and `round`, whose work grows with their second argument."""
    check(abs(options.get("n", options.get("ndigits", times)) or 0), MOST_BITS, "rounds")
    return 0


def _along(a: Any, count: int, axis: int | None) -> int:
    """The size of an array once one axis, or all of it, has `count` elements."""
    shape = _shape(a)
    return count if axis is None else count * math.prod(shape) // max(shape[axis], 1)


def _repeat(a: Any, repeats: Any, axis: int | None = None) -> int:
    if np.size(repeats) == 1:
        return math.prod(_shape(a)) * _count(np.ravel(repeats))
    return _along(a, int(np.sum(repeats, dtype=float)), axis)


def _variables(m: Any, y: Any = None, rowvar: bool = True, *_: Any, **__: Any) -> int:
    shapes = [_shape(one) for one in (m, y) if one is not None]
    return sum(shape[0 if rowvar else 1] if len(shape) > 1 else 1 for shape in shapes) ** 2


def _shaped(shape: Any, *_: Any, **__: Any) -> int:
    return _count(shape)


def _shaped_like(*_: Any, shape: Any = (), **__: Any) -> int:
    return _count(() if shape is None else shape)


# The functions whose result may be far larger than their arguments, by their own parameters.
_GROWING: dict[str, Callable[..., float]] = {
    **dict.fromkeys(("zeros", "ones", "full"), _shaped),
    **dict.fromkeys(("zeros_like", "ones_like", "full_like"), _shaped_like),
    **dict.fromkeys(("diff", "round"), _repetitions),
    "range": _range,
    "arange": _steps,
    "linspace": lambda start, stop, num=50, *_, **__: _broadcast(start, stop) * int(num),
    "eye": lambda N, M=None, *_, **__: int(N) * int(N if M is None else M),
    "diag": lambda v, k=0: (len(v) + abs(k)) ** 2 if len(_shape(v)) == 1 else 0,
    **dict.fromkeys(("tril", "triu"), lambda m, k=0: len(m) ** 2 if len(_shape(m)) == 1 else 0),
    "broadcast_to": lambda array, shape, *_, **__: _count(shape),
    "tile": lambda A, reps: math.prod(_shape(A)) * _count(reps),
    "repeat": _repeat,
    "take": lambda a, indices, axis=None, *_, **__: _along(a, elements_in(indices), axis),
    "outer": lambda a, b, *_, **__: elements_in(a) * elements_in(b),
    "matmul": _matmul,
    "dot": _dot,
    "einsum": _einsum,
    **dict.fromkeys(("cov", "corrcoef"), _variables),
    "bincount": lambda x, weights=None, minlength=0: max(np.max(x, initial=0), minlength),
    "histogram": lambda a, bins=10, *_, **__: int(bins) if isinstance(bins, Integral) else 0,
}
