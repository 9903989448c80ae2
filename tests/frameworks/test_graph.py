"""The graph commands against TensorFlow's own reader, and loops against what they computed."""

import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.corpus.archive import PROJECT
from tfdbg_cli import open_dump
from tfdbg_cli.commands import lexer
from tfdbg_cli.readers.v1 import tensor_files
from tfdbg_cli.store import ranges

EDGES = ("inputs", "control_inputs", "consumers", "control_consumers")


@pytest.mark.parametrize("name", ["v1_nan_identity", "v1_optimized", "v1_while", "v1_while_v2"])
def test_edges_are_those_of_debug_dump_dir(case, cli, name):
    from tensorflow.python.debug.lib import debug_data, debug_graphs

    peer = debug_data.DebugDumpDir(str(case(name).dump), validate=False)
    script = "".join(lexer.join("ni", node) + "\n" for node in peer.nodes())
    answers = cli(case(name).dump, "--json", "--batch", "-", stdin=script).out.splitlines()
    takers = {}
    for node in peer.nodes():
        for source in peer.node_inputs(node):
            takers.setdefault(debug_graphs.get_node_name(source), set()).add(node)
    for node, shown in zip(peer.nodes(), map(json.loads, answers), strict=True):
        ours = {key: [record["name"] for record in shown[key]] for key in EDGES}
        assert shown["op_type"] == peer.node_op_type(node)
        assert sorted(ours["inputs"]) == sorted(
            map(debug_graphs.get_node_name, peer.node_inputs(node))
        )
        assert set(ours["control_inputs"]) == set(peer.node_inputs(node, is_control=True))
        assert set(ours["consumers"]) == takers.get(node, set())
        assert set(ours["control_consumers"]) == set(peer.node_recipients(node, is_control=True))


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    out = tmp_path_factory.mktemp("loops")
    command = [sys.executable, "-m", "tests.frameworks.loop_programs", out]
    subprocess.run(command, cwd=PROJECT, check=True, timeout=900)
    return out


def recovered(dump):
    """The values of each tensor that came from a list, by its name."""
    (part,) = dump.parts
    names = {part.graph.tensor_names[element] for _, element in part.graph.list_elements}
    return {name: np.array([row.value() for row in dump.find(name)]) for name in names}


@pytest.mark.parametrize("name", ["unlowered", "unlowered_half", "lowered", "lowered_optimized"])
def test_a_body_that_was_not_dumped_has_its_values_in_every_run(loops, name):
    dump = open_dump(loops / name / "dump")
    (root,) = (tensor for tensor in recovered(dump) if tensor.endswith("/root:0"))
    assert_array_equal(recovered(dump)[root], np.load(loops / name / "roots.npy"), strict=True)
    places = [(row.step, row.iteration) for row in dump.find(root)]
    assert places == [(run, turn) for run in range(30) for turn in range(1 + run % 5)]


def test_lists_that_the_optimizer_merged_get_no_name_that_may_be_wrong(loops):
    found = recovered(open_dump(loops / "unlowered_optimized" / "dump"))
    roots = np.load(loops / "unlowered_optimized" / "roots.npy")
    same = [name for name in found if np.array_equal(found[name], roots, equal_nan=True)]
    assert same == ["loop/accumulated_7:0"]
    assert found["loop/Placeholder:0"].tolist() == [
        n for run in range(30) for n in range(1 + run % 5)
    ]


def test_a_long_list_is_not_read_again_for_each_element(loops, cli, monkeypatch):
    read = []

    def counting(path, offset, length):
        read.append(length)
        return real(path, offset, length)

    real = ranges.read_bytes
    monkeypatch.setattr(tensor_files, "read_bytes", counting)
    folder = loops / "unlowered_long" / "dump"
    rows = cli(folder, "history", "loop/root", "--json").json["rows"]
    roots = np.load(folder.parent / "roots.npy")
    assert [row["nan"] for row in rows] == np.isnan(roots).sum(axis=1).tolist()
    assert sum(read) < 3 * sum(path.stat().st_size for path in folder.rglob("*"))
