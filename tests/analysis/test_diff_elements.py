"""The gap between two values, against the same formulas in float64 on whole arrays."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tfdbg_cli.analysis.diff.elements import measure
from tfdbg_cli.analysis.diff.gaps import Bounds
from tfdbg_cli.model.view import BLOCK_ELEMENTS, TensorView

FLOATS = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16]


def gap(a, b, bounds=None):
    return measure(TensorView.of(np.asarray(a)), TensorView.of(np.asarray(b)), bounds)[0]


@given(
    st.sampled_from(FLOATS),
    st.sampled_from(FLOATS),
    st.sampled_from([1, 7, 2 * BLOCK_ELEMENTS + 5]),
    st.sampled_from([1e-3, 1, 100]),
    st.sampled_from([0, 1e-4, 3]),
)
def test_errors_and_cosine(dtype_a, dtype_b, size, scale, noise):
    first, second = np.random.default_rng(size).standard_normal((2, size)) * scale
    a, b = first.astype(dtype_a), (first + noise * second).astype(dtype_b)
    x, y, norm = a.astype(float), b.astype(float), np.linalg.norm
    found = gap(a, b)
    assert found["error"] == pytest.approx(norm(x - y) / max(norm(x), norm(y)), rel=1e-3)
    assert found["largest"] == pytest.approx(np.abs(x - y).max(), rel=1e-6)
    assert found["cosine"] == pytest.approx(x @ y / norm(x) / norm(y), abs=1e-5)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float32, 1e-30), (np.float32, 1e30), (np.float64, 1e-300), (np.float64, 1e300)],
)
def test_extreme_magnitudes_keep_their_relative_error(dtype, scale):
    a = np.array([3, 4], dtype) * dtype(scale)
    assert gap(a, a * dtype(0.5))["error"] == pytest.approx(0.5)


ANY_FLOATS = arrays(np.float32, 9, elements=st.floats(width=32))


@given(ANY_FLOATS, ANY_FLOATS, st.sampled_from([0, 1e-3, 0.5]), st.sampled_from([0, 1e-3, 10]))
def test_given_bounds_are_those_of_numpy(a, b, rtol, atol):
    is_close = np.isclose(a.astype(float), b.astype(float), rtol, atol, equal_nan=True)
    assert gap(a, b, Bounds(rtol, atol))["outside"] == np.count_nonzero(~is_close)


@given(ANY_FLOATS)
def test_a_value_has_no_gap_to_itself(a):
    found = gap(a, a.copy())
    assert (found["error"], found["outside"], found["largest"]) == (0, 0, 0)


def test_nan_and_inf_must_be_in_the_same_places():
    assert gap([np.nan, 1, np.inf, -np.inf], [1, np.nan, -np.inf, -np.inf])["not_finite"] == 3


def test_a_mask_hides_no_difference_and_is_none_itself():
    lowest = np.finfo(np.float32).min
    assert gap(np.float32([lowest, 1]), np.float32([lowest, 2]))["error"] == 0.5
    assert gap(np.float32([-1e9, 1]), np.float32([-1e9, 2]))["error"] == 0.5
    masked = gap(np.float32([lowest, lowest, 1]), np.float16([-65504, -np.inf, 1]))
    assert (masked["error"], masked["outside"]) == (0, 0)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([2**62, 1], [2**62 + 1, 1]),
        ([True, False], [True, True]),
        ([b"a", b"b"], [b"a", b"c"]),
        (np.array([2**63, 0], np.uint64), np.array([2**63 - 1, 0], np.int64)),
    ],
)
def test_exact_types_count_every_unequal_element(a, b):
    assert (gap(a, b)["outside"], gap(a, a)["outside"]) == (1, 0)


def test_complex_numbers_differ_in_phase():
    assert gap([1j], [-1j])["error"] == 2
