import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tests.frameworks.samples import FIRST_NAN
from tests.readers.helpers import spelled
from tfdbg_cli import open_dump
from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.interpreter import run_line
from tfdbg_cli.commands.session import Session

ODD_NAMES = [
    *("two words", " padded ", 'say "hi"', "it's", "a > b", ">", "x[0]", "x", "open[", "#1", "`q`"),
    *("\x1b[31mred\x1b]0;title\a", "line\nbreak", "\u202eevil", "重み", "-h", "--json", "@0"),
    *("a:0", "a", "scope::b", "b", "back\\slash", "$(true)"),
]


def typed(index):
    if isinstance(index, slice):
        return f"{index.start}:{index.stop}:{index.step}".replace("None", "")
    return "..." if index is ... else str(index)


@given(hnp.array_shapes(min_dims=0, min_side=0), st.data())
def test_any_basic_slice_is_numpy_s(shape, data):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    key = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    text = ", ".join(map(typed, key if isinstance(key, tuple) else [key])) or "()"
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "a"), array)
        value = run_line(Session(folder, cache=False), f"pt a[{text}]").result
        np.testing.assert_array_equal(value.view.read(), array[key], strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("log[2]", "outside axis 0"),
        ("log[0,0,0]", "3 indices"),
        ("log[::0]", "cannot be zero"),
        ("log[1.5]", "not an integer"),
        ("log[[0,1]]", "not an integer"),
        ("log[0", "leaves a [ open"),
        ("log -n 1", "no dump #1"),
        ("log -r oops", "oops"),
        ("", "Missing argument"),
    ],
)
def test_wrong_arguments_get_one_line(case, cli, arguments, message):
    shown = cli(case("v1_nan_identity").dump, f"pt {arguments}")
    assert (shown.code, shown.out, shown.err.count("\n")) == (2, "", 1)
    assert message in shown.err


@pytest.mark.parametrize("words", [["-n", "2"], ["--number=-2"], ["-i", "2", "--step", "0"]])
def test_picking_one_of_several_dumps(case, cli, words):
    shown = cli(case("v1_while").dump, "pt", "loop/root:0", *words, "--json").json
    assert (shown["iteration"], shown["values"][0]) == (2, "nan")


def test_the_health_and_summary_of_a_slice_are_its_own(case, cli):
    shown = cli(case("v1_nan_identity").dump, "pt", "log[:, 0]", "-r", "[-9,9]", "--json").json
    assert (shown["shape"], shown["health"], shown["highlighted"]) == ([2], "ok", 2)
    assert shown["summary"]["mean"] == pytest.approx(np.mean(shown["values"]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flag", ["--json", "--color=always"])
def test_a_signalling_nan_is_a_nan_like_any_other(tmp_path, cli, flag):
    np.save(tmp_path / "a.npy", np.array([0x7F800001, 0], np.uint32).view(np.float32))
    shown = cli(tmp_path, "pt", "a", "-s", "-r", "[0,1]", flag)
    assert "1 nan" in shown.out or shown.json["values"] == ["nan", 0]


def test_a_summary_is_never_shown_as_that_of_a_slice(case, cli):
    shown = cli(case("v1_numeric_summary").dump, "pt", "log:0[0]")
    assert shown.out.startswith('Tensor "log:0:DebugNumericSummary":\n')


def test_every_dtype_prints_in_every_way(case, cli):
    dump = case("v1_dtypes").dump
    commands = "".join(f"pt @{row.id} -s -a -r [0,1]\n" for row in open_dump(dump))
    for flag in ("--json", "--color=always"):
        shown = cli(dump, flag, "--batch", "-", stdin=commands)
        assert (shown.code, shown.err) == (0, "")
        assert shown.out.count("\n" if flag == "--json" else "Tensor ") == 38


def test_one_nan_among_millions_is_counted_and_placed(tmp_path, cli):
    array = np.zeros((8, 149, 149, 32), np.float32)
    array[FIRST_NAN] = np.nan
    np.save(tmp_path / "a.npy", array)
    assert "  health: 1 nan at [3, 70, 70, 5]\n" in cli(tmp_path, "pt", "a").out


def test_nan_and_inf_are_highlighted(case, cli):
    shown = cli(case("v1_nan_identity").dump, "pt", "log", "--color=always")
    assert shown.out.partition("array(")[2].count("\x1b[1;31m-inf\x1b[0m") == 2


def test_all_of_a_long_tensor_reaches_a_file(tmp_path, cli):
    np.save(tmp_path / "a.npy", np.arange(32561).reshape(-1, 1))
    assert "..." in cli(tmp_path, "pt", "a").out
    cli(tmp_path, f"pt a -a > {tmp_path}/out")
    body = (tmp_path / "out").read_text().partition("array(")[2]
    assert list(map(int, re.findall(r"\d+", body))) == list(range(32561))


def test_json_holds_every_element_of_a_tensor_written_in_pieces(tmp_path, cli):
    array = np.arange(2 * 70_000).reshape(2, -1)
    np.save(tmp_path / "a.npy", array)
    assert cli(tmp_path, "pt", "a", "--json").json["values"] == array.tolist()


@pytest.mark.parametrize(
    "name", ["float32", "bfloat16", "float8_e5m2", "int4", "complex64", "bool"]
)
def test_a_saved_value_loads_without_pickle(case, cli, tmp_path, name):
    shown = cli(case("v1_dtypes").dump, "pt", f"{name}[::-1]", "-w", tmp_path / "v.npy")
    assert f"Saved value to: {tmp_path}/v.npy (" in shown.out
    expected = case("v1_dtypes").expected["computed"][name]["values"][::-1]
    assert spelled(np.load(tmp_path / "v.npy")) == expected


@pytest.mark.parametrize("name", ["logits:0", "GradientDescent/learning_rate:0"])
def test_statistics_have_no_more_digits_than_their_tensor(case, cli, name):
    shown = cli(case("v1_numeric_summary").dump, "pt", name).out
    assert "float32" in shown and not re.search(r"\d{11}", shown)


def test_a_list_of_dumps_leaves_out_times_that_the_format_lacks(case, cli):
    assert "\n#0 log:0  step 0  ok\n" in cli(case("tt_norm").dump, "pt", "log").out


def test_every_printed_name_can_be_pasted_back(tmp_path, cli):
    path = tmp_path / "odd.npz"
    np.savez(path, **{name: [number] for number, name in enumerate(ODD_NAMES)})
    listing = cli(path, "lt", "--color=always").out
    assert re.sub(r"\x1b\[[\d;]+m|\n", "", listing).isprintable()
    names = [row["name"] for row in cli(path, "lt", "--json").json["tensors"]]
    for number, name in zip(range(len(ODD_NAMES)), names, strict=True):
        assert name in listing
        assert cli(path, "--json", "pt", name).json["values"] == [number], name
        assert cli(path, "--json", lexer.join("pt", f"{name}[-1]")).json["values"] == number, name
    assert list(tmp_path.iterdir()) == [path]


def test_escape_codes_in_values_and_errors_stay_text(tmp_path, cli):
    np.save(tmp_path / "a.npy", ["\x1b[2J"])
    (tmp_path / "\x1b[2J.npy").write_bytes(b"")
    shown = cli(tmp_path, "--batch", "-", stdin="pt a\ninfo\npt \x1b[2K")
    assert "\x1b" not in shown.out + shown.err
    assert (shown.out + shown.err).count("\\x1b[2") >= 3
