"""Headings, summaries and ranges, and the cases that TensorFlow's tfdbg gets wrong."""

import ml_dtypes
import numpy as np
import pytest

from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.statistics import Summary
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text.rich import RichTextLines
from tfdbg_cli.text.tensor import (
    HighlightOptions,
    count_matches,
    format_tensor,
    locate_tensor_element,
    numeric_summary,
    parse_ranges,
    summary_lines,
    tensor_heading,
)

pytestmark = pytest.mark.filterwarnings("error")

NAN, INF = np.nan, np.inf


def styled(text, attr):
    return [
        text.lines[row][start:end]
        for row, segments in text.font_attr_segs.items()
        for start, end, font_attr in segments
        if font_attr == attr
    ]


def cells(text):
    """The summary's tables as one mapping of title to value."""
    rows = [line.replace("|", " ").split() for line in text.lines if line.startswith("|")]
    pairs = zip(rows[::2], rows[1::2], strict=True)
    return {title: cell for pair in pairs for title, cell in zip(*pair, strict=True)}


def test_every_part_in_order():
    array = np.array([[0, -INF, -INF], [-INF, 0, -INF]], np.float32)
    note, zeros = RichTextLines(["Saved", ""]), parse_ranges("[0,1e-8]")
    text = format_tensor(array, "Log:0:DebugIdentity", True, note, True, None, zeros)
    assert text.lines == [
        'Tensor "Log:0:DebugIdentity": Highlighted([0,1e-8]): 2 of 6 element(s) (33.33%)',
        "  dtype: float32",
        "  shape: (2, 3)",
        "",
        "Saved",
        "",
        "Numeric summary:",
        "| -inf    0 | total |",
        "|    4    2 |     6 |",
        "|  min  max mean  std |",
        "|  0.0  0.0  0.0  0.0 |",
        "",
        "array([[  0., -inf, -inf],",
        "       [-inf,   0., -inf]], dtype=float32)",
    ]
    assert styled(text, "bold") == ["Log:0", "0.", "0."]
    assert text.annotations == {
        "tensor_metadata": {"dtype": np.float32, "shape": (2, 3)},
        12: {"i0": [0, 0]},
        13: {"i0": [1, 0]},
    }


@pytest.mark.parametrize(
    ("label", "bold", "yellow"),
    [
        ("a/b:0", "a/b:0", []),
        ("weights", "weights", []),
        ("a:0[1:3, :]", "a:0[1:3, :]", []),
        ("a:0:DebugIdentity[1:3]", "a:0", ["DebugIdentity[1:3]"]),
        ("a:0:DebugIdentity (dump #1)", "a:0", ["DebugIdentity (dump #1)"]),
    ],
)
def test_only_a_debug_op_is_yellow(label, bold, yellow):
    heading = tensor_heading(label, "qint8", "(?, ?)", "Highlighted")
    assert heading.lines == [f'Tensor "{label}": Highlighted', "  dtype: qint8", "  shape: (?, ?)"]
    assert (styled(heading, "bold"), styled(heading, "yellow")) == ([bold], yellow)


def test_other_values_show_their_own_repr():
    assert format_tensor(None, "a:0", True).lines == ['Tensor "a:0":', "", "None"]
    masked = np.ma.array([1, 2], mask=[True, False])
    assert format_tensor(masked, None).lines == repr(masked).split("\n")


def test_print_options_do_not_leak():
    with np.printoptions(formatter={"int": hex}):
        before = np.get_printoptions()
        options = {"precision": 2, "linewidth": np.inf}
        assert format_tensor(np.array([1 / 3]), None, np_printoptions=options).lines == [
            "array([0.33])"
        ]
        assert np.get_printoptions() == before


def test_a_numpy_scalar_keeps_its_metadata_and_summary():
    text = format_tensor(np.float32(1.5), "a:0", True, None, True, None, parse_ranges("1,2"))
    assert text.lines[1:3] == ["  dtype: float32", "  shape: ()"]
    assert cells(text)["mean"] == "1.5"
    assert styled(text, "bold") == ["a:0", "1.5"]
    assert locate_tensor_element(text, []) == (False, text.num_lines() - 1, 6, 9)


@pytest.mark.parametrize(
    ("array", "ranges", "expected"),
    [
        (np.array([1, 20, 3, 40, 50]), "[20,20]", ["20"]),
        (np.array([True, False]), "1, 1", ["True"]),
        (np.array([-INF, 1, NAN, INF]), "[-inf,inf]", ["-inf", "1.", "inf"]),
        (np.array([1, NAN]), "nan", ["nan"]),
        (np.array([1, NAN]), "[NaN, nan]", ["nan"]),
        (np.array([1, 2, 3, NAN]), "[[0,1], [2.5,1e1], nan]", ["1.", "3.", "nan"]),
        (np.array([0.1, 0.2], np.float32), "0,0.1", ["0.1"]),
        (np.array([0, 1, INF], np.float16), "[1e-9,1e9]", ["1."]),
        (np.array([96, 112], ml_dtypes.float8_e4m3fn), "[100,1000]", ["112"]),
        (np.array([1.1, NAN], ml_dtypes.bfloat16), "[0,1.10156]", ["1.10156"]),
        (np.array([2**60, 2**60 + 1]), f"[{2**60 + 1},inf]", [str(2**60 + 1)]),
        (np.array([0, 255], np.uint8), "[-5,1000]", ["0", "255"]),
        (np.array([3 + 4j, 1]), "[5,5]", ["3.+4.j"]),
        (np.array([b"1"], object), "[0,2]", []),
        (np.zeros((0, 3)), "[0,2]", []),
    ],
)
def test_ranges(array, ranges, expected):
    options = parse_ranges(ranges)
    text = format_tensor(array, "a:0", highlight_options=options)
    assert styled(text, "bold")[1:] == expected
    assert f"Highlighted({ranges}): {len(expected)} of {array.size} element(s)" in text.lines[0]
    assert count_matches(TensorView.of(array), options) == len(expected)


@pytest.mark.parametrize(
    "ranges",
    ["", "[]", "1", "[1,2,3]", "[2,1]", "[0,nan]", "[[0,1]", "[a,b]", "1 2,30", "[" * 9999],
)
def test_an_unreadable_range_is_refused(ranges):
    with pytest.raises(UserError, match="range"):
        parse_ranges(ranges)


def test_a_criterion_sees_the_whole_array_even_if_it_is_elided():
    largest = HighlightOptions(lambda array: array == array.max(), font_attr="red")
    text = format_tensor(np.arange(6000).reshape(100, 60), "a:0", highlight_options=largest)
    assert styled(text, "red") == ["5999"]


def test_an_elided_row_that_wraps_is_annotated_rightly():
    array = np.arange(6000).reshape(100, 60)
    text = format_tensor(array, None, np_printoptions={"linewidth": 46})
    assert (text.lines[1].strip(), text.annotations[1]) == ("59],", {"i0": [0, 59]})


def test_an_element_is_found_after_lines_are_added_or_cut():
    text = format_tensor(np.arange(100, 112).reshape(4, 3), "a:0")
    text.prepend("a new first line")
    text.append("and a last")
    for edited in (text, text.slice(4, 7)):
        _, row, start, end = locate_tensor_element(edited, [2, 1])
        assert edited.lines[row][start:end] == "107"


@pytest.mark.parametrize("indices", [[0], [0, 3], [-1, 0], [[1, 0], [0, 2]]])
def test_wrong_indices_are_refused(indices):
    with pytest.raises(ValueError):
        locate_tensor_element(format_tensor(np.zeros((2, 3)), None), indices)


def test_only_a_tensor_has_elements_to_locate():
    with pytest.raises(AttributeError):
        locate_tensor_element(format_tensor(None, None), [0])


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.array([300, -300], np.float16), {"mean": "0.0", "std": "300.0"}),
        (np.array([3e38, 3e38], np.float32), {"mean": "3e+38", "std": "0.0"}),
        (np.array([1, 2, NAN], ml_dtypes.bfloat16), {"nan": "1", "max": "2", "mean": "1.5"}),
        (np.array([-7, 2], ml_dtypes.int4), {"-": "1", "min": "-7", "mean": "-2.5"}),
        (np.array([3 + 4j, 0], np.complex64), {"0": "1", "max": "5.0"}),
        (np.array([2**64 - 1], np.uint64), {"max": str(2**64 - 1)}),
        (np.array([True, False, True]), {"False": "1", "True": "2", "total": "3"}),
    ],
)
def test_summaries(array, expected):
    assert cells(numeric_summary(array)).items() >= expected.items()


def test_a_long_total_keeps_its_margin():
    assert numeric_summary(np.ones(10**6, bool)).lines[1] == "| 1000000 | 1000000 |"


def test_what_a_dump_does_not_hold_is_shown_as_unknown():
    counts_only = summary_lines(Summary(nan=2, neg_inf=0, pos_inf=0), None)
    assert cells(counts_only) == {"nan": "2", "-": "?", "0": "?", "+": "?", "total": "?"}
    extremes = cells(summary_lines(Summary(size=4, min=1.0, max=3.0), np.dtype(np.int32)))
    assert extremes.items() >= {"min": "1", "max": "3", "mean": "?", "total": "4"}.items()
    assert "nan" not in extremes


def test_no_summary_says_why():
    assert numeric_summary(np.zeros(0)).lines == [
        "No numeric summary available due to empty tensor."
    ]
    (line,) = numeric_summary(np.array([b"a"], object)).lines
    assert line == "No numeric summary available due to tensor dtype: object."
