"""`--scheduler` on a real Dask cluster, whose workers are processes on the loopback address."""

import os
import shutil
import socket

import pytest
from distributed import Client, LocalCluster, WorkerPlugin

from tfdbg_cli.frontends import cluster as cluster_module
from tfdbg_cli.readers import v1
from tfdbg_cli.readers.v1 import scan as v1_scan
from tfdbg_cli.store import ranges

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}
QUESTIONS = "info\nlt\nlt -f has_inf_or_nan\nwhy\n"


@pytest.fixture(scope="module")
def client(s3_server):
    """The workers inherit the settings that lead to the test's S3 server."""
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def ask(cli, client):
    def ask(dump, *, locally=False):
        where = ("--jobs", 1) if locally else ("--scheduler", client.scheduler.address)
        shown = cli(dump, "--no-cache", "--json", "--batch", "-", *where, stdin=QUESTIONS)
        assert (shown.code, shown.out.count("\n")) == (0, 4), shown.err
        return shown

    return ask


@pytest.fixture
def runs(case, tmp_path):
    """Many parts, of three formats."""
    for number, name in enumerate(["v2_two_hosts", "v1_while", "tt_nan_inf", "v2_nested"] * 3):
        shutil.copytree(case(name).dump, tmp_path / "runs" / str(number))
    return tmp_path / "runs"


@pytest.fixture
def bytes_read_here(monkeypatch):
    counts, read, read_array = [], os.read, ranges.read_array
    monkeypatch.setattr(os, "read", lambda *how: counts.append(len(data := read(*how))) or data)

    def counting(path, offset, count, dtype):
        counts.append(count * dtype.itemsize)
        return read_array(path, offset, count, dtype)

    monkeypatch.setattr(ranges, "read_array", counting)
    monkeypatch.setattr("tfdbg_cli.readers.v2.bulky.read_array", counting)
    return counts


def test_whole_parts(ask, runs):
    assert ask(runs) == ask(runs, locally=True)


@pytest.mark.parametrize("name", ["large_v1", "large_v2"])
def test_large_values_are_read_there_and_not_here(cli, client, large, bytes_read_here, name):
    question = (large / name, "--no-cache", "lt", "-f", "has_inf_or_nan")
    far = cli(*question, "--scheduler", client.scheduler.address)
    beside_cluster = sum(bytes_read_here)
    bytes_read_here.clear()
    assert far == cli(*question)
    source = sum(path.stat().st_size for path in (large / name).rglob("*.source_files"))
    assert beside_cluster - source < sum(bytes_read_here) / 10


def test_batches_of_files_in_one_part(ask, case, monkeypatch):
    for module in (v1, v1_scan):
        monkeypatch.setattr(module, "FILES_AT_ONCE", 7)
    assert ask(case("v1_while").dump) == ask(case("v1_while").dump, locally=True)


def test_a_dump_behind_a_url(ask, s3, case):
    url = s3.upload(case("v2_two_hosts").dump)
    assert ask(url) == ask(url, locally=True)


def test_a_worker_killed_midway_changes_nothing(ask, client, runs, tmp_path):
    note = tmp_path / "killed"

    class Assassin(WorkerPlugin):
        """Kills the first worker to begin a second task."""

        begun = 0

        def transition(self, key, start, finish, **_):
            self.begun += finish == "executing"
            if self.begun == 2 and not note.exists():
                note.touch()
                os.kill(os.getpid(), 9)

    client.register_plugin(Assassin(), "assassin")
    try:
        assert ask(runs) == ask(runs, locally=True)
    finally:
        client.wait_for_workers(2, timeout=60)
        client.unregister_worker_plugin("assassin")
    assert note.exists()


def test_a_closed_port_and_an_idle_scheduler_are_one_line_each(cli, case, monkeypatch):
    monkeypatch.setattr(cluster_module, "_PATIENCE_SECONDS", 1)
    with socket.socket() as closed, LocalCluster(n_workers=0, **LOOPBACK) as idle:
        closed.bind(("127.0.0.1", 0))
        for address, remedy in (
            (f"tcp://127.0.0.1:{closed.getsockname()[1]}", "`dask scheduler`"),
            (idle.scheduler_address, f"`dask worker {idle.scheduler_address}`"),
        ):
            shown = cli(case("v1_names").dump, "lt", "--scheduler", address)
            assert (shown.code, shown.out, shown.err.count("\n")) == (2, "", 1)
            assert remedy in shown.err
