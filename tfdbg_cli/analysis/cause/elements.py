"""What stored values can settle: which origin an element had, and what an op was given there."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.cause.findings import Operand
from tfdbg_cli.analysis.cause.taints import (
    NAN,
    NEG_INF,
    POS_INF,
    VAGUE,
    Origins,
    Taint,
    Trust,
    at_most,
    merged,
)
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.elements import Position, find, is_not_finite
from tfdbg_cli.analysis.op_kinds import BORDERS, ELEMENTWISE, Kind
from tfdbg_cli.model.dtypes import Array, widen
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import Stored
from tfdbg_cli.model.view import TensorView

MOST_ELEMENTS = 1 << 22  # Per tensor, to follow elements through it.
_BUDGET = 1 << 27  # Elements read for that in all. A small tensor costs as much as the next.
_LEAST_COST = 1 << 15
_DEEPEST = 12  # Ops that an element is followed back through.
_MOST_TRIED = 1000  # Bad elements, in search of one that was not inherited.
_TESTS: dict[str, np.ufunc | Callable[[Array], Array]] = {
    NAN: np.isnan,
    NEG_INF: np.isneginf,
    POS_INF: np.isposinf,
}
_KEEPS_PLACES = ELEMENTWISE | BORDERS | {Kind.INPUT, Kind.SWITCH, Kind.MERGE}

_Share = tuple[Array, tuple[int, ...]]  # Elements of a result, and the shape of their supplier.


class Scene(NamedTuple):
    position: Position | None  # The first element that was born at the op.
    operands: list[Operand]


class Elements:
    def __init__(self, part: Part) -> None:
        self._calls = part.derived(Calls)
        self._flow = self._calls.flow
        self._budget = _BUDGET

    def origins(self, taint: Taint) -> Origins | None:
        """Those whose elements really came through an op. None if the values cannot tell."""
        own = self._bad_elements(taint)
        return None if own is None else self._origins_of(taint, own, _DEEPEST)

    def may_contain(self, taint: Taint, parent: Taint) -> bool:
        """Whether an elementwise result is bad wherever the parent is, for all the values show."""
        own, theirs = self._bad_elements(taint), self._bad_elements(parent)
        if own is None or theirs is None:
            return True
        return _broadcasts(theirs.shape, own.shape) and not (theirs & ~own).any()

    def _origins_of(self, taint: Taint, wanted: Array, depth: int) -> Origins | None:
        shares = self._split(taint, wanted) if depth else None
        if shares is None:
            return None
        found, suppliers = [], sum((elements for elements, _ in shares.values()), 0 * wanted)
        for parent, (elements, shape) in shares.items():
            origins = parent.origins
            if len(parent.roots) > 1:
                deeper = self._origins_of(parent, _reduce_to(elements, shape), depth - 1)
                origins = deeper or at_most(origins, Trust.POSSIBLE)
            if taint.parents[parent].is_guess:
                origins = at_most(origins, Trust.GUESSED)
            elif not (elements & (suppliers == 1)).any():  # Another explains them as well.
                origins = at_most(origins, Trust.POSSIBLE)
            found.append(origins)
        if (wanted & (suppliers == 0)).any() and (taint.is_born or taint.feeds.unseen):
            taint.is_born, taint.is_fallback = True, False
            taint.is_given |= taint.flavour != NAN and taint.kind is Kind.SELECT
            found.insert(0, {taint: Trust.SURE})
        elif taint.is_fallback:
            found.insert(0, {taint: Trust.SURE})
        return merged(found)

    def _split(self, taint: Taint, wanted: Array) -> dict[Taint, _Share] | None:
        """Which of the wanted elements each parent may have supplied."""
        is_log_softmax = taint.kind is Kind.SOFTMAX and taint.flavour == NEG_INF
        if taint.kind not in _KEEPS_PLACES and not is_log_softmax:
            return None
        choice, shares = self._choice(taint, wanted.shape), {}
        for parent, feed in taint.parents.items():
            theirs = self._bad_elements(parent)
            is_in_place = feed.is_direct and feed.row == parent.node.row
            if theirs is None or not is_in_place or not _broadcasts(theirs.shape, wanted.shape):
                return None
            elements = wanted & theirs
            if choice is not None:
                places = [one.operand for one in taint.feeds.bad if one.row == feed.row]
                elements &= np.isin(choice, places)
            if elements.any():
                shares[parent] = (elements, theirs.shape)
        return shares

    def _choice(self, taint: Taint, shape: tuple[int, ...]) -> Array | None:
        """For a select, the place of the data operand that each element was taken from."""
        operands = self._flow.operands(taint.node)
        if taint.kind is not Kind.SELECT or len(operands) != 3:
            return None
        condition = self._read(self._calls.recorded_source(operands[0]))
        if condition is None or not _broadcasts(condition.shape, shape):
            return None
        return np.logical_not(condition).astype(np.int8)

    def _bad_elements(self, taint: Taint) -> Array | None:
        values = self._read(taint.node)
        return None if values is None else _having(taint.flavour, values)

    def _read(self, node: Node) -> Array | None:
        view = self._view(node) if self._budget > 0 else None
        if view is None or view.size > MOST_ELEMENTS:
            return None
        self._budget -= max(view.size, _LEAST_COST)
        return view.read()

    def _view(self, node: Node) -> TensorView | None:
        if self._flow.fact("stored", node) != Stored.VALUE:
            return None
        try:
            view = self._flow.row(node).view()
        except DamageError:
            return None
        return None if view.dtype.hasobject else view

    def scene(self, taint: Taint) -> Scene:
        named = self._flow.operands(taint.node)
        nodes = [self._calls.recorded_source(operand) for operand in named]
        own = self._view(taint.node)
        is_aligned = own is not None and taint.kind in ELEMENTWISE
        views = [self._view(node) if is_aligned else None for node in nodes]
        views = [
            v if v is not None and own is not None and _broadcasts(v.shape, own.shape) else None
            for v in views
        ]
        index = None if own is None else _first_born(taint, own, views)
        names, operands = self._flow.graph.tensor_names, []
        for name, node, view in zip(named, nodes, views, strict=True):
            value = None if view is None or index is None else _element(view, index)
            if node.is_recorded:
                operands.append(Operand(names[node.tensor], self._flow.row(node), value))
            else:
                operands.append(Operand(names[name.tensor], None))
        return Scene(index, operands)


def _first_born(
    taint: Taint, own: TensorView, operands: list[TensorView | None]
) -> Position | None:
    """The first bad element whose operands are finite, or else the first of all."""
    every = find(own, lambda block: _having(taint.flavour, block))
    tried = list(itertools.islice(every, _MOST_TRIED if taint.parents else 1))
    for index in tried:
        if all(np.isfinite(_element(view, index)) for view in operands if view is not None):
            return index
    return tried[0] if tried else None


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


def _element(view: TensorView, index: Position) -> Any:
    own = index[len(index) - view.ndim :]
    place = tuple(min(at, length - 1) for at, length in zip(own, view.shape, strict=True))
    return widen(view[place].read())[()]
