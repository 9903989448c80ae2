"""`graph`."""

import json
import re
from unittest import mock

import numpy as np
import pytest

from tfdbg_cli.model import part

STRING = r'"((?:[^"\\]|\\.)*)"'
NODE = re.compile(rf'  {STRING} \[label={STRING}, fillcolor="#\w{{6}}"\];')
EDGE = re.compile(rf"  {STRING} -> {STRING}(?: \[style=\w+\])?;")


def nodes_of(shown):
    return {node["name"]: node for node in shown.json["nodes"]}


def parsed(dot):
    """The nodes and the edges. Any other statement is a failure."""
    statements = [line for line in dot.splitlines()[2:-1] if not line.startswith("  //")]
    nodes = [match[1] for match in map(NODE.fullmatch, statements) if match]
    edges = [match.groups() for match in map(EDGE.fullmatch, statements) if match]
    assert len(nodes) + len(edges) == len(statements)
    return nodes, edges


@pytest.mark.parametrize("name", ["v1_while_v2", "v1_two_devices", "v2_control_flow", "v2_nested"])
def test_dot_and_json_are_the_same_graph_as_ni_shows(case, cli, name):
    dump = case(name).dump
    nodes = nodes_of(cli(dump, "graph", "--json"))
    keys = ("inputs", "control_inputs", "call_inputs")
    edges = [(source, name) for name, node in nodes.items() for k in keys for source in node[k]]
    assert parsed(cli(dump, "graph").out) == (list(nodes), edges)
    script = "".join(f"ni {name} --step 0\n" for name in nodes)
    answers = cli(dump, "--json", "--batch", "-", stdin=script).out.splitlines()
    assert len(answers) == len(nodes)
    for shown in map(json.loads, answers):
        node = nodes[shown["name"]]
        assert {record["name"] for record in shown["inputs"]} <= set(node["inputs"])
        assert len(node["inputs"]) <= len(shown["inputs"]) * 2  # Two calls, in v2_nested.
        assert {record["name"] for record in shown["control_inputs"]} == set(node["control_inputs"])


def test_one_eager_step_has_only_its_own_inputs_and_health(case, cli):
    dump = case("v2_eager_full_health").dump
    whole = nodes_of(cli(dump, "graph", "--json"))
    first, second = (nodes_of(cli(dump, "graph", "--step", n, "--json")) for n in (0, -1))
    assert [nodes["log_loss/Log"]["health"] for nodes in (first, second)] == ["ok", "bad"]
    (batch, read), (other_batch, _) = (n["log_loss/MatMul"]["inputs"] for n in (first, second))
    assert whole["log_loss/MatMul"]["inputs"] == [batch, read, other_batch]
    assert batch not in second
    assert "no step 2" in cli(dump, "graph", "--step", 2).err


def test_a_call_is_joined_to_its_function(case, cli):
    nodes = nodes_of(cli(case("v2_function_full_health").dump, "graph", "--step", 1, "--json"))
    assert nodes["x"]["call_inputs"] == nodes["training_step"]["inputs"][:1]
    results = [nodes[name]["inputs"] for name in nodes["training_step"]["call_inputs"]]
    assert ["loss"] in results


def test_one_run_of_a_session(case, cli):
    runs = case("v1_wrapper_runs")
    for number, health in ((1, "ok"), (2, "bad")):
        shown = cli(runs.dump, "graph", "--run", runs.expected["runs"][number]["folder"], "--json")
        assert nodes_of(shown)["log"]["health"] == health
        assert "init" not in nodes_of(shown)


def test_a_neighbourhood(case, cli):
    nodes = nodes_of(
        cli(case("v2_eager_full_health").dump, "graph", "log_loss/Relu", "-d", 1, "--json")
    )
    types = {node["op_type"] for node in nodes.values()}
    assert types == {"MatMul", "Relu", "Log", "Reciprocal", "ReluGrad"}
    assert all(source in nodes for node in nodes.values() for source in node["inputs"])


def test_runs_stay_apart(case, cli):
    nodes, _ = parsed(cli(case("v2_two_runs").dump, "graph").out)
    assert len(set(nodes)) == len(nodes)
    assert sum(name.endswith(": log") for name in nodes) == 2


def test_a_long_name_comes_in_pieces_that_graphviz_accepts(cli, tmp_path):
    np.savez(path := tmp_path / "long.npz", **{"&" * 20_000: 1.0})
    assert max(map(len, re.findall(STRING, cli(path, "graph").out))) < 16_384


def test_names_stay_text(cli, tmp_path):
    names = ['a" -> "b', "ends in \\", "\\N", "<b>&lt;", "two\nlines", "}; digraph {", "\x1b[2J"]
    np.savez(path := tmp_path / "names.npz", **dict.fromkeys(names, 1.0))
    dot = cli(path, "graph").out
    nodes, edges = parsed(dot)
    assert (len(set(nodes)), edges) == (len(names), [])
    assert "&lt;" not in dot
    assert "\x1b" not in dot


def test_a_neighbourhood_reads_no_value_outside_it(tmp_path, cli):
    np.save(tmp_path / "near.npy", np.ones(3))
    np.save(tmp_path / "far.npy", np.ones(3))
    with mock.patch.object(part, "summarize", wraps=part.summarize) as measured:
        assert nodes_of(cli(tmp_path, "graph", "near", "--json"))["near"]["health"] == "ok"
    assert measured.call_count == 1
