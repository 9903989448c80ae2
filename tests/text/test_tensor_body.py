"""The values are printed as NumPy prints them, however lazily."""

import re
import sys
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.text.tensors import (
    FLOATS,
    LAYOUT_OPTIONS,
    ML_TYPES,
    NUMBER_OPTIONS,
    arrays,
    make_array,
    print_options,
    shapes,
)
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text.document import pages
from tfdbg_cli.text.tensor import (
    HighlightOptions,
    TensorText,
    format_tensor,
    layout,
    locate_tensor_element,
    words,
)

many = settings(max_examples=max(300, settings().max_examples))


def numpy_lines(array, **options):
    with np.printoptions(**options):
        return repr(array).split("\n")


def lines_of(document):
    return [line for page in pages(document) for line in page.lines]


def assert_prints_like_numpy(array):
    column = array.reshape(-1, 1)
    assert lines_of(TensorText(column, show_all=True)) == numpy_lines(column, threshold=sys.maxsize)


class Counting:
    """A tensor whose elements are their own positions, which counts how many are read."""

    def __init__(self, shape):
        self.elements_read = 0
        self.view = TensorView.row_major(self._read, np.dtype(np.int64), shape)

    def _read(self, start, count):
        self.elements_read += count
        return np.arange(start, start + count)


@many
@given(arrays(), print_options(LAYOUT_OPTIONS), print_options(NUMBER_OPTIONS))
def test_any_array_under_any_options(array, layout_options, number_options):
    options = layout_options | number_options
    assert format_tensor(array, None, np_printoptions=options).lines == numpy_lines(
        array, **options
    )


@many
@given(arrays(FLOATS, st.just((100,))), st.integers(1, 8), st.booleans())
def test_float_digits(array, precision, suppress):
    options = {"precision": precision, "suppress": suppress}
    assert format_tensor(array, None, np_printoptions=options).lines == numpy_lines(
        array, **options
    )


@many
@given(
    st.sampled_from([16, 32, 64]).flatmap(
        lambda bits: st.lists(st.floats(width=bits), max_size=4).map(
            lambda x: np.array(x, f"f{bits // 8}")
        )
    )
)
def test_awkward_floats(array):
    assert_prints_like_numpy(array)


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_around_powers_of_two_and_ten(dtype):
    with np.errstate(all="ignore"):
        powers = np.append(2.0 ** np.arange(-1074, 1024), 10.0 ** np.arange(-323, 309)).astype(
            dtype
        )
        powers = np.unique(powers)
        near = np.stack([np.nextafter(powers, 0), powers, np.nextafter(powers, np.inf)], 1)
    assert_prints_like_numpy(near)
    for few in near[(powers > 1e-9) & (powers < np.float64(1e12))]:
        assert_prints_like_numpy(few)


@pytest.mark.parametrize("dtype", [np.float16, np.int16, *ML_TYPES[:3]])
def test_every_value_of_a_small_type(dtype):
    size = np.dtype(dtype).itemsize
    assert_prints_like_numpy(np.arange(256**size, dtype=f"u{size}").view(dtype))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_integer_limits(dtype):
    assert_prints_like_numpy(np.array([np.iinfo(dtype).min, 0, np.iinfo(dtype).max], dtype))


@pytest.mark.parametrize(
    "array",
    [
        np.array(["2020-01-01", "NaT"], "M8[D]"),
        np.array([5, -100], "m8[s]"),
        np.array([(1, 2.5), (30, 4)], "i4,f4"),
        np.array(["a", "bb"] * 1500, np.dtypes.StringDType()).reshape(60, 50),
        np.array([None, [1, 2], {}], object),
    ],
)
def test_types_that_no_tensor_has(array):
    assert lines_of(TensorText(array)) == numpy_lines(array)


@pytest.mark.parametrize("dtype", [object, "S"])
def test_a_string_of_each_byte(dtype):
    for code in range(256):
        assert_prints_like_numpy(np.array([b"", b"a%cb" % code, b"', b'"[: code % 2 * 5]], dtype))


def test_strings_are_read_once_while_their_text_is_small(monkeypatch):
    strings, counts = np.array([b"%d" % n for n in range(50_000)], object), []

    def read(start, count):
        counts.append(count)
        return strings[start : start + count]

    view = TensorView.row_major(read, strings.dtype, strings.shape)
    lines = lines_of(TensorText(view, show_all=True))
    assert sum(counts) < 1.1 * len(strings)
    monkeypatch.setattr(layout, "_MOST_KEPT", 0)
    assert lines_of(TensorText(view, show_all=True)) == lines
    assert sum(counts) > 3 * len(strings)


@given(arrays(), st.integers(1, 100), st.integers(1, 40), st.integers(1, 9))
def test_blocks_and_windows_join_without_a_seam(array, width, block_words, window):
    marks = [HighlightOptions(lambda values: values == values)]
    whole = TensorText(array, show_all=True, width=width, marks=marks).slice(0, sys.maxsize)
    with (
        mock.patch.object(layout, "BLOCK_WORDS", block_words),
        mock.patch.object(words, "BLOCK_WORDS", block_words),
    ):
        text = TensorText(array, show_all=True, width=width, marks=marks)
        joined = text.slice(0, 0)
        for begin in range(0, text.num_lines(), window):
            joined.extend(text.slice(begin, begin + window))
    assert joined.lines == numpy_lines(array, threshold=sys.maxsize, linewidth=width)
    assert joined.font_attr_segs == whole.font_attr_segs
    assert joined.annotations == whole.annotations


@many
@given(
    shapes(min_side=1, min_rank=1), st.sampled_from([int, object]), print_options(LAYOUT_OPTIONS)
)
def test_elements_are_annotated_located_and_highlighted(shape, dtype, options):
    positions = np.arange(np.prod(shape)).reshape(shape)
    thirds = HighlightOptions(lambda values: values % 3 == 0)
    text = format_tensor(positions.astype(dtype), "t:0", False, None, False, options, thirds)
    printed = {
        int(match[0]): (False, row, *match.span())
        for row, line in enumerate(text.lines[2:], 2)
        for match in re.finditer(r"\d+", re.split("shape|dtype", line)[0])
    }
    every = [list(indices) for indices in np.ndindex(shape)]
    above = None
    for position, place in enumerate(zip(*locate_tensor_element(text, every), strict=True)):
        is_omitted, row, start, _ = place
        if position in printed:
            assert place == printed[position]
        else:
            assert start is None
            assert "..." in text.lines[row]
            assert is_omitted == (text.lines[row].strip() == "...,")
        if row != above:
            assert text.annotations[row] == {"omitted" if is_omitted else "i0": every[position]}
        above = row
    bold = [(row, a, b) for row, spans in text.font_attr_segs.items() for a, b, _ in spans if row]
    assert bold == [place[1:] for position, place in printed.items() if position % 3 == 0]


def test_pt_elides_above_2000_elements_whatever_the_global_options():
    few, many = np.arange(2000) / 7, np.arange(2001) / 7
    with np.printoptions(precision=1, edgeitems=1, threshold=5):
        printed = lines_of(TensorText(few)), lines_of(TensorText(many))
    assert printed == (numpy_lines(few, threshold=2000), numpy_lines(many))


def test_marks_style_the_elements_without_their_padding():
    marks = [
        HighlightOptions(lambda values: ~np.isfinite(values), font_attr="bad"),
        HighlightOptions(lambda values: values > 1),
    ]
    text = TensorText(np.array([np.nan, 0.125, 2, -np.inf]), marks=marks).slice(0, 1)
    styled = [(text.lines[0][start:end], attr) for start, end, attr in text.font_attr_segs[0]]
    assert styled == [("nan", "bad"), ("-inf", "bad"), ("2.", "bold")]


def test_control_characters_stay_escaped():
    for dtype in (object, "S", "U"):
        assert all(map(str.isprintable, lines_of(TensorText(make_array(dtype, (60,), 0)))))


@pytest.mark.parametrize("shape", [(10**9,), (10**5, 10**4), (1000, 1000, 1000)])
def test_an_elided_tensor_costs_what_is_shown(shape):
    tensor = Counting(shape)
    text = TensorText(tensor.view)
    assert "999999999]" in "".join(lines_of(text))
    assert text.locate([n // 2 for n in shape]).start is None
    assert tensor.elements_read < 100_000


@pytest.mark.parametrize("shape", [(2,) * 30, (7,) * 10, (5,) * 12 + (1,) * 8])
def test_many_short_axes_are_elided_too(shape):
    tensor = Counting(shape)
    text = TensorText(tensor.view, width=200)
    printed = "".join(lines_of(text))
    assert printed.count("[") == printed.count("]")
    assert text.locate([0] * len(shape))[:2] == (False, 0)
    assert text.locate([n - 1 for n in shape]).is_omitted
    assert text.num_lines() < 30_000
    assert tensor.elements_read < 200_000


def test_a_window_on_all_of_a_tensor_reads_one_block():
    tensor = Counting((30, 100, 1000))
    text = TensorText(tensor.view, show_all=True)
    text.num_lines()
    tensor.elements_read = 0
    _, row, start, end = text.locate([17, 5, 123])
    assert text.slice(row, row + 1).lines[0][start:end] == "1705123"
    assert tensor.elements_read <= words.BLOCK_WORDS


@pytest.mark.parametrize("shape", [(1_500_000,), (200_000, 1)])
def test_streaming_holds_one_page_at_a_time(shape):
    tracemalloc.start()
    characters = sum(
        len(line)
        for page in pages(TensorText(Counting(shape).view, show_all=True))
        for line in page.lines
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert characters > 9 * np.prod(shape)
    assert peak < 6e6


def test_a_transposed_tensor_takes_few_reads():
    storage = np.arange(300_000)
    read = mock.Mock(side_effect=lambda start, count: storage[start : start + count])
    view = TensorView.row_major(read, storage.dtype, (100, 3000)).transpose([1, 0])
    assert lines_of(TensorText(view, show_all=True))[-1].endswith("299999]])")
    assert read.call_count < 50


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("scale", [1, 1e-7, 300])
def test_complex_numbers_of_every_sign_and_length(dtype, scale):
    parts = [0.0, -0.0, 1.5, -22.25, 0.1, np.nan, np.inf, -np.inf]
    pairs = np.array([complex(a * scale, b) for a in parts for b in parts], dtype)
    assert_prints_like_numpy(pairs)
    assert_prints_like_numpy(np.stack([pairs.imag, pairs.real], axis=1).view(dtype))
