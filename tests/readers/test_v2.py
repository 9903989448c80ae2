"""Dumps of `enable_dump_debug_info` against what TensorFlow's DebugDataReader finds in them."""

from collections import Counter

import pytest

from tests.corpus.archive import case_names
from tests.readers.helpers import COUNTS, cut, flattened, health_from, only, records_in, spelled
from tfdbg_cli import open_dump
from tfdbg_cli.analysis.cause import diagnose
from tfdbg_cli.readers.following import Follower

NAMES = case_names("v2_*")
LOSSY = {"v2_circular_buffer", "v2_killed_buffered", "v2_killed_unbuffered"}
every_case = pytest.mark.parametrize("name", NAMES)


def paired(case):
    """Each row with TensorFlow's facts about it. Traces have even ids, and eager results odd."""
    runs = case.expected.get("runs", [case.expected])
    traces = [facts for run in runs for facts in run["traces"]]
    outputs = [facts for run in runs for e in run["executions"] for facts in outputs_of(e)]
    rows = list(open_dump(case.dump))
    return [
        *zip([row for row in rows if row.id % 2 == 0], traces, strict=True),
        *zip([row for row in rows if row.id % 2 == 1], outputs, strict=True),
    ]


def outputs_of(execution):
    """A handle leaves no tensor in its record. In these programs, handles come first."""
    tensors = execution.get("tensors", [])
    handles = [{}] * (len(execution["output_ids"]) - len(tensors))
    return [{**execution, **tensor} for tensor in handles + tensors]


@every_case
def test_every_trace_and_output_is_a_row_with_its_op_and_line(case, name):
    for row, facts in paired(case(name)):
        assert row.op_type == facts["op_type"]
        if "name" in facts:
            assert row.name in (facts["name"], f"{facts['graph']}::{facts['name']}")
        if facts["user_frame"] == "incomplete stack":
            assert row.source is None
        elif "killed" not in name:
            assert str(row.source) == facts["user_frame"]


@every_case
def test_values_and_counts(case, name):
    for row, facts in paired(case(name)):
        known = [key for key in ("dtype", "size", "negative", "zero", "positive") if key in facts]
        known += COUNTS if "neg_inf" in facts else ()
        assert {key: row.field(key) for key in known} == {key: facts[key] for key in known}
        if "rank" in facts:
            assert len(row.shape) == facts["rank"]
        if "last_dims" in facts:
            assert list(row.shape[-6:]) == facts["last_dims"]
        if "values" in facts:
            assert (list(row.shape), spelled(row.value())) == (facts["shape"], facts["values"])
        if "any_non_finite" in facts:
            assert row.health == ("bad" if facts["any_non_finite"] else "ok")
        elif "nan" in facts or "values" in facts:
            assert row.health == health_from(facts)
        elif "tf_reader_error" not in facts:
            assert row.health is None


@every_case
def test_json_says_the_same(case, cli, name):
    pairs, dump = paired(case(name)), case(name).dump
    listed = {row["id"]: row for row in cli(dump, "lt", "--json").json["tensors"]}
    assert len(listed) == len(pairs) == cli(dump, "info", "--json").json["tensors"]
    for row, facts in pairs[:: len(pairs) // 12 + 1]:
        shown = cli(dump, "pt", f"@{row.id}", "--json").json
        assert {key: shown[key] for key in listed[row.id]} == listed[row.id] == row.record()
        if "values" in facts:
            assert flattened(shown["values"], shown["shape"]) == facts["values"]
        elif case(name).expected["mode"] != "FULL_TENSOR":
            assert shown["values"] is None


@every_case
def test_problems_are_those_that_tensorflow_left(case, name):
    problems = open_dump(case(name).dump).problems
    assert bool(problems) == (name in LOSSY)
    cut_short = {p.file.rpartition("/")[2] for p in problems if "cut short" in p.message}
    files = case(name).expected["files"]
    assert cut_short == {file for file, facts in files.items() if facts["damaged_tail"]}


def test_traced_values_of_every_dtype_are_those_that_went_in(case):
    """TensorFlow's reader cannot decode some of these, so they are compared with the inputs."""
    dump = open_dump(case("v2_dtypes_full_tensor").dump)
    expected = case("v2_dtypes_full_tensor").expected
    for sample, facts in expected["computed"].items():
        if f"{sample}/function" not in expected["refused"]:
            assert spelled(dump[f"{sample}::Reshape:0"].value()) == facts["values"], sample


@pytest.mark.parametrize("name", case_names("v2_eager_*") + case_names("v2_function_*"))
def test_two_calls_are_two_steps_of_the_same_ops(case, name):
    dump = open_dump(case(name).dump)
    logs = [row for row in dump if row.op_type == "Log"]
    assert [(row.name, row.step, row.iteration) for row in logs] == [
        (logs[0].name, step, 0) for step in range(dump.step_count)
    ]
    origin = case(name).expected["first_non_finite"]
    lines = logs[1].part.source_lines(logs[1].source.file)
    assert lines[logs[1].source.line - 1].strip() == origin["source"]
    assert logs[1].device == "/job:localhost/replica:0/task:0/device:CPU:0"


def test_keras_batches_are_steps(case):
    dump = open_dump(case("v2_keras_fit").dump)
    logs = [(row.step, row.health) for row in dump if row.op_type == "Log"]
    assert logs == [(0, "ok"), (1, "bad"), (2, "bad")]


def test_turns_of_a_while_loop_are_iterations(case):
    roots = [row for row in open_dump(case("v2_control_flow").dump) if row.op_type == "Sqrt"]
    assert [(row.step, row.iteration) for row in roots] == [(0, 0), (0, 1), (0, 2), (0, 3)]
    assert [row.health for row in roots] == ["ok", "ok", "bad", "bad"]


def test_only_names_that_collide_are_qualified(case):
    dump = open_dump(case("v2_nested").dump)
    assert set(dump.tensor_names()) >= {"outer::log:0", "inner::log:0", "add:0"}
    assert len(dump.find("log:0")) == len(dump.find("inner::log")) + len(dump.find("outer::log"))


def test_two_runs_in_one_folder_are_labelled(case):
    dump = open_dump(case("v2_two_runs").dump)
    assert [dump.find("loss", run=run)[0].health for run in dump.runs] == ["ok", "bad"]


def test_two_workers_of_one_run_are_ranks(case):
    dump = open_dump(case("v2_two_hosts").dump)
    assert len(dump.runs) == 1
    assert [(row.rank, row.health) for row in dump.find("log")] == [(0, "ok"), (1, "bad")]


def test_default_settings_give_unknown_and_a_way_to_record_again(case, cli):
    blind = cli(case("v2_function_no_tensor").dump, "info", "--json").json
    assert (blind["bad"], blind["unknown"]) == (0, blind["tensors"])
    assert 'tensor_debug_mode="FULL_HEALTH"' in blind["advice"][0]
    wrapped = cli(case("v2_circular_buffer").dump, "info", "--json").json
    assert all(problem["loses_tensors"] for problem in wrapped["problems"])
    assert "circular_buffer_size=-1" in wrapped["advice"][0]


@pytest.mark.parametrize("suffix", ["metadata", "source_files", "stack_frames", "graphs"])
@pytest.mark.parametrize("is_emptied", [True, False])
def test_tensors_outlive_their_context(case, case_copy, suffix, is_emptied):
    whole = open_dump(case("v2_function_full_health").dump)
    path = only(f"*.{suffix}", case_copy("v2_function_full_health").dump)
    path.write_bytes(b"") if is_emptied else path.unlink()
    dump = open_dump(path.parent)
    assert [(p.file, p.loses_tensors) for p in dump.problems] == [(str(path), False)]
    assert dump.rows.values("health") == whole.rows.values("health")
    assert dump.find("log:0").values("neg_inf") == [0, 2]


@pytest.mark.parametrize("suffix", ["execution", "graph_execution_traces"])
def test_a_missing_file_of_events_is_a_loss(case_copy, suffix):
    path = only(f"*.{suffix}", case_copy("v2_function_full_health").dump)
    path.unlink()
    dump = open_dump(path.parent)
    assert [(p.file, p.loses_tensors) for p in dump.problems] == [(str(path), True)]
    assert len(dump) > 0


def test_calls_that_left_only_traces_are_still_steps(case_copy):
    dump = case_copy("v2_function_full_health").dump
    only("*.execution", dump).write_bytes(b"")
    assert Counter(open_dump(dump).rows.values("step")) == {0: 20, 1: 20}


@pytest.mark.parametrize("name", ["v2_function_full_tensor", "v2_keras_fit", "v2_two_runs"])
def test_ids_stay_as_the_files_grow_apart(case, case_copy, name):
    def identities(dump):
        return {(row.id, row.op_type, row.time) for row in open_dump(dump)}

    growing, whole = case_copy(name).dump, identities(case(name).dump)
    for suffix, share in (("execution", 0.8), ("graph_execution_traces", 0.3)):
        for path in growing.glob(f"*.{suffix}"):
            records = records_in(path.read_bytes())
            cut(path, records[int(len(records) * share)][0] + 5)
        assert set() < identities(growing) < whole


def test_a_followed_dump_is_not_healthy_while_its_graph_is_unfinished(case_copy):
    dump = case_copy("why_healthy_training").folder / "function_health"
    path = only("*.graphs", dump)
    cut(path, path.stat().st_size - 5)
    assert diagnose(Follower(str(dump)).read()).verdict == "unknown"


def silent_cuts(dump, suffix):
    """The numbers of records that the file can be cut down to, with no loss reported."""
    path = only(f"*.{suffix}", dump)
    starts = [start for start, _ in records_in(path.read_bytes())]
    for count in reversed(range(len(starts))):
        cut(path, starts[count])
        if not any(problem.loses_tensors for problem in open_dump(dump, cache=False).problems):
            yield count


@pytest.mark.parametrize(
    "name", ["v2_function_full_health", "v2_benign_mask", "v2_nested", "v2_outer_tape"]
)
def test_traces_cut_between_records_are_missed(case_copy, name):
    assert list(silent_cuts(case_copy(name).dump, "graph_execution_traces")) == []


def test_a_cut_inside_a_loop_is_missed_unless_a_turn_ends_there(case_copy):
    dump = case_copy("v2_control_flow").dump
    names = [row.name for row in open_dump(dump) if row.id % 2 == 0]
    last_kept = {names[count - 1] for count in silent_cuts(dump, "graph_execution_traces")}
    assert all("cond" in name and "grad" in name for name in last_kept)  # The last loop's test.


def test_a_call_cut_from_the_executions_is_missed_though_its_line_is_not_new(case_copy):
    dump = case_copy("why_healthy_training").folder / "function_health"
    assert not open_dump(dump).problems
    path = only("*.execution", dump)
    calls = [start for start, payload in records_in(path.read_bytes()) if b"__inference" in payload]
    cut(path, calls[-1])
    assert ["no execution" in problem.message for problem in open_dump(dump).problems] == [True]
