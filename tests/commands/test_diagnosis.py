"""`why`, `check`, and the verdict in `info`."""

import math
import shutil
from collections import Counter

import numpy as np
import pytest

from tests.corpus.archive import PROJECT, case_names
from tfdbg_cli import open_dump
from tfdbg_cli.analysis.cause import diagnose
from tfdbg_cli.commands.report import SCREEN_LINES, Report
from tfdbg_cli.commands.result import Display
from tfdbg_cli.model.part import Part


@pytest.fixture
def scenario(case):
    return lambda name, variant="function_values": case(f"why_{name}").folder / variant


@pytest.mark.parametrize(
    ("name", "code", "strict_code"),
    [
        ("healthy_training", 0, 0),
        ("where_mask", 0, 0),
        ("clipped_overflow", 0, 1),
        ("masked_row", 1, 1),
    ],
)
def test_exit_codes(cli, scenario, name, code, strict_code):
    assert cli(scenario(name), "check").code == code
    assert cli(scenario(name), "check", "--strict").code == strict_code
    assert cli(scenario(name), "why").code == 0


@pytest.mark.parametrize("options", [(), ("--strict",)])
def test_a_default_dump_cannot_tell_and_says_how_to_record_one_that_can(cli, case, options):
    outcome = cli(case("v2_function_no_tensor").dump, "check", *options)
    assert outcome.code == 3
    assert outcome.out.startswith("UNKNOWN")
    assert 'tensor_debug_mode="FULL_HEALTH", circular_buffer_size=-1)' in outcome.out


def test_a_checkpoint_with_a_numpy_array_gets_advice_for_a_checkpoint(cli):
    answer = cli(PROJECT / "tests" / "readers" / "torch_files" / "objects.pt", "check", "--json")
    (gap,) = answer.json["blind_spots"]
    assert answer.code == 3
    assert "history. It is a pickled NumPy object" in gap and "Record" not in gap


def test_check_says_how_much_it_saw(cli, scenario):
    folder = scenario("healthy_training", "eager_health")
    healths = Counter(open_dump(folder).rows.values("health"))
    assert healths[None]
    text = cli(folder, "check").out
    assert f"the health of {healths['ok']:,} of {healths.total():,} tensors" in text
    assert "not read since last updated" in text


def at_80_columns(folder):
    dump = open_dump(folder)
    return Report(dump, diagnose(dump), in_full=1).document(Display(80))


def test_the_answer_in_full(scenario):
    assert at_80_columns(scenario("mask_and_log")).lines == [
        "FAULT  step 0: Log made 1 -inf at faults.py:25: log of 0",
        "",
        "Cause      Log:0  1 -inf  Log  step 0",
        "  source   faults.py:25  log = tf.math.log(share)  # origin: Log",
        "  reason   log of 0",
        "  first at [1] of float32 (2,)",
        "  inputs   truediv:0  ok  = 0.0 there",
        "  chain    Log:0 > mul:0 > Sum_1:0 > sub:0 > step:0 > a result",
        "  remedy   Use a fused op such as log_softmax, or keep the input above 0 with a",
        "           small epsilon.",
        "",
        "Harmless   SelectV2:0  1 -inf  SelectV2  step 0  faults.py:22",
        "           a mask, absorbed by Softmax",
        "",
        "Seen       the health of 14 of 14 tensors",
    ]


def test_json(cli, scenario):
    answer = cli(scenario("mask_and_log"), "why", "--json").json
    assert answer == cli(scenario("mask_and_log"), "check", "--json").json
    (cause,), (mask,) = answer["causes"], answer["harmless"]
    row = cli(scenario("mask_and_log"), "lt", "-n", "^Log", "--json").json["tensors"][0]
    assert cause.items() >= {key: row[key] for key in ("id", "name", "step", "neg_inf")}.items()
    assert (answer["verdict"], answer["warnings"], mask["op_type"]) == ("fault", [], "SelectV2")
    assert (cause["reason"], cause["index"], cause["module"]) == ("log of 0", [1], None)
    assert (cause["source"]["line"], cause["inputs"][0]["value"]) == (25, 0)


@pytest.mark.parametrize("name", [n for p in ("why_*", "v[12]_*", "tt_*") for n in case_names(p)])
def test_the_answer_fits_80_by_24(case, name):
    variants = case(name).expected.get("variants") if name.startswith("why") else ["dump"]
    for variant in variants:
        lines = at_80_columns(case(name).folder / variant).lines
        assert sum(math.ceil(len(line) / 80) or 1 for line in lines) <= SCREEN_LINES < 24


def test_what_does_not_fit_is_counted_and_can_be_asked_for(cli, case):
    folder = case("v1_dtypes").dump
    causes = cli(folder, "why", "--json").json["causes"]
    brief, whole = cli(folder, "why").out, cli(folder, "why", "-a").out
    assert f"and {len(causes) - brief.count('Cause  ')} more causes (why -a)" in brief
    assert whole.count("  reason ") == len(causes)


def test_every_link_in_the_answer_is_a_command_that_works(cli, scenario):
    folder = scenario("masked_row")
    styles = at_80_columns(folder).font_attr_segs
    attributes = [attr for line in styles.values() for _, _, attr in line]
    flat = [one for attr in attributes for one in (attr if isinstance(attr, list) else [attr])]
    commands = {one.content for one in flat if not isinstance(one, str)}
    assert len(commands) >= 4
    assert cli(folder, "--batch", "-", stdin="\n".join(commands)).code == 0


@pytest.mark.parametrize(
    ("tensor", "verdict", "causes", "harmless"),
    [
        ("sub:0", "fault", ["Log"], []),
        ("SelectV2:0", "healthy", [], ["SelectV2"]),
        ("Softmax:0", "healthy", [], []),
    ],
)
def test_why_of_one_tensor(cli, scenario, tensor, verdict, causes, harmless):
    answer = cli(scenario("mask_and_log"), "why", tensor, "--json").json
    assert answer["verdict"] == verdict
    assert [finding["op_type"] for finding in answer["causes"]] == causes
    assert [finding["op_type"] for finding in answer["harmless"]] == harmless


@pytest.mark.parametrize("variant", ["function_health", "v1"])
def test_why_of_a_tensor_goes_back_through_a_variable(cli, scenario, variant):
    folder = scenario("nan_batch", variant)
    (cause,) = cli(folder, "why", "Mean:0", "--step", 42, "--json").json["causes"]
    assert (cause["step"], cause["chain"][-1]["step"], cause["inferred_links"]) == (40, 42, True)
    assert cli(folder, "why", "Mean:0", "--step", 39, "--json").json["verdict"] == "healthy"


def test_why_of_a_tensor_without_health(cli, case):
    assert cli(case("v2_function_no_tensor").dump, "why", "log:0").out.startswith("UNKNOWN")


@pytest.mark.parametrize(
    "arguments", [("why", "--step", 0), ("why", "Lug:0"), ("check", "--dtype", "int8")]
)
def test_wrong_usage(cli, scenario, arguments):
    outcome = cli(scenario("mask_and_log"), *arguments)
    assert (outcome.code, outcome.out) == (2, "")


@pytest.mark.parametrize("name", ["healthy_training", "mask_and_log"])
def test_info_leads_with_the_verdict(cli, scenario, name):
    folder = scenario(name)
    assert cli(folder, "info").out.splitlines()[0] == cli(folder, "check").out.splitlines()[0]
    assert (
        cli(folder, "info", "--json").json["verdict"]
        == cli(folder, "why", "--json").json["verdict"]
    )


def test_growth_is_a_warning_before_anything_overflows(cli, case_copy):
    folder = case_copy("why_diverging").folder / "v1"
    for run in sorted(folder.iterdir())[7:]:
        shutil.rmtree(run)
    outcome = cli(folder, "check", "--strict", "--json")
    (warning,) = outcome.json["warnings"]
    assert (outcome.code, outcome.json["verdict"], warning["growth_began"]) == (1, "healthy", 1)
    assert warning["reason"].startswith("growth explodes from step 1")


def test_float16_close_to_its_limit(cli, tmp_path):
    np.savez(tmp_path / "a.npz", near=np.float16([1, 60000]), far=np.float16([1, 6000]))
    (warning,) = cli(tmp_path / "a.npz", "check", "--json").json["warnings"]
    assert warning["name"] == "near"
    assert warning["reason"] == "it reaches 60,000, close to float16's limit of 65,504"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_dtype_lists_what_numpy_would_overflow_or_flush(cli, tmp_path, dtype):
    import ml_dtypes

    sizes = [65519, 65520, -1e30, 3.4e38, 1, 0, 3.1e-8, 2.9e-8, -1e-20, 1e-44]
    arrays = {f"a{number}": np.float32([size]) for number, size in enumerate(sizes)}
    np.savez(tmp_path / "a.npz", **arrays)
    with np.errstate(over="ignore"):
        narrow = {
            n: float(a.astype(getattr(ml_dtypes, dtype, dtype))[0]) for n, a in arrays.items()
        }
    owed = {
        name: "overflow" if value else "flush"
        for name, value in narrow.items()
        if math.isinf(value) or (arrays[name][0] and not value)
    }
    warnings = cli(tmp_path / "a.npz", "check", "--dtype", dtype, "--json").json["warnings"]
    assert {warning["name"]: warning["reason"].split()[1] for warning in warnings} == owed


def test_the_largest_float8_fits(cli, tmp_path):
    np.savez(tmp_path / "a.npz", fits=np.float32([448, 463]), over=np.float32([465]))
    warnings = cli(tmp_path / "a.npz", "check", "--dtype", "float8_e4m3fn", "--json").json[
        "warnings"
    ]
    assert [warning["name"] for warning in warnings] == ["over"]


def test_a_list_of_causes_that_is_cut_short_says_so(cli, tmp_path):
    np.savez(tmp_path / "a.npz", *np.full((250, 1), np.nan))
    report = cli(tmp_path / "a.npz", "why", "--json").json
    assert (len(report["causes"]), len(report["notes"])) == (200, 1)


def test_dtype_cannot_tell_from_counts(cli, scenario):
    outcome = cli(scenario("healthy_training", "function_health"), "check", "--dtype", "float16")
    assert outcome.code == 3
    assert "no magnitudes were recorded" in outcome.out


@pytest.mark.parametrize(
    ("name", "most"), [("healthy_training", 0), ("nan_batch", 4), ("diverging", 4)]
)
def test_only_the_values_that_are_needed_are_read(scenario, monkeypatch, name, most):
    dump, read, value = open_dump(scenario(name)), set(), Part.value
    dump.rows.measure("health")
    monkeypatch.setattr(Part, "value", lambda part, row: read.add(row) or value(part, row))
    diagnose(dump)
    assert len(read) <= most < len(dump) / 100
    assert bool(read) == bool(most)


def test_a_bare_array_has_no_chain(cli, tmp_path):
    np.save(tmp_path / "x.npy", [1, np.nan])
    report = cli(tmp_path / "x.npy", "why").out
    assert "it was saved so" in report
    assert "chain" not in report
