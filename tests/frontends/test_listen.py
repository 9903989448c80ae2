"""`tfdbg-cli listen` as a process: how it starts, what it refuses and how it ends."""

import contextlib
import json
import re
import signal
import socket
import subprocess
import sys

import pexpect
import pyte
import pytest

from tests.corpus.archive import PROJECT
from tests.live.peer import PATIENCE, Run, eventually, graph, tensor
from tfdbg_cli import open_dump

PROGRAM = [sys.executable, "-m", "tfdbg_cli"]
BRIEFLY = ("--port", "0", "--timeout", "0")


@contextlib.contextmanager
def started(folder, *arguments):
    command = [*PROGRAM, "listen", "-o", folder, "--port", "0", *arguments]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=PROJECT, text=True, **pipes) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_without_a_terminal_it_stores_until_a_signal(tmp_path, ending):
    with started(tmp_path, "--watch", "a", "--watch", "typo") as (process, url):
        Run(url).begin(graph("a")).send(tensor("a", 3)).finish()
        process.send_signal(ending)
        out, err = process.communicate(timeout=PATIENCE)
    assert (process.returncode, out) == (0, "")
    assert "WARNING: 'typo' matched no tensor\nStored 1 tensor of 1 step" in err
    dump = open_dump(tmp_path)
    assert (dump["a"].value(), dump.problems) == (3, [])


@pytest.mark.parametrize("ending", ["exit", "end of input", "signal"])
def test_leaving_releases_a_paused_job(tmp_path, ending):
    with started(tmp_path, "--break", "a", "--batch", "-", "--json") as (process, first):
        run = Run(json.loads(first)["url"]).begin(graph("a")).send(tensor("a", 3))
        print("break --wait 30\npt a", file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["paused"] == [{"name": "a:0", "step": 0}]
        assert json.loads(process.stdout.readline())["values"] == 3
        if ending == "signal":
            process.terminate()
        else:
            process.stdin.write("exit\n" * (ending == "exit"))
            process.stdin.close()
        run.await_reply()
        assert run.gates == {}
        run.finish()
        assert process.wait(PATIENCE) == 0
    assert "left while the job was still running" in open_dump(tmp_path).problems[0].message


@pytest.mark.parametrize("ui", ["full", "readline"])
def test_a_terminal_shows_the_pause(tmp_path, ui, monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    arguments = [*PROGRAM[1:], "listen", "-o", str(tmp_path), "--port", "0", "--ui", ui]
    screen = pyte.Screen(120, 40)
    feed = pyte.ByteStream(screen).feed

    def shown(pattern):
        def is_there():
            with contextlib.suppress(pexpect.TIMEOUT):
                feed(child.read_nonblocking(1 << 16, 0.05))
            return re.search(pattern, "\n".join(screen.display))

        eventually(is_there)
        return is_there()

    with pexpect.spawn(PROGRAM[0], arguments, cwd=PROJECT, dimensions=(40, 120)) as child:
        screen.write_process_input = child.send  # A prompt asks where the cursor is.
        url = shown(r"Waiting for a job on (\S+) ")[1]
        child.send(":" * (ui == "full") + "break a\r")
        shown("matches nothing yet")
        run = Run(url).begin(graph("a")).send(tensor("a", 1234.5))
        shown("Paused at a:0 in step 0")
        child.send(":" * (ui == "full") + "pt a:0\r")
        shown(r"1234\.5")
        child.send(":" * (ui == "full") + "continue\r")
        run.await_reply()
        run.finish()
        shown("1 tensor of 1 step")
        child.kill(signal.SIGTERM)
        child.expect(pexpect.EOF)
        assert b"Traceback" not in child.before
        assert child.wait() == 0


def test_it_ends_at_the_timeout_and_leaves_a_dump(cli, tmp_path):
    outcome = cli("listen", "-o", tmp_path / "new" / "dump", *BRIEFLY[:3], "0.3")
    assert outcome.code == 0
    assert re.fullmatch(r"grpc://127\.0\.0\.1:\d+\n", outcome.out)
    assert cli(tmp_path, "check").code == 3


def test_only_its_own_dump_is_overwritten_and_only_when_asked(cli, tmp_path, case_copy):
    folder, other = tmp_path / "dump", case_copy("v1_names").dump
    cli("listen", "-o", folder, *BRIEFLY)
    old = set(folder.iterdir())
    (folder / "notes.txt").write_text("mine")
    assert "pass --overwrite" in cli("listen", "-o", folder, *BRIEFLY).err
    assert old < set(folder.iterdir())
    assert cli("listen", "-o", folder, "--overwrite", *BRIEFLY).code == 0
    assert old.isdisjoint(folder.iterdir())
    assert (folder / "notes.txt").exists()

    before = set(other.rglob("*"))
    assert "is not empty" in cli("listen", "-o", other, "--overwrite", *BRIEFLY).err
    assert set(other.rglob("*")) == before


def refusal(cli, folder, *arguments):
    outcome = cli("listen", "-o", folder, *BRIEFLY, *arguments)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert not folder.exists()
    return outcome.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--watch (", "not a regular expression"),
        ("--budget lots", "not a size"),
        ("--port 70000", "not in the range"),
        ("--break loss", "needs a way to `continue`"),
        ("extra", "unexpected extra argument"),
    ],
)
def test_wrong_usage(cli, tmp_path, arguments, cause):
    assert cause in refusal(cli, tmp_path / "dump", *arguments.split())


def test_a_port_that_is_taken(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        assert "already in use" in refusal(cli, tmp_path / "dump", "--port", port)


def test_without_the_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "grpc", None)
    assert "pip install 'tfdbg-cli[grpc]'" in refusal(cli, tmp_path / "dump")


def test_help(cli):
    assert "tfdbg-cli listen" in cli("--help").out
    assert "--watch REGEX" in cli("listen", "--help").out


def test_other_commands_never_import_the_server(case):
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], case("v1_names").dump, "help"]
    imports = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True).stderr
    assert "tfdbg_cli.commands.session" in imports
    assert not re.search(r"\bgrpc\b|tfdbg_cli\.live", imports)
