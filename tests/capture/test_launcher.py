"""`tfdbg-cli record`, as far as it needs no framework."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import tfdbg_cli

WATCHING = """
import numpy, tfdbg_cli
with tfdbg_cli.record("elsewhere") as recorder:
    recorder.watch("x", numpy.array([numpy.nan]))
"""


@pytest.fixture
def record(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: cli("record", "-o", "dump", *words)


def test_help(cli):
    assert "tfdbg-cli record -o DUMP" in cli("--help").out
    assert "--stop-on-fault" in cli("record", "--help").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "give a folder and a command"),
        (("--mode", "all", "--", "true"), "'all' is not one of"),
        (("--steps", "x", "--", "true"), "--steps: 'x'"),
        (("--", "no-such-program"), "cannot run no-such-program"),
    ],
)
def test_wrong_usage_is_one_line(record, words, message):
    outcome = record(*words)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err


@pytest.mark.parametrize(
    ("words", "code", "why"),
    [
        (("-c", "pass"), 2, "imported neither PyTorch nor TensorFlow"),
        (("-c", "raise SystemExit(5)"), 5, "and exited with 5"),
        (("-I", "-c", "pass"), 2, "started no Python that heeds PYTHONPATH"),
    ],
)
def test_it_says_why_nothing_was_recorded(record, words, code, why):
    outcome = record("--", sys.executable, *words)
    assert outcome.code == code
    assert outcome.err.startswith("ERROR: nothing was recorded")
    assert why in outcome.err


def test_too_old_a_pytorch_is_named_and_the_program_runs(record, tmp_path):
    (tmp_path / "torch.py").write_text('__version__ = "2.3.1+cu121"')
    outcome = record(sys.executable, "-c", "import torch; open('ran', 'w')")
    assert (outcome.code, (tmp_path / "ran").exists()) == (2, True)
    assert "needs PyTorch 2.4 or newer, and this is 2.3.1+cu121" in outcome.err


def test_a_block_in_the_program_joins_the_recording(record, tmp_path):
    outcome = record(sys.executable, "-c", WATCHING)
    assert (outcome.code, outcome.out) == (0, "")
    assert "joined this recording" in outcome.err
    assert "FAULT" in outcome.err
    assert not (tmp_path / "elsewhere").exists()
    assert "already holds a dump" in record(sys.executable, "-c", WATCHING).err
    assert record("--overwrite", sys.executable, "-c", WATCHING).code == 0


def test_programs_that_run_in_turn_are_separate_runs(record, tmp_path):
    (tmp_path / "watch.py").write_text(WATCHING)
    record("sh", "-c", '"$0" watch.py && "$0" watch.py', sys.executable)
    assert tfdbg_cli.open_dump("dump").runs == ["dump/1", "dump/2"]


def test_the_programs_own_sitecustomize_and_path_are_kept(record, tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "sitecustomize.py").write_text("NAME = 'own'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "own"))
    program = "import sys, sitecustomize as s; print(s.NAME, sys.path, file=open(sys.argv[1], 'w'))"
    subprocess.run([sys.executable, "-c", program, "plain"], check=True)
    record(sys.executable, "-c", program, "recorded")
    assert Path("recorded").read_text() == Path("plain").read_text()


def test_the_recorder_needs_only_numpy_and_python_3_10():
    program = """
import sys, numpy
before = set(sys.modules)
import tfdbg_cli.capture.recorder, tfdbg_cli.capture.tensorflow
for name in set(sys.modules) - before:
    if name.partition(".")[0] not in (*sys.stdlib_module_names, "numpy"):
        print(sys.modules[name].__file__)
"""
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    package = Path(tfdbg_cli.__file__).parent
    for path in map(Path, imported):
        assert path.relative_to(package).parts[0] in ("__init__.py", "capture", "model", "store")
    for path in {*map(Path, imported), *package.glob("capture/**/*.py")}:
        ast.parse(path.read_text(), feature_version=(3, 10))
