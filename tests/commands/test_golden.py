"""The main outputs, to the character. In golden.txt, a line `$ CASE COMMAND` precedes each."""

import re
from pathlib import Path

import pytest

_, *PIECES = re.split(r"^\$ (.*)\n", Path(__file__).with_name("golden.txt").read_text(), flags=re.M)
GOLDEN = dict(zip(PIECES[::2], PIECES[1::2], strict=True))


@pytest.mark.parametrize("line", GOLDEN)
def test_output(case, cli, monkeypatch, line):
    name, command = line.split(maxsplit=1)
    monkeypatch.chdir(case(name).folder)
    shown = cli("dump", command)
    assert shown.out + shown.err + "\n" == GOLDEN[line]
