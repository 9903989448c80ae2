"""Statistics agree with exact arithmetic, however the elements are divided into blocks."""

import math
import statistics
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tfdbg_cli.model.statistics import Summary, measure, summarize, summarize_blocks
from tfdbg_cli.model.view import BLOCK_ELEMENTS, TensorView

pytestmark = pytest.mark.filterwarnings("error")

FLOATS = ["f2", "f4", "f8", ">f2", ">f4"]
INTEGERS = ["?", "i1", "u1", "i4", "i8", "u8"]
ML_FLOATS = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


def any_bits(dtype, shape):
    """Includes signalling NaNs."""
    bits = hnp.arrays(f"u{np.dtype(dtype).itemsize}", shape)
    return bits.map(lambda array: array.view(dtype))


def arrays(shape):
    return st.one_of(
        hnp.arrays(st.sampled_from(FLOATS + INTEGERS), shape),
        st.sampled_from(FLOATS + ML_FLOATS).flatmap(lambda dtype: any_bits(dtype, shape)),
    )


def exact_summary(array):
    values = array.reshape(-1).tolist()
    finite = [value for value in values if math.isfinite(value)]
    counts = Summary(
        size=len(values),
        nan=sum(map(math.isnan, values)),
        neg_inf=values.count(-math.inf),
        pos_inf=values.count(math.inf),
        negative=sum(value < 0 for value in finite),
        zero=finite.count(0),
        positive=sum(value > 0 for value in finite),
    )
    if not finite:
        return counts
    exact = list(map(Fraction, finite))
    mean, variance = float(statistics.mean(exact)), statistics.pvariance(exact)
    std = float((Decimal(variance.numerator) / variance.denominator).sqrt())
    return replace(counts, min=min(finite), max=max(finite), mean=mean, std=std)


def assert_exact(summary, array):
    exact = exact_summary(array)
    assert replace(summary, mean=None, std=None) == replace(exact, mean=None, std=None)
    if exact.mean is None:
        assert summary == exact
    else:
        error = max(abs(exact.min), abs(exact.max)) * 1e-14 + 1e-323
        assert (summary.mean, summary.std) == pytest.approx((exact.mean, exact.std), 0, error)


@given(arrays(hnp.array_shapes(min_dims=0, min_side=0)))
def test_summary_is_exact(array):
    assert_exact(summarize(array), array)


@given(arrays(st.integers(1, 40)), st.lists(st.integers(0, 40)))
def test_blocks_merge_to_the_same_summary(array, cuts):
    assert_exact(summarize_blocks(np.split(array, sorted(cuts))), array)


@given(arrays(st.integers(1, 20)))
def test_a_quick_summary_leaves_the_rest_unknown(array):
    unknown = dict.fromkeys(["negative", "zero", "positive", "mean", "std"])
    assert summarize(array, thorough=False) == replace(exact_summary(array), **unknown)


@given(arrays(hnp.array_shapes(min_dims=2, max_dims=2)))
def test_each_row_is_measured_alone(matrix):
    columns = measure(matrix)
    for number, row in enumerate(matrix):
        fields = {name: column[number].item() for name, column in columns.items()}
        assert_exact(Summary(**{name: n for name, n in fields.items() if n == n}), row)


@pytest.mark.parametrize("dtype", [np.float16, *ML_FLOATS])
def test_every_value_of_a_small_float(dtype):
    size = np.dtype(dtype).itemsize
    array = np.arange(256**size, dtype=f"u{size}").view(dtype)
    assert_exact(summarize(array), array)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("blocks", [1, 2, 7])
def test_the_largest_floats_do_not_overflow(dtype, blocks):
    for length in range(1, 40):
        for signs in ([1], [1, -1], [-1, 1, 1]):
            array = np.resize(np.array(signs, dtype), length) * np.finfo(dtype).max
            assert_exact(summarize_blocks(np.array_split(array, blocks)), array)


def test_a_large_mean_does_not_drown_the_deviation():
    summary = summarize(1e9 + np.resize([0.25, -0.25], 3 * BLOCK_ELEMENTS))
    assert (summary.mean, summary.std) == (1e9, 0.25)


def test_a_constant_has_no_deviation():
    summary = summarize(np.full(2 * BLOCK_ELEMENTS + 7, 0.1))
    assert (summary.mean, summary.std) == (0.1, 0)


def test_a_strided_view():
    array = np.random.default_rng(0).integers(-9, 9, (60, 70)).astype(ml_dtypes.int4)
    assert_exact(summarize(TensorView.of(array).transpose([1, 0])[::-3, 5:]), array.T[::-3, 5:])


def test_complex_elements_are_measured_by_magnitude():
    bad = [complex(np.inf, np.nan), complex(1, -np.inf), complex(np.inf, 0)]
    summary = summarize(np.array([-3 + 4j, 0, *bad], np.complex64))
    assert summary == Summary(5, 1, 1, 0, 1, 1, 1, min=0, max=5, mean=2.5, std=2.5)
    assert summary.bad == 3
    assert summarize(np.array([1.7e308 + 1.7e308j])).bad == 0


def test_strings_have_only_a_size():
    assert summarize(np.array([b"a", b"b"], object)) == Summary(size=2)
