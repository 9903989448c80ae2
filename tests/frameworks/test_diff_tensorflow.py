"""`diff` on dumps that TensorFlow writes just now."""

import subprocess
import sys

import pytest

from tests.corpus.archive import PROJECT


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    out = tmp_path_factory.mktemp("variants")
    command = [sys.executable, "-m", "tests.frameworks.diff_programs", out]
    subprocess.run(command, cwd=PROJECT, check=True, timeout=600)
    return out


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("plain", "again"),
        ("plain", "bfloat16"),
        ("plain", "extra"),
        ("left sum", "right sum"),
        ("loop", "prefetching"),
        ("loop", "logging"),
    ],
)
def test_the_same(cli, dumps, a, b):
    assert (cli(dumps / a, "diff", dumps / b).code, cli(dumps / b, "diff", dumps / a).code) == (
        0,
        0,
    )


@pytest.mark.parametrize(
    ("variant", "start", "cause", "words"),
    [
        ("extra and fault", "mul", "argument", "0.25 in A, 0.3 in B"),
        ("epsilon", "norm/add", "argument", "1e-05 in A"),
        ("axis", "norm/moments/mean", "argument", "-1 in A, 0 in B"),
        ("seed", "stateless_random_uniform", "random", "random op"),
        ("batch", "mul", "input", "inputs differ"),
    ],
)
def test_the_first_difference(cli, dumps, variant, start, cause, words):
    first = cli(dumps / "plain", "diff", dumps / variant, "--json").json["first"]
    assert first["name"].startswith(start)
    assert (first["cause"], words in first["reason"]) == (cause, True)
    assert first["source"]["file"].endswith("diff_programs.py")


@pytest.mark.parametrize(
    ("variant", "cause"), [("other data", "input"), ("other slice", "argument")]
)
def test_a_loop_over_a_dataset(cli, dumps, variant, cause):
    first = cli(dumps / "loop", "diff", dumps / variant, "--json").json["first"]
    assert (first["step"], first["cause"]) == (0, cause)


def test_an_extra_op_is_listed(cli, dumps):
    unmatched = cli(dumps / "plain", "diff", dumps / "extra and fault", "--json").json["unmatched"]
    assert ("B", "Mul") in [(row["side"], row["op_type"]) for row in unmatched]
