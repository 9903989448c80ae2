"""Each way in which a healthy run's dump can lose its right to be called so.

Filters, complex numbers and early traces need a live TensorFlow: see frameworks/why/half_seen.py.
"""

import pytest

from tests.readers.helpers import cut, flip, only
from tfdbg_cli import open_dump
from tfdbg_cli.analysis.cause import diagnose


@pytest.fixture
def healthy(case_copy):
    def copy(variant, name="why_healthy_training"):
        folder = case_copy(name).folder / variant
        assert diagnose(open_dump(folder, cache=False)).verdict == "healthy"
        return folder

    return copy


def blind_spots(folder):
    diagnosis = diagnose(open_dump(folder))
    assert diagnosis.verdict == "unknown"
    return " ".join(diagnosis.blind_spots)


def remove(folder, *patterns):
    for pattern in patterns:
        paths = list(folder.rglob(pattern))
        assert paths
        for path in paths:
            path.unlink()


@pytest.mark.parametrize("suffix", ["execution", "graph_execution_traces"])
def test_a_missing_file(healthy, suffix):
    folder = healthy("function_health")
    remove(folder, f"*.{suffix}")
    assert "the file is missing" in blind_spots(folder)


@pytest.mark.parametrize(
    ("variant", "files"), [("function_health", "*.graphs"), ("v1", "_tfdbg_graph_*")]
)
def test_a_missing_graph(healthy, variant, files):
    folder = healthy(variant)
    remove(folder, files)
    assert "the graph is missing" in blind_spots(folder)


@pytest.mark.parametrize("damage", [cut, flip])
def test_a_lost_record(healthy, damage):
    folder = healthy("eager_health")
    path = only("*.execution", folder)
    damage(path, path.stat().st_size - 10)
    assert "records are missing" in blind_spots(folder)


def test_a_session_result_that_was_not_watched(healthy):
    folder = healthy("v1", "why_discarded_branch")
    remove(folder, "Sum_0_*")
    assert "never measured: Sum:0" in blind_spots(folder)


def test_a_session_update_that_was_not_watched(case_copy):
    folder = case_copy("why_sqrt_at_zero").folder / "v1"
    remove(folder, "SqrtGrad_0_*")
    assert "never measured: SqrtGrad:0" in blind_spots(folder)


def test_what_is_not_watched_may_be_checked_further_on(healthy):
    folder = healthy("v1")
    remove(folder, "Tanh_0_*")
    assert diagnose(open_dump(folder)).verdict == "healthy"


def test_counts_of_nan_alone(case_copy):
    folder = case_copy("v1_nan_count").dump
    part = open_dump(folder, cache=False).parts[0]
    for file in set(part.table["file"][part.table["nan"] > 0].tolist()):
        (folder / part.backing.path(part.files[file])).unlink()
    assert "measured only in part" in blind_spots(folder)


@pytest.mark.parametrize("variant", ["eager_health", "function_values", "v1"])
def test_variables_not_read_since_their_update_are_named(healthy, variant):
    names = {v.name for v in diagnose(open_dump(healthy(variant))).unread_variables}
    made_at = {f"the variable made at harmless.py:{line}" for line in (14, 15)}
    assert names >= ({"hidden", "output"} if variant == "v1" else made_at)


def test_a_run_without_updates_leaves_nothing_unread(healthy):
    folder = healthy("function_health", "why_clipped_overflow")
    assert diagnose(open_dump(folder)).unread_variables == []
