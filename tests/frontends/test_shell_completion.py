"""Tab, pressed in real shells. zsh and fish are tried where they are installed."""

import os
import shlex
import shutil
import sys

import numpy as np
import pexpect
import pytest

from tests.corpus.archive import PROJECT
from tests.frontends.screens import NAN_LOSS
from tfdbg_cli.frontends.shell_completion import candidates

SHELLS = {
    "bash": ("--norc", 'eval "$(_TFDBG_CLI_COMPLETE=bash_source tfdbg-cli)"'),
    "zsh": (
        "-f",
        'autoload compinit; compinit -uD; eval "$(_TFDBG_CLI_COMPLETE=zsh_source tfdbg-cli)"',
    ),
    "fish": ("--no-config", "_TFDBG_CLI_COMPLETE=fish_source tfdbg-cli | source"),
}
AWKWARD = "x > $(y) 'z'[0]*\\層"
# Completion reaches the debugger. A finished line only shows the words that the shell made of it.
STAND_IN = f"""#!/bin/sh
[ -n "$_TFDBG_CLI_COMPLETE" ] && exec {shlex.quote(sys.executable)} -m tfdbg_cli
printf 'words'; printf '|%s' "$@"; echo '|end'
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    np.savez(tmp_path / "my arrays.npz", **{"loss:0": 1, AWKWARD: 2})
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", SHELLS)
def test_in_a_shell(name, folder):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    (folder / "tfdbg-cli").write_text(STAND_IN)
    (folder / "tfdbg-cli").chmod(0o755)
    paths = {"PATH": f"{folder}:{os.environ['PATH']}", "PYTHONPATH": str(PROJECT)}
    environment = {**os.environ, **paths, "TERM": "dumb", "LC_ALL": "C.UTF-8"}
    option, setup = SHELLS[name]
    with pexpect.spawn(name, [option], env=environment, encoding="utf-8", timeout=120) as shell:
        shell.sendline(setup)
        for typed, words in {
            "my\tprint_t\tloss:\t--write\t": "my arrays.npz|print_tensor|loss:0|--write_path",
            ". pt x\t": f".|pt|{AWKWARD}",
            ". pt 'x \t": f".|pt|{AWKWARD}",
            '. pt "x \t': f".|pt|{AWKWARD}",
            ". pt 'loss:\t": ".|pt|loss:0",
        }.items():
            shell.sendline(f"tfdbg-cli {typed}")
            shell.expect(r"words\|(.*)\|end")
            assert shell.match[1] == words


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", "FILE"),
        ("rec", "record"),
        ("--no", "--no-cache"),
        ("--color a", "auto always"),
        (". --batch ", "FILE"),
        (". --json his", "history hist histogram"),
        ("--dump_dir . wh", "why"),
        (". lt -f ", "has_inf_or_nan"),
        (". lt --js", "--json"),
        (". pt -s lo", "loss:0"),
        (". pt loss:0 -w ", "FILE"),
        (". diff ", "FILE"),
        (". diff . lo", "loss:0"),
        ("absent pt lo", ""),
        ("record --mode n", "nan-inf norm"),
        ("record -o ", "FILE"),
        ("record -o out -- python ", "FILE"),
        ("listen -h", "-h"),
        ("listen --po", "--port"),
    ],
)
def test_what_is_offered(folder, line, expected):
    *words, partial = line.split(" ")
    offered = ["FILE" if one.type == "file" else one.value for one in candidates(words, partial)]
    assert sorted(offered) == sorted(expected.split())


def test_a_source_file_is_completed_from_its_own_name():
    assert [item.value for item in candidates([str(NAN_LOSS), "ps"], "trai")] == ["train.py"]


def test_an_unknown_shell(cli, monkeypatch):
    monkeypatch.setenv("_TFDBG_CLI_COMPLETE", "csh_source")
    shown = cli()
    assert (shown.code, "bash_source" in shown.err) == (2, True)


@pytest.mark.parametrize(
    ("words", "partial", "whole"),
    [(["help"], "heat", "heatmap"), (["config", "set"], "mo", "mouse_mode")],
)
def test_what_needs_no_dump_is_completed_without_one(words, partial, whole):
    assert [item.value for item in candidates(words, partial)] == [whole]
