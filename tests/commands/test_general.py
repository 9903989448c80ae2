"""The registry, and the commands that need no dump."""

import itertools
import json
from pathlib import Path

import click
import pytest

from tfdbg_cli import __version__
from tfdbg_cli.commands import registry
from tfdbg_cli.commands.registry import all_commands, command_named

COMMANDS = list(all_commands())


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_every_command_explains_itself_and_its_options(cli, command):
    text = cli("help", command.names[-1]).out
    assert text.startswith(f"Usage: {command.name}")
    assert cli("dumps", command.name, "--help").out == text
    assert f"\n  {command.name}" in cli("help").out
    assert cli("help", command.name, "--json").json["help"] == text.rstrip("\n")
    for option in command.params:
        if isinstance(option, click.Option) and not option.hidden:
            assert option.help
            assert all(name in text for name in option.opts)


def test_every_module_that_declares_a_command_has_a_topic():
    sources = Path(registry.__file__).parent.glob("*.py")
    declaring = [path.stem for path in sources if "\n@command(" in path.read_text("utf-8")]
    assert sorted(declaring) == sorted(itertools.chain(*registry.TOPICS.values()))


@pytest.mark.parametrize("words", ["--help", "help", "record -h", "listen -h"])
def test_help_fits_80_columns(cli, words):
    lines = cli(*words.split()).out.splitlines()
    assert lines and [line for line in lines if len(line) > 80] == []


def test_no_two_commands_share_a_name():
    names = [name for command in COMMANDS for name in command.names]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(
    "names",
    ["lt list_tensors", "pt print_tensor", "cfg config", "h help", "ver version", "exit quit"],
)
def test_tfdbg_s_aliases(names):
    short, long = map(command_named, names.split())
    assert short is long


def test_a_wrong_command_gets_the_nearest(cli):
    assert "did you mean list_tensors" in cli("help", "list_tensor").err


def test_version(cli):
    assert cli("--version").out.startswith(f"tfdbg-cli {__version__}\n")
    assert cli("version", "--json").json["version"] == __version__


def test_settings_are_kept_beside_those_of_tfdbg(cli, home):
    (home / ".tfdbg_config").write_text('{"theirs": 1}')
    assert cli("config", "set", "mouse_mode", "off").code == 0
    assert cli("cfg", "show", "--json").json["mouse_mode"] is False
    assert json.loads((home / ".tfdbg_config").read_text()) == {"theirs": 1, "mouse_mode": False}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_settings_as_editors_save_them(cli, home, encoding):
    text = '\r\n{\r\n\r\n  "graph_recursion_depth": "3"\r\n}\r\n\r\n'
    (home / ".tfdbg_config").write_bytes(text.encode(encoding))
    assert cli("config", "--json").json["graph_recursion_depth"] == 3


@pytest.mark.parametrize("text", ["{", "[]", '{"mouse_mode": "sometimes"}'])
def test_wrong_settings_are_named_and_stop_nothing_else(case, cli, home, text):
    (home / ".tfdbg_config").write_text(text)
    shown = cli("config", "show")
    assert (shown.code, ".tfdbg_config" in shown.err) == (2, True)
    assert cli(case("v1_names").dump, "lt").code == 0


@pytest.mark.parametrize("words", ["set mouse on", "set graph_recursion_depth -1", "set", "show x"])
def test_a_wrong_setting_is_not_kept(cli, home, words):
    assert cli("config", *words.split()).code == 2
    assert not (home / ".tfdbg_config").exists()
