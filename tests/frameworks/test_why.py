"""`why` on programs that TensorFlow runs just now: everyday ones, and random ones."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks.causes.__main__ import WAYS
from benchmarks.causes.marking import CLEARED, RIGHT, UNDETERMINED, mark
from tests.corpus.archive import PROJECT
from tfdbg_cli import open_dump
from tfdbg_cli.analysis.cause import diagnose
from tfdbg_cli.analysis.cause.court import Court

PROGRAMS = 9


def run(module, *arguments):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
    subprocess.run(command, cwd=PROJECT, env=environment, check=True, timeout=900)


@pytest.mark.parametrize("group", ["by_hand", "half_seen", "with_keras"])
def test_everyday_programs_get_the_answer_they_are_owed(group, tmp_path):
    run("tests.frameworks.why", tmp_path, group)
    owed, given = {}, {}
    for folder in tmp_path.iterdir():
        owed[folder.name] = json.loads((folder / "expected.json").read_text())
        diagnosis = diagnose(open_dump(folder / "dump"))
        given[folder.name] = {
            "verdict": diagnosis.verdict,
            "cause": " ".join(cause.row.op_type for cause in diagnosis.causes) or None,
            "warning": " ".join(warning.row.op_type for warning in diagnosis.warnings) or None,
        }
        if owed[folder.name]["verdict"] == "fault" and not owed[folder.name]["cause"]:
            given[folder.name]["cause"] = None  # The op at fault is not in the dump.
    assert len(owed) > 10
    assert given == owed


def test_what_repeats_is_not_traced_again(tmp_path):
    run("tests.frameworks.why", tmp_path, "long_runs")
    places = {}
    for folder in tmp_path.iterdir():
        dump = open_dump(folder / "dump")
        (cause,) = diagnose(dump).causes
        places[folder.name.partition("-")[0]] = (cause.row.op_type, cause.row.iteration)
        bad = dump.rows.values("health").count("bad")
        assert len(dump.parts[0].derived(Court).case.taints) < 1000 < bad / 5
    starts = {"many_steps": 0, "long_loop": 1000, "loop_on_one_line": 0}
    assert places == {name: ("Sqrt", iteration) for name, iteration in starts.items()}


def test_random_programs(tmp_path):
    run("benchmarks.causes", "--programs", PROGRAMS, "--keep", tmp_path)
    marks = {folder.name: mark(folder) for folder in tmp_path.iterdir()}
    assert len(marks) == PROGRAMS * len(WAYS)
    open_cases = [name for name, given in marks.items() if given == UNDETERMINED]
    assert all(name.endswith("HEALTH") for name in open_cases)
    assert set(marks.values()) - {UNDETERMINED} == {RIGHT, CLEARED}
