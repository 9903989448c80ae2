"""Histograms and heatmaps, against NumPy on the whole array."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tfdbg_cli.analysis import heatmap
from tfdbg_cli.analysis.histogram import even_bins, magnitude_bins
from tfdbg_cli.model.statistics import summarize
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text.histogram import range_labels

TENSORS = arrays(
    st.sampled_from(["f2", "f4", "f8", "i1", "i8", "?"]), array_shapes(min_dims=0, max_side=9)
)


@given(TENSORS, st.none() | st.integers(1, 40))
def test_every_finite_element_is_in_its_bin(array, count):
    summary, finite = summarize(array), array[np.isfinite(array)].astype(float)
    if not finite.size:
        return
    bins = even_bins(TensorView.of(array), summary.min, summary.max, count)
    assert sum(one.elements for one in bins) == finite.size
    for low, high, elements in bins[:-1]:
        assert elements == ((finite == low) | ((finite >= low) & (finite < high))).sum()
    assert len(set(range_labels([one[:2] for one in bins]))) == len(bins)


@given(TENSORS, st.none() | st.integers(1, 40))
def test_bins_by_magnitude_part_the_signs_and_zero(array, count):
    finite = array[np.isfinite(array)].astype(float)
    bins = magnitude_bins(TensorView.of(array), count)
    for sign in (-1, 0, 1):
        counted = sum(one.elements for one in bins if np.sign(one.low) == sign)
        assert counted == (np.sign(finite) == sign).sum()
    assert len(range_labels([one[:2] for one in bins])) == len(bins)


def test_a_power_of_ten_goes_with_the_larger_magnitudes():
    bins = magnitude_bins(TensorView.of(np.array([-10.0, 10.0])))
    assert bins == [(-100, -10, 1), (10, 100, 1)]


@given(
    TENSORS,
    st.integers(1, 5),
    st.integers(1, 5),
    st.sampled_from(heatmap.REDUCTIONS),
    st.integers(1, 30),
)
def test_cells_agree_with_their_patches(array, rows, columns, reduction, block):
    layout = heatmap.Layout.fit(array.shape, rows, columns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(heatmap, "BLOCK_ELEMENTS", block)
        picture = heatmap.shrink(TensorView.of(array), layout, reduction)
    assert layout.rows <= rows and layout.columns <= columns
    flat = array.reshape(-1).astype(float)
    down, across = np.divmod(np.arange(flat.size), layout.width)
    for (row, column), value in np.ndenumerate(picture.values):
        cell = flat[(down // layout.cell_height == row) & (across // layout.cell_width == column)]
        counts = [np.isnan(cell).sum(), np.isneginf(cell).sum(), np.isposinf(cell).sum()]
        assert [found[row, column] for found in picture.bad.values()] == counts
        finite = cell[np.isfinite(cell)]
        if not finite.size:
            assert np.isnan(value)
            continue
        with np.errstate(over="ignore"):
            mean = np.clip((finite / finite.size).sum(), finite.min(), finite.max())
        truths = {
            "mean": mean,
            "max": finite.max(),
            "min": finite.min(),
            "max_abs": abs(finite).max(),
        }
        assert value == pytest.approx(truths[reduction], abs=abs(finite).max() * 1e-12 + 1e-300)


@pytest.mark.parametrize("shape", [(1 << 24,), (2, 1 << 23), (1 << 23, 2)])
def test_memory_does_not_grow_with_the_tensor(shape):
    view = TensorView.row_major(lambda _, count: np.ones(count, "f4"), np.dtype("f4"), shape)
    tracemalloc.start()
    picture = heatmap.shrink(view, heatmap.Layout.fit(shape, 24, 64), "mean")
    bins = even_bins(view, 1.0, 1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (picture.values == 1).all() and bins == [(1, 1, view.size)]
    assert peak < 8 << 20


def test_a_float32_just_below_an_edge_stays_below_it():
    array = np.array([0, 0.7, 0.1, 1], np.float32)  # 0.7 is rounded down, and 0.1 up.
    bins = even_bins(TensorView.of(array), 0, 1, 10)
    assert [one.elements for one in bins] == [1, 1, 0, 0, 0, 0, 1, 0, 0, 1]
