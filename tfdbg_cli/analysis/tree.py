"""All that feeds an op, or that it feeds, as a tree that is no larger than the graph."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Literal, NamedTuple

from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.neighbours import Neighbour, Neighbours
from tfdbg_cli.model.part import Part

Direction = Literal["inputs", "consumers"]


class Branch(NamedTuple):
    """One line of a tree."""

    neighbour: Neighbour
    depth: int
    parent: Node
    is_repeat: bool  # It is expanded elsewhere in the tree.
    is_cut: bool  # It has neighbours beyond the depth limit.


def tree(
    part: Part, root: Node, direction: Direction, depth: int, *, with_control: bool
) -> list[Branch]:
    """In depth-first order. Each op is expanded once, where it is nearest to the root."""
    around, callees = part.derived(Neighbours), part.graph.op_callees
    look = around.inputs if direction == "inputs" else around.consumers
    neighbours_of = partial(look, with_control=with_control)

    def key(node: Node) -> int:
        """Each output of a call or a loop comes from another place inside it."""
        op = around.op(node)
        return ~node.tensor if callees[op] and direction == "inputs" else op

    children: dict[int, list[Branch]] = {key(root): []}
    waiting = deque([(root, 1)])
    while waiting:
        parent, level = waiting.popleft()
        branches = children[key(parent)]
        for neighbour in neighbours_of(parent):
            is_new = key(neighbour.node) not in children
            is_cut = is_new and level >= depth and bool(neighbours_of(neighbour.node))
            branches.append(Branch(neighbour, level, parent, not is_new, is_cut))
            if is_new:
                children[key(neighbour.node)] = []
                if level < depth:
                    waiting.append((neighbour.node, level + 1))

    ordered, stack = [], children[key(root)][::-1]
    while stack:
        ordered.append(branch := stack.pop())
        if not branch.is_repeat:
            stack += reversed(children[key(branch.neighbour.node)])
    return ordered
