"""Why an op made NaN or Inf, in plain words. A reason is a fact only where the dump proves it."""

from __future__ import annotations

from typing import NamedTuple

from tfdbg_cli.analysis.cause.elements import Scene
from tfdbg_cli.analysis.cause.findings import Operand
from tfdbg_cli.analysis.cause.taints import NAN, VAGUE, Taint
from tfdbg_cli.analysis.elements import Position
from tfdbg_cli.analysis.op_kinds import (
    INNOCENT,
    MOVES,
    PARTIAL,
    READS,
    Kind,
    averages_over_targets,
    is_compiled,
    is_spread,
    is_watch,
)
from tfdbg_cli.model.rows import Row

LARGEST = {"float16": "65,504", "bfloat16": "3.4e38", "float32": "3.4e38", "float64": "1.8e308"}

_FED_IN = "born here or fed in: "
_GUARD_INPUT = "Keep its input in range: add a small epsilon, or clamp it."
_GUARD_DIVISOR = "Keep the divisor away from 0: add a small epsilon, or handle the empty case."
_CHECK_DATA = "Check the data where it is loaded, and drop or mend the bad elements."
_LOST_EPSILON = "An epsilon of 1e-8 is 0 in float16: use a larger one, or float32."
GUARD_ROOT = "Add a small epsilon under the root."

# For each partial function: what NaN means, what Inf means, and the remedy.
_DOMAINS = {
    Kind.LOG: (
        "log of a negative number",
        "log of 0",
        "Use a fused op such as log_softmax, or keep the input above 0 with a small epsilon.",
    ),
    Kind.LOG1P: ("log1p of less than -1", "log1p of -1, which is log of 0", _GUARD_INPUT),
    Kind.SQRT: ("square root of a negative number", None, "Clamp its input at 0, or just above."),
    Kind.RSQRT: ("square root of a negative number", "1/sqrt(0)", GUARD_ROOT),
    Kind.SQRT_GRADIENT: ("0/0 in the gradient of sqrt", "the gradient of sqrt at 0", GUARD_ROOT),
    Kind.RECIPROCAL: (None, "division by 0", _GUARD_DIVISOR),
    Kind.DIVIDE: ("0/0", "division by 0", _GUARD_DIVISOR),
    Kind.POWER: ("a negative number to a fractional power", "0 to a negative power", _GUARD_INPUT),
    Kind.ARC: ("an input outside its domain", "an input at the edge of its domain", _GUARD_INPUT),
}
# Where the operand stands that must be 0 for an Inf, unless the result merely overflowed.
_POLES = {Kind.RECIPROCAL: 0, Kind.DIVIDE: -1, Kind.POWER: 0, Kind.SQRT_GRADIENT: 0}
_WITH_MASK = {Kind.MULTIPLY: "0 * inf", Kind.SUBTRACT: "inf - inf", Kind.DIVIDE: "inf / inf"}


class Explanation(NamedTuple):
    reason: str
    remedy: str | None
    is_overflow: bool = False


LOST = Explanation(
    "the origin is earlier, among records that were dropped, or it was born here or fed in",
    "Record again, keeping every record.",
)
THROUGH_WHERE = Explanation(
    "through the branch not taken",
    "where() differentiates both branches: make the input safe before the op.",
)
MASKED_TARGET = Explanation(
    "the loss takes a class that is masked with -inf",
    "Check the labels against the mask: no target may be masked.",
)
_BAD_DATA = Explanation("bad input data: it was already non-finite when it came in", _CHECK_DATA)
_BAD_STATE = Explanation(
    "the variable was already non-finite: it began so, or an update overflowed inside it",
    "Check its initial value, and the size of its updates.",
)
_INSIDE = Explanation(
    "born inside this op: its inputs were finite",
    "Look at its inputs for zeros or very large values.",
)
_BY_KIND = {
    Kind.UNINITIALIZED: Explanation(
        "uninitialized memory was read", "Fill it first, or make it with zeros."
    ),
    **dict.fromkeys((Kind.INPUT, Kind.LOAD), _BAD_DATA),
    **dict.fromkeys(READS, _BAD_STATE),
    **dict.fromkeys(
        (Kind.OTHER, Kind.NORMALIZE, Kind.CROSS_ENTROPY, Kind.RANDOM, Kind.UPDATE), _INSIDE
    ),
}


def explain(taint: Taint, row: Row, scene: Scene) -> Explanation:
    if taint.masks:
        return _spoiled_mask(taint, scene.position)
    if is_watch(row.op_type or ""):
        return Explanation("it was already non-finite when the program had it watched", None)
    if row.op_type is None and row.step is None:
        return Explanation("it was saved so; the file does not say what it was made from", None)
    if row.op_type is None:
        return Explanation(f"{_FED_IN}it is the first, and its inputs are unknown", None)
    if not taint.feeds.unseen and not taint.is_fallback:
        return _born(taint, row, scene.operands)
    if taint.kind in INNOCENT:
        return Explanation(f"{_FED_IN}it only passes on an input that is not recorded", _CHECK_DATA)
    if taint.kind is Kind.SOFTMAX:
        guess = _spoiled_mask(taint, scene.position)
    elif taint.kind in PARTIAL or (taint.flavour != NAN and taint.kind is not Kind.OTHER):
        guess = _born(taint, row, scene.operands)
    else:
        return Explanation(f"{_FED_IN}an input is not recorded, and may be bad data", _CHECK_DATA)
    return guess._replace(reason=f"{_FED_IN}an input is not recorded. If born here: {guess.reason}")


def _born(taint: Taint, row: Row, operands: list[Operand]) -> Explanation:
    """Given that the operands were finite."""
    kind, given = taint.kind, [name for name, value in row.arguments.items() if value != value]
    if given and kind not in MOVES and taint.flavour in (NAN, VAGUE):
        return Explanation(f"its argument `{given[0]}` is NaN", "Check where that number is made.")
    if kind in _DOMAINS:
        return _outside_domain(taint, row, operands)
    if is_compiled(row.op_type or ""):
        return _INSIDE._replace(remedy="Record again with --eager, to see which op it was.")
    if kind in _BY_KIND:
        return _BY_KIND[kind]
    if kind in MOVES or (taint.is_given and not taint.feeds.unseen):
        what = {NAN: "NaN", VAGUE: "non-finite"}.get(taint.flavour, "infinite")
        remedy = "Keep a mask's Inf out of results, or use a large finite number."
        return Explanation(f"a constant is {what}", remedy)
    if kind is Kind.MEAN and taint.flavour == NAN:
        return _empty_mean(row, operands)
    return _INSIDE if kind in INNOCENT else _overflow(row)


def _empty_mean(row: Row, operands: list[Operand]) -> Explanation:
    remedy = "Handle the empty case before taking the mean."
    if averages_over_targets(str(row.op_type)):
        return Explanation("0/0: a mean over no targets", remedy)
    if is_spread(str(row.op_type)):
        is_single = any(operand.row and operand.row.size == row.size for operand in operands)
        reason = f"{'' if is_single else 'probably '}0/0: the variance of a single element"
        return Explanation(reason, "Handle a batch of one, or pass correction=0.")
    is_empty = any(operand.row and operand.row.size == 0 for operand in operands)
    return Explanation(f"{'' if is_empty else 'probably '}0/0: a mean over no elements", remedy)


def _overflow(row: Row) -> Explanation:
    limit = f": the result passed {LARGEST[row.dtype]}" if row.dtype in LARGEST else ""
    remedy = (
        "Compute this op in float32 or bfloat16, or scale its inputs down."
        if row.dtype == "float16"
        else "Keep values from growing: lower the learning rate, clip gradients, or normalise."
    )
    return Explanation(f"{row.dtype or 'an'} overflow{limit}", remedy, is_overflow=True)


def _outside_domain(taint: Taint, row: Row, operands: list[Operand]) -> Explanation:
    for_nan, for_inf, remedy = _DOMAINS[taint.kind]
    if row.dtype == "float16" and taint.kind in (Kind.DIVIDE, Kind.RECIPROCAL, Kind.RSQRT):
        remedy = f"{remedy} {_LOST_EPSILON}"
    if taint.flavour == VAGUE:
        return Explanation(", or ".join(filter(None, (for_inf, for_nan))), remedy)
    reason = for_nan if taint.flavour == NAN else for_inf
    if reason is None:
        return Explanation("born inside this op", remedy)
    if taint.flavour != NAN and taint.kind in _POLES and operands:
        is_zero = _is_zero(operands[_POLES[taint.kind]])
        if taint.kind is Kind.DIVIDE and len(operands) == 1 and "other" in row.arguments:
            is_zero = row.arguments["other"] == 0  # The divisor is a plain number.
        if is_zero is None:
            return Explanation(f"probably {reason}; or else an overflow", remedy)
        if is_zero is False:
            return _overflow(row)
    if taint.flavour == NAN and taint.kind in (Kind.SQRT, Kind.LOG):
        reason += "".join(f" ({o.value!s})" for o in operands[:1] if o.value is not None)
    return Explanation(reason, remedy)


def _is_zero(operand: Operand) -> bool | None:
    """Whether the offending element is, as far as the dump shows."""
    if operand.value is not None:
        return bool(operand.value == 0)
    if operand.row is None:
        return None
    zeros = operand.row.field("zero")
    return False if zeros == 0 else True if zeros and zeros == operand.row.size else None


def _spoiled_mask(taint: Taint, index: Position | None) -> Explanation:
    if taint.kind in (Kind.SOFTMAX, Kind.CROSS_ENTROPY):
        row = index[:-1] if index else ()
        which = "a row" if not row else f"row {row[0] if len(row) == 1 else list(row)}"
        hedge = "probably " if taint.flavour == VAGUE or taint.kind is Kind.CROSS_ENTROPY else ""
        return Explanation(
            f"{hedge}{which} is wholly masked: all its inputs are -inf",
            "Leave at least one element of each row unmasked, or mask with a large finite number.",
        )
    how = _WITH_MASK.get(taint.kind, "inf - inf" if taint.kind in (Kind.ADD, Kind.SUM) else None)
    return Explanation(
        f"{how}, with an infinite constant" if how else "it was given an infinite constant",
        "Apply a mask with where(), or use a large finite number in place of Inf.",
    )
