"""`eval`: its syntax, its values, and all that it must not do."""

import re

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from tfdbg_cli.analysis.expressions import sizes
from tfdbg_cli.analysis.expressions.evaluation import evaluate
from tfdbg_cli.model import progress
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.view import TensorView

X = np.array([[1.0, -2.0, 3.0], [0.25, 0.5, 8.0]])


@pytest.fixture
def ask(cli, tmp_path, monkeypatch):
    """Runs a typed line, or a shell's words, in an empty folder."""
    np.savez(tmp_path / "a.npz", x=X, y=X.T)
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return lambda *words: cli(tmp_path / "a.npz", *words)


@pytest.mark.parametrize(
    "expression",
    [
        "x > 0.5",
        "x>y.T * 2",
        "x >= 1",
        "x > np.pi",
        "-np.max(x) + 1",
        "-abs(x)",
        "x @ y - 1",
        "x[1, ::-1][None]",
        "x[x > 0]",
        "x[[1, 1, 0], -1]",
        "x[np.array([True, False]), [0, 2]]",
        "x.astype(np.int32) >> 1",
        "np.sum(x, axis=0, dtype=np.float32)",
        "np.add(x, 1, dtype=np.float32)",
        "np.linalg.norm(x, axis=1) if x.ndim == 2 else 0",
        "np.einsum('ij,jk', x, y)",
        "np.array([row.max() for row in x if row[0] < 1])",
        "np.diff(x, 2).round(1).repeat(2, axis=1)",
        "np.histogram(x, bins='auto')[0]",
        "np.cov(x) + np.dot(x, y) + np.eye(2) + np.outer(x[:, 0], np.arange(2))",
    ],
)
def test_values_are_numpys_however_they_are_typed(ask, tmp_path, expression):
    expected = eval(expression, {"np": np, "x": X, "y": X.T})
    text = re.sub(r"\b([xy])\b", r"`\1`", expression)
    for words in ([f"eval {text}"], [f'ev "{text}" -a'], ["ev", text], ["ev", "-a", *text.split()]):
        np.testing.assert_array_equal(ask(*words, "--json").json["values"], expected)
    assert not list((tmp_path / "here").iterdir())


@pytest.mark.parametrize(
    "right", ["0.5", "-1e-3", "`y`.T", "np.inf", "nan", "np.mean(`x`)", "`z`", "(1)"]
)
def test_no_comparison_makes_a_file(ask, tmp_path, right):
    for words in ([f'ev "`x`" > {right}'], [f"ev `x` > {right}"], ["ev", "`x`", ">", right]):
        outcome = ask(*words)
        assert "dtype: bool" in outcome.out or "no tensor is named z" in outcome.err
    assert not list((tmp_path / "here").iterdir())


def test_only_a_quoted_expression_is_redirected(ask, tmp_path):
    assert ask("ev `x` > out.txt").code == 2
    assert not (tmp_path / "here/out.txt").exists()
    shown = ask('ev "`x` > 1"').out
    assert ask('ev "`x` > 1" -a > out.txt').out == ask("ev", "`x` > 1", ">>", "out.txt").out == ""
    assert (tmp_path / "here/out.txt").read_text() == shown * 2


def test_the_value_can_be_saved(ask):
    assert ask("ev -`x` * 2 -w out.npy").code == 0
    np.testing.assert_array_equal(np.load("out.npy"), -X * 2)


def test_what_is_no_array_prints_as_it_is(ask):
    assert ask("ev `x`.shape").out.splitlines()[1:] == ["", "(2, 3)"]
    assert ask("ev [1, np.nan, `x`[0]]", "--json").json["values"] == [1, "nan", [1, -2, 3]]


def test_a_chain_compares_element_by_element(ask):
    assert ask("ev 0 < `x`[0] < 2", "--json").json["values"] == [True, False, False]


def test_references_take_tfdbgs_syntax(cli, case):
    dump = case("v1_while").dump
    rows = [cli(dump, "pt", "loop/root:0", "-n", n, "--json").json for n in range(4)]
    meanings = {
        "`loop/root:0`": 0,
        "`loop/root`": 0,
        "`loop/root:0[2]`": 2,
        "`loop/root:0:DebugIdentity[-1]`": 3,
        "`/job:localhost/replica:0/task:0/cpu:0:loop/root:0:DebugIdentity[1]`": 1,
        "`/job:localhost/replica:0/task:0/device:CPU:0:loop/root:0`": 0,
        "`loop/root:0` --iteration 2": 2,
        "-n -1 `loop/root:0`": 3,
        f"`@{rows[1]['id']}` -i 3": 1,
    }
    for text, number in meanings.items():
        assert cli(dump, f"eval {text}", "--json").json["values"] == rows[number]["values"], text
    assert "dump #0 of 4" in cli(dump, "eval `loop/root:0`").out
    assert "is not on" in cli(dump, "eval `/job:worker/replica:0/task:0/gpu:0:loop/root:0`").err


@pytest.mark.parametrize("name", ["v1_names", "v1_two_devices", "v2_eager_full_tensor"])
def test_every_printed_name_can_be_pasted(cli, case, name):
    dump = case(name).dump
    for row in cli(dump, "lt", "--json").json["tensors"]:
        printed = cli(dump, "pt", row["name"], "-n", 0, "--json").json
        outcome = cli(dump, "eval", f"`{row['name']}`", "--json")
        if printed["values"] is None:
            assert "no stored value" in outcome.err
        else:
            assert outcome.json["values"] == printed["values"]


def test_strings_compare(cli, case):
    outcome = cli(case("v1_dtypes").dump, 'eval `string:0` == b""', "--json")
    assert outcome.json["values"] == [True, False, False]


def test_bfloat16_is_not_summed_in_its_own_digits(cli, tmp_path):
    save_file({"x": np.ones(10_000, ml_dtypes.bfloat16)}, tmp_path / "a.safetensors")
    assert cli(tmp_path / "a.safetensors", "ev `x`.sum()", "--json").json["values"] == 10_000


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "np.save('f', 1)",
            "np.load('f')",
            "np.fromfile('f')",
            "np.memmap('f')",
            "open('f', 'w')",
        ),
        *("`x`.tofile('f')", "`x`.dump('f')", "`x`[0, 0].tofile('f')", "`x`.ctypes", "np.lib"),
        *(
            "__import__('math')",
            "`x`.__class__",
            "np.sum.__globals__",
            "'{0}'.format(1)",
            "print(1)",
        ),
        *(
            "`x`.fill(7)",
            "`x`.sort()",
            "`x`.setflags(write=True)",
            "np.add.at(`x`, 0, 1)",
            "`x`.base",
        ),
        *("np.add(`x`, 1, out=`x`)", "np.negative(`x`, `x`)", "[0 for `x`[0] in [1]]", "(a := 1)"),
        *(
            "lambda: 1",
            "import math",
            "1; 2",
            "np",
            "np.sum",
            "`x`(1)",
            "`x`[5]",
            "1 / 0",
            "`x` + `y`",
        ),
        *("np.zeros()", "max([1], key=abs)", "np.sum(**{})", "x", "", "`x", "1 +", "1\0"),
    ],
)
def test_refusals_are_one_line_and_change_nothing(ask, tmp_path, expression):
    outcome = ask("ev", expression)
    assert (outcome.code, outcome.out, len(outcome.err.splitlines())) == (2, "", 1)
    assert not list((tmp_path / "here").iterdir())


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "9 ** 9 ** 9",
            "1 << 10 ** 12",
            "[0] * 10 ** 10",
            "'a' * 10 ** 10",
            "sum(range(10 ** 12))",
        ),
        *(
            "np.ones((10 ** 6, 10 ** 6))",
            "np.arange(1e12)",
            "np.eye(10 ** 6)",
            "np.bincount([10 ** 11])",
        ),
        *(
            "np.ones(10 ** 6)[:, None] > np.ones(10 ** 6)",
            "np.tile(`x`, 10 ** 11)",
            "`x`.repeat(10 ** 11)",
        ),
        *("np.ones((10 ** 6, 1)) @ np.ones((1, 10 ** 6))", "np.cov(np.ones((10 ** 6, 2)))"),
        *(
            "np.ones((1, 10 ** 6))[np.zeros(10 ** 6, int)]",
            "np.array([np.ones(10 ** 6)] * 10 ** 6)",
        ),
        *("np.einsum('i,j', np.ones(10 ** 6), np.ones(10 ** 6))", "`x`.astype('U500000000')"),
        *("round(1, -10 ** 10)", "np.diff(`x`, n=10 ** 12)"),
    ],
)
def test_absurd_sizes_are_refused_before_they_are_made(ask, expression):
    assert "the limit is" in ask("ev", expression).err


def test_nesting_length_and_objects_have_limits(ask):
    assert "nest" in ask("ev", "-" * 500 + "1").err
    assert "characters" in ask("ev", "1" + "+1" * 6000).err
    assert "64 bits" in ask("ev", "np.power(10 ** 30, 10 ** 9)").err


def test_a_comprehension_cannot_hoard(monkeypatch):
    monkeypatch.setattr(sizes.check, "__defaults__", (1000, "elements"))
    assert len(evaluate("[np.ones(100) for _ in range(10)]", None)) == 10
    with pytest.raises(UserError, match="limit"):
        evaluate("[np.ones(100) for _ in range(11)]", None)


def test_a_slice_reads_only_itself():
    counts = []

    def read(start, count):
        counts.append(count)
        return np.arange(start, start + count)

    view = TensorView.row_major(read, np.dtype(int), (10**6, 10**6))
    assert evaluate("`x`[2][:3].sum() + `x`.ndim", lambda _: view) == 6_000_005
    assert counts == [3]
    with pytest.raises(UserError, match="limit"):
        evaluate("`x` + 1", lambda _: view)


def test_a_long_expression_can_be_cancelled():
    class Impatient(progress.Watcher):
        def checkpoint(self):
            raise progress.Cancelled

    with progress.watched_by(Impatient()), pytest.raises(progress.Cancelled):
        evaluate("[i for i in range(100)]", None)


@given(
    st.lists(
        st.sampled_from(
            [
                *"()[],:+-*@<>=.",
                *[
                    "",
                    "`x`",
                    "np",
                    "sum",
                    "T",
                    "1",
                    "-1",
                    "None",
                    "for",
                    "in",
                    "if",
                    "i",
                    "'a'",
                    "",
                ],
            ]
        )
    )
)
def test_any_text_gives_a_value_or_one_line(tokens):
    try:
        evaluate(" ".join(tokens), lambda _: TensorView.of(X))
    except UserError as error:
        assert len(str(error).splitlines()) == 1


def test_a_missing_value_says_which_dump_was_taken(case, cli):
    shown = cli(case("v2_function_full_health").dump, "eval", "`log:0`")
    assert "log:0, dump #0 of 2, step 0, has no stored value" in shown.err
