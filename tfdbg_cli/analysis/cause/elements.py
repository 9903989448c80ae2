"""Follows single elements back, where stored values can settle which origin they had."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tfdbg_cli.analysis.cause.findings import Operand
from tfdbg_cli.analysis.cause.investigation import Investigation
from tfdbg_cli.analysis.cause.lineage import NAN, NEG_INF, POS_INF, VAGUE, Taint
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.elements import Position, find, is_not_finite
from tfdbg_cli.analysis.op_kinds import ELEMENTWISE, MOVES, Kind
from tfdbg_cli.model.dtypes import Array, widen
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.table import Stored
from tfdbg_cli.model.view import TensorView

MOST_ELEMENTS = 1 << 22  # Per tensor, to follow elements through it.
_MOST_TRIED = 1000  # Bad elements, in search of one that was not inherited.
_TESTS = {NAN: np.isnan, NEG_INF: np.isneginf, POS_INF: np.isposinf}


def origins_by_element(case: Investigation, damage: Taint) -> dict[Taint, bool]:
    """Like `damage.origins`, without those whose elements were left out on the way."""
    ancestors = _ancestors(damage)
    # For each taint reached: the elements that matter (None for all), and whether they surely do.
    reached: dict[Taint, tuple[Array | None, bool]] = {damage: (None, True)}
    origins = {}
    for taint in (t for ts in reversed(case.taints.values()) for t in ts if t in ancestors):
        if taint not in reached:
            continue
        elements, is_sure = reached.pop(taint)
        split = _split(case, taint, elements) if len(taint.origins) > 1 else None
        if split is None:
            is_sure &= elements is None or len(taint.origins) == 1
            shares: dict[Taint, Array | None] = dict.fromkeys(taint.parents)
            is_own = taint.is_born
            is_sure &= not taint.is_choice or len(taint.origins) == 1
        else:
            shares, is_own = split
        if is_own:
            origins[taint] = is_sure
        for parent, share in shares.items():
            before, was_sure = reached.get(parent, (share, False))
            joined = None if before is None or share is None else before | share
            if joined is not None and np.array_equal(joined, _bad_elements(case, parent)):
                joined = None
            reached[parent] = (joined, is_sure or was_sure)
    return {
        o: sure or damage.origins.get(o, False) for o, sure in origins.items()
    } or damage.origins


def _ancestors(taint: Taint) -> set[Taint]:
    found, waiting = {taint}, [taint]
    while waiting:
        new = [parent for parent in waiting.pop().parents if parent not in found]
        found.update(new)
        waiting += new
    return found


def _split(
    case: Investigation, taint: Taint, elements: Array | None
) -> tuple[dict[Taint, Array | None], bool] | None:
    """Which elements each parent supplied, and whether any are left over. None if unknowable."""
    own = _bad_elements(case, taint)
    is_copy = taint.kind in MOVES and taint.kind not in (Kind.PICK, Kind.JOIN, Kind.REARRANGE)
    if own is None or not (is_copy or taint.kind in ELEMENTWISE):
        return None
    wanted = own if elements is None else elements & own
    operands = [case.calls.recorded_source(operand) for operand in case.flow.operands(taint.node)]
    choice = _choice(case, taint, operands)
    shares: dict[Taint, Array | None] = {}
    left = wanted.copy()
    for parent in taint.parents:
        theirs = _bad_elements(case, parent)
        if theirs is None or not _broadcasts(theirs.shape, own.shape):
            return None
        if not is_copy and parent.node not in operands:
            return None
        taken = wanted & theirs
        if choice is not None:
            places = [place for place, operand in enumerate(operands) if operand == parent.node]
            taken &= np.logical_or.reduce([choice == place for place in places])
        left &= ~taken
        if taken.any():
            shares[parent] = _reduce_to(taken, theirs.shape)
    return shares, bool(left.any()) and taint.is_born


def _choice(case: Investigation, taint: Taint, operands: list[Node]) -> Array | None:
    """For a select, the place of the operand that each element was taken from."""
    if taint.kind is not Kind.SELECT or len(operands) != 3:
        return None
    condition, own = (view_of(case, node) for node in (operands[0], taint.node))
    if condition is None or own is None or not _broadcasts(condition.shape, own.shape):
        return None
    return np.where(condition.read(), 1, 2)


def _bad_elements(case: Investigation, taint: Taint) -> Array | None:
    view = view_of(case, taint.node)
    if view is None or view.size > MOST_ELEMENTS:
        return None
    return np.asarray(_having(taint.flavour, view.read()))


def _having(flavour: str, values: Array) -> Array:
    if flavour == VAGUE or values.dtype.kind == "c":
        return is_not_finite(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(_TESTS[flavour](widen(values)))


def _broadcasts(small: tuple[int, ...], large: tuple[int, ...]) -> bool:
    pairs = zip(reversed(small), reversed(large), strict=False)
    return len(small) <= len(large) and all(mine in (1, theirs) for mine, theirs in pairs)


def _reduce_to(mask: Array, shape: tuple[int, ...]) -> Array:
    padded = (1,) * (mask.ndim - len(shape)) + shape
    axes = tuple(axis for axis, length in enumerate(padded) if length == 1)
    return np.asarray(mask.any(axis=axes, keepdims=True)).reshape(shape)


def view_of(case: Investigation, node: Node) -> TensorView | None:
    if not node.is_recorded or case.flow.row(node).stored != Stored.VALUE:
        return None
    try:
        view = case.flow.row(node).view()
    except DamageError:
        return None
    return None if view.dtype.hasobject else view


def scene(case: Investigation, taint: Taint) -> tuple[Position | None, list[Operand]]:
    """The first element born at an op, and the op's operands with their values there."""
    names = case.part.graph.tensor_names
    direct = case.flow.operands(taint.node)
    nodes = [case.calls.recorded_source(operand) for operand in direct]
    own, views = view_of(case, taint.node), [view_of(case, node) for node in nodes]

    def values_at(index: Position) -> list[Any]:
        is_aligned = own is not None and taint.kind in ELEMENTWISE
        return [
            _element(view, index)
            if view and own and is_aligned and _broadcasts(view.shape, own.shape)
            else None
            for view in views
        ]

    index = None
    if own is not None:
        bad = list(
            itertools.islice(
                find(own, lambda block: _having(taint.flavour, block)),
                _MOST_TRIED if taint.parents else 1,
            )
        )
        fresh = (at for at in bad if all(v is None or np.isfinite(v) for v in values_at(at)))
        index = next(fresh, bad[0] if bad else None)
    values = [None] * len(nodes) if index is None else values_at(index)
    return index, [
        Operand(
            names[(node if node.is_recorded else named).tensor],
            case.flow.row(node) if node.is_recorded else None,
            value,
        )
        for named, node, value in zip(direct, nodes, values, strict=True)
    ]


def _element(view: TensorView, index: Position) -> Any:
    own = index[len(index) - view.ndim :]
    place = tuple(min(at, length - 1) for at, length in zip(own, view.shape, strict=True))
    return widen(view[place].read())[()]
