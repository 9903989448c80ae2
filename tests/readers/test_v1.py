"""Session dumps against what TensorFlow's own classes read from the same files."""

import math
import shutil
from collections import Counter

import pytest

from tests.corpus.archive import case_names
from tests.readers.helpers import COUNTS, flattened, health_from, only, spelled
from tfdbg_cli import UserError, open_dump

every_case = pytest.mark.parametrize("name", case_names("v1_*"))
SUMMARY_COUNTS = ("size", "nan", "neg_inf", "negative", "zero", "positive", "pos_inf")


def paired(case):
    """Each row that is a whole file, with TensorFlow's facts about that file."""
    tensors = [t for run in case.expected.get("runs", [case.expected]) for t in run["tensors"]]
    rows = [row for row in open_dump(case.dump) if row.op_type]  # Not those from a loop's lists.
    assert [round(row.time * 1e6) for row in rows] == [t["timestamp"] for t in tensors]
    rows.sort(key=lambda row: (row.time, row.name))  # Two threads may share a microsecond.
    tensors.sort(key=lambda facts: (facts["timestamp"], facts["name"]))
    return list(zip(rows, tensors, strict=True))


@every_case
def test_every_file_is_a_row_with_its_name_op_and_device(case, name):
    for row, facts in paired(case(name)):
        assert row.name.rpartition("::")[2] == facts["name"]
        assert (row.op_type, row.device) == (facts["op_type"], facts["device"])
    assert open_dump(case(name).dump).problems == []


@every_case
def test_values_and_counts(case, name):
    for row, facts in paired(case(name)):
        if facts["debug_op"] == "DebugNanCount":
            assert row.nan == facts["values"][0]
            assert row.health == ("bad" if row.nan else None)  # It is blind to Inf.
        elif facts["debug_op"] == "DebugNumericSummary":
            slots, summary = facts["values"], row.summary()
            assert row.shape == tuple(slots[14:])
            if "bounds" not in case(name).expected:
                assert [getattr(summary, count) for count in SUMMARY_COUNTS] == slots[1:8]
            if slots[8] != "inf":
                assert [summary.min, summary.max, summary.mean] == slots[8:11]
                assert summary.std == math.sqrt(slots[11])
        else:
            assert (row.dtype, list(row.shape)) == (facts["dtype"], facts["shape"])
            if "values" in facts:
                assert spelled(row.value()) == facts["values"]
                assert row.health == health_from(facts)
            if "neg_inf" in facts:
                assert [row.field(count) for count in COUNTS] == [facts[c] for c in COUNTS]
            if facts.get("list_elements"):
                listed = [v for element in facts["list_elements"] for v in element["values"]]
                assert spelled(row.value()) == listed


@every_case
def test_json_says_the_same(case, cli, name):
    pairs = paired(case(name))
    listed = cli(case(name).dump, "lt", "--json").json
    assert listed["tensors"] == [row.record() for row in open_dump(case(name).dump)]
    assert listed["total"] == len(listed["tensors"])
    for row, facts in pairs[:: len(pairs) // 40 + 1]:
        if facts["debug_op"] == "DebugIdentity" and "values" in facts:
            shown = cli(case(name).dump, "pt", f"@{row.id}", "--json").json
            assert (shown["name"], shown["shape"]) == (row.name, facts["shape"])
            assert flattened(shown["values"], shown["shape"]) == facts["values"]


@pytest.mark.parametrize("name", ["v1_dtypes", "v1_names", "v1_nan_identity", "v1_reused_folder"])
def test_values_are_those_that_the_program_computed(case, name):
    dump = open_dump(case(name).dump)
    for op, facts in case(name).expected["computed"].items():
        assert spelled(dump[f"{op}:0"].value()) == facts["values"], op


@pytest.mark.parametrize("name", ["v1_while", "v1_while_v2"])
def test_repeats_of_a_tensor_are_iterations(case, name):
    seen = Counter()
    for row in open_dump(case(name).dump):
        assert (row.step, row.iteration) == (0, seen[row.name])
        seen[row.name] += 1
    (root,) = [tensor for tensor in seen if tensor.endswith("/root:0") and "grad" not in tensor]
    health = open_dump(case(name).dump).find(root).values("health")
    assert health == ["ok", "ok", "bad", "bad"]


def test_run_folders_are_steps_with_labels(case):
    runs = case("v1_wrapper_runs").expected["runs"]
    dump = open_dump(case("v1_wrapper_runs").dump)
    assert Counter((row.step, row.run) for row in dump) == {
        (step, f"dump/{run['folder']}"): run["tensor_count"] for step, run in enumerate(runs)
    }
    losses = [row.value() for row in dump.find("loss:0")]
    assert spelled(losses) == case("v1_wrapper_runs").expected["computed"]["losses"]["values"]
    alone = open_dump(case("v1_wrapper_runs").dump / runs[2]["folder"])
    assert (len(alone), alone["loss:0"].health) == (runs[2]["tensor_count"], "bad")


def test_runs_in_a_reused_folder_stay_apart(case):
    dump = open_dump(case("v1_reused_folder").dump)
    assert dump.runs == ["dump/run_0", "dump/run_1"]
    assert (dump[dump.rows[0].name].step, dump["loss:0"].step) == (0, 1)


def test_elements_past_a_bound_are_neither_called_infinite_nor_cleared(case):
    dump = open_dump(case("v1_summary_bounds").dump)
    assert (dump["outside"].health, dump["outside"].neg_inf) == (None, None)
    assert "lower bound -10" in dump["outside"].reason
    assert [dump["bad"].field(count) for count in COUNTS] == [1, 1, 1]


def test_an_uninitialized_tensor_has_a_shape_but_no_value(case):
    row = open_dump(case("v1_dtypes").dump)["uninitialized"]
    assert (row.dtype, row.shape, row.health) == ("float32", (2,), None)
    with pytest.raises(UserError, match="no stored value"):
        row.value()


def test_a_file_that_predates_its_input_opens(case_copy):
    dump = case_copy("v1_nan_identity").dump
    loss = only("*/loss_0_*", dump)
    loss.rename(loss.with_name("loss_0_DebugIdentity_1"))
    opened = open_dump(dump)
    assert (len(opened), opened.problems, opened["loss"].nan) == (29, [], 1)


@pytest.mark.parametrize("pattern", ["*/_tfdbg_graph_*", "_tfdbg_core_metadata_*"])
@pytest.mark.parametrize("is_emptied", [True, False])
def test_tensors_outlive_their_context(case_copy, pattern, is_emptied):
    dump = case_copy("v1_nan_identity").dump
    path = only(pattern, dump)
    path.write_bytes(b"") if is_emptied else path.unlink()
    opened = open_dump(dump)
    (problem,) = opened.problems
    assert not problem.loses_tensors
    assert (len(opened), opened["log"].neg_inf) == (29, 2)
    assert opened["log"].op_type == (None if "graph" in pattern else "Log")


def test_a_damaged_node_of_the_debuggers_costs_only_explanations(case, case_copy):
    name = "v1_numeric_summary"
    graph = only("*/_tfdbg_graph_*", dump := case_copy(name).dump)
    graph.write_bytes(graph.read_bytes().replace(b"\n\x0edebug_ops_spec", b"\n\x7fdebug_ops_spec"))
    sound, opened = open_dump(case(name).dump), open_dump(dump)
    assert opened.rows.records() == sound.rows.records()
    assert any("would say why is damaged" in reason for reason in opened.parts[0].reasons)


def test_files_that_are_parsed_together_never_borrow_from_each_other(case, case_copy):
    dump = case_copy("v1_nan_identity").dump
    sound = {row.name: row.record() for row in open_dump(case("v1_nan_identity").dump)}
    path = only("*/log_0_*", dump)
    whole = path.read_bytes()
    del sound["log:0"]
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        opened = open_dump(dump, cache=False)
        assert [problem.file for problem in opened.problems] == [str(path)]
        assert opened.rows.records() == list(sound.values())


def test_a_run_without_its_device_folder_is_reported(case_copy):
    dump = case_copy("v1_nan_identity").dump
    shutil.rmtree(only("_tfdbg_device_*", dump))
    assert [problem.loses_tensors for problem in open_dump(dump).problems] == [True]


def test_ids_stay_when_a_half_written_file_is_completed(case, case_copy):
    dump = case_copy("v1_nan_identity").dump
    only("*/log_0_*", dump).write_bytes(b"")
    whole = open_dump(case("v1_nan_identity").dump)
    assert all(row.id == whole[row.name].id for row in open_dump(dump))


def test_ids_stay_as_runs_are_added(case_copy, tmp_path):
    dump = case_copy("v1_wrapper_runs").dump
    last = max(dump.iterdir())
    aside = last.rename(tmp_path / "aside")
    before = open_dump(dump).rows.records()
    aside.rename(last)
    after = open_dump(dump).rows.records()
    assert after[: len(before)] == before != after
