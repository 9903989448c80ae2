"""A view gives what NumPy gives, and reads little more than it is asked for."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tfdbg_cli.model.view import BLOCK_ELEMENTS, TensorView

DTYPES = [np.int32, ">f8", np.complex64, ml_dtypes.bfloat16, object, "S6"]
SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5) | st.sampled_from(
    [(40, 900), (3, 20_000), (30, 30, 30)]  # With gaps too long to read across.
)


@st.composite
def views(draw):
    """A view and its array, after the same transposing and slicing."""
    shape = draw(SHAPES)
    array = (
        np.arange(np.prod(shape, dtype=int)).astype(draw(st.sampled_from(DTYPES))).reshape(shape)
    )
    if draw(st.booleans()):
        array = array.T
    view = TensorView.of(array)
    for _ in range(draw(st.integers(0, 2))):
        axes = draw(st.permutations(range(array.ndim)))
        view, array = view.transpose(axes), array.transpose(axes)
        key = draw(hnp.basic_indices(array.shape, allow_newaxis=True))
        view, array = view[key], np.asarray(array[key], array.dtype)
    return view, array


def assert_same(got, wanted):
    assert (got.dtype, got.shape, got.tolist()) == (wanted.dtype, wanted.shape, wanted.tolist())


def recording(shape):
    """A view of its own positions, and the length of each read."""
    reads = []

    def read_elements(start, count):
        assert 0 <= start <= start + count <= np.prod(shape)
        reads.append(count)
        return np.arange(start, start + count)

    return TensorView.row_major(read_elements, np.dtype(int), shape), reads


@given(views())
def test_read(pair):
    view, array = pair
    assert (view.shape, view.ndim, view.size) == (array.shape, array.ndim, array.size)
    assert_same(view.read(), array)


@given(views(), st.data())
def test_stretch(pair, data):
    view, array = pair
    start, stop = (data.draw(st.integers(0, array.size + 2)) for _ in range(2))
    assert_same(view.stretch(start, stop), array.reshape(-1)[start:stop])


@given(views(), st.integers(1, 7))
def test_blocks_cover_every_element_once(pair, pieces):
    view, array = pair
    limit = array.size // pieces + 1
    blocks = [block.tolist() for block in view.blocks(limit)]
    assert all(0 < len(block) <= limit for block in blocks)
    assert [value for block in blocks for value in block] == array.reshape(-1).tolist()
    stored = view.in_storage_order().read().reshape(-1).tolist()
    assert sorted(map(str, stored)) == sorted(map(str, array.reshape(-1).tolist()))


@pytest.mark.parametrize("key", [2, -3, (0, 3), (0, 0, 0), (..., 0, ...)])
def test_a_wrong_index_is_refused(key):
    with pytest.raises(IndexError):
        TensorView.of(np.zeros((2, 3)))[key]


def test_slicing_reads_nothing_and_a_window_reads_itself():
    view, reads = recording((10**5, 10**4))
    window = view[::-1][10:13, -2:]
    assert not reads
    assert window.read()[0].tolist() == [999_899_998, 999_899_999]
    assert reads == [2, 2, 2]


def test_sparse_elements_are_read_in_bounded_pieces():
    view, reads = recording((10**7,))
    assert sum(int(block.sum()) for block in view[::15].blocks()) == sum(range(0, 10**7, 15))
    assert max(reads) <= 8 * BLOCK_ELEMENTS


def test_storage_order_turns_a_transposed_tensor_into_one_read():
    view, reads = recording((300, 200))
    list(view.transpose([1, 0]).in_storage_order().blocks())
    assert reads == [60_000]


def test_a_strided_array_is_not_copied():
    huge = np.broadcast_to(np.arange(10**6), (10**6, 10**6))
    assert TensorView.of(huge)[-1, -2:].read().tolist() == [999_998, 999_999]
