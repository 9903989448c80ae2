"""The cause that each recorded case declares, and what the cases without one are owed."""

from pathlib import Path

import pytest

from tests.corpus.archive import case_names
from tfdbg_cli import open_dump
from tfdbg_cli.analysis.cause import diagnose

CASES = [name for pattern in ("v1_*", "v2_*", "tt_*") for name in case_names(pattern)]
WITHOUT_HEALTH = [
    *(name for name in CASES if name.endswith(("_no_tensor", "_shape"))),
    *("v2_killed_buffered", "tt_tpu_report_only"),
]
CONSTANTS = ["v1_dtypes", "v1_summary_bounds", "v2_dtypes_full_health", "v2_dtypes_full_tensor"]
OUT_OF_SIGHT = ["v1_nan_count", "v1_while_v2_unlowered", "v2_circular_buffer", "v2_outer_tape"]
PLAIN = sorted({*CASES} - {*WITHOUT_HEALTH, *CONSTANTS, *OUT_OF_SIGHT, "v1_names"})


@pytest.fixture
def diagnosis(case):
    return lambda name: diagnose(open_dump(case(name).dump))


@pytest.mark.parametrize("name", PLAIN)
def test_the_one_cause_is_the_declared_op(case, diagnosis, name):
    expected, found = case(name).expected, diagnosis(name)
    owed = expected.get("first_non_finite") or expected["first_nan"]
    (cause,) = found.causes
    assert (found.verdict, found.warnings) == ("fault", [])
    assert cause.row.op_type == owed["op_type"]
    for field in owed.keys() & {"name", "step", "iteration"}:
        assert cause.row.field(field) == owed[field]
    if name.startswith("v2"):
        assert (Path(cause.source.file).name, cause.source.line) == (owed["file"], owed["line"])


@pytest.mark.parametrize("name", WITHOUT_HEALTH)
def test_without_health_the_dump_cannot_tell(diagnosis, name):
    found = diagnosis(name)
    assert (found.verdict, found.causes) == ("unknown", [])
    assert found.advice


@pytest.mark.parametrize("name", CONSTANTS)
def test_bad_constants_in_results_are_faults(diagnosis, name):
    assert {cause.row.op_type for cause in diagnosis(name).causes} in ({"Const"}, {"Reshape"})


def test_a_clean_session_is_healthy(diagnosis):
    assert diagnosis("v1_names").verdict == "healthy"


def test_counts_of_nan_miss_the_infinity_behind_it(diagnosis):
    (cause,) = diagnosis("v1_nan_count").causes
    assert (cause.row.name, cause.is_certain) == ("weighted:0", False)
    assert cause.reason.startswith("born here or fed in")


def test_a_loop_s_accumulators_stand_in_for_its_body(diagnosis):
    (cause,) = diagnosis("v1_while_v2_unlowered").causes
    assert (cause.row.name, cause.row.iteration, cause.is_certain) == ("loop/root:0", 2, False)


def test_an_origin_that_was_dropped_is_said_to_be_earlier(diagnosis):
    found = diagnosis("v2_circular_buffer")
    (cause,) = found.causes
    assert cause.reason.startswith("the origin is earlier")
    assert not cause.is_certain
    assert "circular_buffer_size=-1" in found.advice[0]


def test_a_function_that_left_no_traces_is_blamed_as_a_whole(case, diagnosis):
    (cause,) = diagnosis("v2_outer_tape").causes
    assert cause.row.name == "sqrt_backward:0"
    assert cause.source.line == case("v2_outer_tape").expected["first_non_finite"]["line"]


def test_an_earlier_mask_is_not_the_cause(diagnosis):
    found = diagnosis("v2_benign_mask")
    assert [(f.row.name, f.row.step, f.steps) for f in found.harmless] == [("masked:0", 0, 2)]
    assert found.causes[0].row.step == 1


def test_the_gradient_of_a_failed_log_is_a_note_on_it(diagnosis):
    (cause,) = diagnosis("v1_optimized").causes
    assert [(role, row.op_type) for role, row in cause.related] == [
        ("from the same input", "Reciprocal")
    ]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("v2_function_curt_health", "log of 0, or log of a negative number"),
        ("v2_function_concise_health", "log of 0"),
        ("v2_nested", "born here or fed in: an input is not recorded. If born here: log of 0"),
        ("v1_two_devices", "square root of a negative number (-1.0)"),
    ],
)
def test_a_reason_says_no_more_than_the_dump_proves(diagnosis, name, reason):
    assert diagnosis(name).causes[0].reason == reason
