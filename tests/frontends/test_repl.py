"""The line prompt, and the completion and history that it shares with the full screen."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.frontends.screens import NAN_LOSS, Terminal
from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.completion import complete
from tfdbg_cli.frontends.history import MOST_KEPT, History


def prompt(*options, **variables):
    return Terminal(NAN_LOSS, *options, size=(100, 40), **variables).see("tfdbg>")


@pytest.fixture(scope="module")
def session():
    session = Session(str(NAN_LOSS))
    session.open_dump()
    return session


def test_commands_completion_colour_errors_and_history(home):
    (home / ".tfdbg_history").write_text("version\nlt\n")
    terminal = prompt("--ui", "readline").see("361 tensors")
    terminal.send("pt loss/wei\t", "pt loss/weighted:0").send(" --step 5\r", "array([[")
    assert b"\x1b[1;31mnan" in terminal.output
    terminal.send("prev\r", "works only in the full-screen UI").send("v\x1b[A\r", "numpy 2")
    terminal.send("half a line", "half a line").child.sendintr()
    terminal.send("cfg\r", "mouse_mode").child.send("exit\r")
    assert terminal.exit_code() == 0
    assert History().lines[2:] == ["pt loss/weighted:0 --step 5", "prev", "version", "cfg", "exit"]


def test_only_long_output_is_paged():
    terminal = prompt("--ui_type=readline", PAGER="sed s/^/paged:/")
    assert "paged:" not in terminal.send("lt --limit 2\r", "Maximum:0").text
    terminal.send("lt\r", "paged:")


def test_a_dumb_terminal_gets_the_prompt_without_asking():
    terminal = prompt(TERM="dumb").send("pt @450\r", "array([[")
    terminal.child.send("exit\r")
    assert terminal.exit_code() == 0
    assert b"\x1b" not in terminal.output


def test_piped_input_is_run_to_its_end(cli):
    outcome = cli(NAN_LOSS, "--ui", "readline", stdin="\nzzz\npt @450\n")
    assert "array([[" in outcome.out and outcome.err.count("ERROR") == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("list_t", ["list_tensors"]),
        ("lt --tensor_f", ["--tensor_filter"]),
        ("lt -r -f ", ["has_inf_or_nan"]),
        ("pt -s loss/w", ["loss/weighted:0"]),
        ("pt 'loss/w", ["loss/weighted:0"]),
        ("ni loss/w", ["loss/weighted"]),
        ("eval `loss/log:0` * `loss/w", ["loss/weighted:0`"]),
        ("help print_t", ["print_tensor"]),
        ("zzz ", []),
    ],
)
def test_what_is_offered(session, text, words):
    assert complete(session, text).words == words


def test_files_are_offered_where_they_are_written(session, tmp_path):
    (tmp_path / "a b").mkdir()
    for line in (f"lt > {tmp_path}/a", f"save {tmp_path}/a"):
        assert complete(session, line).words == [f'"{tmp_path}/a b/"']


def test_a_cut_off_offer_says_so(tmp_path):
    np.savez(tmp_path / "x.npz", **{f"a{n}": np.ones(1) for n in range(300)}, b=np.ones(1))
    session = Session(str(tmp_path / "x.npz"))
    session.open_dump()
    assert not complete(session, "pt ").is_whole and complete(session, "pt b").is_whole


@given(st.sampled_from(["", "pt ", "lt ", "config "]), st.text("ab-/=:@ '\"`[]>#\0", max_size=8))
def test_any_half_typed_line_can_be_completed(session, command, rest):
    assert 0 <= complete(session, command + rest).start <= len(command + rest)


def test_history_is_bounded_and_needs_no_writable_home(home):
    path = home / ".tfdbg_history"
    path.write_bytes(b"\xff\n" + b"".join(b"pt @%d\n" % n for n in range(3 * MOST_KEPT)))
    assert History().lines[-1] == f"pt @{3 * MOST_KEPT - 1}"
    assert len(path.read_text().splitlines()) == MOST_KEPT
    path.unlink()
    path.mkdir()
    history = History()
    history.add("lt")
    history.add("lt")
    assert history.lines == ["lt"]
