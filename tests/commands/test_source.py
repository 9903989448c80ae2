"""`ls` and `ps`, on dumps whose source files are not on this disk."""

import shutil
from collections import Counter

import pytest

from tests.corpus.archive import PROJECT
from tests.readers.helpers import cut, framed, only, records_in


@pytest.fixture
def dump(case):
    return case("v2_function_full_health").dump


def made(shown, key="ops"):
    return {line["line"]: line for line in shown.json["lines"] if line[key]}


def test_lines_carry_the_traces_that_tensorflow_gives_them(case, cli, dump):
    expected = case("v2_function_full_health").expected
    frames = Counter(trace["user_frame"] for trace in expected["traces"])
    lines = made(cli(dump, "ps", "models.py", "--json"))
    found = {f"models.py:{n}": sum(op["rows"] for op in line["ops"]) for n, line in lines.items()}
    assert found == {frame: count for frame, count in frames.items() if "models.py" in frame}
    first_bad = next(line for line in lines.values() if line["health"] == "bad")
    assert first_bad["text"].endswith("# origin: Log")


def test_the_source_is_the_file_that_ran(cli):
    shown = cli(PROJECT / "examples/nan-loss", "ps", "train.py", "--json").json["lines"]
    written = (PROJECT / "examples/train.py").read_text(encoding="utf-8").splitlines()
    assert [line["text"] for line in shown] == written


def test_health_can_be_that_of_one_step(cli, dump):
    for step, is_bad in ((0, False), (1, True), (-1, True)):
        lines = made(cli(dump, "ps", "models.py", "--step", step, "--json"))
        assert any(line["health"] == "bad" for line in lines.values()) == is_bad
    assert "no step 2" in cli(dump, "ps", "models.py", "--step", 2).err


def test_unknown_is_never_healthy(case, cli):
    lines = made(cli(case("v2_function_no_tensor").dump, "ps", "models.py", "--json"))
    assert {line["health"] for line in lines.values()} == {None}


def test_tfdbgs_flags(cli, dump):
    line = cli(dump, "ni", "weighted", "--json").json["source"]["line"]
    shown = cli(dump, "print_source", "models.py", "-t", "-b", line, "-m", 1).out
    _, source, first, rest, *_ = shown.splitlines()
    assert source.startswith(f"L{line}!")
    assert first.strip() == "- weighted:0  bad"
    assert "1 of 2 omitted" in rest
    assert cli(dump, "ps", f"models.py:{line}", "-t", "-m", 1).out == shown


def test_ls_folds_the_framework_and_filters(cli, dump):
    files = cli(dump, "ls", "--json").json["files"]
    assert (files[0]["owner"], files[-1]["owner"]) == ("user", "framework")
    assert files[-1]["file"] not in cli(dump, "ls").out
    assert files[-1]["file"] in cli(dump, "ls", "-a").out
    (models,) = cli(dump, "list_source", "-p", "models", "-n", "scores", "--json").json["files"]
    assert (models["ops"], models["tensors"], models["health"]) == (1, 2, "ok")


def test_runs_whose_files_differ_are_not_mixed(cli, dump, tmp_path):
    shutil.copytree(dump, tmp_path / "a")
    path = only("*.source_files", shutil.copytree(dump, tmp_path / "b"))
    records = records_in(path.read_bytes())
    path.write_bytes(
        b"".join(framed(r.replace(b"origin: Log", b"edited: Log")) for _, r in records)
    )
    both = cli(tmp_path, "ps", "models.py", "--json")
    assert both.json["left_out"] == ["b"]
    assert {op["run"] for line in made(both).values() for op in line["ops"]} == {"a"}
    assert "edited: Log" in cli(tmp_path, "ps", "models.py", "--run", "b").out


@pytest.mark.parametrize("lost", ["source_files", "stack_frames"])
def test_lost_source_is_one_line(case_copy, cli, lost):
    dump = case_copy("v2_function_full_health").dump
    cut(only(f"*.{lost}", dump), 0)
    assert cli(dump, "ls").out == "This tfdbg v2 dump holds no source lines.\n"
    assert cli(dump, "ni", "log", "-t").code == 0


def test_a_format_without_source_says_so(case, cli):
    shown = cli(case("v1_while").dump, "ps", "train.py")
    assert (shown.code, shown.out) == (0, "This tfdbg v1 dump holds no source lines.\n")


def test_only_the_dumps_own_files_are_printed(cli, dump):
    assert "no source file" in cli(dump, "ps", __file__).err
    assert "has only" in cli(dump, "ps", "models.py", "-b", 10**6).err
