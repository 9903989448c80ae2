"""Where each op stands in the graph. That decides what the tracer's number for it can prove."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tfdbg_cli.readers.tensorflow.graphs import split_tensor_name
from tfdbg_cli.readers.tracer.report import Node, Report

_GATES = ("Enter", "Exit", "Switch", "Merge")
_MAKES_COMPLEX = re.compile(r"Complex|(I|R)?FFT\w*|Eig")
_MAKES_REAL = re.compile(r"Real|Imag|ComplexAbs|Angle|IRFFT\w*|Shape|Size|Rank")


@dataclass
class Surroundings:
    loops: int = 0  # How many it is inside. So with branches.
    branches: int = 0
    is_complex: bool = False

    @property
    def is_conditional(self) -> bool:
        """Whether a step may pass without it."""
        return bool(self.loops or self.branches)


def survey(report: Report) -> dict[str, Surroundings]:
    """By op. A value enters a loop or a branch, and leaves it, only through a gate."""
    kinds = {node.name: node.op.removeprefix("Ref") for node in report.nodes}
    found: dict[str, Surroundings] = {}
    for node in report.nodes:
        kind, sources = kinds[node.name], _sources(node.inputs)
        before = [found[name] for name in sources if name in found]
        here = found[node.name] = Surroundings(
            max((one.loops for one in before), default=0),
            max((one.branches for one in before), default=0),
            bool(_MAKES_COMPLEX.fullmatch(kind))
            or (any(one.is_complex for one in before) and not _MAKES_REAL.fullmatch(kind)),
        )
        here.loops = max(here.loops + (kind == "Enter") - (kind == "Exit"), 0)
        if not _belongs_to_loop(node, kinds):
            here.branches = max(here.branches + (kind == "Switch") - (kind == "Merge"), 0)
    # What is made from constants alone is tied to its block by control edges, which a text report
    # lacks. It stands where its consumers do.
    for node in reversed(report.nodes):
        kind, here = kinds[node.name], found[node.name]
        ends_branch = kind == "Merge" and not _belongs_to_loop(node, kinds)
        if kind not in _GATES or ends_branch:
            for name in _sources([name for name in node.inputs if not name.startswith("^")]):
                if name in found and kinds[name] not in _GATES:
                    found[name].loops = max(found[name].loops, here.loops)
                    found[name].branches = max(found[name].branches, here.branches + ends_branch)
    if report.device == "tpu":  # There the training loop is in the graph, and its turns are steps.
        traced = [found[op] for op in _sources(list(report.traced.values())) if op in found]
        outer = min((one.loops for one in traced), default=0)
        for one in found.values():
            one.loops = max(one.loops - outer, 0)
    return found


def _belongs_to_loop(node: Node, kinds: dict[str, str]) -> bool:
    """Tells a loop's own Switch and Merge from those of a branch."""
    signs = ("LoopCond",) if kinds[node.name] == "Switch" else ("Enter", "NextIteration")
    return any(kinds.get(name) in signs for name in _sources(node.inputs))


def _sources(inputs: Sequence[str]) -> list[str]:
    return [split_tensor_name(name.removeprefix("^"))[0] for name in inputs]
