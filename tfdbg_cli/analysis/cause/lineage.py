"""Where the NaN and Inf in a row came from: which were inherited, and which born there."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tfdbg_cli.analysis.calls import Calls, Link
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import ELEMENTWISE, MOVES, PARTIAL, Kind, data_operands
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.statistics import BAD_COUNTS
from tfdbg_cli.model.table import UNKNOWN, Health, Stored

# The flavours of non-finite value go by their columns. A flag does not say which it saw.
NAN, NEG_INF, POS_INF = BAD_COUNTS
VAGUE = "vague"

# These may leave out an operand's non-finite elements, so what comes out may be another's.
_DROPS = frozenset({Kind.SELECT, Kind.FILL, Kind.PICK, Kind.CLAMP, Kind.EXTREME, Kind.UNSTASH})
# Through these, Inf stays Inf or becomes NaN.
_MIXES = frozenset({Kind.ADD, Kind.SUBTRACT, Kind.MULTIPLY, Kind.SUM, Kind.MEAN, Kind.MATMUL})
_READS_STATE = frozenset({Kind.READ, Kind.VARIABLE, Kind.UNSTASH})
_MOST_ORIGINS = 32  # Per taint. Past that, the earliest tell the story.


@dataclass(eq=False)
class Taint:
    """The elements of one flavour in one row."""

    node: Node
    flavour: str
    kind: Kind
    feeds: Feeds
    parents: list[Taint] = field(default_factory=list)
    is_born: bool = False  # Some of them began here, or in an operand that was not recorded.
    is_given: bool = False  # Born as an Inf that the program supplied, as it does for a mask.
    masks: list[Taint] = field(default_factory=list)  # The given Inf that this op made into NaN.
    # The born taints that may have led here, and whether each certainly did.
    origins: dict[Taint, bool] = field(default_factory=dict)

    @property
    def is_choice(self) -> bool:
        """Whether only some of what its parents held need have come through."""
        return self.kind in _DROPS or sum(feed.is_inferred for feed in self.feeds.bad) > 1

    @property
    def is_only_given(self) -> bool:
        return all(origin.is_given for origin in self.origins)


class Feed(NamedTuple):
    row: int
    operand: int  # Its place among the op's data operands.
    is_inferred: bool
    is_direct: bool  # Nothing was computed between it and the op.


@dataclass
class Feeds:
    bad: list[Feed] = field(default_factory=list)
    unseen: list[Node] = field(default_factory=list)  # Unmeasured values that may have been bad.


class Lineage:
    def __init__(self, part: Part, taints_of: Callable[[int], list[Taint]]) -> None:
        """`taints_of` gives those of a bad row that has been traced already."""
        self._part, self._table, self._taints_of = part, part.table, taints_of
        self._calls = part.derived(Calls)
        self._flow = self._calls.flow
        self._poisoned: dict[Hashable, list[int]] = {}  # By variable: bad rows written to it.
        self._unused: deque[int] = deque(maxlen=256)  # Bad rows that no op computed with.
        self._last_traced: int | None = None
        self._possible_arguments: dict[tuple[int, int], list[Feed]] = {}

    def poison(self, write: Node, row: int) -> None:
        """Note that a bad row was written to a variable or a stash."""
        rows = self._poisoned.setdefault(self._calls.variable_of(write), [])
        if len(rows) < _MOST_ORIGINS and row not in rows:
            rows.append(row)

    def leave_unused(self, row: int) -> None:
        self._unused.append(row)

    def feeds(self, node: Node) -> Feeds:
        """The bad rows that reach an op, through whatever was not measured."""
        feeds, kind = Feeds(), self._calls.kind(node)
        links = self._data_sources(node)
        waiting = [(link.node, place, link.is_inferred, True) for place, link in enumerate(links)]
        if not links:
            self._enter_leaf(node, kind, 0, feeds, is_start=True)
        if kind is Kind.OTHER and node.is_recorded:
            self._guess_feeds(node, feeds)
        seen = set()
        while waiting:
            source, place, is_inferred, is_direct = waiting.pop()
            health = self._health(source)
            if health == Health.BAD:
                feeds.bad.append(Feed(source.row, place, is_inferred, is_direct))
            elif health == Health.UNKNOWN and (source, place) not in seen:
                seen.add((source, place))
                kind = self._calls.kind(source)
                is_counted = source.is_recorded and self._at("stored", source) == Stored.SUMMARY
                links = [] if is_counted else self._data_sources(source)
                if is_counted or (links and kind not in MOVES):
                    feeds.unseen.append(source)
                elif not links:
                    self._enter_leaf(source, kind, place, feeds, is_start=False)
                is_direct &= kind in MOVES
                waiting += [(n, place, is_inferred or inferred, is_direct) for n, inferred in links]
        feeds.bad = sorted(set(feeds.bad) - {feed for feed in feeds.bad if feed.row == node.row})
        return feeds

    def taints(self, node: Node, feeds: Feeds) -> list[Taint]:
        flavours = [name for name in BAD_COUNTS if self._at(name, node) > 0] or [VAGUE]
        kind = self._calls.kind(node)
        self._last_traced = node.row
        offered = [(feed, taint) for feed in feeds.bad for taint in self._taints_of(feed.row)]
        return [self._trace(Taint(node, flavour, kind, feeds), offered) for flavour in flavours]

    def _trace(self, taint: Taint, offered: list[tuple[Feed, Taint]]) -> Taint:
        passed = [parent for feed, parent in offered if _passes(taint, feed, parent)]
        infinite = [p for _, p in offered if p.flavour in (NEG_INF, POS_INF) and p not in passed]
        has_more = bool(passed) and self._has_more_than(taint, passed)
        if taint.flavour == NAN and (
            taint.kind not in MOVES or any(not f.is_direct for f, _ in offered)
        ):
            if not passed or has_more:
                taint.masks = [parent for parent in infinite if _is_mask(parent, taint.kind)]
                spoiled = [parent for parent in infinite if parent not in taint.masks]
                taint.masks = [] if spoiled else taint.masks
                passed, has_more = passed + spoiled, has_more and not spoiled
            elif taint.kind in _MIXES:
                passed += [parent for parent in infinite if not parent.is_only_given]
        elif taint.flavour == VAGUE and taint.kind is Kind.SOFTMAX:
            if all(is_literal(parent) for parent in passed):
                taint.masks, passed = passed, []
        taint.parents = list(dict.fromkeys(passed))
        taint.is_born = has_more or not passed
        taint.is_given = taint.is_born and not taint.masks and self._is_given(taint)
        taint.origins = self._origins(taint)
        return taint

    def _origins(self, taint: Taint) -> dict[Taint, bool]:
        origins = {taint: True} if taint.is_born else {}
        for parent in taint.parents:
            for origin, is_sure in parent.origins.items():
                if origin in origins or len(origins) < _MOST_ORIGINS:
                    origins[origin] = origins.get(origin, False) or is_sure
        if not taint.is_choice or len(origins) < 2:
            return origins
        return {origin: origin is taint for origin in origins}

    def _has_more_than(self, taint: Taint, parents: list[Taint]) -> bool:
        """Whether the counts prove that an elementwise op made bad elements of its own."""
        if taint.flavour == VAGUE or taint.kind not in ELEMENTWISE:
            return False
        if not all(feed.is_direct for feed in taint.feeds.bad):
            return False
        size, inherited = self._at("size", taint.node), 0.0
        for parent in parents:
            own_size = self._at("size", parent.node)
            if parent.flavour == VAGUE or UNKNOWN in (size, own_size):
                return False
            is_same_step = self._at("step", parent.node) == self._at("step", taint.node)
            if not is_same_step or own_size > size:  # It may stand in for a row with other counts.
                return False
            inherited += self._at(parent.flavour, parent.node) * size / max(own_size, 1)
        return bool(self._at(taint.flavour, taint.node) > inherited)

    def _is_given(self, taint: Taint) -> bool:
        if taint.flavour == NAN or taint.kind in PARTIAL:
            return False
        if taint.kind in MOVES:
            return True
        arguments = self._flow.row(taint.node).arguments.values()
        if any(str(argument) in (str(math.inf), str(-math.inf)) for argument in arguments):
            return True
        is_offset = taint.kind in (Kind.ADD, Kind.SUBTRACT, Kind.CAST, Kind.MULTIPLY)
        return is_offset and bool(taint.feeds.unseen) and taint.flavour != POS_INF

    def _data_sources(self, node: Node) -> list[Link]:
        links, kind = self._calls.sources(node), self._calls.kind(node)
        if kind is Kind.UPDATE and node.is_recorded:  # Its result is the variable's new value.
            return links
        return links[data_operands(kind)]

    def _enter_leaf(self, node: Node, kind: Kind, place: int, feeds: Feeds, is_start: bool) -> None:
        """A value with no recorded source: a constant, an argument, or the contents of state."""
        found: Iterable[Feed] = ()
        if kind in _READS_STATE:
            variable = self._calls.variable_of(node)
            keys = self._poisoned if variable is None else (variable, None)
            rows = [row for key in keys for row in self._poisoned.get(key, ())]
            found = [Feed(row, place, True, False) for row in rows if row <= node.at]
        elif self._calls.is_unmatched_parameter(node):
            found = [feed._replace(operand=place) for feed in self._arguments_for(node)]
        elif kind is Kind.INPUT and not node.is_recorded and self._flow.names_its_edges(node):
            found = [Feed(row, place, True, True) for row in self._left_lying(node)]
        elif data_operands(kind) == slice(0) or (
            kind is Kind.CONSTANT and self._calls.is_in_function(node)
        ):
            return  # It carries no value, or is an integer: a float constant would have been traced.
        feeds.bad += found
        if not is_start or self._calls.is_unmatched_parameter(node):
            feeds.unseen.append(node)

    def _guess_feeds(self, node: Node, feeds: Feeds) -> None:
        """Where the graph is missing, the order of the rows is the best evidence left."""
        suspects = self._calls.rows_inside(node)
        if self._flow.row(node).op_type is None and self._at("step", node) != UNKNOWN:
            feeds.unseen.append(node)
            suspects = [] if self._last_traced is None else [self._last_traced]
        bad = [row for row in suspects if self._table.at("health", row) == Health.BAD]
        feeds.bad += [Feed(row, 0, True, False) for row in bad[-1:]]

    def _left_lying(self, outsider: Node) -> list[int]:
        """Bad rows that a tensor from outside may be a copy of, made by something that is no op."""
        first_use = min(consumer.row for consumer in self._flow.consumers(outsider))
        start = self._flow.step_at(outsider.at).start
        return [row for row in self._unused if start <= row < first_use][-_MOST_ORIGINS:]

    def _arguments_for(self, parameter: Node) -> list[Feed]:
        key = (self._flow.scope(parameter), parameter.at)
        if key not in self._possible_arguments:
            self._possible_arguments[key] = found = []  # In place before any recursion.
            for candidate in self._calls.possible_arguments(parameter):
                health = self._health(candidate)
                if health == Health.BAD:
                    found.append(Feed(candidate.row, 0, True, True))
                elif health == Health.UNKNOWN and self._calls.kind(candidate) in (
                    Kind.COPY,
                    Kind.INPUT,
                    Kind.CALL,
                ):
                    found += [f._replace(is_inferred=True) for f in self.feeds(candidate).bad]
        return self._possible_arguments[key]

    def _health(self, node: Node) -> int:
        if node.is_recorded:
            return self._at("health", node)
        return Health.OK if self._part.graph.tensor_muted[node.tensor] else Health.UNKNOWN

    def _at(self, column: str, node: Node) -> int:
        return int(self._table.at(column, node.row))


def _passes(taint: Taint, feed: Feed, parent: Taint) -> bool:
    """Whether an op can hand the parent's flavour on as the taint's own."""
    kind, flavour = taint.kind, taint.flavour
    if VAGUE in (flavour, parent.flavour):
        return True
    if NAN in (flavour, parent.flavour):
        return flavour == parent.flavour
    if not feed.is_direct:
        return True
    if kind in MOVES or kind in (Kind.CLAMP, Kind.EXTREME, Kind.CAST):
        return flavour == parent.flavour
    if kind in (Kind.LOG, Kind.LOG1P, Kind.SQRT):
        return flavour == parent.flavour == POS_INF
    if kind is Kind.DIVIDE:
        return feed.operand == 0
    return kind not in (Kind.RECIPROCAL, Kind.RSQRT)


def is_literal(taint: Taint) -> bool:
    """Whether its Inf was written in the program, as opposed to computed or read as data."""
    written = (Kind.CONSTANT, Kind.SELECT, Kind.FILL, Kind.JOIN)
    return all(origin.is_given and origin.kind in written for origin in taint.origins)


def _is_mask(parent: Taint, consumer: Kind) -> bool:
    """Whether the consumer, and not the Inf that it was given, is to blame for a NaN."""
    if consumer in (Kind.SOFTMAX, Kind.CROSS_ENTROPY) and parent.flavour == NEG_INF:
        return all(origin.kind is not Kind.MATMUL for origin in parent.origins)
    return is_literal(parent)
