"""Redirects and `pt -w`. Whatever fails, a file that was there stays whole."""

import os

import numpy as np
import pytest

from tests.readers.helpers import only
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.store import ranges


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, which holds only the file `old`."""
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "old").write_text("old\n")
    monkeypatch.chdir(tmp_path / "out")
    return tmp_path / "out"


def files_in(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_redirect_writes_plain_text_and_may_append(case, cli, folder):
    dump = case("v1_nan_identity").dump
    text = cli(dump, "lt").out
    shown = cli(
        dump, "--color=always", "--batch", "-", stdin="lt >> old\nlt>'new one'\nlt > 'new one'"
    )
    assert (shown.out, shown.err.count("Wrote output to")) == ("", 3)
    assert files_in(folder) == {"old": "old\n" + text, "new one": text}


def test_a_redirect_takes_json_and_may_come_as_separate_words(case, cli, folder):
    dump = case("v1_nan_identity").dump
    cli(dump, "--json", "pt", "log[0, :]", ">", "old")
    assert files_in(folder) == {"old": cli(dump, "--json", "pt", "log[0, :]").out}


@pytest.mark.parametrize(
    "line",
    [
        "pt absent > old",
        "lt -n ( >> old",
        "lt > old > other",
        "lt --where max > 0.5",
        "pt resource -w old",
        "pt uninitialized -w old",
        "pt float32[9] -w old",
        "lt > absent/file",
        "lt > old/file",
        "lt > .",
        "lt > ''",
    ],
)
def test_a_command_that_fails_writes_nothing(case, cli, folder, line):
    shown = cli(case("v1_dtypes").dump, line)
    assert (shown.code, shown.err.count("\n"), files_in(folder)) == (2, 1, {"old": "old\n"})


@pytest.mark.parametrize("ending", ["-w old", "-a > old", "-a >> old"])
def test_a_value_that_fails_halfway_writes_nothing(tmp_path, cli, folder, monkeypatch, ending):
    np.save(tmp_path / "a.npy", np.zeros(300_000, np.int8))
    read_array = ranges.read_array

    def failing(path, offset, count, dtype):
        if sum(path.stat().st_size for path in folder.iterdir()) > 1000:
            raise DamageError("the disk went away")
        return read_array(path, offset, count, dtype)

    monkeypatch.setattr(ranges, "read_array", failing)
    shown = cli(tmp_path / "a.npy", f"pt a {ending}")
    assert (shown.err, files_in(folder)) == ("ERROR: the disk went away\n", {"old": "old\n"})


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("arrow", ["-w", ">", ">>"])
def test_a_full_disk(case, cli, arrow):
    shown = cli(case("v1_nan_identity").dump, f"pt log {arrow} /dev/full")
    assert (shown.code, shown.err) == (
        2,
        "ERROR: cannot write /dev/full: No space left on device\n",
    )


@pytest.mark.parametrize("arrow", ["-w", ">", ">>"])
def test_the_dump_itself_is_never_written_to(case_copy, cli, arrow):
    path = only("*.execution", case_copy("v2_function_full_tensor").dump)
    before = path.read_bytes()
    shown = cli(path.parent, "pt", "log", "-n", "0", arrow, path)
    assert (shown.code, "part of the dump" in shown.err, path.read_bytes()) == (2, True, before)
