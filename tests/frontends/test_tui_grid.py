"""The tensor viewer."""

import re

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from tests.frontends.screens import NAN_LOSS, Screen
from tfdbg_cli.analysis import seeking
from tfdbg_cli.frontends.tui.cells import cell_texts, exact_text
from tfdbg_cli.model.view import BLOCK_ELEMENTS, TensorView


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    def show(array, size=(100, 24)):
        path = tmp_path_factory.mktemp("grid") / "x.npy"
        np.save(path, array)
        return Screen(path, size).press("tab")

    return show


def counting(*shape):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def cursor(screen):
    return tuple(map(int, re.findall(r"\d+", screen.status.partition("=")[0])))


KEYS = [*"hjklgG0$,.AXYmM", "page down", "page up"]


@given(array_shapes(max_dims=4, max_side=23), st.lists(st.sampled_from(KEYS), max_size=12))
def test_the_cell_under_the_cursor_is_the_element_that_the_status_names(show, shape, keys):
    array = counting(*shape)
    screen = show(array, (60, 14))
    for key in keys:
        screen.press(key)
        screen.app.home.is_in_list = False  # Moving off the left edge goes to the list.
        screen.console.invalidate()
        element = str(array[cursor(screen)])
        assert screen.status.endswith(f"= {element}")
        assert screen.styled("cursor")[-1] == element


def test_headers_give_the_indices_of_the_axes_on_show(show):
    screen = show(counting(2, 3, 4)).press(".")
    assert "[1, ↓, →]" in screen
    assert "0   1   2   3" in screen
    assert "2  20  21  22  23" in screen
    assert "[↓, 0, →]" in screen.press("Y")
    assert "1  12  13  14  15" in screen


def test_a_vector_is_folded_into_rows(show):
    screen = show(counting(23), (80, 24))
    assert "+0  +1  +2  +3  +4" in screen
    assert "20  20  21  22  " in screen
    assert screen.press("G", "$").status == "[22] = 22"


def test_go_to_takes_tfdbgs_forms_and_refuses_what_is_outside(show):
    screen = show(counting(500, 400))
    assert screen.run("@[321, 123]").status == "[321, 123] = 128523"
    assert screen.run("@-1,-2").status == "[499, 398] = 199998"
    assert "has no element [500, 0]" in screen.run("@[500,0]").message
    assert "is not an index" in screen.run("@[a]").message


def test_keys_find_the_bad_elements_and_the_finite_extremes(show):
    array = np.random.default_rng(0).normal(size=(3, 300, 400)).astype(np.float32)
    array[0, 0, 5], array[1, 200, 7], array[2, 299, 399] = np.nan, np.inf, -np.inf
    screen = show(array)
    assert screen.status == "[0, 0, 5] = nan"
    assert [cursor(screen.press(key))[0] for key in "nnnN"] == [1, 2, 0, 2]
    finite = np.where(np.isfinite(array), array, 0)
    assert array[cursor(screen.press("m"))] == finite.min()
    assert array[cursor(screen.press("M"))] == finite.max()


def test_ranges_are_highlighted_and_visited(show):
    screen = show(counting(4, 4)).run("highlight [[5,6],[15,inf]]")
    assert screen.styled("marked") == ["5", "6", "15"]
    assert [cursor(screen.press("*")) for _ in range(3)] == [(1, 1), (1, 2), (3, 3)]
    assert screen.run("highlight").styled("marked") == []


def test_empty_ranges_highlight_nothing(show):
    screen = show(counting(4, 4)).run("highlight [5,6]").run('highlight ""')
    assert screen.styled("marked") == []


def test_search_finds_the_text_of_a_cell(show):
    assert show(counting(300, 300)).run("/^77777$").status == "[259, 77] = 77777"


def test_precision_changes_the_cells_and_never_the_status(show):
    screen = show(np.array([np.pi]))
    assert screen.styled("cursor")[-1] == "3.1416"
    assert screen.press("+", "+").styled("cursor")[-1] == "3.141593"
    assert screen.status == "[0] = 3.141592653589793"


def test_the_slice_on_show_is_saved_as_it_is_turned(show, tmp_path):
    array = counting(2, 3, 4)
    screen = show(array).press(".", "X", "Y")
    assert "[→, 0, ↓]" in screen
    screen.press("W", *str(tmp_path / "out.npy"), "enter")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), array[:, 0, :].T)
    assert "part of the dump" in screen.run(f"save {screen.app.session.path}")


def test_saving_from_another_tab_takes_the_selected_tensor(tmp_path):
    Screen(NAN_LOSS).press("2", "g", "j", "j").run(f"save {tmp_path}/range.npy")
    assert np.load(tmp_path / "range.npy").tolist() == [0, 1, 2]


def test_a_click_puts_the_cursor_on_a_cell(show):
    assert show(counting(5, 5) + 900_000).click("900017").status == "[3, 2] = 900017"


@pytest.mark.parametrize(
    ("array", "status"),
    [
        (np.float16(0.1), "0.1"),
        (np.array([2**64 - 1], np.uint64), "[0] = 18446744073709551615"),
        (np.array([True]), "[0] = True"),
        (np.array([1 - 2j], np.complex64), "[0] = (1-2j)"),
        (np.array(["\x1b[2J"]), r"[0] = '\x1b[2J'"),
        (np.array([1.5], ">f4"), "[0] = 1.5"),
        (np.zeros((0, 3)), ""),
    ],
)
def test_every_kind_of_element_is_shown(show, array, status):
    assert show(array).press(*"nmMjl").status == status


def test_small_floats_are_shown_by_their_value():
    array = np.array([1.0078125, np.inf], ml_dtypes.bfloat16)
    assert cell_texts(array, 4) == ["1.0078", "inf"]
    assert exact_text(array[:1]) == "1.0078125"


@given(st.floats(allow_nan=False).filter(bool), st.integers(0, 17))
def test_only_zero_looks_like_zero(value, places):
    assert float(cell_texts(np.array([value]), places)[0]) != 0


def test_a_sliced_value_opens_as_text_and_has_a_grid_too():
    screen = Screen(NAN_LOSS).run("pt @450[2:] -s")
    assert "Numeric summary" in screen
    assert screen.run("@[1,1]").status == "[1, 1] = -inf"
    assert "Numeric summary" in screen.press("tab")


@given(st.lists(st.booleans(), max_size=40), st.integers(-1, 40), st.sampled_from([-1, 1]))
def test_seeking_finds_the_nearest_hit_going_round(marks, start, direction):
    order = [(start + direction * n) % len(marks) for n in range(len(marks))]
    found = seeking.seek(len(marks), start, direction, lambda a, b: np.array(marks[a:b]))
    assert found == next((place for place in order if marks[place]), None)


def test_extremes_are_exact_across_blocks():
    array = np.full(BLOCK_ELEMENTS + 5, 2**62)
    array[-2] += 1
    assert seeking.extreme(TensorView.of(array), 1) == len(array) - 2
    assert seeking.extreme(TensorView.of(array), -1) == 0
    assert seeking.extreme(TensorView.of(np.array([np.nan, np.inf])), 1) is None
