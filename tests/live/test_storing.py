"""What a job sends becomes a dump, and whatever does not is reported."""

import errno
import json
import os
import re

import grpc
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.live import peer
from tests.live.peer import Run, chunks, eventually, graph, listening, tensor
from tfdbg_cli import open_dump
from tfdbg_cli.live import events, server, stream, writer
from tfdbg_cli.live.job import LiveJob
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.readers.tensorflow.schema import serialize


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "outer" / "dump"


def problems(folder):
    return "\n".join(problem.message for problem in open_dump(folder).problems)


def paths(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_each_run_is_a_step_with_the_graph_of_its_fetches(folder):
    with listening(folder) as job:
        Run(job.url).begin(graph("a", gated=False), fetch="a").send(tensor("a", 0)).finish()
        Run(job.url).begin(graph("b", op="Exp"), fetch="b").send(tensor("b", 1)).finish()
        Run(job.url).begin(fetch="a").send(tensor("a", 2)).finish()
    rows = [(row.name, row.op_type, row.step, row.value(), row.device) for row in open_dump(folder)]
    assert rows == [
        ("a:0", "Log", 0, 0, peer.CPU),
        ("b:0", "Exp", 1, 1, peer.CPU),
        ("a:0", "Log", 2, 2, peer.CPU),
    ]
    assert not problems(folder)


def test_runs_at_the_same_time_keep_their_own_tensors(folder):
    with listening(folder) as job:
        first = Run(job.url).begin(graph("a", gated=False))
        second = Run(job.url).begin()
        second.send(tensor("a", 1)).finish()
        first.send(tensor("a", 0)).finish()
    rows = [(row.step, row.value(), row.op_type) for row in open_dump(folder)]
    assert rows == [(0, 0, "Log"), (1, 1, "Log")]


def test_a_stream_without_metadata_joins_the_latest_run(folder):
    with listening(folder) as job:
        Run(job.url).begin().finish()
        master = Run(job.url).begin()
        Run(job.url).send(graph("a", gated=False), tensor("a")).finish()
        master.finish()
    assert [(row.step, row.op_type) for row in open_dump(folder)] == [(1, "Log")]


@given(st.data(), st.integers(1, 9000), st.integers(1, 6))
def test_chunks_in_any_order_make_the_tensors(tmp_path_factory, data, length, count):
    folder = tmp_path_factory.mktemp("chunks")
    values, size = np.arange(length), -(-4 * length // count)
    strings = [[b"", b"\xff"], [b"long" * length]]
    form = {"dtype": 7, "shape": {"dim": [{"size": 3}]}}
    mixed = chunks("a", values, size) + chunks("b", -values, size)
    mixed += [peer.event("s", form | {"strings": strings[n]}, number=n, total=2) for n in (0, 1)]
    job = LiveJob("", writer.DumpWriter(str(folder), 1 << 30))
    receiver = stream.Stream(job, lambda: True)
    receiver.receive(peer.metadata())
    assert set(map(receiver.receive, data.draw(st.permutations(mixed)))) == {None}
    dump = open_dump(folder, cache=False)
    assert_array_equal(dump["a"].value(), values)
    assert_array_equal(dump["b"].value(), -values)
    assert dump["s"].value().tolist() == strings[0] + strings[1]
    assert not list(folder.glob(".*"))


@given(st.data(), st.sampled_from([graph("a"), peer.metadata(), *chunks("a", [1, 2], 4)]))
def test_a_changed_byte_is_at_worst_refused(tmp_path_factory, data, event):
    event = bytearray(event)
    event[data.draw(st.integers(0, len(event) - 1))] = data.draw(st.integers(0, 255))
    folder = tmp_path_factory.mktemp("changed")
    receiver = stream.Stream(LiveJob("", writer.DumpWriter(str(folder), 1 << 30)), lambda: True)
    try:
        receiver.receive(bytes(event))
    except DamageError as error:
        assert "\n" not in str(error)
    receiver.close()
    assert not list(folder.glob(".*"))
    assert len(open_dump(folder, cache=False).rows) <= 1


def test_a_graph_in_chunks_gets_one_reply(folder):
    data = peer.graph_def("a")
    with listening(folder) as job:
        run = Run(job.url).send(peer.graph_chunk(data[:9], 0, 2))
        run.begin(peer.graph_chunk(data[9:], 1, 2))
        assert run.send(tensor("a")).finish() == 1  # The one that ends every stream.
    assert open_dump(folder)["a"].op_type == "Log"


@pytest.mark.parametrize("name", ["../../up", "{root}/absolute", "a\0b\x1b[2J", "x" * 4000])
def test_no_name_from_the_wire_is_in_a_path(folder, tmp_path, name, cli):
    name = name.format(root=tmp_path)
    with listening(folder) as job:
        peer.call(job.url, "SendSourceFiles", sent_file(name, "pass"))
        run = Run(job.url).begin(graph(name, device=name, gated=False), fetch=name)
        run.send(*chunks(name, [1, 2], 4, device=name)).finish()
    ours = (
        r"_tfdbg_(listen_[a-z]+|core_metadata_\w+|device_0/(_tfdbg_graph|tensor_0_DebugEvent))_\d+"
    )
    assert all(re.fullmatch(ours, str(path.relative_to(folder))) for path in paths(tmp_path))
    (row,) = cli(folder, "lt", "--json").json["tensors"]
    shown = name.encode("unicode_escape").decode()
    assert (row["name"], row["device"], row["op_type"]) == (f"{shown}:0", shown, "Log")


def sent_file(path, *lines):
    file = serialize("SentFile", path=path, lines=[line.encode() for line in lines])
    return serialize("SentFiles", files=[file])


def tracebacks(name, line):
    code = serialize("Code", places=[{"file": 1, "line": line, "function": 2}])
    words = [{"id": 1, "text": "/gone/train.py"}, {"id": 2, "text": "main"}]
    return serialize("Tracebacks", ops={"entries": [{"name": name, "code": code}], "words": words})


def test_each_graph_gets_the_stacks_sent_before_it(folder, cli):
    with listening(folder) as job:
        for line, op in enumerate(["Log", "Exp"], 1):
            peer.call(job.url, "SendTracebacks", tracebacks("a", line))
            peer.call(job.url, "SendSourceFiles", sent_file("/gone/train.py", "log(x)", "exp(x)"))
            Run(job.url).begin(graph("a", op=op), fetch=op).send(tensor("a")).finish()
    assert [str(row.source) for row in open_dump(folder)] == ["train.py:1", "train.py:2"]
    assert "exp(x)" in cli(folder, "ps", "train.py").out
    assert len(list(folder.glob("*_source_*"))) == 1

    next(folder.glob("*_stacks_*")).write_bytes(b"\xff")
    assert len(open_dump(folder).rows) == 2
    assert "not a valid Tracebacks message" in problems(folder)


def with_facts(text):
    value = {"node_name": "a:0:DebugIdentity", "metadata": {"plugin": {"content": text.encode()}}}
    return serialize("Event", summary={"values": [value]})


HALF = chunks("b", [1, 2], 4)[0]
REFUSED = {
    "not a valid Event": [b"\xff\xff"],
    "lacks its header": [serialize("Event", graph_def=b"a graph")],
    "not a valid GraphDef": [peer.graph_chunk(b"\xff")],
    "run's metadata is not a JSON": [serialize("Event", log={"message": "[" * 100_000})],
    "tensor's metadata is not a JSON": [with_facts("[]")],
    "the wrong types": [with_facts('{"device": 3}')],
    "chunk -1 of 2": [with_facts('{"numChunks": 2, "chunkIndex": -1}')],
    "the limit is 8,192": [with_facts(json.dumps({"numChunks": 10**12}))],
    "came twice": [HALF, HALF],
    "NODE:SLOT:DEBUG_OP": [serialize("Event", summary={"values": [{"node_name": "a"}]})],
    "over 4,096 characters": [tensor("a" * 5000)],
    "3 others are still unfinished": [chunks(name, [1, 2], 4)[0] for name in "wxyz"],
    "over 3 devices": [tensor("b", device=name) for name in "xyz"],
    "take over 1,000 bytes": [peer.graph_chunk(b"x" * 600, number, 3) for number in (0, 1)],
    "over 3 tensors": [graph(*"wxyz")],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_input_ends_only_its_own_stream(folder, cause, monkeypatch, cli):
    monkeypatch.setattr(events, "MOST_UNFINISHED", 3)
    monkeypatch.setattr(writer, "MOST_DEVICES", 3)
    monkeypatch.setattr(stream, "MOST_GRAPH_BYTES", 1000)
    monkeypatch.setattr("tfdbg_cli.live.job.MOST_GATES", 3)
    with listening(folder) as job:
        with pytest.raises(grpc.RpcError) as refusal:
            Run(job.url).begin(graph("a")).send(tensor("a", 1), *REFUSED[cause]).finish()
        Run(job.url).begin().send(tensor("a", 2)).finish()
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert cause in refusal.value.details()
    assert cause in problems(folder)
    assert [row.value() for row in open_dump(folder).rows_named("a")] == [1, 2]
    assert cli(folder, "check").code == 3
    assert not list(folder.glob(".*"))


@pytest.mark.parametrize("method", ["SendTracebacks", "SendSourceFiles"])
def test_bad_source_is_refused(folder, method):
    with listening(folder) as job, pytest.raises(grpc.RpcError, match="not a valid"):
        peer.call(job.url, method, b"\xff")


def test_a_message_over_the_limit_is_refused(folder):
    with listening(folder) as job, pytest.raises(grpc.RpcError) as refusal:
        Run(job.url).begin(graph("a")).send(bytes(server.LARGEST_MESSAGE + 1)).finish()
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "step 0 was cut short" in problems(folder)


@pytest.mark.parametrize("ending", [Run.finish, Run.drop])
def test_a_tensor_that_came_in_part_is_named_and_not_shown(folder, ending):
    with listening(folder) as job:
        run = Run(job.url).begin(graph("a", "b")).send(HALF, tensor("a"))
        eventually(lambda: job.writer.tensors)
        assert [row.name for row in open_dump(folder)] == ["a:0"]
        ending(run)
    assert "only part came of b:0" in problems(folder)
    assert ("cut short" in problems(folder)) == (ending is Run.drop)
    assert not list(folder.glob(".*"))


def test_a_dump_is_not_healthy_until_it_is_closed(folder, cli):
    with listening(folder) as job:
        Run(job.url).begin(graph("a")).send(tensor("a")).finish()
        assert cli(folder, "check").code == 3
    assert cli(folder, "check").code == 0


@pytest.mark.parametrize("length", [1, 30_000], ids=["many small", "few in chunks"])
def test_the_budget_bounds_the_disk_and_the_job_runs_on(folder, length, cli):
    with listening(folder, budget=300_000) as job:
        job.watch(re.compile("a"))
        for step in range(60):
            run = Run(job.url).begin(*[graph("a")][step:])
            was_open = bool(run.gates)
            run.send(*chunks("a", np.full(length, step), 50_000)).finish()
    assert not was_open
    assert sum(max(path.stat().st_size, 4096) for path in paths(folder)) <= 300_000
    kept = [row.value()[0] for row in open_dump(folder)]
    assert kept
    assert kept == list(range(len(kept)))
    assert problems(folder).endswith(f"nothing was stored from step {len(kept)} on")
    assert cli(folder, "check").code == 3


def test_a_full_disk_never_leaves_a_dump_that_looks_whole(folder, monkeypatch, cli):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with listening(folder) as job:
        Run(job.url).begin(graph("a")).send(tensor("a")).finish()
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", no_space)
            Run(job.url).begin().send(tensor("a", np.nan)).finish()
        assert "No space left" in job.writer.losses[0]
    assert cli(folder, "check").code == 3
    assert not list(folder.glob(".*"))


def test_losses_are_bounded_too(folder):
    with listening(folder) as job:
        for number in range(20):
            Run(job.url).begin(graph("a")).send(chunks(f"t{number}", [1, 2], 4)[0]).finish()
    assert len(open_dump(folder).problems) == writer.MOST_LOSSES
    assert problems(folder).endswith("later losses are not listed")
