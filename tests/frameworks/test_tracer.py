"""What a live Tensor Tracer's numbers prove, where that is easy to get wrong."""

import functools
import subprocess
import sys

import numpy as np
import pytest

from tests.corpus.archive import PROJECT
from tfdbg_cli import open_dump

NUMERIC = ["nan-inf", "norm", "max-abs", "inspected", "summary", "extremes"]


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    out = tmp_path_factory.mktemp("traces")
    command = [sys.executable, "-m", "tests.frameworks.tracer_programs", out]
    subprocess.run(command, cwd=PROJECT, check=True, timeout=900)
    return functools.cache(lambda name: open_dump(out / name, cache=False))


def healths(dump, name):
    return [row.health for row in dump.find(name)]


@pytest.mark.parametrize("run", [*NUMERIC, "full"])
def test_one_nan_is_seen_wherever_it_lies(traced, run):
    dump = traced(run)
    assert dump.problems == []
    assert [row.health for row in dump if row.name.startswith("nan_")] == ["bad"] * 8
    assert healths(dump, "half:0") == ["bad", "bad"]
    assert healths(dump, "x:0") == healths(dump, "empty:0") == ["ok", "ok"]


@pytest.mark.parametrize("run", NUMERIC)
def test_an_overflowed_norm_is_no_fault(traced, run):
    is_norm_alone = run in ("norm", "inspected")
    assert healths(traced(run), "huge:0") == ["ok", None if is_norm_alone else "ok"]


@pytest.mark.parametrize("run", NUMERIC)
def test_what_the_tracer_cannot_see_is_not_healthy(traced, run):
    assert "ok" not in healths(traced(run), "loop/root:0") + healths(traced(run), "complex:0")


def test_printed_values_of_every_kind(traced):
    dump = traced("full")
    expected = {
        "long:0": np.array([-(2**53) - 1, -4]),
        "bool:0": np.array([1, 0]),
        "half:0": np.array([-0.5, -np.inf]),
        "empty:0": np.zeros((0, 3)),
        "deep:0": -np.ones((2, 1, 1, 1, 1, 7, 2)),
        "total:0": np.array(12),
    }
    for name, value in expected.items():
        found = dump.find(name)[0].value()
        assert found.shape == value.shape
        np.testing.assert_array_equal(found, value)
    assert dump.find("long:0")[0].value().dtype == np.int64
    assert healths(dump, "complex:0") == [None, None]


def test_part_tensor_knows_only_its_ends(traced):
    dump = traced("part")
    assert dump.problems == []
    names = ("nan_0:0", "nan_500:0", "nan_1002:0", "deep:0", "bool:0")
    assert [healths(dump, name)[0] for name in names] == ["bad", None, "bad", None, "ok"]


def test_the_advised_flags_do_trace(cli, traced):
    advice = {n: cli(traced("norm").path, "skipped", n).out for n in ("copy:0", "total:0")}
    assert "--trace_level=6" in advice["copy:0"] and "copy:0" in traced("level")
    assert "--included_opnames" in advice["copy:0"] and "copy:0" in traced("included")
    assert "--trace_scalar=1" in advice["total:0"] and "total:0" in traced("full")


def test_whole_tensors_in_events_are_split_by_core(traced):
    rows = traced("cores").find("log:0")
    found = [(row.rank, row.step, row.health) for row in rows]
    assert found == [(0, 10, "ok"), (0, 11, "ok"), (1, 10, "bad"), (1, 11, None)]
    assert rows[1].value().tolist() == [7, 8, 9]
