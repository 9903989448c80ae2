"""The tensors by scope, each name once, with health rolled up over all its executions."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tfdbg_cli.analysis import selection
from tfdbg_cli.frontends.tui.pane import Host
from tfdbg_cli.frontends.tui.query import Selection
from tfdbg_cli.frontends.tui.surface import Area
from tfdbg_cli.frontends.tui.timeline import RowList
from tfdbg_cli.model import progress
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.table import Health
from tfdbg_cli.text.rich import RichLine
from tfdbg_cli.text.width import shortened

_SCOPE_END = re.compile(r"(?<=/)(?=.)|(?<=::)(?=.)")
_DEEPEST = 32  # Below this, the rest of a name is one label.
_HEALTH_WIDTH = 14


@dataclass(eq=False, slots=True)
class Node:
    label: str
    ancestors: tuple[Node, ...]  # From the root down.
    place: int  # Of the row that stands for it: its first bad one, or else its first.
    total: int = 0
    bad: int = 0
    unknown: int = 0
    children: dict[str, Node] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "".join(node.label for node in (*self.ancestors, self))

    def below(self, is_open: Callable[[Node], bool]) -> Iterator[Node]:
        for child in self.children.values():
            yield child
            if child.children and is_open(child):
                yield from child.below(is_open)

    def health(self) -> RichLine:
        if self.bad:
            return RichLine(f"{self.bad:,} bad", "bad")
        return RichLine(f"{self.unknown:,} ?", "unknown") if self.unknown else RichLine("ok", "ok")


def grow(rows: Rows) -> Node:
    """Scopes and names come in the order of their first rows."""
    health, (codes, names) = selection.health(rows), rows.labels("name")
    totals, bad, unknown = (
        np.bincount(codes[chosen], minlength=len(names)).tolist()
        for chosen in (slice(None), health == Health.BAD, health == Health.UNKNOWN)
    )
    first, first_bad = np.full((2, len(names)), len(rows))
    np.minimum.at(first, codes, np.arange(len(rows)))
    np.minimum.at(first_bad, codes[health == Health.BAD], np.flatnonzero(health == Health.BAD))
    root = Node("", (), 0)
    for code in np.argsort(first).tolist():
        progress.checkpoint()
        node, place = root, int((first_bad if bad[code] else first)[code])
        for label in _labels(names[code]):
            if label not in node.children:
                node.children[label] = Node(label, (*node.ancestors, node), place)
            node = node.children[label]
            if bad[code] and (not node.bad or place < node.place):
                node.place = place
            node.total += totals[code]
            node.bad += bad[code]
            node.unknown += unknown[code]
    return root


def _labels(name: str) -> list[str]:
    return _SCOPE_END.split(name, _DEEPEST)


class Tree(RowList):
    def __init__(self, host: Host, chosen: Selection, root: Node) -> None:
        super().__init__(host, chosen)
        self._root = root
        self._set_open(frozenset(root.below(bool) if chosen.query.text else ()))
        self.move(0)

    def _set_open(self, scopes: frozenset[Node]) -> None:
        self._open, self._nodes = scopes, list(self._root.below(scopes.__contains__))
        self.count = len(self._nodes)

    def go_to(self, line: int) -> None:
        self.cursor, self.is_listed = line, True
        self.row = self.selection.rows[self._nodes[line].place]

    def _uncover(self, node: Node) -> None:
        self._set_open(self._open.union(node.ancestors))
        self.go_to(self._nodes.index(node))

    def select(self, row: Row) -> None:
        node: Node | None = self._root
        for label in _labels(row.name):
            node = node and node.children.get(label)
        if node is not None:
            self._uncover(node)
        self.row, self.is_listed = row, node is not None

    def resume(self, old: RowList, row: Row | None) -> None:
        if isinstance(old, Tree) and old.count:
            opened, current = {node.name for node in old._open}, old._nodes[old.cursor].name
            self._set_open(frozenset(self._root.below(lambda node: node.name in opened)))
            self._set_open(frozenset(node for node in self._open if node.name in opened))
            names = [node.name for node in self._nodes]
            if current in names:
                self.go_to(names.index(current))
                self.row, self.is_listed = row or self.row, old.is_listed
            self.height, self.top = old.height, max(self.cursor - (old.cursor - old.top), 0)

    def toggle(self) -> bool:
        if is_scope := bool(self.count and self._nodes[self.cursor].children):
            self._set_open(self._open ^ {self._nodes[self.cursor]})
        return is_scope

    def move_sideways(self, right: int) -> bool:
        """Right opens a scope and then enters it. Left closes it and then leaves it."""
        if not self.count:
            return False
        node = self._nodes[self.cursor]
        if node.children and (node in self._open) == (right < 0):
            return self.toggle()
        if right > 0 and node.children:
            self.move(1)
        elif right < 0 and len(node.ancestors) > 1:
            self._uncover(node.ancestors[-1])
        return bool(node.children) or right < 0

    def next_bad(self, direction: int) -> None:
        if not self._seek(lambda node: node.bad, direction):
            self._report_no_bad(sum(node.unknown for node in self._root.children.values()))

    def search(self, pattern: re.Pattern[str], direction: int) -> None:
        if not self._seek(lambda node: pattern.search(node.name), direction):
            self.host.say(f"No name matches {pattern.pattern}")

    def _seek(self, is_wanted: Callable[[Node], object], direction: int) -> bool:
        nodes = list(self._root.below(bool))[::direction]
        after = nodes.index(self._nodes[self.cursor]) + 1 if nodes else 0
        for node in nodes[after:] + nodes[:after]:
            if not node.children and is_wanted(node):
                self._uncover(node)
                return True
        return False

    def draw(self, area: Area, has_focus: bool) -> None:
        lines = self._lines(area)
        health_at = area.width - min(_HEALTH_WIDTH, area.width // 4)
        counts = area.part(0, 0, health_at - 2)
        names_end = counts.width - max(len(f"{len(self.selection.rows):,}"), len("rows")) - 1
        has_heading = bool(lines) and area.height > 1
        if has_heading:
            area.write(2, 0, "scope", "accent")
            counts.write_right(0, "rows", "accent")
            area.write(health_at, 0, "health", "accent")
        for y, number in enumerate(lines, 1 if has_heading else 0):
            node = self._nodes[number]
            x = 2 * len(node.ancestors)
            sign = ("- " if node in self._open else "+ ") if node.children else "  "
            label = shortened(sign + node.label, names_end - x)
            area.write(x, y, label, "bold" if node.children else "")
            counts.write_right(y, f"{node.total:,}", "dim")
            area.write(health_at, y, node.health())
            self._finish_line(area.part(0, y, height=1), number, has_focus)
            area.part(0, y, height=1).on_click(partial(self._click, number))

    def _click(self, line: int) -> None:
        self.go_to(line)
        self.toggle()
