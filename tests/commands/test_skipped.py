"""`skipped`, and the same explanation from `pt`."""

import pytest

from tfdbg_cli import open_dump


def reasons(cli, dump, *arguments):
    found = cli(dump, "skipped", *arguments, "--json").json["skipped"]
    return {one["name"]: one["reason"] for one in found}


@pytest.mark.parametrize(
    ("name", "tensor", "phrase"),
    [
        ("tt_norm", "loss:0", "--trace_scalar=1"),
        ("tt_norm", "Reshape:0", "--trace_level=6"),
        ("tt_norm", "never_run:0", "fetches"),
        ("tt_norm", "as_text:0", "holds no numbers"),
        ("tt_norm", "dynamic:1", "no op uses it"),
        ("tt_summary", "loop/level:0", "feeds a loop"),
        ("tt_full_tensor", "dynamic:0", "--trace_mode=norm"),
        ("tt_filters", "scores:0", "--excluded_optypes"),
        ("tt_filters", "x:0", "--op_range"),
        ("tt_filters", "cond/if_large:0", "--use_temp_cache"),
        ("tt_summary_signatures", "loss:0", "--use_fingerprint_subdirectory"),
        ("v1_summary_muted", "logits:0", "mute_if_healthy"),
        ("v1_nan_count", "weights:0", "handle of a variable"),
        ("v2_function_full_health", "Identity:0", "never traces Identity"),
        ("v2_function_no_tensor", "log:0", "NO_TENSOR"),
    ],
)
def test_pt_and_skipped_give_one_reason(cli, case, name, tensor, phrase):
    dump = case(name).dump
    reason = reasons(cli, dump, tensor)[tensor]
    assert phrase in reason
    assert reason == reasons(cli, dump)[tensor]
    printed = cli(dump, "pt", tensor, "-n", 0)
    assert reason in printed.out + printed.err


def test_every_verdict_of_the_tracer_is_put_into_words(cli, case):
    summary = case("tt_summary")
    found = reasons(cli, summary.dump)
    for name, entry in summary.expected["report"].items():
        if entry["cache_index"] is None:
            words, _, verdict = found[name].rpartition(" ")
            assert verdict == f"[{entry['reason'].split()[1]}]"
            assert "--" in words or "No flag" in words or "fetches" in words


def test_a_tensor_that_is_missing_only_at_times(cli, case):
    out = cli(case("tt_norm").dump, "skipped", "cond/if_large").out
    assert "1 of 2 times" in out and "recorded at other times" in out


def test_a_recorded_tensor_is_not_skipped(cli, case):
    dump = case("v1_nan_identity").dump
    assert cli(dump, "skipped", "log:0").out == "log:0 was recorded.\n"
    assert cli(dump, "skipped").out == "No tensor was skipped.\n"
    assert "did you mean logits:0" in cli(dump, "skipped", "logit:0").err


def test_filters_and_the_full_list(cli, case):
    dump = case("tt_norm").dump
    assert set(reasons(cli, dump, "-t", "Enter", "-n", r".*_\d")) == {
        "loop/Enter_1:0",
        "loop/Enter_2:0",
    }
    listed = {line.split()[0] for line in cli(dump, "skipped", "-a").out.splitlines() if line}
    assert set(reasons(cli, dump)) <= listed


def test_only_watched_and_muted_tensors_are_marked(case):
    (muted,), (plain,) = (
        open_dump(case(n).dump).parts for n in ("v1_summary_muted", "v1_numeric_summary")
    )
    marked = dict(zip(muted.graph.tensor_names, muted.graph.tensor_muted, strict=True))
    assert marked["logits:0"] and marked["log:0"] and not marked["weights:0"]
    assert muted.advice and not plain.advice and not plain.graph.tensor_muted.any()


def test_a_damaged_file_casts_doubt_on_an_absence(cli, case_copy):
    dump = case_copy("v1_summary_muted").dump
    next(dump.rglob("log_0_*")).write_bytes(b"")
    assert "damaged" in reasons(cli, dump)["log:0"]
