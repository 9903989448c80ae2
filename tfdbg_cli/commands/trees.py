"""`li` and `lo`: the trees of what feeds an op, and of what it feeds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import click

from tfdbg_cli.analysis.neighbours import Edge
from tfdbg_cli.analysis.tree import Branch, Direction, tree
from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.arguments import as_typed
from tfdbg_cli.commands.op_lookup import Execution, execution_argument
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.commands.surroundings import Surroundings
from tfdbg_cli.text.document import Document, Lazy, Stack
from tfdbg_cli.text.rich import Line, RichLine, RichTextLines

_DEEPEST_INDENT = 24  # Past this the number says the depth, or a long chain would fill gigabytes.
_MARKS = {Edge.DATA: "", Edge.CONTROL: "(Ctrl) ", Edge.CALL: "(Call) "}
_VERBS = {"inputs": "li", "consumers": "lo"}
_TITLES = {"inputs": "Inputs to", "consumers": "Recipients of"}
_OPTIONS = (
    click.option("-r", "--recursive", is_flag=True, help="Recurse, to the depth set in `config`."),
    click.option(
        "-d", "--depth", type=click.IntRange(min=1), metavar="N", help="Recurse to depth N."
    ),
    click.option("-c", "--control", is_flag=True, help="Follow control edges too."),
    click.option("-t", "--op_type", is_flag=True, help="Show op types."),
)


def _tree_options(function: Callable[..., Result]) -> Callable[..., Result]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


@command("li", "list_inputs")
@_tree_options
@execution_argument
def list_inputs(session: Session, execution: Execution, **options: Any) -> Result:
    """Show the tree of what feeds an op."""
    return _tree(session, execution, "inputs", **options)


@command("lo", "list_outputs")
@_tree_options
@execution_argument
def list_outputs(session: Session, execution: Execution, **options: Any) -> Result:
    """Show the tree of what an op feeds."""
    return _tree(session, execution, "consumers", **options)


def _tree(
    session: Session,
    execution: Execution,
    direction: Direction,
    recursive: bool,
    depth: int | None,
    control: bool,
    op_type: bool,
) -> Tree:
    depth = depth or (max(session.settings["graph_recursion_depth"], 1) if recursive else 1)
    return Tree(Surroundings(session.dump, execution), direction, depth, control, op_type)


@dataclass
class Tree(Result):
    about: Surroundings
    direction: Direction
    depth: int
    with_control: bool
    with_types: bool

    @cached_property
    def _branches(self) -> list[Branch]:
        part, root = self.about.part, self.about.node
        return tree(part, root, self.direction, self.depth, with_control=self.with_control)

    def json(self) -> Json:
        """Flat: the op's own neighbours, and everything further away once."""
        names, around = self.about.part.graph.op_names, self.about.around
        branches = [b for b in self._branches if not b.is_repeat or b.depth == 1]
        records = self.about.records([branch.neighbour for branch in branches])
        for record, branch in zip(records, branches, strict=True):
            record |= {"depth": branch.depth, "of": names[around.op(branch.parent)]}
        return self.about.json() | {self.direction: records}

    def document(self, display: Display) -> Document:
        about, control = self.about, "control edges included" if self.with_control else ""
        terms = ", ".join(filter(None, [f"Depth limit = {self.depth}", control, about.place]))
        head = f'{_TITLES[self.direction]} node "' + RichLine(about.name, "bold") + f'" ({terms}):'
        foot: list[Line] = ["", "Legend:", *self._legend()] if self._branches else []
        if about.gap and (self.direction == "inputs" or not about.op_type):
            gap = "  " + RichLine(about.gap, "unknown")
            foot += ["", gap] if foot else [gap]
        body = Lazy(len(self._branches), self._lines)
        return Stack(text_of([head]), body, text_of(foot or ["  [None]"]))

    def _legend(self) -> list[str]:
        edges = {branch.neighbour.edge for branch in self._branches}
        applies = {
            "(d): recursion depth = d.": True,
            "(Ctrl): a control edge.": Edge.CONTROL in edges,
            "(Call): across the border of a function, loop or branch.": Edge.CALL in edges,
            "[Op]: the op's type.": self.with_types,
            "^: expanded elsewhere in this tree.": any(b.is_repeat for b in self._branches),
            "...: there is more beyond the depth limit.": any(b.is_cut for b in self._branches),
        }
        return [f"  {text}" for text in applies if applies[text]]

    def _lines(self, begin: int, end: int) -> RichTextLines:
        branches = self._branches[begin:end]
        flags = as_typed({"-c": self.with_control, "-t": self.with_types, "-d": self.depth})
        neighbours = [branch.neighbour for branch in branches]
        verb = lexer.join(_VERBS[self.direction], *flags)
        entries = self.about.entries(neighbours, verb, with_types=self.with_types)
        return text_of(list(map(_indented, branches, entries)))


def _indented(branch: Branch, entry: RichLine) -> RichLine:
    indent = "|  " * min(branch.depth - 1, _DEEPEST_INDENT)
    line = f"{indent}|- ({branch.depth}) {_MARKS[branch.neighbour.edge]}" + entry
    if branch.is_repeat:
        return line + "  ^"
    return line + "  ..." if branch.is_cut else line
