"""`diff` on array files, checkpoints and TensorFlow's dumps. Live programs are in frameworks/."""

import shutil

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.corpus.archive import PROJECT, case_names
from tests.readers.helpers import only
from tfdbg_cli.analysis.diff import elements

CHECKPOINTS = PROJECT / "tests" / "readers" / "torch_files"
X = np.random.default_rng(0).standard_normal((40, 50)).astype(np.float32)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.fixture
def diff(cli, tmp_path):
    """`diff(a, b, *options)` compares two folders of .npy files, or else two .safetensors files."""

    def saved(name, arrays):
        if any(np.asarray(array).dtype == ml_dtypes.bfloat16 for array in arrays.values()):
            save_file(arrays, tmp_path / f"{name}.safetensors")
            return tmp_path / f"{name}.safetensors"
        shutil.rmtree(tmp_path / name, ignore_errors=True)
        (tmp_path / name).mkdir()
        for key, array in arrays.items():
            np.save(tmp_path / name / key, array)
        return tmp_path / name

    return lambda a, b, *options: cli(saved("a", a), "diff", saved("b", b), *options)


def test_equal_runs_with_a_mask_and_a_nan_are_the_same(diff):
    run = {"scores": changed(X, (0, slice(2)), [-np.inf, np.nan]), "ids": np.arange(4)}
    answer = diff(run, run, "--json")
    assert answer.code == 0
    wanted = {"verdict": "same", "first": None, "compared": 2, "not_compared": 0}
    assert answer.json.items() >= wanted.items()


@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16])
def test_rounding_to_another_dtype_is_no_difference(diff, dtype):
    assert diff({"x": X}, {"x": X.astype(dtype)}).code == 0
    assert diff({"x": X}, {"x": (X * 1.03).astype(dtype)}).code == 1


def test_sums_in_another_order_are_the_same_in_bfloat16(diff):
    one, e = np.array([[1], [2**-8]], ml_dtypes.bfloat16)
    runs = {"sum": (one + e) + e}, {"sum": one + (e + e)}
    assert (diff(*runs).code, diff(*runs, "--exact").code) == (0, 1)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (changed(X, (3, 4), X[3, 4] + 3e-4), "values"),
        (X[::-1], "values"),
        (X.T, "shape"),
        (X[:-1], "shape"),
        (changed(X, (3, 4), np.nan), "not_finite"),
    ],
)
def test_the_first_difference_is_named(diff, other, cause):
    answer = diff({"h1": X, "h2": X, "h10": X}, {"h1": X, "h2": other, "h10": X + 1}, "--json")
    first = answer.json["first"]
    assert (answer.code, first["name"], first["cause"]) == (1, "h2", cause)


@pytest.mark.parametrize(("scale", "cause"), [(1e5, "overflow"), (1e-8, "underflow")])
def test_leaving_the_range_of_float16(diff, scale, cause):
    with np.errstate(over="ignore"):
        first = diff({"h": X * scale}, {"h": (X * scale).astype("f2")}, "--json").json["first"]
    assert (first["cause"], first["side"], first["dtype"]) == (cause, "B", "float16")


def test_error_may_build_up_from_layer_to_layer_but_not_leap(diff):
    def run(*errors):
        return {f"h{n}": X * np.float32(1 + error) for n, error in enumerate(errors)}

    assert diff(run(0, 0, 0), run(8e-6, 3e-5, 9e-5)).code == 0
    assert diff(run(0, 0, 0), run(0, 0, 9e-5)).code == 1


def test_rounding_never_excuses_an_integer(diff):
    ids = np.arange(100_000)
    runs = {"h": X, "ids": ids}, {"h": X.astype("f2"), "ids": changed(ids, 7, 8)}
    assert diff(*runs, "--json").json["first"]["name"] == "ids"


@pytest.mark.parametrize(
    ("options", "code"),
    [((), 1), (("--rtol", 0.02), 0), (("--rtol", 0.005), 1), (("--atol", 0.1), 0)],
)
def test_a_given_tolerance_replaces_the_default(diff, options, code):
    assert diff({"x": X}, {"x": X * 1.01}, *options).code == code


def test_nothing_paired_is_unknown(diff):
    answer = diff({"x": X}, {"y": X}, "--json")
    assert (answer.code, answer.json["verdict"], answer.json["not_compared"]) == (3, "unknown", 2)


def test_a_small_overlap_is_unknown_unless_it_is_what_was_asked_for(diff):
    runs = dict.fromkeys("xab", X), dict.fromkeys("xcd", X)
    assert (diff(*runs).code, diff(*runs, "-n", "x").code) == (3, 0)


def test_one_missing_key_is_enough_to_be_unknown(diff):
    answer = diff(dict.fromkeys("apqrs", X), dict.fromkeys("pqrs", X))
    assert (answer.code, "a is only in A" in answer.out) == (3, True)


@pytest.mark.parametrize("dtype", ["f4", ">f8", "c8", "i2", "?", "U3"])
def test_small_values_that_are_read_together_are_judged_apart(cli, tmp_path, monkeypatch, dtype):
    own = {f"h{n}": (X[n] * 9).round().astype(dtype) for n in range(40)}
    np.savez(tmp_path / "a", **own)
    np.savez(tmp_path / "b", **own | {"h17": own["h17"][::-1], "h30": own["h3"]})
    if dtype != "U3":
        monkeypatch.delattr(elements, "measure")
    pairs = cli(tmp_path / "a.npz", "diff", tmp_path / "b.npz", "-a", "--json").json["pairs"]
    assert [pair["name"] for pair in pairs if pair["standing"] != "equal"] == ["h17", "h30"]


def test_unmatched_tensors_are_counted_and_listed(diff):
    runs = dict.fromkeys(["p", "q", "old"], X), dict.fromkeys(["p", "q", "new"], X)
    assert "1 only in B: new" in diff(*runs).out
    listed = diff(*runs, "--unmatched", "--json").json["unmatched"]
    assert [(row["side"], row["name"]) for row in listed] == [("A", "old"), ("B", "new")]
    assert "old " in diff(*runs, "--unmatched").out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_map_renames_for_a_port(diff, tmp_path, encoding):
    runs = {"enc_0": X, "enc_1": X, "head": X}, {"layers.0": X, "layers.1": X + 1, "out": X}
    rules = tmp_path / "rules"
    rules.write_text("# A port.\nenc_(\\d)=layers.\\1\n\nhead=out\n", encoding, newline="\r\n")
    for options in (("--map", r"enc_(\d)=layers.\1", "--map", "head=out"), ("--map", rules)):
        answer = diff(*runs, *options, "--json").json
        assert (answer["compared"], answer["first"]["other"]["name"]) == (3, "layers.1")


def test_two_single_files_need_no_common_name(cli, tmp_path):
    np.save(tmp_path / "before", X)
    np.save(tmp_path / "after", X)
    assert cli(tmp_path / "before.npy", "diff", tmp_path / "after.npy").code == 0


def test_equal_keys_go_by_their_files(cli, tmp_path):
    for folder, steps in (("a", (0, 1, 2)), ("b", (1, 2, 3))):
        (tmp_path / folder).mkdir()
        for step in steps:
            np.savez(tmp_path / folder / f"step{step}", h=X + step)
    answer = cli(tmp_path / "a", "diff", tmp_path / "b", "--json").json
    assert (answer["verdict"], answer["compared"], answer["not_compared"]) == ("unknown", 2, 2)


def test_damage_in_the_other_dump_is_reported_and_is_never_the_same(diff, cli, tmp_path):
    run = dict.fromkeys("pqrs", X)
    assert diff(run, run).code == 0
    (tmp_path / "b" / "s.npy").write_bytes((tmp_path / "b" / "s.npy").read_bytes()[:500])
    answer = cli(tmp_path / "a", "diff", tmp_path / "b")
    assert answer.code == 3
    assert "s.npy at byte 0: cut short" in answer.err


def test_output_is_never_written_over_the_other_dump(diff, tmp_path):
    answer = diff({"x": X}, {"x": X}, ">", tmp_path / "b" / "x.npy")
    assert (answer.code, np.load(tmp_path / "b" / "x.npy").shape) == (2, X.shape)


def test_one_pair_locates_and_highlights_what_differs(diff):
    runs = {"x": X, "y": X}, {"x": changed(changed(X, (0, 1), 5), (39, 48), 70), "y": X}
    answer = diff(*runs, "x", "--json").json
    assert [element["index"] for element in answer["elements"]] == [[0, 1], [39, 48]]
    assert (answer["differing"], answer["worst"]["b"]) == (2, 70)
    assert diff(*runs, "x[1:]", "--json").json["differing"] == 1
    values = diff(*runs, "x", "--color", "always").out.partition("In A:")[2]
    assert values.count("\x1b[0m") - values.count("\x1b[1mIn B:") - 1 == 4
    assert (diff(*runs, "x").code, diff(*runs, "y").code) == (1, 0)


def test_one_pair_of_arrays_reads_no_others(diff, monkeypatch):
    sizes, measure = [], elements.measure
    monkeypatch.setattr(
        elements, "measure", lambda a, *rest: sizes.append(a.size) or measure(a, *rest)
    )
    assert diff({"big": X, "x": X[0]}, {"big": X, "x": X[1]}, "x").code == 1
    assert sizes == [50]


def test_the_report(diff):
    assert diff(dict.fromkeys("pqr", X), {"p": X, "q": X * 2, "r": -X}).out == (
        "DIFFERENT  q: the values differ\n\n"
        "First      q\n"
        "  in A     q  float32 (40, 50)\n"
        "  in B     q  float32 (40, 50)\n"
        "  error    0.5 relative, where rounding explains up to 1e-05\n\n"
        "Error      ▁▃█\n"
        "            ^\n"
        "           relative, along the run: at most 2\n\n"
        "Tensor   max abs  relative    cosine\n"
        "r            7.8         2  -1.00000  different\n"
        "q            3.9       0.5   1.00000  different\n\n"
        "Compared   3 by value; 2 different\n"
    )


@pytest.mark.parametrize(
    "options",
    [
        ("--exact", "--rtol", 1),
        ("--rtol", "nan"),
        ("--atol", -1),
        ("--map", "(=x"),
        ("--map", r"x=\3"),
        ("--map", "no-such-file"),
        ("--step", 4),
        ("--rank", 1),
        ("--other-run", "nope"),
        ("nope",),
        ("only",),
        ("x[99]",),
    ],
)
def test_wrong_usage_is_one_line(diff, options):
    answer = diff({"x": X, "only": X}, {"x": X}, *options)
    assert (answer.code, answer.out, answer.err.count("\n")) == (2, "", 1)


def test_checkpoints(cli):
    assert cli(CHECKPOINTS / "layouts.pth", "diff", CHECKPOINTS / "legacy.bin", "--exact").code == 0
    objects = cli(CHECKPOINTS / "objects.pt", "diff", CHECKPOINTS / "objects.pt", "--json").json
    assert (objects["compared"], objects["not_compared"]) == (7, 6)
    assert cli(CHECKPOINTS / "checkpoint.pt", "check").code == 0
    assert "nested.0.1.7" in cli(CHECKPOINTS / "layouts.pth", "check").out


@pytest.fixture
def diff_cases(cli, case):
    return lambda a, b, *options: cli(case(a).folder, "diff", case(b).folder, *options)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("v2_function_full_tensor", "v2_eager_full_tensor"),
        ("v1_nan_identity", "v1_optimized"),
        ("v1_while", "v1_while_v2"),
    ],
)
def test_one_program_run_in_two_ways_is_the_same(diff_cases, a, b):
    assert (diff_cases(a, b).code, diff_cases(b, a).code) == (0, 0)


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("v2_function_full_tensor", "dump"),
        ("why_loop_past_zero", "function_health"),
        ("why_constant_mask", "function_values"),
    ],
)
def test_a_function_whose_traces_are_gone_is_not_the_same(cli, case, case_copy, name, folder):
    sound, harmed = case(name).folder / folder, case_copy(name).folder / folder
    only("*.graph_execution_traces", harmed).write_bytes(b"")
    assert (cli(harmed, "diff", sound).code, cli(sound, "diff", harmed).code) == (3, 3)


def test_an_input_whose_file_is_gone_is_not_the_same(cli, case, case_copy):
    sound, harmed = case("v1_two_devices").dump, case_copy("v1_two_devices").dump
    only("*CPU_0/x_0_*", harmed).unlink()
    assert (cli(harmed, "diff", sound).code, cli(sound, "diff", harmed).code) == (3, 3)


def test_a_step_that_only_one_side_has_is_unknown(diff_cases):
    names = ["v2_function_full_tensor"] * 2
    answer = diff_cases(*names, "--step", 0, "--other-step", ":")
    assert (answer.code, "(step 1) is only in B" in answer.out) == (3, True)


def test_a_nan_result_vouches_for_nothing(diff_cases):
    assert diff_cases("v2_control_flow", "v2_control_flow").code == 3


def test_statistics_are_compared_where_there_is_no_more_and_it_says_so(diff_cases):
    answer = diff_cases("v1_nan_identity", "v1_numeric_summary")
    assert answer.code == 0
    assert "28 by statistics only" in answer.out


@pytest.mark.parametrize("mode", ["no_tensor", "shape", "curt_health", "full_health"])
def test_counts_are_never_the_same(diff_cases, mode):
    answer = diff_cases(f"v2_function_{mode}", "v2_function_full_tensor")
    assert answer.code == 3
    assert "FULL_TENSOR" in answer.out


@pytest.mark.parametrize(
    ("mode", "name", "cause"),
    [
        ("full_tensor", "logits/ReadVariableOp:0", "weights"),
        ("full_health", "logits:0", "values"),
        ("curt_health", "log:0", "not_finite"),
    ],
)
def test_two_steps_of_one_dump(cli, case, mode, name, cause):
    dump = case(f"v2_function_{mode}").dump
    first = cli(dump, "diff", "--step", 0, "--other-step", -1, "--json").json["first"]
    assert (first["name"], first["cause"]) == (name, cause)
    assert {first["step"], first["other"]["step"]} == {0, 1}
    assert first["source"]["file"].endswith("models.py")


@pytest.mark.parametrize(("name", "field"), [("v2_two_runs", "run"), ("v2_two_hosts", "rank")])
def test_two_runs_or_ranks_of_one_dump(cli, case, name, field):
    dump = case(name).dump
    own, theirs = cli(dump, "info", "--json").json[f"{field}s"]
    options = (f"--{field}", own, f"--other-{field}", theirs, "-a", "--json")
    pairs = cli(dump, "diff", *options).json["pairs"]
    assert {(pair[field], pair["other"][field]) for pair in pairs} == {(own, theirs)}
    assert cli(dump, "diff").code == 2


@pytest.mark.parametrize("name", [name for name in case_names() if "report_only" not in name])
def test_no_dump_differs_from_itself(diff_cases, name):
    answer = diff_cases(name, name, "--json").json
    assert answer["verdict"] != "different"
    assert (answer["only_a"], answer["only_b"]) == (0, 0)
