"""Evaluates one expression through asteval, with only our vocabulary and within our limits."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import asteval
import numpy as np
from asteval.astutils import op2func

from tfdbg_cli.analysis.expressions import sizes, vocabulary
from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array, widen
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.suggest import did_you_mean
from tfdbg_cli.model.view import TensorView

LONGEST = 10_000  # Characters.
MOST_DEPTH = 100
MOST_STEPS = 1_000_000  # Nodes evaluated. Only a comprehension visits one twice.

_TENSOR_OR_STRING = re.compile(r"""`([^`]*)`|"[^"]*"|'[^']*'""")
_TENSOR_PREFIX = "_tensor_"
_HINT = "a tensor goes in back-quotes, as in `loss:0`"
_TOO_DEEP = f"an expression may nest at most {MOST_DEPTH} deep"
_SYNTAX_WORDS = {"GeneratorExp": "a generator (put [ ] around it)", "NamedExpr": "an assignment"}


def evaluate(expression: str, resolve: Callable[[str], TensorView]) -> Any:
    """`resolve` gives the tensor for what stands between back-quotes.

    A tensor that is only sliced comes back as a TensorView, still unread.
    """
    tree, references = _parse(expression)
    tensors = {f"{_TENSOR_PREFIX}{n}": resolve(text) for n, text in enumerate(references)}
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return _presentable(_Interpreter(tensors).unread(tree))
    except UserError:
        raise
    except Exception as error:  # Whatever NumPy objects to is a fault in the expression.
        message = " ".join(str(error).split())
        raise UserError(f"{type(error).__name__}: {message}".removesuffix(": ")) from None


def _presentable(value: Any) -> Any:
    if callable(value) or isinstance(value, SimpleNamespace):
        raise UserError("this is a function or a module, and has no value until it is called")
    if isinstance(value, list | tuple | range):  # These are printed in full.
        sizes.check(sizes.elements_in(value), sizes.MOST_ITEMS, "items")
    return list(value) if isinstance(value, range) else value


def is_expression(text: str) -> bool:
    """Whether the text is an expression whose names are all known."""
    try:
        _parse(text)
    except UserError:
        return False
    return True


def _parse(expression: str) -> tuple[ast.expr, list[str]]:
    if len(expression) > LONGEST:
        raise UserError(f"an expression may be at most {LONGEST:,} characters long")
    references: dict[str, int] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        return f" {_TENSOR_PREFIX}{references.setdefault(match[1].strip(), len(references))} "

    source = _TENSOR_OR_STRING.sub(stand_in, expression).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise UserError(f"not an expression: {error.args[0]}; {_HINT}") from None
    except (RecursionError, MemoryError):
        raise UserError(_TOO_DEEP) from None
    stand_ins = {f"{_TENSOR_PREFIX}{number}" for number in references.values()}
    _check(tree, {*vocabulary.global_names(), *stand_ins}, depth=0)
    return tree, list(references)


def _check(node: ast.AST, names: set[str], depth: int) -> None:
    if depth > MOST_DEPTH:
        raise UserError(_TOO_DEEP)
    if not isinstance(node, vocabulary.SYNTAX):
        kind = type(node).__name__
        raise UserError(f"an expression cannot hold {_SYNTAX_WORDS.get(kind, f'a {kind}')}")
    if isinstance(node, ast.keyword) and node.arg is None:
        raise UserError("an expression cannot unpack arguments")
    if isinstance(node, ast.ListComp):
        targets = (one for loop in node.generators for one in ast.walk(loop.target))
        names = names | {one.id for one in targets if isinstance(one, ast.Name)}
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        raise UserError("an expression cannot hold an assignment")
    if isinstance(node, ast.Name) and node.id not in names:
        raise UserError(f'{node.id} is not defined; {_HINT}, and a file after "EXPRESSION" >')
    for child in ast.iter_child_nodes(node):
        _check(child, names, depth + 1)


class _Interpreter(asteval.Interpreter):  # type: ignore[misc]
    def __init__(self, tensors: dict[str, TensorView]) -> None:
        config = {"ifexp": True, "listcomp": True}
        super().__init__(vocabulary.global_names(), minimal=True, config=config)
        self._tensors = tensors
        self._arrays: dict[int, Array] = {}  # Whole tensors that have been read, by id of the view.
        self._steps = 0
        self._kept: list[int] = []  # For each open comprehension, the elements that it holds.
        self._elements: set[ast.AST] = set()  # The nodes whose values a comprehension keeps.

    def run(self, node: ast.AST | None, *_: Any, **__: Any) -> Any:
        """Unlike asteval's own, it lets every exception through as it is, Ctrl-C among them."""
        if node is None:
            return None
        self._steps += 1
        sizes.check(self._steps, MOST_STEPS, "steps")
        progress.checkpoint()
        value = self._read(self.node_handlers[type(node).__name__.lower()](node))
        if node in self._elements:
            self._kept[-1] += sizes.elements_in(value)
            sizes.check(self._kept[-1])
        return value

    def raise_exception(self, node: ast.AST, exc: Any = None, msg: str = "", **_: Any) -> NoReturn:
        raise UserError(msg)

    def unread(self, node: ast.AST) -> Any:
        """As `run`, but a tensor stays on disk for as long as it is only sliced."""
        if isinstance(node, ast.Subscript):
            return self.on_subscript(node)
        return self.on_name(node) if isinstance(node, ast.Name) else self.run(node)

    def _read(self, value: Any) -> Any:
        if not isinstance(value, TensorView):
            return value
        if id(value) in self._arrays:
            return self._arrays[id(value)]
        sizes.check(value.size)
        array = value.read()
        # NumPy would sum the types of ml_dtypes in their own few digits.
        array = (widen(array) if array.dtype.type.__module__ != "numpy" else array).view()
        array.flags.writeable = False
        if any(value is whole for whole in self._tensors.values()):
            self._arrays[id(value)] = array
        return array

    def on_name(self, node: ast.Name) -> Any:
        return self._tensors[node.id] if node.id in self._tensors else super().on_name(node)

    def on_subscript(self, node: ast.Subscript) -> Any:
        value, key = self.unread(node.value), self.run(node.slice)
        if isinstance(value, TensorView) and _is_basic(key):
            return value[key]
        value = self._read(value)
        sizes.check_index(value, key)
        return value[key]

    def on_attribute(self, node: ast.Attribute) -> Any:
        value = self.unread(node.value)
        if isinstance(value, TensorView) and node.attr in ("dtype", "ndim", "shape", "size"):
            return getattr(value, node.attr)
        value = self._read(value)
        if node.attr not in (allowed := vocabulary.attributes_of(value)):
            hint = did_you_mean(node.attr, [n for n in allowed if n[:2] == node.attr[:2]])
            raise UserError(f".{node.attr} is not available in an expression{hint}")
        return getattr(value, node.attr)

    def on_call(self, node: ast.Call) -> Any:
        function, arguments = self.run(node.func), list(map(self.run, node.args))
        options = {str(option.arg): self.run(option.value) for option in node.keywords}
        if not callable(function):
            raise UserError(f"a value of type {type(function).__name__} cannot be called")
        if "key" in options:  # It would be called without the size of its result being checked.
            raise UserError("an expression cannot pass a function as a key")
        sizes.check_call(function, arguments, options)
        value = function(*arguments, **options)
        return list(value) if function is zip else value

    def on_binop(self, node: ast.BinOp) -> Any:
        left, right = self.run(node.left), self.run(node.right)
        sizes.check_operation(node.op, left, right)
        return op2func(node.op)(left, right)

    def on_compare(self, node: ast.Compare) -> Any:
        """A chain such as 0 < x < 1 holds element by element."""
        values, result = [self.run(node.left), *map(self.run, node.comparators)], None
        for operator, left, right in zip(node.ops, values, values[1:], strict=False):
            sizes.check_operation(operator, left, right)
            holds = op2func(operator)(left, right)
            sizes.check_operation(operator, result, holds)
            result = holds if result is None else result & holds
        return result

    def on_listcomp(self, node: ast.ListComp) -> Any:
        self._elements.add(node.elt)
        self._kept.append(0)
        items = super().on_listcomp(node)
        self._kept.pop()
        return items


def _is_basic(key: Any) -> bool:
    items = key if isinstance(key, tuple) else (key,)
    return all(item is None or item is ... or type(item) in (int, slice) for item in items)
