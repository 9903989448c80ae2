"""The command line: its options, its streams and its exit codes."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.corpus.archive import PROJECT
from tests.frontends.screens import NAN_LOSS, Terminal

PROGRAM = [sys.executable, "-m", "tfdbg_cli"]


@pytest.fixture
def dump(case):
    return case("v1_nan_identity").dump


def in_shell(script, *arguments):
    """`"$@"` in the script stands for the program with these arguments."""
    command = ["bash", "-o", "pipefail", "-c", script, "bash", *PROGRAM, *map(str, arguments)]
    return subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    "line",
    [
        "--json DUMP lt",
        "DUMP --jobs 2 --json lt",
        "DUMP lt --json --no-cache --color=always",
        "--dump_dir DUMP --json lt",
        "--dump_dir=DUMP --ui_type=curses --validate_graph=false --log_usage=False --json lt",
        "--validate_graph false --ui_type readline DUMP list_tensors --json",
        "--validate_graph DUMP lt --json",
        "--json -- DUMP lt",
    ],
)
def test_options_stand_anywhere_and_tfdbg_s_are_accepted(cli, dump, line):
    shown = cli(*[word.replace("DUMP", str(dump)) for word in line.split()])
    assert (shown.code, shown.json["total"], shown.err) == (0, 29, "")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--nonsense DUMP", "no such option"),
        ("DUMP --jsno lt", "no such option: --jsno; did you mean --json"),
        ("recrod -o DUMP -- python", "no command is named recrod; did you mean record?"),
        ("diff DUMP DUMP", "the dump goes first"),
        ("DUMP nonsense", "no command is named"),
        ("DUMP lt --nonsense", "No such option"),
        ("DUMP lt -n (", "not a regular expression"),
        ("DUMP lt -fenn x", "only together with -f"),
        ("DUMP --jobs 0", "--jobs"),
        ("DUMP --color", "--color"),
        ("DUMP lt --batch -", "not both"),
        ("--dump_dir=", "empty"),
        ("lt", "needs a dump"),
        ("lt DUMP", "the dump goes first"),
        ("--timeout 5 record -o DUMP -- python", "--timeout does not work with record"),
    ],
)
def test_wrong_usage_is_one_line_and_exit_2(cli, dump, line, message):
    shown = cli(*[word.replace("DUMP", str(dump)) for word in line.split()])
    assert (shown.code, shown.out, shown.err.count("\n")) == (2, "", 1)
    assert message in shown.err


def test_usage_is_an_answer_only_when_asked_for(cli):
    asked, unasked = cli("--help"), cli()
    assert (asked.code, unasked.code, unasked.out) == (0, 2, "")
    assert asked.out == unasked.err
    assert asked.out.startswith("Usage: tfdbg-cli")


@pytest.mark.parametrize("maker", ["record", "listen"])
def test_help_also_explains_what_makes_a_dump(cli, maker):
    assert cli("help", maker).out.startswith(f"Usage: tfdbg-cli {maker}")


def test_a_pipe_gets_info_without_colour_and_stdin_is_not_read(cli, dump):
    assert cli(dump, stdin="version\n") == cli(dump, "info", "--color=never")
    assert "\x1b[" in cli(dump, "--color=always").out


@pytest.mark.parametrize(
    ("width", "options", "titles"),
    [
        (130, [], "id step t (ms) Size (B) Op type Tensor name dtype shape health"),
        (80, [], "id step Op type Tensor name shape health"),
        (80, ["-s", "dump_size"], "id step Size (B) Tensor name shape health"),
    ],
)
def test_a_terminal_gets_the_columns_that_fit(width, options, titles):
    terminal = Terminal(NAN_LOSS, "lt", "-n", "loss|att", "--step", 5, *options, size=(width, 40))
    assert terminal.exit_code() == 0
    _, _, heading, *rows = terminal.text.rstrip().splitlines()
    assert heading.split() == titles.split()
    assert all(row.lstrip().startswith("@") for row in rows)


def test_json_has_the_promised_keys(cli, dump):
    row = {"id", "name", "op_type", "dtype", "shape", "run", "rank", "device", "step", "iteration"}
    row |= {"health", "nan", "neg_inf", "pos_inf"}
    summary = {"nan", "neg_inf", "negative", "zero", "positive", "pos_inf", "min", "max", "mean"}
    value = cli(dump, "pt", "weighted", "--json").json
    assert value.keys() >= row and value["summary"].keys() >= summary | {"std"}
    assert value["values"][0][1] == "nan"
    assert cli(dump, "lt", "--json").json["tensors"][0].keys() >= row
    assert cli(dump, "--json").json.keys() >= {"format", "tensors", "steps", "problems"}


def test_ctrl_c_is_quiet(cli, dump, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("tfdbg_cli.commands.session.open_dump", interrupt)
    shown = cli(dump, "lt")
    assert (shown.code, shown.err) == (130, "")


def test_ctrl_c_during_an_import_is_quiet(tmp_path):
    (tmp_path / "numpy.py").write_text(
        "import signal\n"
        "try: signal.raise_signal(signal.SIGINT)\n"
        "except KeyboardInterrupt: raise ImportError('as a C extension would')\n"
    )
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from tfdbg_cli.__main__ import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")


@pytest.mark.parametrize("script", ['"$@" pt a -a', 'echo pt a -a | "$@" --batch -'])
def test_head_ends_quietly(tmp_path, script):
    np.save(tmp_path / "a.npy", np.arange(200_000))
    done = in_shell(f"{script} | head -1", tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, 'Tensor "a":\n', "")


def test_a_verdict_outlives_a_closed_pipe(case):
    script = 'printf "check\\nlt\\nlt\\nlt\\nlt" | "$@" --batch - --json | head -1'
    done = in_shell(script, case("v1_while_v2").dump)
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("word", ["lt", "--help"])
def test_a_full_disk_is_an_error(dump, word):
    done = in_shell('"$@" > /dev/full', dump, word)
    assert done.stderr == "ERROR: cannot write the output: No space left on device\n"
    assert done.returncode == 2


def test_closed_streams_and_a_narrow_encoding(tmp_path):
    np.save(tmp_path / "café.npy", 0)
    done = in_shell('PYTHONIOENCODING=ascii "$@" <&- 2>&-', tmp_path, "lt")
    assert (done.returncode, "caf\\xe9" in done.stdout) == (0, True)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_pictures_keep_their_shape_in_a_narrow_encoding(tmp_path, encoding):
    np.save(tmp_path / "a.npy", np.arange(64.0).reshape(8, 8) ** 2)
    script = r"printf 'hist a\nheatmap a\nhistory a' | PYTHONIOENCODING=%s " + '"$@" --batch -'
    narrow, full = (in_shell(script % one, tmp_path).stdout for one in (encoding, "utf-8"))
    assert narrow.isascii() and not full.isascii()
    assert list(map(len, narrow.splitlines())) == list(map(len, full.splitlines()))


@pytest.mark.parametrize("name", ["v1_nan_identity", "v2_two_runs"])
def test_a_cached_listing_imports_nothing_heavy(case, name):
    done = in_shell('"$@" && PYTHONPROFILEIMPORTTIME=1 "$@"', case(name).dump, "lt")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "numpy" in imported) == (0, True)
    heavy = {"google.protobuf", "urwid", "ml_dtypes", "prompt_toolkit", "tqdm", "pygments"}
    assert imported & (heavy | {"tensorflow", "torch", "asteval"}) == set()
