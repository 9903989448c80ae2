"""`listen` against a real TensorFlow Session, on loopback."""

import json
import os
import select
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.corpus.archive import PROJECT
from tests.frontends.test_listen import started
from tests.live.peer import PATIENCE
from tfdbg_cli import open_dump

SOURCE = (PROJECT / "tests/frameworks/grpc_job.py").read_text().splitlines()
FAULT = next(number for number, line in enumerate(SOURCE, 1) if "# The fault." in line)


@pytest.fixture(scope="module")
def tensorflow():
    """One process runs every program, since importing TensorFlow is slow."""
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    command = [sys.executable, "-m", "tests.frameworks.grpc_job"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=PROJECT, env=environment, text=True, **pipes) as process:
        yield process
        process.kill()


class Debugging:
    """A job, and the `listen` that it sends to."""

    def __init__(self, tensorflow, server, saved):
        self._tensorflow, self._server, self._saved = tensorflow, server, saved

    def do(self, line):
        print(line, file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())

    def is_done(self, seconds):
        return bool(select.select([self._tensorflow.stdout], [], [], seconds)[0])

    def computed(self):
        assert self.is_done(4 * PATIENCE)
        assert self._tensorflow.stdout.readline() == "done\n"
        return dict(np.load(self._saved))

    def leave(self):
        self._server.stdin.close()
        assert self._server.wait(PATIENCE) == 0


@pytest.fixture
def dump(tmp_path):
    return tmp_path / "dump"


@pytest.fixture
def debugging(tensorflow, dump, tmp_path, request):
    def start(program, steps, *arguments):
        context = started(dump, "--batch", "-", "--json", "--timeout", "150", *arguments)
        server, first = context.__enter__()
        request.addfinalizer(lambda: context.__exit__(None, None, None))
        saved = tmp_path / "computed.npz"
        print(program, json.loads(first)["url"], saved, steps, file=tensorflow.stdin, flush=True)
        return Debugging(tensorflow, server, saved)

    return start


def test_the_tensorboard_wrapper_gives_values_stacks_and_source(debugging, dump, cli):
    job = debugging("model", 3, "--watch", ".")
    computed = job.computed()
    job.leave()
    opened = open_dump(dump)
    assert (opened.step_count, opened.problems) == (3, [])
    assert_array_equal(opened.find("log:0", step=2)[0].value(), computed["log"])
    assert opened.find("_arg_x_0_0:0")[0].source.line == FAULT - 1
    (cause,) = cli(dump, "why", "--json").json["causes"]
    assert (cause["name"], cause["step"], cause["source"]["line"]) == ("log:0", 2, FAULT)
    assert "# The fault." in cli(dump, "ni", "-t", "log").out
    assert opened.parts[0].source.texts.keys() >= {cause["source"]["file"]}
    assert SOURCE[0] in cli(dump, "ps", "grpc_job.py").out


def test_only_the_gates_that_are_asked_for_open(debugging, dump, cli):
    job = debugging("model", 2, "--watch", "log")
    job.computed()
    job.leave()
    assert [(row.name, row.step) for row in open_dump(dump)] == [("log:0", 0), ("log:0", 1)]
    assert "gated" in cli(dump, "pt", "loss:0").err
    assert cli(dump, "check").code == 3


def test_ungated_graphs_numbers_and_strings_in_chunks(debugging, dump):
    job = debugging("large", 2)
    computed = job.computed()
    job.leave()
    opened = open_dump(dump)
    assert opened.problems == []
    for name, value in computed.items():
        rows = opened.find(f"{name}:0")
        assert [(row.step, bool(row.op_type)) for row in rows] == [(0, True), (1, True)]
        assert_array_equal(rows[1].value().astype(value.dtype), value)


def test_a_job_outlives_the_budget(debugging, dump):
    job = debugging("large", 2, "--budget", "20MB")
    assert job.computed()
    job.leave()
    assert sum(path.stat().st_size for path in dump.rglob("*")) <= 20_000_000
    assert "--budget" in open_dump(dump).problems[0].message


def test_a_breakpoint_pauses_before_the_tensor_is_used(debugging, dump):
    job = debugging("model", 3, "--break", "log")
    assert job.do("break --wait 120")["paused"] == [{"name": "log:0", "step": 0}]
    assert not job.is_done(0.5)
    assert job.do("pt log:0")["values"] == pytest.approx(np.log([2, 3, 4]))
    job.do("watch loss")
    assert job.do("continue --wait 30")["paused"] == [{"name": "log:0", "step": 1}]
    job.do("unwatch log")
    job.do("continue")
    job.computed()
    job.leave()
    seen = [(row.name, row.step) for row in open_dump(dump)]
    assert seen == [("log:0", 0), ("loss:0", 0), ("log:0", 1), ("loss:0", 1), ("loss:0", 2)]


def test_a_breakpoint_in_a_loop(debugging, dump):
    job = debugging("loop", 1, "--break", ".*next(_0)?:")
    job.do("break --wait 120")
    assert job.do("continue 2 --wait 30")["paused"]
    assert job.do("lt")["total"] == 3
    job.do("break -d")
    job.do("continue")
    assert job.computed()["end"] == 5
    job.leave()
    assert [row.value() for row in open_dump(dump)] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(("program", "steps"), [("model", 3), ("loop", 1), ("large", 1)])
def test_leaving_releases_a_job_that_is_paused_everywhere(debugging, program, steps):
    job = debugging(program, steps, "--break", ".")
    assert job.do("break --wait 120")["paused"]
    job.leave()
    assert job.computed()
