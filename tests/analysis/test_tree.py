"""Trees of graphs that no small dump has: very deep ones, and ones with very many paths."""

import numpy as np

from tfdbg_cli.analysis.dataflow import Dataflow
from tfdbg_cli.analysis.neighbours import Neighbours
from tfdbg_cli.analysis.tree import tree
from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.workers import Workers


def part_of(inputs):
    """Op n has one output, which is tensor n and row n."""
    builder, count = PartBuilder(), len(inputs)
    graph = builder.graph
    for op in graph.add_ops([f"op{n}" for n in range(count)], ["Mul"] * count, graph.add_scope("")):
        graph.inputs[graph.tensors[op, 0]] = inputs[op]
    entries = builder.finish({"tensor": np.arange(count), "step": np.zeros(count, np.int64)})
    return Part(entries, None, format="test", label="", rank=None, number=0, workers=Workers())


def branches_of(part, row, direction, depth=10**6):
    return tree(part, part.derived(Dataflow).node(row), direction, depth, with_control=True)


def test_a_chain_20_000_deep_looks_at_each_op_once(monkeypatch):
    looked_at, inputs = [], Neighbours.inputs

    def counting(self, node, **options):
        looked_at.append(node)
        return inputs(self, node, **options)

    monkeypatch.setattr(Neighbours, "inputs", counting)
    part = part_of([[]] + [[n] for n in range(20_000)])
    branches = branches_of(part, 20_000, "inputs")
    assert [branch.depth for branch in branches] == list(range(1, 20_001))
    assert len(looked_at) == 20_001
    assert branches_of(part, 0, "consumers")[-1].neighbour.node.row == 20_000


def test_a_ladder_has_a_line_per_edge_and_not_per_path():
    inputs = [[], [0]] + [[n, n + 1] for n in range(200)]
    assert len(branches_of(part_of(inputs), 201, "inputs")) == sum(map(len, inputs))


def test_a_ring_ends_where_it_began():
    branches = branches_of(part_of([[2], [0], [1]]), 2, "inputs")
    found = [(branch.neighbour.node.row, branch.is_repeat) for branch in branches]
    assert found == [(1, False), (0, False), (2, True)]


def test_a_shared_op_is_expanded_where_the_depth_limit_hides_least():
    part = part_of([[], [0], [1], [2, 1]])
    branches = branches_of(part, 3, "inputs", depth=2)
    found = [(b.neighbour.node.row, b.depth, b.is_repeat, b.is_cut) for b in branches]
    assert [entry[:3] for entry in found] == [(2, 1, 0), (1, 2, 1), (1, 1, 0), (0, 2, 0)]
    assert not any(entry[3] for entry in found)
