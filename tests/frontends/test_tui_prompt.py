"""Typing commands, and the key table that shares the keyboard with them."""

import pytest

from tests.corpus.archive import PROJECT
from tests.frontends.screens import NAN_LOSS, Screen
from tfdbg_cli.commands.registry import all_commands
from tfdbg_cli.commands.result import Quit
from tfdbg_cli.frontends.tui import console
from tfdbg_cli.frontends.tui.app import App
from tfdbg_cli.frontends.tui.browser import Browser
from tfdbg_cli.frontends.tui.grid import Grid
from tfdbg_cli.frontends.tui.keys import SECTIONS
from tfdbg_cli.frontends.tui.menu import Menu
from tfdbg_cli.frontends.tui.pages import Output, Page
from tfdbg_cli.frontends.tui.prompt import Prompt
from tfdbg_cli.frontends.tui.reader import Reader
from tfdbg_cli.frontends.tui.runner import Runner
from tfdbg_cli.frontends.tui.side_by_side import PairList, SideBySide

RESPONDERS = {
    "anywhere": App,
    "moving": Page,
    "search": Runner,
    **{pane.contexts[0]: pane for pane in (Grid, Reader, PairList)},
    **{owner.context: owner for owner in (Browser, Output, SideBySide, Menu, Prompt)},
}


@pytest.fixture
def screen():
    return Screen(NAN_LOSS)


@pytest.mark.parametrize("context", SECTIONS)
def test_every_key_has_one_action_and_is_in_the_help_and_the_manual(context):
    title, bindings = SECTIONS[context]
    manual = (PROJECT / "docs" / "ui.md").read_text(encoding="utf-8")
    page = Screen(NAN_LOSS, (120, 120)).press("?")
    keys = [key for binding in bindings for key in binding.keys]
    assert len(keys) == len(set(keys))
    assert all(callable(getattr(RESPONDERS[context], binding.action)) for binding in bindings)
    assert all(f"{binding.label}  {binding.help}" in page for binding in bindings)
    rows = [f"| `{binding.label}` | {binding.help} |\n" for binding in bindings]
    assert f"| {title} | |\n|---|---|\n{''.join(rows)}\n" in manual


@pytest.mark.parametrize("start", [(), ("tab",), ("?",)], ids=["list", "grid", "output"])
def test_every_command_can_be_typed_without_a_key_for_the_prompt(screen, start, monkeypatch):
    monkeypatch.setattr(console, "_PAUSE_SECONDS", 1000)
    before = screen.press(*start).text
    names = {name for command in all_commands() for name in command.names if name[0].isalpha()}
    for name in sorted(names - {"h", "m", "quit"}):  # Those are keys, or begin with the key q.
        assert screen.press(*name, " ").message == f"tfdbg> {name}"
        assert screen.press("esc").text == before


def test_a_key_pressed_a_while_ago_is_not_part_of_a_command(screen, monkeypatch):
    monkeypatch.setattr(console, "_PAUSE_SECONDS", 0)
    assert screen.press("n", *"exit").message == "tfdbg> exit"
    assert screen.press("esc", "l", "t").message == "tfdbg> lt"  # Nothing starts with t.
    assert "is not a key" in screen.press("esc", "x").message


def test_lt_fills_the_list_and_pt_selects_a_row(screen):
    assert "6 of 8" in screen.run("lt -n loss/log")
    assert screen.run("pt loss/sum:0 --step 2").selected == ("loss/sum:0", 2)
    assert screen.press("esc").run("@20").selected == ("loss/log:0", 0)


def test_links_in_output_work_by_key_and_by_mouse(screen):
    screen.press("g", "w", "down")
    assert screen.styled("cursor")[-1] == "loss/log:0"
    assert screen.press("enter").selected == ("loss/log:0", 5)
    assert "L40" in screen.press("w").click("train.py:40", -1)


def test_search_scrolls_long_output_to_each_match():
    screen = Screen(NAN_LOSS, (100, 14)).run("ps train.py").run("/disable_dump")
    assert screen.styled("match") == ["/", "disable_dump"]
    assert "no line matches" in screen.run("/no such text").message


@pytest.mark.parametrize("line", ["pt nothing", "lt --bogus", "/(", "zzz", "pt 'x", "save"])
def test_a_failed_command_costs_a_message_and_nothing_else(line):
    screen = Screen(NAN_LOSS, (160, 24))
    before = screen.lines
    assert screen.run(line).message.startswith("ERROR: ")
    assert screen.lines[:-1] == before[:-1]


def test_output_can_be_redirected(screen, tmp_path, cli):
    assert "Wrote output to" in screen.run(f"pt @450 > {tmp_path}/out.txt")
    assert "-inf" in (tmp_path / "out.txt").read_text()


def test_completion_goes_as_far_as_is_certain_and_then_cycles(screen):
    assert screen.press(":", *"print_t", "tab", *"loss/lo", "tab").message.endswith("r loss/lo")
    assert "loss/log:0" in screen.lines[-4] and "loss/loss:0" in screen.lines[-4]
    assert screen.press("tab", "tab").message.endswith(" loss/loss:0")
    assert screen.press(*" --numeric", "tab").message.endswith(" --numeric_summary")


def test_history_outlives_the_program_and_is_searched_by_prefix(screen, home):
    screen.run("pt @1").run("lt -r").run("pt @3")
    assert (home / ".tfdbg_history").read_text() == "pt @1\nlt -r\npt @3\n"
    again = Screen(NAN_LOSS).press("p", "t")
    recalled = [again.press(key).message for key in ("up", "up", "up", "down", "down")]
    assert recalled == [f"tfdbg> pt{rest}" for rest in (" @3", " @1", " @1", " @3", "")]


def test_the_prompt_has_emacs_keys_and_scrolls(screen):
    screen.press(*"pt one two", "ctrl w", "ctrl a", "ctrl f", "ctrl d", "ctrl e", "ctrl y")
    assert screen.message == "tfdbg> p one two"
    assert screen.press(*"x" * 200, "!").message.endswith("xx!")


def test_the_mouse_follows_the_setting_and_the_command(cli):
    cli("config", "set", "mouse_mode", "off")
    screen = Screen(NAN_LOSS)
    assert not screen.app.has_mouse
    assert [screen.run(line).app.has_mouse for line in ("m", "mouse on", "mouse")] == [1, 1, 0]


@pytest.mark.parametrize("keys", [["q"], ["ctrl c"], [*"exit", "enter"], ["w", "q", "q"]])
def test_ways_to_quit(screen, keys):
    screen.press(*keys[:-1])
    with pytest.raises(Quit):
        screen.press(keys[-1])


@pytest.mark.parametrize("line", ["prev", "next", "mouse off", "/a b", "@[1, 2]", "sort max"])
def test_other_front_ends_refuse_the_screens_commands_in_one_line(cli, line):
    outcome = cli(NAN_LOSS, "--batch", "-", stdin=line)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert "works only in the full-screen UI" in outcome.err
