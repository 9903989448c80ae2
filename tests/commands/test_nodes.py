"""`ni`, against what TensorFlow says of the same dumps."""

import numpy as np
import pytest

from tests.corpus.archive import case_names
from tests.readers.helpers import cut, only
from tfdbg_cli import open_dump
from tfdbg_cli.commands.interpreter import run_line
from tfdbg_cli.commands.session import Session

DEBUGGERS_OWN = ("Copy", "Debug", "_Send", "_Recv")


def names(records):
    return [record["name"] for record in records]


def node_infos(path, rows):
    session = Session(str(path))
    return [run_line(session, f"ni @{row.id}").result.json() for row in rows]


def bare(name):
    return name.rpartition("::")[2]


@pytest.mark.parametrize("name", ["v2_function_full_health", "v2_control_flow", "v2_keras_fit"])
def test_the_inputs_and_consumers_of_traces_are_tensorflows(case, name):
    traces = case(name).expected["traces"]
    graph = open_dump(case(name).dump).parts[0].graph
    rows = [row for row in open_dump(case(name).dump) if graph.scope_name(row.op) != "eager"]
    for trace, shown in zip(traces, node_infos(case(name).dump, rows), strict=True):
        assert [bare(record["tensor"]) for record in shown["inputs"]] == trace["inputs"]
        takers = {
            other["name"].rpartition(":")[0]
            for other in traces
            if other["graph_id"] == trace["graph_id"] and trace["name"] in other["inputs"]
        }
        assert takers <= set(map(bare, names(shown["consumers"])))
        source = shown["source"]
        assert f"{source['file'].rpartition('/')[2]}:{source['line']}" == trace["user_frame"]


def test_eager_edges_follow_the_tensor_ids(case):
    eager = case("v2_eager_full_health")
    made = [(run, id) for run in eager.expected["executions"] for id in run["output_ids"]]
    rows = list(open_dump(eager.dump))
    row_ids = {id: row.id for (_, id), row in zip(made, rows, strict=True)}
    outside = {}
    for (run, _), shown in zip(made, node_infos(eager.dump, rows), strict=True):
        for id, record in zip(run["input_ids"], shown["inputs"], strict=True):
            assert record["id"] == row_ids.get(id)
            if id not in row_ids:
                assert record["op_type"] == "Placeholder"
                assert outside.setdefault(id, record["name"]) == record["name"]
    assert len(set(outside.values())) == len(outside) > 2
    assert all(name.startswith("additional_input_") for name in outside.values())


def test_a_tensor_from_outside_is_one_placeholder_for_all_that_take_it(case, cli):
    dump = case("v2_eager_full_health").dump
    for step in (0, 1):
        batch = cli(dump, "ni", "log_loss/MatMul", "--step", step, "--json").json["inputs"][0]
        shown = cli(dump, "ni", batch["name"], "--json").json
        assert shown["step"] == step
        assert names(shown["consumers"]) == ["log_loss/MatMul", "training_step/MatMul"]


def test_eager_names_are_the_same_in_each_step(case):
    dump = open_dump(case("v2_eager_full_health").dump)
    first, second = ([row.name for row in dump if row.step == step] for step in (0, 1))
    assert "log_loss/Log:0" in second
    assert first[-len(second) :] == second


@pytest.mark.parametrize(
    ("name", "op", "steps"),
    [
        ("v1_wrapper_runs", "weighted", (1, 2)),
        ("v2_function_full_health", "weighted", (0, 1)),
        ("v2_eager_full_tensor", "log_loss/Mul", (0, 1)),
    ],
)
def test_health_is_that_of_the_same_step(case, cli, name, op, steps):
    fine, bad = (cli(case(name).dump, "ni", op, "--step", step, "--json").json for step in steps)
    assert (fine["inputs"][1]["health"], fine["consumers"][0]["health"]) == ("ok", "ok")
    assert (bad["inputs"][1]["neg_inf"], bad["nan"], bad["consumers"][0]["nan"]) == (2, 2, 1)
    assert cli(case(name).dump, "ni", op, "--json").json == bad


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("v1_while", "loop/root"),
        ("v1_while_v2", "loop/body/_1/root"),
        ("v2_control_flow_values", "loop/root"),
    ],
)
def test_neighbours_are_those_of_the_same_iteration(case, cli, name, op):
    dump = open_dump(case(name).dump)
    for iteration in range(4):
        shown = cli(dump.path, "ni", op, "-i", iteration, "--json").json
        (level,) = shown["inputs"]
        assert dump[f"@{level['id']}"].value().tolist() == [1.5 - iteration, 8.5 - iteration]
        product = next(record for record in shown["consumers"] if "product" in record["name"])
        assert (product["iteration"], product["nan"]) == (iteration, int(iteration >= 2))


def test_a_neighbour_from_another_time_says_so(case, cli):
    shown = cli(case("v2_eager_full_health").dump, "ni", "log_loss/ReadVariableOp", "--step", -1)
    assert "VarHandleOp  ?  (step 0)" in shown.out
    assert "(iteration 1)" in cli(case("v1_while").dump, "ni", "loop/Merge_1", "-i", 2).out


@pytest.mark.parametrize("name", case_names("v1_*"))
def test_the_debuggers_nodes_are_hidden(case, cli, name):
    nodes = cli(case(name).dump, "graph", "--json").json["nodes"]
    assert nodes
    assert not [node for node in nodes if (node["op_type"] or "").startswith(DEBUGGERS_OWN)]


def test_a_transfer_between_devices_is_one_edge(case, cli):
    dump = case("v1_two_devices").dump
    assert names(cli(dump, "ni", "doubled", "--json").json["inputs"]) == ["root", "root"]
    assert names(cli(dump, "ni", "root", "--json").json["consumers"]) == ["doubled"]


def test_attributes_dumps_and_control_edges(case, cli):
    dump = case("v1_nan_identity").dump
    shown = cli(dump, "node_info", "logits:0", "--attributes", "--dumps", "--traceback").out
    assert "  transpose_a: False\n" in shown
    assert "1 dumped tensor(s):\n  Slot 0 @ DebugIdentity @ " in shown
    assert "holds no source" in shown
    (update,) = cli(dump, "ni", "GradientDescent", "--json").json["control_inputs"]
    waiting = cli(dump, "ni", update["name"], "--json").json["control_consumers"]
    assert names(waiting) == ["GradientDescent"]


def test_a_traceback_has_the_users_frames_first_and_the_rest_folded(case, cli):
    shown = cli(case("v2_eager_full_health").dump, "ni", "log_loss/Log", "-t").out
    first, second, *_, last = shown.partition("construction:\n")[2].splitlines()
    assert 'tf.math.log(scores, name="log")' in first
    assert second.endswith("(in training_step)")
    assert "framework frames" in last


def test_a_call_leads_to_its_own_traces(case, cli):
    calls = case("v2_function_full_health")
    traced = [trace["name"] for trace in calls.expected["traces"]]
    shown = [cli(calls.dump, "ni", "training_step", "--step", n, "--json").json for n in (0, 1)]
    assert [name for call in shown for name in names(call["body"])] == traced
    assert [{row["step"] for row in call["body"]} for call in shown] == [{0}, {1}]
    assert "first bad: log:0" in cli(calls.dump, "ni", "training_step").out


def test_a_call_includes_its_loops_and_branches(case, cli):
    flow = case("v2_control_flow")
    assert len(cli(flow.dump, "ni", "step", "--json").json["body"]) == flow.expected["trace_count"]


def test_a_loop_that_left_no_row_shows_its_bad_output(case, cli):
    shown = cli(case("v2_control_flow").dump, "ni", "loop", "--json").json
    assert (shown["tensor"], shown["health"]) == ("loop:4", "bad")
    assert names(shown["body"]).count("loop/root:0") == 4


def test_an_op_that_left_no_row_belongs_to_the_trace_that_ran(case, cli):
    dump = open_dump(case("v2_nested").dump)
    for step in (0, 1):
        shown = cli(dump.path, "ni", "inner::x", "--step", step, "--json").json
        assert dump[f"@{shown['consumers'][0]['id']}"].size == 2 + step
        assert "does not record what was passed" in shown["note"]


def test_a_call_between_functions_says_that_its_arguments_are_unknown(case, cli):
    shown = cli(case("v2_nested").dump, "ni", "StatefulPartitionedCall").out
    assert "does not record the arguments" in shown


def test_without_its_graph_a_v1_op_keeps_its_value(case_copy, cli):
    dump = case_copy("v1_nan_identity").dump
    only("*/_tfdbg_graph_*", dump).unlink()
    for verb in ("ni", "li", "lo", "graph"):
        shown = cli(dump, verb, "log")
        assert (shown.code, shown.out.count("holds no graph")) == (0, 1)
        assert "0 input" not in shown.out
    assert cli(dump, "ni", "log", "--json").json["neg_inf"] == 2


def test_a_trace_whose_op_is_lost_keeps_its_value(case_copy, cli):
    dump = case_copy("v2_function_full_health").dump
    cut(only("*.graphs", dump), 0)
    shown = cli(dump, "ni", "log", "-t")
    assert "log:0  2 -inf" in shown.out
    assert "holds no graph" in shown.out


def test_arrays_say_what_they_lack(tmp_path, cli):
    np.savez(path := tmp_path / "arrays.npz", weights=[np.nan])
    for verb in ("ni", "li", "lo", "graph"):
        assert "holds no graph" in cli(path, verb, "weights").out
    assert "first bad" in cli(path, "history", "weights").out
    assert "holds no source" in cli(path, "ls").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["iner::log"], "did you mean"),
        (["log"], "could be any of inner::log, outer::log"),
        (["inner::log", "--step", "7"], "no step 7"),
        (["inner::x", "--step", "-3"], "no step -3"),
        (["inner::x", "-i", "9"], "no iteration 9"),
        (["inner::x", "-n", "0"], "left no dumps"),
        (["inner::x", "--run", "other"], "no run other"),
        (["inner::x", "--near", "3"], "takes an @ID"),
        (["@99999"], "no row has the id"),
    ],
)
def test_a_wrong_name_or_pick_gets_one_line(case, cli, arguments, message):
    shown = cli(case("v2_nested").dump, "ni", *arguments)
    assert (shown.code, shown.out, shown.err.count("\n")) == (2, "", 1)
    assert message in shown.err
