"""Where the runs use different ops, pairs the tensors that play the same part in both."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.diff.pairing import NONE, inverse, paired_ancestors
from tfdbg_cli.analysis.diff.stretch import Stretch
from tfdbg_cli.analysis.op_kinds import BORDERS, is_gradient
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.table import Role

_Places = Iterator[tuple[int, int]]
_LAST = ("module", "")


class Pairs(NamedTuple):
    """Places in A and in B, in A's order."""

    a: Array
    b: Array
    is_stand_in: Array  # Made by different ops.
    is_outcome: Array  # What a module returns or the step leaves, which no later op can put right.

    def partners(self, count: int) -> Array:
        partners = np.full(count, NONE)
        partners[self.a[~self.is_stand_in]] = self.b[~self.is_stand_in]
        return partners


def without_stand_ins(partners: Array) -> Pairs:
    places = np.flatnonzero(partners != NONE)
    return Pairs(places, partners[places], *np.zeros((2, len(places)), bool))


def with_stand_ins(a: Stretch, b: Stretch, partners: Array) -> Pairs:
    if not (a.labels.has_ops and b.labels.has_ops):
        return without_stand_ins(partners)
    of_a, of_b = partners.tolist(), inverse(partners, len(b)).tolist()
    is_outcome = {(place, other): False for place, other in enumerate(of_a) if other != NONE}
    for place, other in _same_operands(a, b, of_a, of_b):
        if a.at("size", place) == b.at("size", other):
            is_outcome[place, other] = False
    for place, other in _same_outcomes(a, b, of_a, of_b):
        if a.at("size", place) == b.at("size", other) or of_a[place] == other:
            is_outcome[place, other] = True
    order = sorted(is_outcome, key=lambda places: (places[0], of_a[places[0]] != places[1]))
    left, right = np.array(order, np.int64).reshape(-1, 2).T
    outcomes = np.array([is_outcome[places] for places in order], bool)
    return Pairs(left, right, partners[left] != right, outcomes)


def _same_operands(a: Stretch, b: Stretch, of_a: list[int], of_b: list[int]) -> _Places:
    """Operands that lack a partner, in the same position of two ops that are partners."""
    for place, other in enumerate(of_a):
        if other == NONE or a.op_type(place) != b.op_type(other):
            continue
        own, theirs = a.operands(place), b.operands(other)
        if len(own) == len(theirs):
            for x, y in zip(own, theirs, strict=True):
                if NONE in (of_a[x], of_b[y]) and of_a[x] not in theirs and of_b[y] not in own:
                    yield x, y


def _same_outcomes(a: Stretch, b: Stretch, of_a: list[int], of_b: list[int]) -> _Places:
    outcomes_a, outcomes_b = _outcomes(a), _outcomes(b)
    for key, places in outcomes_a.items():
        if len(places) == len(outcomes_b.get(key, ())):
            for place, other in zip(places, outcomes_b[key], strict=True):
                own = {place} | paired_ancestors(a, place, of_a)
                theirs = {of_b[source] for source in (other, *paired_ancestors(b, other, of_b))}
                # What happens to come last in a step may be anything, so it must be kin.
                if key != _LAST or own & theirs:
                    yield place, other


def _outcomes(side: Stretch) -> dict[Hashable, list[int]]:
    """What each call of each module returns, the results, and each variable's last contents."""
    outcomes: dict[Hashable, list[int]] = defaultdict(list)
    graph, forward, backward = side.part.graph, [], set[int]()
    tensors, roles = side.tensors.tolist(), side.column("role").tolist()
    gradients = {
        tensor
        for tensor in set(tensors)
        if is_gradient(graph.tensor_names[tensor], graph.op_types[graph.tensor_ops[tensor]], ())
    }
    for place, (tensor, role) in enumerate(zip(tensors, roles, strict=True)):
        if side.is_leaf(place) or side.is_bare(place) or side.kind(place) in BORDERS:
            continue
        if tensor in gradients or not backward.isdisjoint(side.inputs(place)):
            backward.add(place)
        if role == Role.STATE and graph.tensor_variables[tensor]:
            outcomes["variable", graph.tensor_variables[tensor]] = [place]
        elif place not in backward:
            forward.append(place)
        if role == Role.RESULT:
            outcomes["result"].append(side.origin(place))
    is_forward, slots = set(forward), graph.tensor_slots[side.tensors].tolist()
    for module, call in _calls(side, forward):
        firsts = [place for place in reversed(call) if not slots[place]]
        used_later = (
            place
            for place in firsts
            if any(user > call[-1] and user in is_forward for user in side.consumers[place])
        )
        returned = next(used_later, firsts[0] if firsts else NONE)
        if returned != NONE and (module or "result" not in outcomes):
            outcomes["module", module].append(side.origin(returned))
    return outcomes


def _calls(side: Stretch, places: list[int]) -> Iterator[tuple[str, list[int]]]:
    """Each unbroken run of rows within a module. The step as a whole is the module ""."""
    running: dict[str, list[int]] = {}
    for own, rows in itertools.groupby(places, side.module):
        path, run = own.split("."), list(rows)
        within = dict.fromkeys(".".join(path[:depth]) for depth in range(len(path) + 1))
        for module in [module for module in running if module not in within]:
            yield module, running.pop(module)
        for module in within:
            running.setdefault(module, []).extend(run)
    yield from running.items()
