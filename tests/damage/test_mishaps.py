"""What goes wrong around a dump: rival processes, kills, full disks and missing permissions."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from tests.corpus.archive import PROJECT
from tfdbg_cli import UserError, open_dump
from tfdbg_cli.store.cache import default_folder

CASE = "v2_function_full_tensor"
# The debugger, after something has been done to its process. The rehearsal imports all that the
# command needs, since another user may not be let into Python's own folder.
PROGRAM = """
import contextlib, io, os, resource, signal, sys
from tfdbg_cli.__main__ import main
from tfdbg_cli.frontends.shell import run
import platformdirs, tfdbg_cli.model.processes, tfdbg_cli.readers.opening as opening
with contextlib.redirect_stdout(io.StringIO()):
    run([sys.argv[1], "check", "--no-cache"]), run(["help"]), opening._code_version()
{}
main()
"""
KILLED_BEFORE_RENAMING = "os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)"
DISK_FULL = "resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"
UNPRIVILEGED = "os.getuid() or os.setuid(65534)"  # Root ignores modes.
ALL_AT_ONCE = "print(file=sys.stderr, flush=True), sys.stdin.read()"


def start(mishap, *arguments, **streams):
    command = [sys.executable, "-Bu", "-c", PROGRAM.format(mishap), *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=PROJECT, text=True, **pipes | streams)


def finish(process):
    out, err = process.communicate(timeout=300)
    return process.returncode, out, err


def cached_suffixes():
    return sorted(path.suffix for path in Path(default_folder()).iterdir())


@pytest.fixture
def dump(case):
    return case(CASE).dump


@pytest.fixture
def verdict(dump, cli):
    return 1, cli(dump, "check", "--no-cache").out, ""


def test_processes_that_index_one_dump_at_once(dump, verdict, cli):
    rivals = [start(ALL_AT_ONCE, dump, "check") for _ in range(3)]
    for rival in rivals:
        rival.stderr.readline()
    for rival in rivals:
        rival.stdin.close()
        rival.stdin = None
    assert list(map(finish, rivals)) == [verdict] * 3
    assert (cached_suffixes(), cli(dump, "check").out) == ([".index"], verdict[1])


def test_what_a_killed_indexer_leaves_is_never_used_and_is_swept_up(dump, verdict, case, cli):
    assert finish(start(KILLED_BEFORE_RENAMING, dump, "check"))[0] == -signal.SIGKILL
    (leftover,) = Path(default_folder()).iterdir()
    assert cli(dump, "check").out == verdict[1]
    assert leftover.exists()  # For all that anyone knows, its writer is still at work.
    os.utime(leftover, (time.time() - 3600,) * 2)
    cli(case("v1_names").dump, "lt")
    assert cached_suffixes() == [".index", ".index"]


def test_a_full_disk_costs_only_the_cache(dump, verdict):
    assert finish(start(DISK_FULL, dump, "check")) == verdict
    assert cached_suffixes() == []


@pytest.mark.parametrize("line", ["lt > {}", "lt >> {}", "pt log:0 -n 0 -w {}"])
def test_a_full_disk_leaves_a_file_as_it_was(dump, tmp_path, line):
    (kept := tmp_path / "kept.npy").write_text("old")
    code, _, err = finish(start(DISK_FULL, dump, line.format(kept)))
    assert (code, err.count("\n"), f"cannot write {kept}" in err) == (2, 1, True)
    assert (kept.read_text(), list(tmp_path.iterdir())) == ("old", [kept])


def test_a_full_disk_under_standard_output(dump, tmp_path):
    with open(tmp_path / "out", "w") as out:
        code, _, err = finish(start(DISK_FULL, dump, "lt", stdout=out))
    assert (code, err) == (2, "ERROR: cannot write the output: File too large\n")


@pytest.fixture
def locked(dump, home):
    """A copy of the dump that anyone may read and no one may write, and such a home."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(dump, Path(folder) / "dump")
        for path in (*copy.iterdir(), copy, copy.parent, home):
            path.chmod(0o555)
        yield copy


def test_a_read_only_dump_and_home(locked, verdict, home):
    assert finish(start(UNPRIVILEGED, locked, "check")) == verdict
    code, _, err = finish(start(UNPRIVILEGED, locked, "config set mouse_mode off"))
    assert (code, err) == (2, f"ERROR: cannot write {home}/.tfdbg_config: Permission denied\n")
    assert list(home.iterdir()) == []


def test_files_that_may_not_be_read_are_named_and_not_healthy(locked):
    for pattern in ("*.execution", "*_traces"):
        next(locked.glob(pattern)).chmod(0)
    code, out, err = finish(start(UNPRIVILEGED, locked, "check"))
    assert (code, "Permission denied" in out + err) == (3, True)


def test_a_dump_that_is_rewritten_and_indexed_again_while_it_is_open(tmp_path):
    np.savez(tmp_path / "a.npz", a=1.0)
    open_dump(tmp_path)
    stale = open_dump(tmp_path)
    np.savez(tmp_path / "a.npz", b=np.nan, c=[2.0])
    assert len(open_dump(tmp_path)) == 2
    with pytest.raises(UserError, match="rewritten while it was open"):
        stale.rows.records()
