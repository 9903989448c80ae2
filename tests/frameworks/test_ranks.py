"""Real torchrun jobs of three ranks, over gloo on loopback."""

import sys

import pytest

from tests.analysis.test_ranks import TestVerdicts, spread  # noqa: F401
from tests.corpus.ranks import torchrun


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live-ranks")
    job = torchrun(folder)
    assert job.returncode == 0, job.stderr
    assert "tfdbg-cli:" not in job.stderr
    return folder, dict(line.split(" ", 1) for line in job.stdout.splitlines())


@pytest.fixture
def recorded_jobs(launched):
    return launched[0]


def test_recording_changes_no_weight(launched):
    _, results = launched
    assert results["healthy"] == results["unrecorded"]
    assert "nan" not in results["healthy"]


def test_the_launcher_finds_the_bad_batch_in_the_steps_that_it_records(cli, tmp_path):
    record = (sys.executable, "-m", "tfdbg_cli", "record", "-o", tmp_path, "--steps", "2:", "--")
    job = torchrun("-", "bad_batch", under=record)
    assert "rank 1, step 2" in job.stderr
    causes = cli(tmp_path, "why", "--json").json["causes"]
    assert list(map(spread, causes)) == [("Placeholder", 1, 2, [1], [0, 2])]
