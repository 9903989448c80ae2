"""Whatever path a user gives leads to the dump, or to a line that says what was looked for."""

import os

import numpy as np
import pytest

from tests.readers.helpers import only
from tfdbg_cli import open_dump

both_formats = pytest.mark.parametrize("name", ["v1_nan_identity", "v2_function_full_health"])


@both_formats
def test_stray_files_are_ignored(case, case_copy, name):
    dump = case_copy(name).dump
    for path in list(dump.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7")
    for folder in [dump, *filter(os.path.isdir, dump.rglob("*"))]:
        for stray in (".DS_Store", "README.md", "events.out.tfevents.1700000000.host.1.0.v2"):
            (folder / stray).write_bytes(b"not a dump")
    np.save(dump / "weights.npy", np.zeros(2))
    (dump / "loop").symlink_to("loop")
    (dump / "up").symlink_to(".")
    opened = open_dump(dump)
    assert opened.problems == []
    assert opened.rows.records() == open_dump(case(name).dump).rows.records()


@both_formats
@pytest.mark.parametrize("folder", ["run [1]", "café *?", "a\udcffb"])
def test_odd_folders_above_a_dump(case, case_copy, tmp_path, cli, name, folder):
    (tmp_path / "top").mkdir()
    case_copy(name).folder.rename(tmp_path / "top" / folder)
    for path in (tmp_path / "top", f"{tmp_path}/top/{folder}/dump/"):
        assert cli(path, "info", "--json").json["tensors"] == len(open_dump(case(name).dump))
        assert cli(path, "info").code == 0


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("v2_function_full_health", "*.graphs"),
        ("v1_nan_identity", "_tfdbg_device_*"),
        ("v1_nan_identity", "*/loss_0_*"),
    ],
)
def test_a_path_inside_a_dump_opens_that_dump(case, name, pattern):
    assert len(open_dump(only(pattern, case(name).dump))) == len(open_dump(case(name).dump))


def test_dumps_of_several_formats_open_together(case_copy, tmp_path):
    (tmp_path / "all").mkdir()
    for name in ("v1_nan_identity", "v2_function_full_health"):
        case_copy(name).dump.rename(tmp_path / "all" / name[:2])
    dump = open_dump(tmp_path / "all")
    assert sorted(dump.runs) == ["v1", "v2"]
    assert len(set(dump.rows.values("id"))) == len(dump) == 29 + 53
    assert [len(dump.find("log:0", run=run)) for run in ("v1", "v2")] == [1, 2]


@pytest.mark.parametrize("path", [".", "notes.txt"])
def test_no_dump_is_an_error_that_says_what_was_looked_for(tmp_path, cli, path):
    (tmp_path / "notes.txt").write_text("no tensors")
    (tmp_path / "_tfdbg_device_,job_localhost").mkdir()
    shown = cli(tmp_path / path, "lt")
    assert (shown.code, shown.out, shown.err.count("\n")) == (2, "", 1)
    assert all(word in shown.err for word in ("tfdbg_events", "_tfdbg_device_", ".npy"))


def test_a_path_that_does_not_exist(tmp_path, cli):
    shown = cli(tmp_path / "absent", "lt")
    assert shown.err == f"ERROR: cannot open {tmp_path}/absent: No such file or directory\n"
    assert shown.code == 2


def test_values_can_be_read_after_a_change_of_directory(case, tmp_path, monkeypatch):
    monkeypatch.chdir(case("v1_nan_identity").folder)
    dump = open_dump("dump")
    monkeypatch.chdir(tmp_path)
    assert dump["log"].value().shape == (2, 3)


@both_formats
def test_opening_writes_nothing_into_a_dump(case_copy, cli, name):
    def state():
        return {path: path.stat().st_mtime_ns for path in [dump, *dump.rglob("*")]}

    dump = case_copy(name).dump
    before = state()
    assert cli(dump, "--batch", "-", stdin="info\nlt -s mean\npt log -n 0 -s").code == 0
    assert state() == before
