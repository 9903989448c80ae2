"""Tensor Tracer's files, against the values that TensorFlow computed while it wrote them."""

import random

import numpy as np
import pytest

from tests.corpus.archive import case_names
from tfdbg_cli import open_dump
from tfdbg_cli.model.errors import UserError

TRACED = [name for name in case_names("tt_*") if name != "tt_tpu_report_only"]


def array_of(computed):
    return np.array(computed["values"], float).reshape(computed["shape"])


def row_at(dump, name, step):
    (row,) = dump.find(name, step=step)
    return row


def only(folder, pattern):
    (path,) = folder.rglob(pattern)
    return path


@pytest.mark.parametrize("name", TRACED)
def test_rows_agree_with_what_was_computed(case, name):
    dump, expected = open_dump(case(name).dump), case(name).expected
    assert (dump.format, dump.step_count, dump.problems) == ("Tensor Tracer", 2, [])
    # Of `dynamic`, the modes that print trace only an output that nothing uses.
    ops = {row.name.rpartition(":")[0] for row in dump}
    assert ops | {"dynamic"} == set(expected["traced_ops"])
    checked = 0
    for row in dump:
        if (computed := expected["computed_per_step"][row.step].get(row.name)) is None:
            continue
        value, checked = array_of(computed), checked + 1
        if not np.isfinite(value).all():
            assert row.health == "bad"
            continue
        assert row.health != "bad"
        truths = {
            "norm": np.sqrt((value**2).sum()),
            "max_abs": abs(value).max(),
            "size": value.size,
        }
        truths |= {key: getattr(value, key)() for key in ("min", "max", "mean", "std")}
        for field, truth in truths.items():
            assert row.field(field) in (None, pytest.approx(truth, rel=1e-5, abs=1e-7))
    assert checked >= 10
    assert row_at(dump, "log:0", 0).health == "ok"


@pytest.mark.parametrize("name", TRACED)
def test_why_finds_the_origin(cli, case, name):
    outcome, origin = cli(case(name).dump, "why", "--json"), case(name).expected["first_non_finite"]
    cause = outcome.json["causes"][0]
    assert [cause[key] for key in ("name", "op_type", "step")] == [
        origin[key] for key in ("name", "op_type", "step")
    ]


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("tt_norm", ["norm"]),
        ("tt_max_abs", ["max_abs"]),
        ("tt_summary", ["norm", "max_abs"]),
        (
            "tt_summary_signatures",
            ["norm", "max_abs", "min", "max", "mean", "std", "size", "sparsity"],
        ),
    ],
)
def test_each_mode_fills_its_columns(case, name, fields):
    row = row_at(open_dump(case(name).dump), "logits:0", 1)
    assert None not in [row.field(field) for field in fields]


@pytest.mark.parametrize("name", ["tt_full_tensor", "tt_brief"])
def test_printed_values_are_exact(case, name):
    dump = open_dump(case(name).dump)
    for step, computed in enumerate(case(name).expected["computed_per_step"]):
        for tensor in ("logits:0", "log:0", "weighted:0", "wide:0", "text:0"):
            value = row_at(dump, tensor, step).value().astype(np.float32)
            np.testing.assert_array_equal(value, array_of(computed[tensor]))
    assert [row.step for row in dump.find("loop/root:0")] == [0, 0, 1, 1]


def test_part_tensor_shows_its_ends_and_proves_no_health(cli, case):
    folder = case("tt_part_tensor").dump
    shown = cli(folder, "pt", "wide:0", "--step", 1, "--json").json
    assert (shown["health"], shown["values"], shown["shape"]) == (None, None, [2, 8])
    assert shown["excerpt"]["indices"] == [[0, 1], [0, 1, 2, 5, 6, 7]]
    assert shown["excerpt"]["values"] == [[0, 1, 2, 5, 6, 7], [8, 9, 10, 13, 14, 15]]
    assert "[ 8.,  9., 10., ..., 13., 14., 15.]" in cli(folder, "pt", "wide:0", "--step", 1).out


@pytest.mark.parametrize(
    "name", ["tt_norm", "tt_max_abs", "tt_nan_inf", "tt_inspect", "tt_summary"]
)
def test_an_untaken_branch_is_unknown(case, name):
    dump = open_dump(case(name).dump)
    for tensor, step in (("cond/if_small:0", 0), ("cond/if_large:0", 1), ("dynamic:1", 0)):
        row = row_at(dump, tensor, step)
        assert [row.field(field) for field in ("health", "norm", "max_abs")] == [None] * 3


def test_unchanged_numbers_are_stale_only_in_a_branch(case):
    dump = open_dump(case("tt_summary").dump)
    assert "a step earlier" in row_at(dump, "cond/if_large:0", 1).reason
    assert row_at(dump, "cond/if_large:0", 0).health == row_at(dump, "weights:0", 1).health == "ok"


def test_minus_one_is_a_legal_minimum(case):
    assert row_at(open_dump(case("tt_summary_signatures").dump), "weights:0", 0).field("min") == -1


def test_one_iteration_does_not_clear_a_loop(case):
    row = row_at(open_dump(case("tt_norm").dump), "loop/root:0", 0)
    assert row.health is None
    assert row.field("norm") == 5


@pytest.mark.parametrize("name", ["tt_norm", "tt_summary"])
def test_both_reports_give_the_graph(cli, case, name):
    node = cli(case(name).dump, "ni", "logits", "--json").json
    assert node["op_type"] == "MatMul"
    assert {one["name"] for one in node["inputs"]} == {"x", "weights/read"}
    assert [one["name"] for one in node["consumers"]] == ["scores"]


def test_the_proto_report_gives_attributes(cli, case):
    assert "transpose_a: False" in cli(case("tt_summary").dump, "ni", "logits", "-a").out


def test_a_report_alone_gives_its_reasons(cli, case):
    only_report = case("tt_tpu_report_only")
    outcome = cli(only_report.dump, "skipped", "--json")
    reasons = {one["name"]: one["reason"] for one in outcome.json["skipped"]}
    for name, entry in only_report.expected["report"].items():
        verdict = entry["reason"].split()[1]
        assert (verdict if entry["cache_index"] is None else "no trace") in reasons[name]
    assert cli(only_report.dump, "check").code == 3


@pytest.mark.parametrize("name", TRACED)
def test_a_trace_without_its_report(case_copy, name):
    folder = case_copy(name).dump
    only(folder, "*report*").unlink()
    dump = open_dump(folder)
    (problem,) = dump.problems
    assert "report is missing" in problem.message
    assert dump.step_count == 2
    assert {row.step for row in dump if row.health == "bad"} == {1}


def test_the_report_may_be_a_log_in_a_folder_above(case_copy):
    copy = case_copy("tt_norm")
    report = copy.dump / "report.txt"
    lines = (f"I0102 10:00:00 report.py:9] {line}\n\n" for line in report.read_text().splitlines())
    (copy.folder / "train.log").write_text("starting\n" + "".join(lines))
    report.unlink()
    dump = open_dump(copy.folder)
    assert (len(dump.parts), dump.problems) == (1, [])
    assert row_at(dump, "log:0", 1).health == "bad"


@pytest.mark.parametrize("other", ["tt_filters", "tt_full_tensor"])
def test_the_report_of_another_run_names_nothing(case, case_copy, other):
    folder = case_copy("tt_norm").dump
    (folder / "report.txt").write_bytes((case(other).dump / "report.txt").read_bytes())
    dump = open_dump(folder)
    assert "does not describe this trace" in str(dump.problems)
    assert "log:0" not in dump


def test_replicas_are_ranks(case_copy):
    compact, printed = case_copy("tt_norm").dump, case_copy("tt_full_tensor").dump
    (compact / "compact_trace.1").write_bytes((compact / "compact_trace.0").read_bytes())
    text = (printed / "trace.all").read_text()
    (printed / "trace.all").write_text(text + text.replace("@ 0", "@ 1"))
    report = printed / "report.txt"
    report.write_text(report.read_text().replace("num-replicas: 1", "num-replicas: 2"))
    for folder in (compact, printed):
        places = [(row.rank, row.step) for row in open_dump(folder).find("log:0")]
        assert places == [(0, 0), (0, 1), (1, 0), (1, 1)]


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("tt_norm", "compact*"),
        ("tt_inspect", "compact*"),
        ("tt_brief", "trace.all"),
        ("tt_summary", "events*"),
    ],
)
def test_a_cut_trace_keeps_its_first_step(case_copy, name, pattern):
    folder = case_copy(name).dump
    path = only(folder, pattern)
    path.write_bytes(path.read_bytes()[:-9])
    dump = open_dump(folder)
    (problem,) = dump.problems
    assert problem.offset > 0 and "cut short" in problem.message
    assert row_at(dump, "log:0", 0).health == "ok"


@pytest.mark.parametrize("name", TRACED)
def test_no_damage_gives_a_traceback(case_copy, name):
    folder, chance = case_copy(name).dump, random.Random(name)
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        sound = path.read_bytes()
        for _ in range(12):
            at = chance.randrange(len(sound))
            filler = chance.choice([b"", b"9", b"\xff", b"\n", b"[", b"-"])
            path.write_bytes(sound[:at] + (filler and filler + sound[at + 1 :]))
            try:
                rows = open_dump(folder, cache=False).rows
            except UserError as error:
                assert str(folder) in str(error)
            else:
                assert len(rows.records("norm")) == len(rows)
        path.write_bytes(sound)
