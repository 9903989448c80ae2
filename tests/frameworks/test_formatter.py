"""The formatter against TensorFlow's own, wherever TensorFlow's is right."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow.python.debug.cli import debugger_cli_common, tensor_format

from tests.text.tensors import (
    FLOATS,
    INTEGERS,
    LAYOUT_OPTIONS,
    ML_TYPES,
    NUMBER_OPTIONS,
    arrays,
    print_options,
    shapes,
)
from tfdbg_cli.text import rich
from tfdbg_cli.text import tensor as ours

LABELS = st.sampled_from([None, "a/b:0", "a:0:DebugIdentity", "w:1:DebugNanCount (dump #1)"])
FILLED = shapes(min_side=1, min_rank=1)
many = settings(max_examples=max(300, settings().max_examples))


def both(array, label, options, criterion=None, metadata=True):
    texts = []
    for module, common in ((ours, rich), (tensor_format, debugger_cli_common)):
        note = common.RichTextLines(["note", ""], {0: [(0, 4, "bold")]})
        highlight = criterion and module.HighlightOptions(criterion, "chosen", "red")
        with np.printoptions():  # TensorFlow leaves its options behind.
            texts.append(
                module.format_tensor(array, label, metadata, note, False, options, highlight)
            )
    return texts


@many
@given(arrays(), LABELS, st.booleans(), print_options(LAYOUT_OPTIONS | NUMBER_OPTIONS))
def test_lines_and_segments(array, label, metadata, options):
    for indices, value in np.ndenumerate(array):
        if "[" in str(value):  # A bracket inside a string crashes TensorFlow's formatter.
            array[indices] = "plain"
    mine, theirs = both(array, label, options, metadata=metadata)
    assert mine.lines == theirs.lines
    assert mine.font_attr_segs == theirs.font_attr_segs


@many
@given(
    arrays([*FLOATS, *INTEGERS, *ML_TYPES, bool, np.complex64]),
    print_options(LAYOUT_OPTIONS | {"linewidth": st.integers(40, 200)}),
)
def test_annotations(array, options):
    mine, theirs = both(array, "a:0", options)
    elided_rows_wrap = array.size > options.get("threshold", 1000) and any(
        isinstance(row, int) and note.get("i0", [0])[-1] for row, note in mine.annotations.items()
    )
    if elided_rows_wrap:  # TensorFlow then loses count.
        assert mine.annotations.keys() == theirs.annotations.keys()
    else:
        assert mine.annotations == theirs.annotations


@many
@given(arrays([np.float64], FILLED), st.integers(30, 120), st.floats(-2, 2))
def test_highlights_and_locations(array, width, bound):
    options = {"linewidth": width, "threshold": array.size}
    mine, theirs = both(array, "a:0", options, lambda values: values > bound)
    assert mine.lines == theirs.lines
    assert mine.font_attr_segs == theirs.font_attr_segs
    every = [list(indices) for indices in np.ndindex(array.shape)]
    located = ours.locate_tensor_element(mine, every)
    assert located == tensor_format.locate_tensor_element(theirs, every)


@pytest.mark.parametrize(
    "indices", [[0, 0, 0], [0, 1, 2], [0, 0, 5], [0, 5, 0], [5, 0, 0], [10, 9, 1]]
)
def test_locations_in_an_elided_tensor(indices):
    mine, theirs = both(np.arange(1331.0).reshape(11, 11, 11), "a:0", {})
    located = ours.locate_tensor_element(mine, indices)
    assert located == tensor_format.locate_tensor_element(theirs, indices)


@many
@given(arrays([np.float32, np.float64, np.int32, np.uint8, bool, object]))
def test_summaries(array):
    if array.dtype.kind == "f":  # TensorFlow's statistics would overflow or underflow.
        array[np.isfinite(array) & ((abs(array) > 1e15) | (abs(array) < 1e-15))] = 0
    mine, theirs = ours.numeric_summary(array).lines, tensor_format.numeric_summary(array).lines
    assert mine[:2] == theirs[:2]
    assert len(mine) == len(theirs)
    if len(mine) == 4:
        stats, expected = (lines[3].strip("|").split() for lines in (mine, theirs))
        assert stats[:2] == expected[:2]
        error = max(abs(float(extreme)) for extreme in stats[:2]) * 1e-6
        assert np.allclose(np.array(stats, float), np.array(expected, float), rtol=0, atol=error)
        assert stats != expected or mine == theirs


@given(arrays(FLOATS, FILLED), st.integers(5, 60))
def test_searching_and_wrapping(array, columns):
    results = []
    for common, text in zip(
        (rich, debugger_cli_common), both(array, "a:0", {"threshold": 9999}), strict=True
    ):
        wrapped, rows = common.wrap_rich_text_lines(
            common.regex_find(text, r"1\d*", "red"), columns
        )
        results.append((wrapped.lines, wrapped.font_attr_segs, wrapped.annotations, rows))
    assert results[0] == results[1]
