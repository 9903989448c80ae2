"""A recording of format version 1, which every later version must open, whole and damaged."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfdbg_cli import UserError, open_dump
from tfdbg_cli.store import blocks

FIXTURE = Path(__file__).with_name("recording-v1")
LEDGER, ROWS, VALUES = "tfdbg.main.ledger", "tfdbg.main.000000.rows", "tfdbg.main.000000.values"
LOSSES = [
    2.1247897148132324,
    1.5497138500213623,
]  # As the program printed them. The third was -inf.


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copytree(FIXTURE, tmp_path / "dump"))


def blocks_of(path):
    offset, size = 0, path.stat().st_size
    while offset < size:
        yield offset, (block := blocks.Block(str(path), offset, size))
        offset = block.end


def rewrite(path, change):
    entries = [dict(block) for _, block in blocks_of(path)]
    change(entries)
    path.write_bytes(b"".join(piece for one in entries for piece in blocks.encode(one)))


def test_it_opens(cli):
    dump = open_dump(FIXTURE)
    assert (dump.format, dump.step_count, dump.problems) == ("recording", 3, [])
    assert dump.find("add").values("mean")[:2] == pytest.approx(LOSSES)
    assert dump.find("log")[2].value().tolist() == [0, -np.inf]
    assert dump.find("0/addmm.backward/mm")[0].module == "0"
    assert dump.find("1/native_batch_norm:0")[0].arguments["eps"] == 1e-5
    assert dump.find("eye")[0].reason == "It matches --exclude-type eye."
    assert "penalty = " in cli(FIXTURE, "ps", "fixture.py").out


def test_its_diagnosis(cli):
    report = cli(FIXTURE, "--json", "check").json
    (cause,) = report["causes"]
    assert (cause["name"], cause["step"], cause["dtype"]) == ("log:0", 2, "bfloat16")
    assert (cause["index"], cause["inputs"][0]["value"]) == ([1], 0)
    assert cause["source"]["file"] == "/project/tests/frameworks/record/fixture.py"
    assert [finding["name"] for finding in report["harmless"]] == ["masked_fill:0"]


def test_a_flipped_byte_costs_one_step(copy):
    offset, block = list(blocks_of(copy / ROWS))[1]
    content = bytearray((copy / ROWS).read_bytes())
    content[block.end - 100] ^= 1
    (copy / ROWS).write_bytes(content)
    dump = open_dump(copy)
    assert dump.find("log").values("step") == [0, 2]
    assert [(Path(p.file).name, p.offset, p.loses_tensors) for p in dump.problems] == [
        (ROWS, offset, True)
    ]


def test_a_file_cut_between_two_blocks_is_noticed(copy, cli):
    offset, _ = list(blocks_of(copy / ROWS))[2]
    (copy / ROWS).write_bytes((copy / ROWS).read_bytes()[:offset])
    assert open_dump(copy).step_count == 2
    assert cli(copy, "check").code == 3


@pytest.mark.parametrize(("name", "steps"), [(LEDGER, 3), (VALUES, 3), (ROWS, 0)])
def test_a_missing_file_is_named(copy, name, steps):
    (copy / name).unlink()
    dump = open_dump(copy)
    assert dump.step_count == steps
    assert [Path(problem.file).name for problem in dump.problems] == [name]


def test_a_later_version_is_refused(copy):
    rewrite(copy / LEDGER, lambda entries: entries[0]["header"].update(version=2))
    with pytest.raises(UserError, match="version 2 of the recording format"):
        open_dump(copy)


def test_unknown_entries_are_passed_over(copy):
    rewrite(copy / LEDGER, lambda entries: entries.insert(1, {"novelty": [1]}))
    rewrite(copy / ROWS, lambda entries: entries[0].update(novelty=[1]))
    assert not open_dump(copy).problems


def use(folder):
    dump = open_dump(folder, cache=False)
    dump.rows.records()
    for row in dump.rows[dump.rows.column("length") > 0]:
        row.value()
    return dump


@given(st.sampled_from([LEDGER, ROWS]), st.floats(0, 0.999), st.booleans())
def test_any_cut_or_flip_is_reported(name, place, is_cut):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(shutil.copytree(FIXTURE, folder, dirs_exist_ok=True), name)
        content = bytearray(path.read_bytes())
        at = int(place * len(content))
        content[at] ^= 0x10
        path.write_bytes(content[:at] if is_cut else content)
        assert use(folder).problems


WRONG = st.sampled_from([None, -1, 1 << 70, "x", [], [[None]], [[-1, "x", 2, 3, 4]], {}, 0.5])


@given(st.sampled_from([LEDGER, ROWS]), st.randoms(use_true_random=False), WRONG)
def test_nonsense_under_valid_checksums_gives_no_traceback(name, random, wrong):
    def spoil(entries):
        holder = random.choice(entries)
        while True:
            key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            inner = holder[key]
            if not (isinstance(inner, dict | list) and inner and random.random() < 0.8):
                break
            holder = inner
        holder[key] = wrong

    with tempfile.TemporaryDirectory() as folder:
        rewrite(Path(shutil.copytree(FIXTURE, folder, dirs_exist_ok=True), name), spoil)
        try:
            assert use(folder).step_count >= 1
        except UserError as error:
            assert "version" in str(error)
