"""`history`."""

import shutil

import numpy as np
import pytest

LOOPS = [
    ("v1_while", "loop/root"),
    ("v1_while_v2", "loop/body/_1/root"),
    ("v1_while_v2", "loop/exit/_30"),
    ("v1_while_v2_unlowered", "loop/root"),
    ("v1_while_v2_unlowered", "loop:5"),
    ("v2_control_flow_values", "loop/root"),
]


@pytest.mark.parametrize(("name", "tensor"), LOOPS)
def test_each_iteration_of_a_loop_or_of_its_list(case, cli, name, tensor):
    shown = cli(case(name).dump, "history", tensor, "--json").json
    assert [(row["iteration"], row["nan"]) for row in shown["rows"]] == list(
        enumerate([0, 0, 1, 1])
    )
    assert [row["max"] for row in shown["rows"]] == pytest.approx(np.sqrt([8.5, 7.5, 6.5, 5.5]))
    assert shown["first_bad"]["iteration"] == case(name).expected["first_non_finite"]["iteration"]
    lines = cli(case(name).dump, "history", tensor).out.splitlines()
    assert lines[1] == "max_abs  █▁!!  2.739 to 2.915"
    assert [line.endswith("<- first bad") for line in lines[-4:]] == [False, False, True, False]


def test_steps_and_iterations_can_be_narrowed(case, cli):
    def picked(name, field, *arguments):
        return [
            row[field] for row in cli(case(name).dump, "history", *arguments, "--json").json["rows"]
        ]

    assert picked("v1_wrapper_runs", "step", "loss") == [1, 2, 3]
    assert picked("v1_wrapper_runs", "step", "loss", "--step", "2:") == [2, 3]
    assert picked("v1_while", "iteration", "loop/root", "-i", "-1") == [3]
    assert cli(case("v1_while").dump, "history", "loop/root", "--step", "5").code == 2


def test_an_id_stands_for_its_tensor_in_its_own_run(case, cli):
    dump = case("v2_two_runs").dump
    both = cli(dump, "history", "log", "--json").json["rows"]
    assert len(both) == 2
    assert cli(dump, "history", f"@{both[1]['id']}", "--json").json["rows"] == both[1:]


def test_of_several_runs_the_first_bad_is_the_earliest_step(case, cli, tmp_path):
    shutil.copytree(case("v1_wrapper_runs").dump, tmp_path / "a")
    shutil.copytree(case("v1_nan_identity").dump, tmp_path / "b")
    first = cli(tmp_path, "history", "log", "--json").json["first_bad"]
    assert (first["run"], first["step"]) == ("b", 0)
    assert cli(tmp_path, "ni", "log", "--json").json["id"] == first["id"]
    shown = cli(tmp_path, "history", "log").out
    assert shown.count("<- first bad") == shown.count(" max_abs  ") == 2


def test_a_statistic_of_nothing_finite_is_absent_and_not_unknown(case, cli):
    lines = cli(case("v2_eager_full_tensor").dump, "history", "log_loss/Neg").out.splitlines()
    assert lines[-1].split()[2:8] == ["-", "-", "-", "-", "1", "nan"]


@pytest.mark.parametrize(
    ("mode", "outcome", "plot"),
    [
        ("no_tensor", "2 of unknown health", "health  ??"),
        ("curt_health", "first bad at step 1: nan or inf", "health  ▁!"),
        ("full_health", "first bad at step 1: 2 -inf", "zero  ▁!"),
    ],
)
def test_it_draws_what_the_mode_kept(case, cli, mode, outcome, plot):
    title, drawn, *_ = cli(case(f"v2_function_{mode}").dump, "history", "log").out.splitlines()
    assert title.endswith(outcome)
    assert drawn.startswith(plot)
