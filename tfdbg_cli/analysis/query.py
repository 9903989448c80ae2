"""Conditions on rows, such as `max > 1e4 and step >= 10`, evaluated a column at a time.

The logic has three values. A condition on something that the dump does not hold is neither true
nor false, and neither is its negation.
"""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfdbg_cli.analysis.selection import FIELDS
from tfdbg_cli.model import fields
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.suggest import did_you_mean

LONGEST = 2000  # Characters.

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda part, whole: part in whole,
}


class Truth(NamedTuple):
    """Where neither holds, the dump cannot tell."""

    yes: Array
    no: Array

    def negated(self) -> Truth:
        return Truth(self.no, self.yes)


class _Text(NamedTuple):
    codes: Array  # -1 is unknown.
    texts: list[str]


class Condition:
    def __init__(self, text: str) -> None:
        if len(text) > LONGEST:
            raise UserError(f"a condition may be at most {LONGEST:,} characters long")
        self.text = text
        try:
            self._tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            reason = getattr(error, "msg", "it is nested too deeply")
            if re.search(r"(?<![=!<>])=(?!=)", text):
                reason += "; to compare, use =="
            raise UserError(f"cannot read the condition {text!r}: {reason}") from None
        self.fields = {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}
        for name in sorted(self.fields - {*FIELDS, "abs"}):
            hint = did_you_mean(name, FIELDS) or "; put text in quotes, and see `help lt`"
            raise UserError(f"{name} is not a field{hint}")

    def judge(self, rows: Rows) -> Truth:
        try:
            with np.errstate(all="ignore"):
                return _Evaluation(rows).truth(self._tree)
        except (RecursionError, OverflowError):
            raise UserError(
                "the condition is nested too deeply, or a number is too large"
            ) from None


class _Evaluation:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def truth(self, node: ast.expr) -> Truth:
        match node:
            case ast.BoolOp(ast.And(), operands):
                return _all([self.truth(operand) for operand in operands])
            case ast.BoolOp(ast.Or(), operands):
                return _any([self.truth(operand) for operand in operands])
            case ast.UnaryOp(ast.Not(), operand):
                return self.truth(operand).negated()
            case ast.Compare(first, signs, rest):
                return _all(list(map(self._compare, [first, *rest], signs, rest)))
            case ast.Name(name) if name in ("nan", "inf", "neg_inf", "pos_inf"):
                return self._compare(node, ast.Gt(), ast.Constant(0))
        raise UserError(f'{ast.unparse(node)} is not a condition; compare it, as in "max > 1"')

    def _compare(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> Truth:
        if isinstance(sign, ast.NotIn):
            return self._compare(left, ast.In(), right).negated()
        if (
            isinstance(sign, ast.In)
            and isinstance(right, ast.Tuple | ast.List | ast.Set)
            and right.elts
        ):
            return _any([self._compare(left, ast.Eq(), choice) for choice in right.elts])
        holds = _COMPARISONS.get(type(sign))
        match self._value(left), self._value(right):
            case _Text(codes, texts), str(text) if holds:
                return _look_up([holds(one, text) for one in texts], codes)
            case str(text), _Text(codes, texts) if holds:
                return _look_up([holds(text, one) for one in texts], codes)
            case np.ndarray() as a, np.ndarray() as b if holds and not isinstance(sign, ast.In):
                result, known = holds(a, b), ~(np.isnan(a) | np.isnan(b))
                return Truth(result & known, ~result & known)
        raise UserError(f"cannot evaluate {ast.unparse(ast.Compare(left, [sign], [right]))}")

    def _value(self, node: ast.expr) -> Array | _Text | str:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Constant(int() | float() as number):
                return np.broadcast_to(float(number), len(self._rows))
            case ast.Name(name) if name in fields.LABELS:
                return _Text(*self._rows.labels(name))
            case ast.Name(name) if name in FIELDS:
                return self._rows.numbers(name)
            case ast.Call(ast.Name("abs"), [operand], []):
                return np.asarray(np.abs(self._number(operand)))
            case ast.UnaryOp(sign, operand) if type(sign) in _ARITHMETIC:
                return np.asarray(_ARITHMETIC[type(sign)](self._number(operand)))
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                return np.asarray(_ARITHMETIC[type(sign)](self._number(left), self._number(right)))
        raise UserError(f"a condition cannot use {ast.unparse(node)}")

    def _number(self, node: ast.expr) -> Array:
        value = self._value(node)
        if not isinstance(value, np.ndarray):
            raise UserError(f"{ast.unparse(node)} is text, not a number")
        return value


def _all(truths: list[Truth]) -> Truth:
    yes, no = zip(*truths, strict=True)
    return Truth(np.logical_and.reduce(yes), np.logical_or.reduce(no))


def _any(truths: list[Truth]) -> Truth:
    return _all([truth.negated() for truth in truths]).negated()


def _look_up(answers: list[bool], codes: Array) -> Truth:
    return Truth(np.array([*answers, False])[codes], ~np.array([*answers, True])[codes])
