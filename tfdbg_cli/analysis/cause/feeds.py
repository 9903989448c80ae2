"""Which bad rows reach an op: by recorded edges, through state, or across a gap in the dump."""

from __future__ import annotations

import bisect
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from operator import attrgetter
from typing import NamedTuple

from tfdbg_cli.analysis.calls import Calls, Link
from tfdbg_cli.analysis.cause.fates import Fate, Way
from tfdbg_cli.analysis.cause.taints import MOST_ORIGINS, Feed, Feeds, Taint
from tfdbg_cli.analysis.cause.variables import variable_of
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import MOVES, READS, Kind, data_operands
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.table import UNKNOWN, Health, Stored

_REMEMBERED = 24  # Recent bad rows, as candidates for a value that crosses a gap.
_DEEPEST = 6
_row_of = attrgetter("row")
_PIPELINE = object()  # Input pipelines hand their results on as if through one variable.


class _Write(NamedTuple):
    row: int  # The bad value.
    kind: Kind


class Feeder:
    def __init__(self, part: Part, taints_of: Callable[[int], list[Taint]]) -> None:
        """`taints_of` gives those of a bad row that has been traced already."""
        self._part, self._taints_of = part, taints_of
        self._calls = part.derived(Calls)
        self._flow = self._calls.flow
        self._written = defaultdict[Hashable, list[_Write]](list)  # By variable.
        self._recent = deque[Node](maxlen=_REMEMBERED)
        self._takers: dict[int, list[Node]] = {}  # By row.

    def remember(self, node: Node, fates: list[Fate]) -> None:
        """Note where a traced row may turn up again."""
        for fate in fates:
            if fate.way in (Way.STORED, Way.STASHED):
                writes = self._written[variable_of(self._calls, fate.node)]
                bisect.insort(writes, _Write(node.row, self._flow.kind(fate.node)), key=_row_of)
        self._recent.append(node)
        self._takers[node.row] = [
            fate.node for fate in fates if fate.way is Way.CONSUMED and not fate.is_guess
        ]
        is_computed = not all(taint.is_raw for taint in self._taints_of(node.row))
        if is_computed and any(fate.way is Way.QUEUED for fate in fates):
            self._written[_PIPELINE].append(_Write(node.row, Kind.ASSIGN))

    def feeds(self, node: Node) -> Feeds:
        """Walks back through whatever was not measured."""
        feeds, links = Feeds(), self._data_sources(node)
        if not links:
            self._enter_leaf(node, Feed(node.row, 0), feeds)
        if self._calls.kind(node) is Kind.OTHER:
            self._enter_sealed(node, feeds)
        waiting = [(link, Feed(node.row, place)) for place, link in enumerate(links)]
        seen = set()
        while waiting:
            (source, is_inferred, is_guess), feed = waiting.pop()
            if is_inferred:
                feed = feed._replace(is_inferred=True, is_guess=feed.is_guess or is_guess)
            health = self._health(source)
            if health == Health.BAD and source.row != node.row:
                feeds.bad.append(feed._replace(row=source.row))
            elif health == Health.UNKNOWN and (source, feed.operand) not in seen:
                seen.add((source, feed.operand))
                waiting += self._see_through(source, feed, feeds)
        feeds.bad = sorted(set(feeds.bad))
        return feeds

    def _see_through(self, node: Node, feed: Feed, feeds: Feeds) -> list[tuple[Link, Feed]]:
        if self._flow.fact("stored", node) == Stored.SUMMARY:  # It has no NaN, but may have Inf.
            feeds.unseen.append(node)
            return []
        links = self._data_sources(node)
        if not links:
            self._enter_leaf(node, feed, feeds)
        elif self._calls.kind(node) not in MOVES:
            feeds.unseen.append(node)
            feed = feed._replace(is_direct=False)
        return [(link, feed) for link in links]

    def _data_sources(self, node: Node) -> list[Link]:
        links, kind = self._calls.sources(node), self._calls.kind(node)
        if kind is Kind.UPDATE and node.is_recorded:  # Its result is the variable's new value.
            return links
        return links[data_operands(kind)]

    def _enter_leaf(self, node: Node, feed: Feed, feeds: Feeds) -> None:
        """A value with no recorded source: a constant, an argument, or the contents of state."""
        calls, kind = self._calls, self._calls.kind(node)
        is_argument = calls.is_unmatched_parameter(node)
        if kind in READS or kind is Kind.LOAD:
            inferred = feed._replace(is_direct=False, is_inferred=True)
            feeds.bad += [inferred._replace(row=row) for row in self._held_by(node)]
        elif is_argument or self._may_be_renamed(node):
            guess = feed._replace(is_inferred=True, is_guess=True)
            feeds.bad += [guess._replace(row=row) for row in self._likeliest_for(node, feed.row)]
            late = calls.scopes.late_arguments(node) if is_argument else ()
            feeds.bad += [guess._replace(row=one.row) for one in late if self._flow.is_bad(one)]
        elif data_operands(kind) == slice(0):
            return
        elif kind is Kind.CONSTANT and calls.scopes.is_in_function(node):
            return  # It is an integer: a float would have been traced.
        if is_argument or node.row != feed.row:
            feeds.unseen.append(node)

    def _held_by(self, read: Node) -> list[int]:
        if self._flow.kind(read) is Kind.LOAD:
            keys: list[Hashable] = [_PIPELINE]
        elif (variable := variable_of(self._calls, read)) is not None:
            keys = [variable, None]
        else:
            keys = [key for key in self._written if key is not _PIPELINE]
        return [row for key in keys for row in _contents(self._written.get(key, []), read.at)]

    def _may_be_renamed(self, node: Node) -> bool:
        """TensorFlow does not record what a nested call returns, nor an eager `tf.identity`."""
        is_outsider = self._flow.kind(node) is Kind.INPUT and self._flow.names_its_edges(node)
        return not node.is_recorded and (is_outsider or self._calls.scopes.is_nested_call(node))

    def _likeliest_for(self, unknown: Node, taker: int) -> Iterator[int]:
        """Of each sort, the last bad row before it whose values had not come to an end."""
        sorts = set()
        for candidate in filter(self._could_become(unknown), reversed(self._recent)):
            is_another_operand = any(node.row == taker for node in self._takers[candidate.row])
            for taint in () if is_another_operand else self._taints_of(candidate.row):
                sort = (taint.flavour, taint.is_only_given, taint.is_raw)
                if sort not in sorts and not self._has_ended(candidate):
                    sorts.add(sort)
                    yield candidate.row

    def _has_ended(self, node: Node, depth: int = _DEEPEST) -> bool:
        """Whether ops took it, and nothing non-finite is left of it within a few more."""
        takers = self._takers.get(node.row) if depth else None
        return bool(takers) and all(
            not self._flow.is_bad(taker) or self._has_ended(taker, depth - 1)
            for taker in takers or ()
        )

    def _could_become(self, unknown: Node) -> Callable[[Node], bool]:
        flow, calls = self._flow, self._calls
        start, scope = flow.step_at(unknown.at).start, flow.scope(unknown)
        stop = flow.first_use(unknown) if flow.names_its_edges(unknown) else len(self._part.table)
        # A function may be passed what it returned the last time, but nothing that it makes now.
        own_stop = (
            calls.scopes.entry_row(unknown) if calls.is_unmatched_parameter(unknown) else stop
        )
        return lambda candidate: (
            start <= candidate.row < (own_stop if flow.scope(candidate) == scope else stop)
            and calls.scopes.is_in_pipeline(candidate) == calls.scopes.is_in_pipeline(unknown)
        )

    def _enter_sealed(self, node: Node, feeds: Feeds) -> None:
        """Where the graph is missing, the order of the rows is the best evidence left."""
        suspects = self._calls.scopes.rows_inside(node)
        if not self._flow.op_type(node) and self._flow.fact("step", node) != UNKNOWN:
            feeds.unseen.append(node)
            suspects = [recent.row for recent in self._recent]
        bad = [row for row in suspects if self._flow.is_bad(self._flow.node(row))]
        feeds.bad += [Feed(row, 0, is_direct=False, is_inferred=True) for row in bad[-1:]]

    def _health(self, node: Node) -> int:
        if node.is_recorded:
            return self._flow.fact("health", node)
        return Health.OK if self._part.graph.tensor_muted[node.tensor] else Health.UNKNOWN


def _contents(writes: list[_Write], at: int) -> list[int]:
    """A stash holds all that went in, and a variable its last assignment or its first update."""
    count = bisect.bisect_right(writes, at, key=_row_of)
    if not count:
        return []
    last = writes[count - 1]
    if last.kind is Kind.STASH:
        return [write.row for write in writes[max(count - MOST_ORIGINS, 0) : count]]
    return [writes[0].row if last.kind is Kind.UPDATE else last.row]
