"""A dump that is followed as it grows ends up as a fresh opening has it, and is read only once."""

import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.readers.growth import EVENT_FILES, GrowingCopy, assert_as_fresh, described
from tests.readers.helpers import cut, flip, only
from tfdbg_cli import open_dump
from tfdbg_cli.model import part as part_module
from tfdbg_cli.model import progress
from tfdbg_cli.readers.following import Follower
from tfdbg_cli.readers.v1 import tensor_files
from tfdbg_cli.readers.v2 import growing
from tfdbg_cli.store import ranges

# Long enough for steps to settle.
LONG_V2 = [
    *(
        f"why_nan_batch/{way}_{mode}"
        for way in ("eager", "function")
        for mode in ("health", "values")
    ),
    "why_diverging_late/eager_health",
    "why_loss_scale_stuck/function_health",
    "v2_killed_unbuffered/dump",
]
OTHER_V2 = [
    f"v2_{name}/dump"
    for name in ("keras_fit", "control_flow_values", "circular_buffer", "two_hosts", "nested")
]
V1 = [
    "why_healthy_training/v1",
    *(f"v1_{name}/dump" for name in ("wrapper_runs", "reused_folder", "while_v2_unlowered")),
    *(f"v1_{name}/dump" for name in ("two_devices", "summary_muted")),
]
SHARES = st.floats(0, 1)
few = settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def settle_early(monkeypatch):
    monkeypatch.setattr(growing, "RECORDS_TO_SETTLE", 200)


@pytest.fixture
def source(case):
    return lambda name: case(name.partition("/")[0]).folder / name.partition("/")[2]


@pytest.fixture
def growing_copy(source, tmp_path):
    return lambda name: GrowingCopy(source(name), Path(tempfile.mkdtemp(dir=tmp_path)) / "dump")


@pytest.fixture
def reads(monkeypatch):
    """The path, offset and length of everything that is read from now on."""
    log, real = [], ranges.read_bytes

    def read_bytes(path, offset, length):
        data = real(path, offset, length)
        log.append((path, offset, len(data)))
        return data

    for name, module in list(sys.modules.items()):
        if name.startswith("tfdbg_cli") and getattr(module, "read_bytes", None) is real:
            monkeypatch.setattr(module, "read_bytes", read_bytes)
    yield log
    for module in list(sys.modules.values()):  # Some were first imported meanwhile.
        if vars(module).get("read_bytes") is read_bytes:
            module.read_bytes = real


def copy_v1_up_to(copy, share):
    """Whole files in the order of their writing, and then some of the next."""
    names = copy.in_order_of_time()
    count, rest = divmod(share * len(names), 1)
    copy.grow_by_share(names[: int(count)], 1)
    copy.grow_by_share(names[int(count) : int(count) + 1], rest)


@pytest.mark.parametrize("name", LONG_V2 + OTHER_V2)
@few
@given(cuts=st.lists(st.tuples(SHARES, SHARES), max_size=8))
def test_v2_cut_anywhere_ends_as_a_fresh_opening(growing_copy, name, cuts):
    copy = growing_copy(name)
    follower = Follower(str(copy.target))
    copy.write_program()
    for shares in zip(*map(sorted, zip(*cuts, strict=True)), strict=True):
        for suffix, share in zip(EVENT_FILES, shares, strict=True):
            copy.grow_by_share(copy.names(suffix), share)
        follower.read()
    copy.finish()
    dump = assert_as_fresh(follower, copy.target)
    assert name not in LONG_V2 or dump.parts[0].reading.settled_count > 300


@few
@given(shares=st.lists(SHARES, max_size=5))
def test_v2_whose_program_grows_too(growing_copy, shares):
    copy = growing_copy("why_nan_batch/function_health")
    follower = Follower(str(copy.target))
    for share in sorted(shares):
        copy.grow_by_share(copy.contents, share)
        follower.read()
    copy.finish()
    assert_as_fresh(follower, copy.target)


@pytest.mark.parametrize("name", V1)
@few
@given(shares=st.lists(SHARES, max_size=8))
def test_v1_cut_anywhere_ends_as_a_fresh_opening(growing_copy, name, shares):
    copy = growing_copy(name)
    follower = Follower(str(copy.target))
    for share in sorted(shares):
        copy_v1_up_to(copy, share)
        dump = follower.read()
        assert dump is None or not [one for one in dump.problems if one.loses_tensors]
    copy.finish()
    assert_as_fresh(follower, copy.target)


@pytest.mark.parametrize("is_one_folder", [False, True])
@few
@given(random=st.randoms(use_true_random=False))
def test_v1_files_may_come_in_any_order(source, tmp_path, is_one_folder, random):
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    for run in source("why_healthy_training/v1").iterdir():
        shutil.copytree(
            run, folder / "all" / ("" if is_one_folder else run.name), dirs_exist_ok=True
        )
    copy = GrowingCopy(folder / "all", folder / "dump")
    follower, names = Follower(str(copy.target)), copy.in_order_of_time()
    late = {random.choice(names) for _ in range(3)}
    for start in range(0, len(names), 70):
        copy.grow_by_share(set(names[start : start + 70]) - late, 1)
        follower.read()
    copy.finish()
    assert assert_as_fresh(follower, copy.target).parts[0].reading.settled_count > 300


@pytest.mark.parametrize("name", ["why_nan_batch/eager_health", "why_nan_batch/function_values"])
def test_v2_reads_each_record_once_and_changes_no_earlier_reading(growing_copy, reads, name):
    copy = growing_copy(name)
    follower, earlier = Follower(str(copy.target)), []
    copy.write_program()
    follower.read()
    whole = Counter()  # By file: where its whole records ended at the last read.
    for share in np.linspace(0.1, 1, 19):
        copy.grow_by_share(copy.names(*EVENT_FILES), share)
        reads.clear()
        part = follower.read().parts[0]
        assert reads
        for path, offset, _ in reads:
            assert path.endswith(EVENT_FILES)
            assert offset >= whole[os.path.basename(path)] - 4  # Its last checksum is looked at.
        for file in copy.names(*EVENT_FILES):
            whole[file] = max(
                [0, *(at for at in copy.record_starts(file) if at <= copy.lengths[file])]
            )
        assert not part.problems
        earlier.append((part.since(0), described(part)))
    assert len(part.table) - part.reading.settled_count < 100
    for untouched, then in earlier:
        assert described(untouched) == then
    reads.clear()
    assert follower.read().parts[0] is part
    assert not reads


def test_v1_neither_lists_nor_reads_finished_runs(growing_copy, reads, monkeypatch):
    copy = growing_copy("why_nan_batch/v1")
    follower, listed, scandir = Follower(str(copy.target)), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    runs = sorted({name.partition("/")[0] for name in copy.contents})
    for run in runs:
        copy.grow_by_share([name for name in copy.contents if name.startswith(run + "/")], 1)
        listed.clear()
        dump = follower.read()
    assert {run for run in runs if any(run in path for path in listed)} == set(runs[-3:])
    assert max(Counter((path, offset) for path, offset, _ in reads).values()) == 1
    assert dump.step_count == len(runs) == 43
    assert follower.read() is dump


def test_a_value_is_measured_once(growing_copy, monkeypatch):
    measured, summarize = [], part_module.summarize
    monkeypatch.setattr(
        part_module, "summarize", lambda *a, **k: measured.append(1) or summarize(*a, **k)
    )
    monkeypatch.setattr(tensor_files, "_SMALL", 0)  # Or else they are measured as they are read.
    copy = growing_copy("why_healthy_training/v1")
    follower = Follower(str(copy.target))
    for share in np.linspace(0.1, 1, 13):
        copy_v1_up_to(copy, share)
        part = follower.read().parts[0]
        waiting = len(part.unmeasured(slice(None)))
        part.measure()
    count = len(measured)
    open_dump(copy.target, cache=False).parts[0].measure()
    assert len(measured) == 2 * count > 400
    assert waiting < count / 2


def test_the_last_rows_make_a_part_of_their_own(source):
    whole = Follower(str(source("why_nan_batch/eager_health"))).read().parts[0]
    start = whole.reading.first_row_of(30)
    recent, expected = described(whole.since(start)), described(whole)
    assert 0 < start < whole.reading.settled_count
    assert recent["step"][0] == 30 and expected["step"][start - 1] == 29
    assert all(recent[field] == expected[field][start:] for field in ("id", "name", "health"))
    earlier = dict(zip(expected["id"][:start], expected["name"], strict=False))
    edges = expected["edges"][1][expected["edges"][0][start] :]
    assert recent["edges"][1] == [earlier.get(target, target) for target in edges] != edges


def test_damage_before_the_end_is_reported_at_once(growing_copy):
    copy = growing_copy("why_nan_batch/eager_health")
    follower, (name,) = Follower(str(copy.target)), copy.names(".execution")
    copy.write_program()
    copy.grow_by_share([name], 0.5)
    flip(copy.target / name, copy.record_starts(name)[100] + 20)
    for share in (0.5, 0.9):
        copy.grow_by_share([name], share)
        (problem,) = follower.read().problems
        assert problem.offset == copy.record_starts(name)[100]


@pytest.mark.parametrize("change", ["shrinks", "is replaced"])
def test_a_file_that_does_not_just_grow_is_read_anew(growing_copy, change):
    copy = growing_copy("why_nan_batch/eager_health")
    follower, (name,) = Follower(str(copy.target)), copy.names(".execution")
    copy.write_program()
    copy.grow_by_share([name], 0.7)
    follower.read()
    if change == "shrinks":
        cut(only("*.execution", copy.target), 5000)
    else:
        (copy.target / name).write_bytes(copy.contents[name][copy.record_starts(name)[30] :])
    assert_as_fresh(follower, copy.target)


def test_an_interrupted_read_loses_nothing(growing_copy):
    class Impatient(progress.Watcher):
        looks = 0

        def checkpoint(self):
            self.looks += 1
            if self.looks > 1:  # The first is the search's.
                raise KeyboardInterrupt

    copy = growing_copy("why_nan_batch/function_health")
    follower = Follower(str(copy.target))
    copy.write_program()
    copy.grow_by_share(copy.names(*EVENT_FILES), 0.6)
    follower.read()
    copy.finish()
    with progress.watched_by(Impatient()), pytest.raises(KeyboardInterrupt):
        follower.read()
    assert_as_fresh(follower, copy.target)


def test_a_dump_is_awaited_and_new_ones_move_no_id(source, tmp_path):
    follower = Follower(str(tmp_path / "job"))
    assert follower.read() is None
    (tmp_path / "job").mkdir()
    np.save(tmp_path / "job" / "inputs.npy", np.zeros(2))
    assert follower.read().format != "tfdbg v2"
    shutil.copytree(source("v2_nested/dump"), tmp_path / "job" / "b")
    before = follower.read()
    assert before.format == "tfdbg v2"
    shutil.copytree(source("v1_wrapper_runs/dump"), tmp_path / "job" / "a")
    after = follower.read()
    assert after.parts[0] is before.parts[0]
    assert [part.label for part in after.parts] == ["b", "a"]
