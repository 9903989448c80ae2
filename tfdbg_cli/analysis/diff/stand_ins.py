"""Where the runs use different ops, pairs the tensors that play the same part in both."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.diff.pairing import NONE, inverse, paired_ancestors
from tfdbg_cli.analysis.diff.stretch import Stretch
from tfdbg_cli.analysis.op_kinds import BORDERS, SOURCES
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

    def repeated(self, times: int, count_a: int, count_b: int) -> Pairs:
        """For so many steps in a row, each with so many places."""
        turns = np.arange(times)[:, None]
        a, b = (self.a + turns * count_a).ravel(), (self.b + turns * count_b).ravel()
        return Pairs(a, b, np.tile(self.is_stand_in, times), np.tile(self.is_outcome, times))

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
    backwards = inverse(partners, len(b))
    sizes_a, sizes_b = a.column("size"), b.column("size")
    stand_ins = {
        (place, other): False
        for place, other in _same_operands(a, b, partners, backwards)
        if sizes_a[place] == sizes_b[other]
    }
    is_outcome = np.zeros(len(a), bool)  # With its partner.
    for place, other in _same_outcomes(a, b, partners.data, backwards.data):
        if partners[place] == other:
            is_outcome[place] = True
        elif sizes_a[place] == sizes_b[other]:
            stand_ins[place, other] = True
    paired = np.flatnonzero(partners != NONE)
    left, right = np.array(list(stand_ins), np.int64).reshape(-1, 2).T
    left, right = np.append(paired, left), np.append(partners[paired], right)
    outcomes = np.append(is_outcome[paired], np.array(list(stand_ins.values()), bool))
    order = np.argsort(left, kind="stable")
    return Pairs(left[order], right[order], order >= len(paired), outcomes[order])


def _same_operands(a: Stretch, b: Stretch, of_a: Array, of_b: Array) -> _Places:
    """Operands that lack a partner, in the same position of two ops that are partners."""
    takes_unpaired = (
        a.all_operands.lead_to(of_a == NONE) | b.all_operands.lead_to(of_b == NONE)[of_a]
    )
    for place in np.flatnonzero(takes_unpaired & (of_a != NONE)).tolist():
        own, theirs = a.all_operands[place], b.all_operands[of_a[place]]
        if len(own) == len(theirs) and a.op_type(place) == b.op_type(of_a[place]):
            for x, y in zip(own, theirs, strict=True):
                if NONE in (of_a[x], of_b[y]) and of_a[x] not in theirs and of_b[y] not in own:
                    yield x, y


def _same_outcomes(a: Stretch, b: Stretch, of_a: Sequence[int], of_b: Sequence[int]) -> _Places:
    def are_kin(place: int, other: int) -> bool:
        theirs = {of_b[source] for source in (other, *paired_ancestors(b, other, of_b))}
        return not theirs.isdisjoint({place, *paired_ancestors(a, place, of_a)})

    outcomes_a, outcomes_b = _outcomes(a), _outcomes(b)
    for key, places in outcomes_a.items():
        if len(places) == len(outcomes_b.get(key, ())):
            for place, other in zip(places, outcomes_b[key], strict=True):
                if key != _LAST or are_kin(place, other):  # Anything may happen to come last.
                    yield place, other


def _outcomes(side: Stretch) -> dict[Hashable, list[int]]:
    """What each call of each module returns, the results, and each variable's last contents."""
    outcomes: dict[Hashable, list[int]] = defaultdict(list)
    is_leaf = np.isin(side.kinds, list(SOURCES)) & (side.all_inputs.counts == 0)
    is_bare = side.labels.is_watch[side.tensors]
    is_computed = ~(is_leaf | is_bare | np.isin(side.kinds, list(BORDERS)))
    is_forward, roles = is_computed & ~_is_backward(side, is_computed), side.column("role")
    for place in np.flatnonzero(is_computed & (roles != Role.NONE)).tolist():
        if roles[place] == Role.RESULT:
            outcomes["result"].append(side.origin(place))
        elif variable := side.part.graph.tensor_variables[side.tensors.item(place)]:
            outcomes["variable", variable], is_forward[place] = [place], False
    inputs, last_uses = side.all_inputs, np.full(len(side), NONE, np.int32)
    is_use = is_forward[inputs.owners]
    np.maximum.at(last_uses, inputs.targets[is_use], inputs.owners[is_use])
    is_first_output = side.part.graph.tensor_slots[side.tensors] == 0
    for module, call in _calls(side, np.flatnonzero(is_forward)):
        firsts = call[is_first_output[call]]
        if len(firsts) and (module or "result" not in outcomes):
            used_later = firsts[last_uses[firsts] > call[-1]]
            returned = (used_later if len(used_later) else firsts)[-1]
            outcomes["module", module].append(side.origin(int(returned)))
    return outcomes


def _is_backward(side: Stretch, is_computed: Array) -> Array:
    """Gradients, and all that is computed from them."""
    is_backward = side.labels.is_gradient[side.tensors] & is_computed
    waiting = np.flatnonzero(is_backward).tolist()
    while waiting:
        for user in side.consumers[waiting.pop()]:
            if is_computed[user] and not is_backward[user]:
                is_backward[user] = True
                waiting.append(user)
    return np.asarray(is_backward)


def _calls(side: Stretch, places: Array) -> Iterator[tuple[str, Array]]:
    """Each unbroken run of rows within a module. The step as a whole is the module ""."""
    modules = side.labels.modules[side.tensors[places]]
    running: dict[str, int] = {}  # With the start of each.
    for start in np.flatnonzero(np.diff(modules, prepend=NONE)).tolist():
        path = side.labels.module_names[modules[start]].split(".")
        within = dict.fromkeys(".".join(path[:depth]) for depth in range(len(path) + 1))
        for module in [module for module in running if module not in within]:
            yield module, places[running.pop(module) : start]
        for module in within:
            running.setdefault(module, start)
    yield from ((module, places[start:]) for module, start in running.items())
