import numpy as np
import pytest

from tfdbg_cli import open_dump
from tfdbg_cli.analysis.selection import FIELDS
from tfdbg_cli.commands.interpreter import run_line
from tfdbg_cli.commands.result import Display
from tfdbg_cli.commands.session import Session
from tfdbg_cli.text.ansi import link_of


@pytest.fixture
def lt(case, cli):
    return lambda name, *words: cli(case(name).dump, "lt", *words, "--json").json


def column(listing, key):
    return [row[key] for row in listing["tensors"]]


@pytest.mark.parametrize(
    ("words", "names"),
    [
        (["-n", "log"], {"logits:0", "logits/ReadVariableOp:0", "log:0"}),
        (["--node_name_filter=log$"], {"log:0"}),
        (["-n", "log_grad"], set()),  # As in tfdbg, from the start of the name.
        (["-t", "Log|Relu$"], {"log:0", "scores:0"}),
        (["--op_type", "Log"], {"log:0"}),
        (
            ["-f", "has_inf_or_nan", "-fenn", "(?i)grad"],
            {"log:0", "weighted:0", "total:0", "loss:0"},
        ),
        (["--where", "neg_inf == 2", "--tensor_filter", "has_inf_or_nan"], {"log:0"}),
    ],
)
def test_filters(lt, words, names):
    assert set(column(lt("v1_nan_identity", *words), "name")) == names


@pytest.mark.parametrize(
    ("span", "steps"), [("0", {0}), ("-1", {2}), ("1:", {1, 2}), (":-1", {0, 1}), ("9", set())]
)
def test_steps(lt, span, steps):
    assert set(column(lt("v2_keras_fit", "--step", span), "step")) == steps


def test_the_last_step_is_that_of_the_chosen_run(lt):
    assert set(column(lt("v1_reused_folder", "--run", "run_0", "--step", "-1"), "step")) == {0}


def test_ranks(lt):
    assert set(column(lt("v2_two_hosts", "--rank", "1"), "rank")) == {1}


@pytest.mark.parametrize("field", FIELDS)
def test_sorting_by_any_field_puts_the_unknown_last(case, lt, field):
    dump = open_dump(case("v1_dtypes").dump)
    for flags in ([], ["-r"]):
        values = [
            dump[f"@{id}"].field(field) for id in column(lt("v1_dtypes", "-s", field, *flags), "id")
        ]
        known = sorted((value for value in values if value is not None), reverse=bool(flags))
        assert values == known + [None] * (len(dump) - len(known))


@pytest.mark.parametrize(
    ("theirs", "ours"), [("timestamp", "time"), ("dump_size", "bytes"), ("tensor_name", "name")]
)
def test_tfdbg_s_names_for_columns(lt, theirs, ours):
    ids = [
        column(lt("v1_nan_identity", "--sort_by", name, "--reverse"), "id")
        for name in (theirs, ours)
    ]
    assert ids[0] == ids[1]


def test_a_limit_leaves_the_total(lt):
    listing = lt("v1_nan_identity", "--limit", "3")
    assert (listing["total"], len(listing["tensors"])) == (29, 3)


@pytest.mark.parametrize(
    ("name", "words", "passed", "unjudged"),
    [
        ("v2_eager_no_tensor", ["-f", "has_inf_or_nan"], 0, 35),
        ("v2_eager_no_tensor", ["--where", "not nan"], 0, 35),
        ("v2_eager_full_health", ["--where", "max > 1 or step == 1"], 17, 18),
        ("v2_eager_curt_health", ["--where", "nan > 1"], 0, 11),
    ],
)
def test_a_filter_says_how_many_it_could_not_judge(case, cli, lt, name, words, passed, unjudged):
    listing = lt(name, *words)
    assert (listing["total"], listing["unjudged"]) == (passed, unjudged)
    assert f"\n{unjudged} tensor(s) could not be judged" in cli(case(name).dump, "lt", *words).out


def test_arrays_have_no_step_to_judge(tmp_path, cli):
    np.save(tmp_path / "a.npy", 1)
    assert cli(tmp_path, "lt", "--step", "0", "--json").json["unjudged"] == 1


def test_every_link_runs_and_a_heading_keeps_the_filters(case):
    session = Session(str(case("v2_control_flow_values").dump))
    listing = run_line(session, "lt --where 'max > 1' -n \"loop/(r|l)\" --step=-1").result
    document = listing.document(Display())
    segments = document.slice(0, 6).font_attr_segs.values()
    commands = [link.content for line in segments for *_, attr in line if (link := link_of(attr))]
    assert {command[:2] for command in commands} == {"lt", "pt"}
    for command in commands:
        result = run_line(session, command).result
        assert command.startswith("pt") or result.total == listing.total
