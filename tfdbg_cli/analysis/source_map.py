"""Which line of which file made each op."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tfdbg_cli.analysis.rollup import Rollup, Stretch, Tally
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.source import owner_of


class Made(NamedTuple):
    """An op or a tensor. Those that share a name, as in a function traced twice, are one."""

    part: Part
    name: str
    op_type: str
    tally: Tally


Lines = dict[int, list[Made]]  # By number.


def source_paths(parts: Iterable[Part]) -> list[str]:
    """The user's own first."""
    paths = {file for part in parts for file, _, _ in part.source.frames if file}
    return sorted(paths, key=lambda path: (-owner_of(path), path))


def made_by_file(
    stretches: Iterable[Stretch], *, only: str | None = None, as_tensors: bool = False
) -> dict[str, Lines]:
    """In each file on its stack, an op belongs to the innermost line."""
    files = defaultdict[str, Lines](dict)
    for stretch in stretches:
        part, rollup = stretch.part, Rollup(stretch)
        for (file, line), ops in _ops_by_line(part, only).items():
            tallies = defaultdict[tuple[str, str], list[Tally]](list)
            for op in ops:
                for name, tally in _tallies(part, rollup, op, as_tensors):
                    tallies[name, part.graph.op_types[op]].append(tally)
            made = (Made(part, *key, Tally.total(found)) for key, found in tallies.items())
            files[file].setdefault(line, []).extend(made)
    return files


def total_of(made: Iterable[Made]) -> Tally:
    return Tally.total(each.tally for each in made)


def _ops_by_line(part: Part, only: str | None) -> dict[tuple[str, int], list[int]]:
    frames, stacks = part.source.frames, part.source.stacks
    wanted = {n for n, (file, _, _) in enumerate(frames) if file and only in (None, file)}
    innermost = {
        stack: {frames[frame][0]: frames[frame][1] for frame in stacks[stack] if frame in wanted}
        for stack in set(part.graph.op_stacks)
        if stack >= 0
    }
    ops = defaultdict(list)
    for op, stack in enumerate(part.graph.op_stacks):
        for place in innermost.get(stack, {}).items():
            ops[place].append(op)
    return ops


def _tallies(part: Part, rollup: Rollup, op: int, as_tensors: bool) -> list[tuple[str, Tally]]:
    graph = part.graph
    if not as_tensors:
        return [(graph.op_names[op], rollup.of_op(op))]
    outputs = (tensor for tensor in graph.outputs(op) if graph.tensor_slots[tensor] != NO_OUTPUT)
    return [(graph.tensor_names[tensor], rollup.of_tensor(tensor)) for tensor in outputs]
