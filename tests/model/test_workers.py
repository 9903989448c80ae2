"""Work gives the same outcomes wherever it runs, and processes start only where that is safe."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.corpus.archive import PROJECT
from tfdbg_cli import UserError, open_dump
from tfdbg_cli.model import processes, progress
from tfdbg_cli.model.workers import Load, Workers

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def mapped(workers, work, items, seconds, load):
    with workers.map(work, items, [seconds] * len(items), load) as outcomes:
        return list(outcomes)


def whereabouts(_):
    return os.getpid(), threading.get_ident()


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, timeout=120)


@given(st.lists(st.floats(0, 1), max_size=40), st.integers(1, 4))
def test_outcomes_keep_their_order(seconds, jobs):
    with Workers(jobs).map(str, range(len(seconds)), seconds, Load.ARRAYS) as outcomes:
        assert list(outcomes) == list(map(str, range(len(seconds))))


@pytest.mark.parametrize(
    ("jobs", "seconds", "load", "is_shared"),
    [
        (2, 1, Load.ARRAYS, True),
        (1, 1, Load.ARRAYS, False),
        (2, 1e-6, Load.ARRAYS, False),
        (2, 1000, Load.PYTHON, False),  # A library's caller gets no processes.
    ],
)
def test_work_is_shared_only_where_that_pays_and_is_safe(jobs, seconds, load, is_shared):
    places = set(mapped(Workers(jobs), whereabouts, range(8), seconds, load))
    assert (places != {whereabouts(None)}) == is_shared


def test_a_program_with_threads_is_never_forked(monkeypatch):
    monkeypatch.setattr(processes, "_is_our_program", True)
    with ThreadPoolExecutor(1) as pool:
        assert list(pool.map(processes.start_method, [1, 10])) == [None, "spawn"]


def test_threads_stop_when_nobody_waits_for_them():
    begun = threading.Event()

    def endless(_):
        begun.set()
        while True:
            progress.checkpoint()

    with pytest.raises(KeyboardInterrupt), Workers(2).map(endless, "abcd", [1] * 4, Load.ARRAYS):
        begun.wait()
        raise KeyboardInterrupt


def test_a_worker_that_cannot_see_the_files_says_so(tmp_path):
    with ThreadPoolExecutor(1) as pool, pytest.raises(UserError, match="a worker cannot see"):
        mapped(Workers(1, pool, str(tmp_path / "absent")), str, [1], 1, Load.PYTHON)


@pytest.fixture
def runs(case, tmp_path):
    for number, name in enumerate(["v2_two_hosts", "v1_while", "tt_nan_inf"] * 6):
        shutil.copytree(case(name).dump, tmp_path / "runs" / str(number))
    return tmp_path / "runs"


def test_the_callers_executor_scans_and_its_indexes_are_cached(runs):
    with ThreadPoolExecutor(2) as pool:
        shared = open_dump(runs, executor=pool).rows.records("time")
    assert shared == open_dump(runs, cache=False, jobs=1).rows.records("time")
    assert len(open_dump(runs, executor=pool)) == len(shared)  # It takes no more work.


def test_an_executor_that_is_already_broken_gives_one_line():
    with ThreadPoolExecutor(1, initializer=lambda: 1 / 0) as pool:
        pool.submit(print).exception()
        with pytest.raises(UserError, match="a worker stopped before it was done"):
            mapped(Workers(1, pool), abs, range(4), 1, Load.PYTHON)


@on_linux
def test_the_command_forks_for_many_parts_and_says_the_same(runs, case):
    script = """if 1:
        import os
        from tfdbg_cli.__main__ import main
        os.register_at_fork(after_in_parent=lambda: os.write(2, b"<fork>"))
        main()
    """
    forked, alone = (python(script, runs, "lt", "--no-cache", "--jobs", jobs) for jobs in (2, 1))
    assert forked.stdout == alone.stdout != ""
    assert [run.stderr.count("<fork>") for run in (forked, alone)] == [2, 0]
    assert "<fork>" not in python(script, case("v2_two_hosts").dump, "lt", "--jobs", 2).stderr


@on_linux
@pytest.mark.parametrize(
    ("work", "code", "said"),
    [
        ("work_on() if item else (time.sleep(0.3), os._exit(1))", 1, "a worker stopped before"),
        ("os.kill(PARENT, 2) if item == 1 else None; work_on()", -signal.SIGINT, "Interrupt"),
        ("os.kill(PARENT, 9) if item == 1 else None; work_on()", -signal.SIGKILL, ""),
    ],
)
def test_no_death_leaves_anyone_waiting(work, code, said):
    """A worker that lived on would hold the output open."""
    ended = python(f"""if 1:
        import os, signal, time
        from tfdbg_cli.model import processes, progress
        from tfdbg_cli.model.workers import Load, Workers
        signal.signal(signal.SIGINT, signal.default_int_handler)
        processes.allow()
        PARENT = os.getpid()
        def work_on():
            while True: progress.checkpoint()
        def work(item): {work}
        with Workers(2).map(work, range(20), [1] * 20, Load.PYTHON) as outcomes:
            list(outcomes)
    """)
    assert ended.returncode == code
    assert said in ended.stderr
    assert "Exception in thread" not in ended.stderr


def test_a_plain_run_imports_nothing_for_pools_or_servers(case):
    script = """if 1:
        import sys
        from tfdbg_cli.frontends.shell import run
        run(sys.argv[1:])
        print(*sys.modules, file=sys.stderr)
    """
    imported = set(python(script, case("v2_nested").dump, "lt").stderr.split())
    assert "tfdbg_cli.model.workers" in imported
    assert not imported & {"concurrent.futures", "fsspec", "dask", "tfdbg_cli.store.remote"}
