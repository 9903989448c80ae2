"""The main outputs, to the character. In golden.txt, a line `$ CASE COMMAND` precedes each.

To accept changed outputs, run with UPDATE_GOLDEN=1 and review the diff.
"""

import os
import re
from pathlib import Path

import pytest

PATH = Path(__file__).with_name("golden.txt")
_, *PIECES = re.split(r"^\$ (.*)\n", PATH.read_text(), flags=re.MULTILINE)
GOLDEN = dict(zip(PIECES[::2], PIECES[1::2], strict=True))


@pytest.mark.parametrize("line", GOLDEN)
def test_output(case, cli, monkeypatch, line):
    name, command = line.split(maxsplit=1)
    monkeypatch.chdir(case(name).folder)
    shown = cli("dump", command)
    text = f"{shown.out}{shown.err}\n"
    if os.environ.get("UPDATE_GOLDEN"):
        PATH.write_text(PATH.read_text().replace(f"$ {line}\n{GOLDEN[line]}", f"$ {line}\n{text}"))
    assert text == GOLDEN[line]
