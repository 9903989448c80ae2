"""`hist` and `heatmap` as a user sees them, without colour."""

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from tfdbg_cli.commands.interpreter import output, run_line
from tfdbg_cli.commands.result import Display
from tfdbg_cli.commands.session import Session


@pytest.fixture(scope="module")
def needle(tmp_path_factory):
    array = np.random.default_rng(0).normal(size=(8, 149, 149, 32)).astype(np.float32)
    array[3, 70, 70, 5] = np.nan
    path = tmp_path_factory.mktemp("needle") / "a.npz"
    np.savez(path, x=array)
    return path


def test_one_nan_among_millions_shows_in_the_histogram(cli, needle):
    (line,) = (line for line in cli(needle, "hist", "x").out.splitlines() if "nan" in line)
    assert line.split() == ["nan", "1", "<0.1%", "│!"]


def test_one_nan_among_millions_shows_in_the_heatmap(cli, needle):
    lines = cli(needle, "heatmap", "x", "--rows", 8).out.splitlines()
    (hit,) = (line for line in lines if "│" in line and "N" in line)
    (arrows,) = (line for line in lines if "^" in line)
    assert hit.startswith("3,0,0 ") and arrows.index("^") == hit.index("N")
    assert "[3, 70, 70, 5]" in lines[-1]
    cells = cli(needle, "heatmap", "x", "--rows", 8, "--json").json["bad_cells"]
    assert cells == [{"row": 3, "column": 5, "nan": 1, "neg_inf": 0, "pos_inf": 0}]


@pytest.mark.parametrize("width", [30, 48, 80, 200])
@pytest.mark.parametrize("line", ["hist x[3]", "heatmap x[3]", "heatmap x[3, 0, :, 0]"])
def test_pictures_fit_the_display(needle, line, width):
    result = run_line(Session(str(needle)), line).result
    text = "".join(output(result, as_json=False, display=Display(width, is_styled=False)))
    assert "│" in text
    assert max(map(len, text.splitlines())) <= width


def test_each_kind_of_bad_element_has_its_mark(cli, tmp_path):
    np.savez(
        tmp_path / "a.npz", x=[[np.nan, 0, -np.inf, 0], [np.inf, 0, np.nan, np.inf], [1, 1, 5, 5]]
    )
    out = cli(tmp_path / "a.npz", "heatmap", "x", "--columns", 2).out
    assert [line.split("│")[1] for line in out.splitlines() if "│" in line] == [
        "NNNN----",
        "++++!!!!",
        "░░░░████",
    ]
    labels = [line.split()[0] for line in cli(tmp_path / "a.npz", "hist", "x").out.splitlines()]
    assert (labels[1], labels[-3:-1]) == ("-inf", ["+inf", "nan"])


def test_bins_are_numpys(cli, case):
    nan_step = case("v1_nan_identity")
    values = np.array(nan_step.expected["computed"]["log"]["values"], float)
    shown = cli(nan_step.dump, "hist", "log:0", "-b", 4, "--json").json
    counts, edges = np.histogram(values[np.isfinite(values)], 4)
    assert [one["count"] for one in shown["bins"]] == counts.tolist()
    assert [one["low"] for one in shown["bins"]] == pytest.approx(edges[:-1])
    assert (shown["neg_inf"], shown["health"]) == (2, "bad")


@pytest.mark.parametrize("command", ["hist", "hist -l", "heatmap"])
def test_every_dtype_is_drawn_or_refused(cli, case, command):
    dump = case("v1_dtypes").dump
    for row in cli(dump, "lt", "--json").json["tensors"]:
        text, data = (cli(dump, f"{command} @{row['id']}", *flag) for flag in ([], ["--json"]))
        if row["dtype"] in ("string", "resource") or row["name"] == "uninitialized:0":
            assert (text.code, len(text.err.splitlines())) == (2, 1)
        else:
            assert (text.code, data.json["nan"]) == (0, row["nan"]), text.err


def test_bfloat16_is_not_summed_in_its_own_digits(cli, tmp_path):
    save_file({"x": np.ones(10_000, ml_dtypes.bfloat16)}, tmp_path / "a.safetensors")
    shown = cli(tmp_path / "a.safetensors", "heatmap x --rows 1 --columns 1", "--json").json
    assert shown["cells"] == [[1]]


def test_counts_are_drawn_where_there_is_no_value(cli, case):
    dump = case("v2_function_full_health").dump
    bars = [
        line.split()[:2] for line in cli(dump, "hist log:0 -n 1").out.splitlines() if "│" in line
    ]
    assert bars == [["-inf", "2"], ["negative", "1"], ["zero", "0"], ["positive", "3"]]
    assert "FULL_TENSOR" in cli(dump, "heatmap log:0 -n 1").err


def test_several_dumps_need_a_choice(cli, case):
    dump = case("v1_while").dump
    assert "4 dumps" in cli(dump, "hist", "loop/root:0").err
    assert cli(dump, "hist", "loop/root:0", "-i", 2, "--json").json["nan"] == 1
