"""watch, unwatch, break and continue, against a client that keeps its gates as a job does."""

import threading

import pytest

from tests.live.peer import BREAK, WATCH, Run, eventually, graph, listening, tensor
from tfdbg_cli import open_dump
from tfdbg_cli.commands.interpreter import output, run_line
from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.completion import complete
from tfdbg_cli.model.errors import UserError

GRAPH = graph("dense/a", "dense/b", "loss")


@pytest.fixture
def session(tmp_path):
    with listening(tmp_path) as job:
        session = Session(str(tmp_path), follow=True)
        session.job = job
        yield session


@pytest.fixture
def do(session):
    return lambda line: run_line(session, line).result.json()


@pytest.fixture
def begin(session):
    return lambda *graphs: Run(session.job.url).begin(*graphs)


@pytest.mark.parametrize("line", ["watch", "unwatch x", "break x", "continue"])
def test_they_are_refused_without_a_job(cli, line):
    outcome, name = cli(*line.split()), line.split()[0]
    assert outcome.code == 2
    assert outcome.err == f"ERROR: {name} needs a running job: tfdbg-cli listen -o DUMP\n"


def test_gates_stay_shut_until_asked_for(session, do, begin):
    run = begin(GRAPH)
    assert run.gates == {}
    run.finish()
    assert "nothing is watched" in session.job.status()
    assert do("watch dense")["matched"] == ["dense/a:0", "dense/b:0"]
    assert do("unwatch dense/b:0:DebugIdentity")["watched"] == ["dense/a:0"]
    run = begin()
    assert run.gates == {"dense/a": WATCH}
    run.finish()
    assert run.gates == {}


def test_patterns_apply_in_order_to_graphs_that_come_later(do, begin):
    for line in ("break loss dense", "watch .", "break -d dense", "unwatch .*/b$"):
        assert do(line)["matched"] == []
    run = begin(GRAPH)
    assert run.gates == {"dense/a": WATCH, "loss": BREAK}
    run.finish()


def test_names_are_suggested_and_completed(session, begin):
    begin(GRAPH).finish()
    text = "".join(output(run_line(session, "watch lose").result, as_json=False))
    assert "'lose' matches nothing yet" in text
    assert "did you mean loss:0?" in text
    session.refresh()
    assert complete(session, "break dense/").words == ["dense/a:0", "dense/b:0"]


def test_a_breakpoint_holds_its_reply_until_continue(session, do, begin):
    do("break dense/a")
    run = begin(GRAPH).send(tensor("dense/a", 5))
    reader = threading.Thread(target=run.await_reply)
    reader.start()
    assert do("break --wait 30")["paused"] == [{"name": "dense/a:0", "step": 0}]
    assert do("pt dense/a:0")["step"] == 0
    do("watch loss")
    assert reader.is_alive()
    assert do("continue")["paused"] == []
    reader.join()
    assert run.gates == {"dense/a": BREAK, "loss": WATCH}
    assert run.finish() == 1
    with pytest.raises(UserError, match="not paused"):
        do("continue")


def test_continue_with_a_count(session, do, begin):
    do("break loss")
    run = begin(GRAPH).send(*[tensor("loss")] * 4)
    do("break --wait 30")
    assert do("continue 3 --wait 30")["paused"]
    assert session.job.writer.tensors == 4
    do("continue")
    assert run.finish() == 5


@pytest.mark.parametrize(("line", "kept"), [("break -d", 2), ("unwatch loss", 1)])
def test_a_deleted_breakpoint_is_answered_until_its_run_ends(session, do, begin, line, kept):
    do("break loss")
    run = begin(GRAPH).send(tensor("loss"))
    do("break --wait 30")
    do(line)
    do("continue")
    run.await_reply()
    assert run.gates == {"loss": BREAK}
    run.send(tensor("loss")).await_reply()
    assert run.finish() == 1
    assert session.job.writer.tensors == kept
    run = begin()
    assert BREAK not in run.gates.values()
    run.finish()


def test_ungated_tensors_can_be_dropped_and_paused_at(session, do, begin):
    do("unwatch a")
    do("break c")
    run = begin(graph(*"abc", gated=False)).send(*map(tensor, "abc"))
    assert run.gates == {"c": BREAK}
    do("break --wait 30")
    do("continue")
    run.finish()
    assert session.dump.tensor_names() == ["b:0", "c:0"]


def test_a_job_that_dies_is_no_longer_paused(session, do, begin):
    do("break loss")
    run = begin(GRAPH).send(tensor("loss"))
    assert do("break --wait 30")["paused"]
    run.drop()
    eventually(lambda: not session.job.pauses)


def test_steps_that_went_unwatched_are_not_healthy(session, do, begin):
    do("watch loss")
    begin(graph("loss")).send(tensor("loss")).finish()
    do("break loss")
    assert not session.job.writer.losses
    do("unwatch loss")
    (problem,) = [p for p in open_dump(session.path).problems if "some steps lack" in p.message]
    assert problem.loses_tensors
