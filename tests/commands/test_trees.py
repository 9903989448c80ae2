"""`li` and `lo`."""

import re

import pytest


def rows_of(shown):
    """The depth and the rest of each line of the tree."""
    return [(int(d), rest) for d, rest in re.findall(r"\|- \((\d+)\) (.*)", shown.out)]


def test_without_recursion_only_the_neighbours(case, cli):
    shown = cli(case("v1_nan_identity").dump, "list_inputs", "weighted", "--op_type")
    assert rows_of(shown) == [(1, "[Const] weighted/x  ok"), (1, "[Log] log  2 -inf  ...")]


def test_depth_comes_from_the_flag_or_the_settings(case, cli):
    dump = case("v1_nan_identity").dump
    assert max(rows_of(cli(dump, "li", "-r", "loss")))[0] == 7
    assert max(rows_of(cli(dump, "li", "-r", "-d", "3", "loss")))[0] == 3
    cli(dump, "config", "set", "graph_recursion_depth", "2")
    assert max(rows_of(cli(dump, "li", "-r", "loss")))[0] == 2


def test_control_edges_are_followed_only_when_asked(case, cli):
    dump = case("v1_nan_identity").dump
    assert "[None]" in cli(dump, "li", "-r", "GradientDescent").out
    rows = rows_of(cli(dump, "li", "-r", "-c", "GradientDescent"))
    assert rows[0][1].startswith("(Ctrl) GradientDescent/update_weights")
    assert any(text.startswith("scores") for _, text in rows)


def test_outputs_lead_to_the_loss(case, cli):
    shown = cli(case("v2_eager_full_health").dump, "lo", "-r", "log_loss/Log", "--json")
    chain = [(r["depth"], r["op_type"], r["health"]) for r in shown.json["consumers"]]
    assert chain[:3] == [(1, "Mul", "bad"), (2, "Sum", "bad"), (3, "Neg", "bad")]


@pytest.mark.parametrize(("verb", "op"), [("li", "loop/Exit_2"), ("lo", "_arg_start_0_0")])
def test_a_loop_is_expanded_once_and_wholly(case, cli, verb, op):
    dump = case("v1_while").dump
    edges = [
        (node["name"], source) if verb == "li" else (source, node["name"])
        for node in cli(dump, "graph", "--json").json["nodes"]
        for source in node["inputs"]
    ]
    reached = {op}
    for _ in edges:
        reached |= {far for near, far in edges if near in reached}
    rows = [text for _, text in rows_of(cli(dump, verb, op, "-d", "1000"))]
    expanded = [re.match(r"[^: ]+", text)[0] for text in rows if not text.endswith("^")]
    assert sorted(expanded) == sorted(reached - {op})
    assert len(expanded) < len(rows)


def test_inputs_lead_through_every_output_of_a_loop(case, cli):
    shown = cli(case("v2_control_flow").dump, "li", "step", "-d", "100", "--json")
    assert {"loop/root", "additional_input_0"} <= {r["name"] for r in shown.json["inputs"]}
