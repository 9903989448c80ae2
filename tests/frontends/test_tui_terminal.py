"""Journeys through a real pseudo-terminal."""

import signal
import termios

import pytest

from tests.frontends.screens import NAN_LOSS, Terminal

ALTERNATE_SCREEN, MOUSE = b"\x1b[?1049", b"\x1b[?1000"


def opened(**options):
    return Terminal(NAN_LOSS, **options).see("[3, 1] = -inf")


def is_on(terminal, mode):
    return terminal.output.rfind(mode + b"h") > terminal.output.rfind(mode + b"l")


def assert_restored(terminal):
    assert not is_on(terminal, ALTERNATE_SCREEN) and not is_on(terminal, MOUSE)
    assert not terminal.screen.cursor.hidden
    assert termios.tcgetattr(terminal.child.child_fd)[3] & termios.ICANON
    assert b"Traceback" not in terminal.output


def test_from_the_verdict_to_the_element_that_caused_it():
    terminal = opened(size=(80, 24)).see("FAULT  step 5")
    terminal.send("w", "remedy").send("\r", "[3, 1] = -inf")
    terminal.send("<", "[3, 1] = 0.0").send("\tM", "[0, 0] = 1.0")
    terminal.send("lt -n loss/log\r", "1 of 8")
    assert is_on(terminal, ALTERNATE_SCREEN)
    terminal.child.send("q")
    assert terminal.exit_code() == 0
    assert_restored(terminal)


def test_the_mouse_clicks_and_can_be_switched_off():
    terminal = opened().see("History")
    y, line = next((y, s) for y, s in enumerate(terminal.screen.display, 1) if "History" in s)
    terminal.send(f"\x1b[<0;{line.index('History') + 1};{y}M", "first bad at")
    assert is_on(terminal, MOUSE)
    terminal.send("mouse off\r", "Mouse off")
    assert not is_on(terminal, MOUSE)


def test_it_survives_being_shrunk():
    terminal = opened().resize(20, 3).see("tfdbg>")
    terminal.resize(120, 30).see("[3, 1] = -inf")


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 0), (signal.SIGTERM, 143)])
def test_a_signal_leaves_the_terminal_as_it_was(number, code):
    terminal = opened().see("q quit")
    terminal.child.kill(number)
    assert terminal.exit_code() == code
    assert_restored(terminal)


def test_ctrl_c_leaves_the_prompt_before_the_program():
    terminal = opened().send("pt lo", "tfdbg> pt lo").send("\x03", "type a command")
    assert terminal.child.isalive()


def test_no_color_means_none():
    def colours(terminal):
        cells = [cell for line in terminal.screen.buffer.values() for cell in line.values()]
        return {colour for cell in cells for colour in (cell.fg, cell.bg)}

    assert colours(opened(NO_COLOR="1")) == {"default"}
    assert "green" in colours(opened())


def test_without_unicode_no_mark_is_mistaken_for_unknown():
    terminal = opened(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0").see("ReadVariableOp")
    assert terminal.output.isascii() and terminal.text.count("?") == 1  # That of "? help".


def test_a_wrong_path_is_one_line_and_exit_code_2(tmp_path):
    terminal = Terminal(tmp_path / "missing")
    assert terminal.exit_code() == 2
    assert "ERROR: " in terminal.text
    assert_restored(terminal)
