"""Following jobs while they really run."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.readers.growth import GrowingCopy, assert_as_fresh
from tfdbg_cli import open_dump
from tfdbg_cli.readers.following import Follower
from tfdbg_cli.readers.recording import segments

JOBS = Path(__file__).with_name("followed_jobs.py")


@contextlib.contextmanager
def running(kind, dump, *numbers, options=()):
    command = [sys.executable, JOBS, kind, dump, *map(str, numbers)]
    if kind == "torch":
        command = [
            sys.executable,
            "-m",
            "tfdbg_cli",
            "record",
            "-o",
            dump,
            *options,
            "--",
            *command,
        ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        yield job


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    dump = tmp_path_factory.mktemp("recording") / "dump"
    with running("torch", dump, 60, 50, options=["--mode", "full", "--budget", "4MB"]):
        pass
    assert len(list(dump.glob("*.rows"))) > 1
    return dump


@pytest.mark.parametrize("kind", ["function", "eager", "v1", "torch"])
def test_check_guards_a_job_from_before_its_start(cli, tmp_path, kind):
    with running(kind, tmp_path / "dump", 70, 50) as job:
        outcome = cli(tmp_path / "dump", "check", "--follow", "--timeout", 600, "--json")
        assert job.poll() is None
    cause = outcome.json["causes"][0]
    assert (outcome.code, cause["op_type"][-3:].lower(), cause["step"]) == (1, "log", 50)
    assert "WARNING" not in outcome.err


def test_check_ends_when_a_healthy_recording_is_closed(cli, tmp_path):
    with running("torch", tmp_path / "dump", 40):
        outcome = cli(tmp_path / "dump", "check", "--follow", "--json")
    assert (outcome.code, outcome.json["verdict"]) == (0, "healthy")


def test_rows_that_the_budget_drops_are_no_damage(tmp_path):
    follower, ids = Follower(str(tmp_path / "dump")), set()
    with running("torch", tmp_path / "dump", 120, options=["--budget", "300KB"]) as job:
        while job.poll() is None:
            time.sleep(0.02)
            if (dump := follower.read()) is not None:
                assert not [problem for problem in dump.problems if problem.loses_tensors]
                ids.update(dump.rows.values("id"))
    last = follower.read()
    assert last.parts[0].is_closed
    assert len(open_dump(tmp_path / "dump")) < len(ids)  # The follower keeps what it has read.


@settings(max_examples=15)
@given(shares=st.lists(st.tuples(*[st.floats(0, 1)] * 3), max_size=6))
def test_a_recording_cut_anywhere_ends_as_a_fresh_opening(recording, shares):
    with tempfile.TemporaryDirectory() as folder:
        copy = GrowingCopy(recording, Path(folder, "dump"))
        follower = Follower(str(copy.target))
        for cuts in zip(*map(sorted, zip(*shares, strict=True)), strict=True):
            for suffix, share in zip((".ledger", ".values", ".rows"), cuts, strict=True):
                copy.grow_in_turn(copy.names(suffix), share)
            follower.read()
        copy.finish()
        assert assert_as_fresh(follower, copy.target).parts[0].reading.settled_count


def test_each_block_of_a_recording_is_taken_once(recording, tmp_path, monkeypatch):
    taken, take = [], segments.Segments.take
    monkeypatch.setattr(
        segments.Segments, "take", lambda *a: taken.append((a[1], a[2].end)) or take(*a)
    )
    copy = GrowingCopy(recording, tmp_path / "dump")
    copy.grow_by_share(copy.names(".ledger", ".values"), 1)
    follower = Follower(str(copy.target))
    for twentieths in range(21):
        copy.grow_in_turn(copy.names(".rows"), twentieths / 20)
        part = follower.read().parts[0]
    assert len(taken) == len(set(taken)) >= 60
    assert part.reading.settled_count > 0.9 * len(part.table)
