"""Whatever a tensor, a function, a source file or a folder is called, it stays text."""

import json
import re
import shutil

import numpy as np
import pytest

from tests.commands.test_links import links_in
from tests.damage.forging import renamed
from tests.damage.subjects import unpack_recordings
from tests.damage.trials import ON_A_ROW, ON_THE_DUMP
from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.session import Session
from tfdbg_cli.text.width import width_of

WIDE = "層の名前🙂e\u0301"
NAMES = {
    "quotes": "a \"b\" 'c' > d #e w[0] (x {y \\N $z",
    "escapes": "\x1b]0;title\x07\x1b[2J\x9b1m\u202e" + WIDE,
}
# The words that give way to such a name: of an op, a source file, a function and a device.
WORDS = ("log", "models", "train", "localhost")
_OUR_COLOURS = re.compile(r"\x1b\[[\d;]*m")


@pytest.fixture(params=["v1_numeric_summary", "v2_function_full_tensor", "tt_summary", "pt", "npz"])
def sound(request, case, tmp_path):
    if request.param == "pt":
        return unpack_recordings(tmp_path / "recordings")[0]
    if request.param == "npz":
        (tmp_path / "arrays").mkdir()
        return tmp_path / "arrays"
    return case(request.param).dump


@pytest.fixture(params=NAMES)
def dump(request, sound, tmp_path, monkeypatch):
    name = NAMES[request.param]
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(sound, tmp_path / name / name)
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        data = path.read_bytes()
        for word in WORDS:
            data = renamed(path.name, data, word, name)
        path.write_bytes(data)
    np.savez(folder / name, **{name: [1, -np.inf], "plain": [1.0]})  # Counts only if alone.
    shutil.copytree(folder, folder.with_name("twin"))
    return folder.parent


def lines_for(session, cli):
    """Every command, on a tensor with such a name, which is typed back as it was printed."""
    row = next(row for row in session.dump if row.health == "bad")
    assert not re.fullmatch(r"[\w/:]+", row.name, re.ASCII)
    assert row.name in cli(session.path, "lt").out
    words = {"id": f"@{row.id}", "name": lexer.quote(row.name), "sound": lexer.quote(session.path)}
    lines = [line.format(**words) for line in (*ON_THE_DUMP, *ON_A_ROW)]
    return row, [*lines, f"ni {words['name']} -n 0", f"graph {words['name']} -n 0"]


def test_in_every_output_link_and_export(dump, cli, tmp_path):
    session = Session(str(dump))
    row, lines = lines_for(session, cli)
    files = sorted(tmp_path.iterdir())
    for line in lines:
        painted, as_json = cli(dump, line, "--color", "always"), cli(dump, line, "--json")
        for text in (_OUR_COLOURS.sub("", painted.out + painted.err), as_json.out):
            assert text.replace("\n", "").isprintable(), line
        if painted.code == 2:
            assert re.search("has no stored value|no source", painted.err), line
            continue
        json.loads(as_json.out)
        links = links_in(session, line)
        for link in {link.split()[0]: link for link in links if not link.isalnum()}.values():
            links_in(session, link)
    assert sorted(tmp_path.iterdir()) == files

    statement = r'  {0}( -> {0}( \[style=\w+\])?| \[label={0}, fillcolor="#\w+"\]);'
    drawn = [line for line in cli(dump, "graph").out.splitlines()[2:-1] if line[2:4] != "//"]
    assert all(re.fullmatch(statement.format(r'"([^"\\]|\\["\\n])*"'), line) for line in drawn)

    assert cli(dump, "pt", row.name, "-n", 0, ">", saved := f"{dump.name}.txt").code == 0
    assert row.name in (tmp_path / saved).read_text()


def test_wide_names_keep_the_columns_straight(tmp_path, cli):
    for name in (WIDE, "narrow"):
        (tmp_path / name).mkdir()
        shutil.copytree(unpack_recordings(tmp_path / ".sound")[0], tmp_path / name / "run")
    lines = [line for line in cli(tmp_path, "lt").out.splitlines() if "aten." in line]
    assert len({width_of(line.partition("aten.")[0]) for line in lines}) == 1
    assert any(WIDE in line for line in lines)
