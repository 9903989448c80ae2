import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfdbg_cli.model.fingerprint import (
    WIDTH,
    column_weights,
    element_weights,
    fingerprint,
    row_weights,
)


def of(array):
    return fingerprint([np.asarray(array).reshape(-1)])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@given(st.integers(0, 5000), st.lists(st.integers(0, 5000), max_size=4))
def test_blocks_and_the_recorders_formula_agree(size, cuts):
    flat = normal(size)
    rows, rest = divmod(size, WIDTH)
    by_rows = flat[: rows * WIDTH].reshape(rows, WIDTH) @ column_weights() @ row_weights(rows)
    by_rows += flat[rows * WIDTH :] @ column_weights()[:rest] * row_weights(rows + 1)[-1]
    expected = pytest.approx(of(flat), abs=1e-3)
    assert fingerprint(np.split(flat, sorted(cuts))) == expected
    assert flat @ element_weights(size) == expected
    assert by_rows == expected


@pytest.mark.parametrize("side", [2, 32, WIDTH])
def test_a_transposition_moves_it_by_about_the_norm_of_the_difference(side):
    matrices = [normal(side, side, seed=seed) for seed in range(8)]
    ratios = [(of(m) - of(m.T)) / np.linalg.norm(m - m.T) for m in matrices]
    assert 0.2 < np.sqrt(np.mean(np.square(ratios))) < 3


def test_rounding_moves_it_only_by_the_rounding_error():
    values = normal(300, 70)
    rounded = values.astype(ml_dtypes.bfloat16)
    assert abs(of(values) - of(rounded)) < 4 * np.linalg.norm(values - rounded.astype(np.float32))


def test_every_element_counts():
    assert np.abs(element_weights(1 << 20)).min() > 0.2


def test_nan_and_inf_count_as_zero():
    assert of([1.0, np.nan, -np.inf, 2.0]) == of([1, 0, 0, 2])


def test_the_weights_are_those_that_recordings_were_made_with():
    assert of(np.arange(3000)) == pytest.approx(13279.91, rel=1e-6)
