"""The readers on dumps that TensorFlow writes just now, with nothing scrubbed from them."""

import os
import shutil
import subprocess
import sys
from collections import defaultdict

import pytest
from numpy.testing import assert_array_equal

from tests.corpus.archive import PROJECT
from tests.frameworks.samples import FIRST_NAN, large_arrays
from tests.readers import test_v1, test_v2
from tests.readers.helpers import flip, only, records_in
from tfdbg_cli import Row, open_dump
from tfdbg_cli.analysis.dataflow import input_rows


@pytest.fixture
def case(live_case):
    return lambda name: live_case(name, f"{name[:2]}_*")


# The tests of the committed cases, which now get this module's `case`.
test_v1_rows = test_v1.test_every_file_is_a_row_with_its_name_op_and_device
test_v1_values = test_v1.test_values_and_counts
test_v1_json = test_v1.test_json_says_the_same
test_v2_rows = test_v2.test_every_trace_and_output_is_a_row_with_its_op_and_line
test_v2_values = test_v2.test_values_and_counts
test_v2_json = test_v2.test_json_says_the_same
test_v2_problems = test_v2.test_problems_are_those_that_tensorflow_left
test_v2_steps = test_v2.test_two_calls_are_two_steps_of_the_same_ops


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    """The folder that holds a dump of each program."""
    out = tmp_path_factory.mktemp("programs")
    command = [sys.executable, "-m", "tests.frameworks.programs", out]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
    subprocess.run(command, cwd=PROJECT, env=environment, check=True, timeout=900)
    return out


def test_several_debug_ops_on_one_tensor(dumps):
    dump = open_dump(dumps / "several_debug_ops")
    assert dump["log"] == dump["log:0"] == dump["log:0:DebugIdentity"]
    assert_array_equal(dump["log"].value(), [float("-inf"), float("nan"), 0])
    assert dump["log:0:DebugNumericSummary"].neg_inf == dump["log:0:DebugNanCount"].nan == 1
    assert {row.iteration for row in dump} == {0}


def test_an_element_equal_to_a_bound_is_not_infinite(dumps):
    assert open_dump(dumps / "inexact_bounds")["x"].health == "ok"


@pytest.mark.parametrize("jobs", [1, 4])
def test_large_values(dumps, jobs):
    v1, v2 = (open_dump(dumps / name, jobs=jobs) for name in ("large_v1", "large_v2"))
    for step, (name, array) in enumerate(large_arrays().items()):
        traced, returned, eager = (
            v2.find(tensor, step=step)[0]
            for tensor in (f"{name}_reversed", "function", "large_v2/ReverseV2")
        )
        for row, order in ((v1[name], 1), (traced, -1), (returned, -1), (eager, 1)):
            assert (row.dtype, row.shape) == (name, array.shape)
            assert_array_equal(row.value(), array[::order])
            assert row.nan == (name == "float32")
            assert row.neg_inf == (name in ("bfloat16", "complex64"))
    assert v2.find("large_v2/Split").values("nan") == [1, 0]


def test_one_nan_in_a_large_tensor_is_placed(dumps, cli):
    shown = cli(dumps / "large_v2", "pt", "large_v2/ReverseV2", "-n", "0", "--json")
    assert shown.json["first_bad"] == [list(FIRST_NAN)]


@pytest.mark.parametrize("place", [3, 14, 1_000_000])
def test_damage_to_a_large_record_costs_only_it(dumps, tmp_path, place):
    folder = shutil.copytree(dumps / "large_v2" / "dump", tmp_path / "dump")
    path = only("*_traces", folder)
    start, _ = max(records_in(path.read_bytes()), key=lambda record: len(record[1]))
    flip(path, start + place)
    dump = open_dump(folder)
    assert [problem[:2] for problem in dump.problems] == [(str(path), start)]
    assert len(dump) == len(open_dump(dumps / "large_v2")) - 1


def test_what_a_filter_excludes_is_unknown(dumps):
    by_op, by_dtype = (open_dump(dumps / name) for name in ("op_regex", "tensor_dtypes"))
    assert [row.op_type for row in by_op if row.health is not None] == ["Log"] * 6
    assert set(by_dtype.rows.values("health")) == {None}
    assert "filter" in by_dtype.rows[0].reason


def test_only_a_buffer_that_overflowed_is_a_problem(dumps):
    reported = {
        folder.name: [problem.file.rpartition(".")[2] for problem in problems]
        for folder in dumps.iterdir()
        if (problems := open_dump(folder).problems)
    }
    assert reported == {
        "small_buffer_eager": ["execution"],
        "small_buffer_calls": ["execution", "graph_execution_traces"],
        "small_buffer_traces": ["graph_execution_traces"],
        "a_few_too_many": ["graph_execution_traces"],
    }


STEPS = {
    **{
        f"{style}_{kind}": list(range(count))
        for style in ("eager", "function")
        for kind, count in (("layers", 6), ("epochs", 18), ("logging", 6), ("validation", 12))
    },
    "one_forward_pass": [0],
    "one_training_step": [0],
    "eager_inference": list(range(5)),
    "eager_dataset": list(range(8)),
    "layers_with_a_memory": list(range(3)),
    "simulation": list(range(5)),
    "keras_own_loop": list(range(4)),
    # Two epochs, each of three batches and two more for validation.
    "keras_fit": list(range(10)),
    "keras_fit_eagerly": [0, 1, 2, 2, 2, 3, 4, 5, 5, 5],
}


@pytest.mark.parametrize("name", STEPS)
def test_steps_are_the_turns_of_the_main_loop(dumps, name):
    dump = open_dump(dumps / name)
    losses = [row for row in dump if row.op_type == "Exp"]
    assert [row.step for row in losses] == STEPS[name]
    assert dump.step_count == STEPS[name][-1] + 1
    assert len({row.name for row in losses}) == 1


def test_an_eager_keras_op_keeps_its_role_though_setup_ran_on_its_line(dumps):
    (part,) = open_dump(dumps / "keras_own_loop").parts
    operands = defaultdict(set)
    for row in (Row(part, index) for index in range(len(part.table))):
        if row.op_type == "AssignVariableOp":
            operands[row.name].add(tuple(operand.name for operand in input_rows(row)))
    assert max(map(len, operands.values())) == 1
