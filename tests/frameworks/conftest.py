"""Fixtures for the tests that need a live TensorFlow or PyTorch."""

import subprocess
import sys

import pytest

from tests.corpus.archive import PROJECT, Case


@pytest.fixture(scope="session")
def live_case(tmp_path_factory):
    """`live_case(name)` is a case made just now and not scrubbed.

    Each build imports TensorFlow. To pay for that once, name the cases or globs that will be
    wanted next: `live_case(name, "v2_*")`.
    """
    out = tmp_path_factory.mktemp("live-cases")

    def build(name, *also):
        if not (out / name / "expected.json").exists():
            command = [sys.executable, "-m", "tests.corpus", out, name, *also]
            subprocess.run(command, cwd=PROJECT, check=True, timeout=900)
        return Case(out / name)

    return build
