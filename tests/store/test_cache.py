"""The index cache saves time, and never changes an answer."""

import os
import random
import stat
import time
from pathlib import Path

import numpy as np
import pytest

from tests.corpus.archive import case_names
from tests.readers.helpers import cut, flip, only
from tfdbg_cli import open_dump
from tfdbg_cli.readers.search import FORMATS
from tfdbg_cli.store import cache, ranges


@pytest.fixture
def scans(monkeypatch):
    """The origins that have been scanned."""
    origins = []

    def counting(scan):
        return lambda self, origin, workers: origins.append(origin) or scan(self, origin, workers)

    for format in map(type, FORMATS):
        monkeypatch.setattr(format, "scan", counting(format.scan))
    return origins


def cached_files():
    return sorted(Path(cache.default_folder()).glob("*"))


def answers(path, **options):
    dump = open_dump(path, **options)
    rows = dump.rows
    return rows.records("time", "max"), dump.problems, [(r.source, r.reason) for r in rows[:40]]


@pytest.mark.parametrize("name", ["v1_dtypes", "v2_dtypes_shape", *case_names("v2_killed_*")])
def test_a_second_opening_scans_nothing_and_says_the_same(case, scans, name):
    assert answers(case(name).dump) == answers(case(name).dump)
    assert len(scans) == 1


def test_without_the_cache_it_is_neither_read_nor_written(case, cli, scans):
    cli(case("v1_names").dump, "lt", "--no-cache")
    assert cached_files() == []
    cli(case("v1_names").dump, "lt")
    cli(case("v1_names").dump, "lt", "--no-cache")
    assert len(scans) == 3


def test_a_file_rewritten_with_the_same_name_size_and_mtime_is_read_again(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, a=[1.0])
    before = path.stat()
    assert open_dump(path)["a"].health == "ok"
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # Until the file system's clock ticks.
        np.savez(path, a=[np.nan])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert open_dump(path)["a"].health == "bad"


def test_a_file_that_goes_is_noticed(case_copy):
    dump = case_copy("v1_nan_identity").dump
    count = len(open_dump(dump))
    only("*/loss_0_*", dump).unlink()
    assert len(open_dump(dump)) == count - 1


def test_an_index_from_other_code_is_not_used(case, scans, monkeypatch):
    open_dump(case("v1_names").dump)
    monkeypatch.setattr("tfdbg_cli.readers.opening._code_version", lambda: 0)
    open_dump(case("v1_names").dump)
    assert len(scans) == 2


def test_a_damaged_index_changes_no_answer(case, scans):
    dump, rng = case("v2_function_full_tensor").dump, random.Random(0)
    expected = answers(dump)
    (index,) = cached_files()
    for damage in (flip, flip, flip, cut) * 3:
        damage(index, rng.randrange(index.stat().st_size))
        assert answers(dump) == expected
    assert len(scans) > 3


def test_an_index_that_vanishes_while_in_use_changes_no_answer(case):
    expected = open_dump(case("v1_names").dump).rows.records()
    dump = open_dump(case("v1_names").dump)
    cached_files()[0].unlink()
    assert dump.rows.records() == expected


def test_what_was_measured_is_not_read_again(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", np.append(np.ones(10**6), np.nan))
    assert open_dump(tmp_path)["a"].nan == 1
    with monkeypatch.context() as patch:
        patch.setattr(ranges, "read_array", lambda *_: pytest.fail("the value was read"))
        assert open_dump(tmp_path)["a"].nan == 1
    flip(only("*.measured", Path(cache.default_folder())), -1)
    assert open_dump(tmp_path)["a"].nan == 1


def test_the_index_used_longest_ago_is_evicted(tmp_path, scans, monkeypatch):
    for name in "abc":
        np.save(tmp_path / name, 0)
    for name in "ab":
        open_dump(tmp_path / f"{name}.npy")
    for path in cached_files():
        os.utime(path, (time.time() - 100,) * 2)
    monkeypatch.setattr(cache, "LIMIT_BYTES", int(2.5 * cached_files()[0].stat().st_size))
    for name in "acab":
        open_dump(tmp_path / f"{name}.npy")
    assert [origin.label[0] for origin in scans] == list("abcb")
    assert len(cached_files()) == 2


def test_an_unwritable_cache_goes_unnoticed(case, cli, home):
    expected = cli(case("v1_names").dump, "lt", "--no-cache")
    folder = Path(cache.default_folder())
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.write_text("in the way")
    assert cli(case("v1_names").dump, "lt") == expected


def test_the_cache_is_private(case):
    open_dump(case("v1_names").dump)
    assert stat.S_IMODE(os.stat(cache.default_folder()).st_mode) == 0o700
