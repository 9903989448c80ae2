"""It draws only what is visible, never waits for slow work, and takes any size and any input."""

import contextlib
import threading

import numpy as np
import pytest
import urwid
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.frontends.screens import NAN_LOSS, PATIENCE, Screen
from tfdbg_cli import open_dump
from tfdbg_cli.commands.result import Quit
from tfdbg_cli.frontends.tui import timeline
from tfdbg_cli.frontends.tui.keys import SECTIONS
from tfdbg_cli.frontends.tui.palette import attribute
from tfdbg_cli.frontends.tui.surface import Surface
from tfdbg_cli.frontends.tui.wrapping import wrapped
from tfdbg_cli.model import part, progress
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.statistics import Summary
from tfdbg_cli.model.table import Depth
from tfdbg_cli.store import ranges
from tfdbg_cli.text.rich import RichLine
from tfdbg_cli.text.width import width_of


@pytest.fixture
def reads(monkeypatch):
    """The thread and the number of elements of each read of a value."""
    log, read_array = [], ranges.read_array

    def logged(path, offset, count, dtype):
        log.append((threading.current_thread(), count))
        return read_array(path, offset, count, dtype)

    monkeypatch.setattr(ranges, "read_array", logged)
    return log


@pytest.fixture
def gate(monkeypatch):
    """Measuring gets half way, and then waits for this to be set. It can be cancelled."""
    opened, summarize = threading.Event(), part._summarize

    def slow(*arguments):
        while not opened.wait(0.002):
            progress.checkpoint()
        return summarize(*arguments)

    monkeypatch.setattr(part, "_summarize", slow)
    yield opened
    opened.set()


@pytest.fixture
def arrays(tmp_path):
    """A dump whose health is not known until its values are read."""
    for number in range(3):
        np.save(tmp_path / f"t{number}.npy", np.full((300, 300), [0.5, np.nan, 2.0][number]))
    return tmp_path


def test_a_frame_formats_only_the_visible_rows(monkeypatch):
    screen, counts, cell_texts = Screen(NAN_LOSS), [], timeline.cell_texts
    monkeypatch.setattr(
        timeline,
        "cell_texts",
        lambda rows, name: counts.append(len(rows)) or cell_texts(rows, name),
    )
    screen.press("G")
    assert "361 of 361" in screen
    assert 0 < max(counts) < 24 and len(counts) < 6


def test_a_frame_of_a_billion_elements_reads_one_screen_and_none_on_its_own_thread(tmp_path, reads):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.int8, (40_000, 25_000))[-1, -1] = 7
    screen = Screen(tmp_path / "x.npy").press("tab", "G")
    reads.clear()
    assert screen.press("$").status == "[39999, 24999] = 7"
    assert 0 < sum(count for _, count in reads) < 100 * 24
    assert threading.current_thread() not in {thread for thread, _ in reads}
    reads.clear()
    screen.press("h", "k")
    assert not reads


def test_keys_work_while_values_are_measured_and_the_verdict_then_moves_nothing(arrays, gate):
    screen = Screen(arrays, patience=0).until(lambda screen: "0.5000" in screen)
    assert "Looking for what went wrong" in screen and "Esc cancels" in screen
    assert " ok " not in screen
    screen.press("G").until(lambda screen: "2.0000" in screen)
    gate.set()
    screen.until(lambda screen: "FAULT" in screen and "Esc cancels" not in screen)
    assert screen.row.name.startswith("t2")


@pytest.mark.parametrize("key", ["esc", "ctrl c"])
def test_work_is_cancelled_the_latest_first_and_can_be_tried_again(arrays, gate, key):
    screen = Screen(arrays, patience=0).until(lambda screen: "0.5000" in screen)
    screen.run("lt -s mean").until(lambda screen: "lt ─" in screen.message)
    jobs = screen.app.jobs.running()
    assert screen.press(key).message.startswith("Cancelled.")
    assert "Looking for what went wrong" in screen
    assert "No verdict" in screen.press(key)
    assert all(job.finished.wait(PATIENCE) for job in jobs)
    gate.set()
    screen.press("ctrl l").until(lambda screen: "FAULT" in screen)


def test_commands_typed_ahead_run_in_order(arrays, gate):
    screen = Screen(arrays, patience=0).run("lt -s max").run("version")
    screen.until(lambda screen: "lt ─" in screen.message)
    gate.set()
    screen.until(lambda screen: "numpy" in screen)
    assert "max↑" in screen.press("esc")


def test_a_late_shallow_measurement_does_not_undo_a_deep_one(arrays):
    row = open_dump(arrays).rows[0]
    assert row.field("mean") == 0.5
    row.part.note(np.array([row.index]), [Summary(nan=0, neg_inf=0, pos_inf=0)], Depth.EXTREMES)
    assert row.part.table.at("mean", row.index) == 0.5


def test_a_value_that_vanishes_costs_its_pane_only(arrays):
    screen = Screen(arrays)
    (arrays / "t2.npy").unlink()
    assert "cannot read" in screen.press("G")
    assert "0.5000" in screen.press("g")


def test_a_dump_that_cannot_be_opened_ends_the_ui(tmp_path):
    with pytest.raises(UserError, match="nothing-here"):
        Screen(tmp_path / "nothing-here")


def test_names_from_a_dump_stay_text(tmp_path):
    np.savez(tmp_path / "x.npz", **{"\x1b[2J日本語 > out": np.ones(2)})
    screen = Screen(tmp_path / "x.npz").press(*"pt ", "tab", "enter")
    assert r"\x1b[2J日本語 > out" in screen and "\x1b" not in screen
    assert screen.status == "[0] = 1.0"


KEYS = sorted({key for _, bindings in SECTIONS.values() for b in bindings for key in b.keys})
STEPS = st.one_of(
    st.tuples(st.just("press"), st.sampled_from(KEYS).filter(lambda key: key != "W")),
    st.tuples(st.just("resize"), st.integers(1, 130), st.integers(1, 30)),
    st.tuples(st.just("click"), st.integers(0, 100), st.integers(0, 24)),
    st.tuples(st.just("run"), st.sampled_from(["/0", "lt -n zzz", "pt @0[:] -s", "info", "why"])),
)


@settings(max_examples=25)
@given(
    st.sampled_from(["v1_dtypes", "v1_while", "v2_two_hosts", "v2_dtypes_full_tensor"]),
    st.lists(STEPS, min_size=15, max_size=30),
)
def test_no_input_and_no_size_breaks_it(case, name, steps):
    screen = Screen(case(name).dump)
    with contextlib.suppress(Quit):
        for action, *arguments in steps:
            getattr(screen.console if action == "click" else screen, action)(*arguments)
            frame = screen.console.frame()
            assert [width_of(line) for line in screen.lines] == [frame.width] * frame.height


def test_a_few_rows_still_show_the_selection_and_the_prompt():
    screen = Screen(NAN_LOSS, (40, 3))
    assert "loss/log:0" in screen.styled("cursor")[0]
    assert screen.message.startswith("tfdbg>")
    assert "-inf" in screen.press("tab").styled("cursor")


TEXT = st.text("ab 日é\u0301\x1b", max_size=30)


@given(st.lists(st.tuples(st.integers(-8, 14), TEXT), max_size=4))
def test_overlapping_wide_text_never_changes_a_lines_width(writes):
    surface = Surface(12, 1)
    for x, text in writes:
        surface.area.part(1, 0, 10).write(x, 0, text)
    (line,) = surface.lines()
    assert urwid.calc_width(line, 0, len(line)) == 12 and line.isprintable()


@given(TEXT, st.integers(8, 20))
def test_wrapping_fits_and_loses_only_spaces(text, width):
    pieces = wrapped(RichLine(text), width)
    assert all(width_of(piece) <= width for piece in pieces)
    assert "".join(piece.text for piece in pieces).replace(" ", "") == text.replace(" ", "")


def test_without_colour_the_cursor_and_bad_values_still_stand_out():
    assert attribute("bad", False).foreground == "default,bold"
    assert attribute("ok dim cursor", False).foreground == "default,standout"
    assert attribute("ok cursor", True).background == "default"
