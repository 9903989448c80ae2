"""`--run`, `--rank` and `--step` mean the same to every command."""

import pytest


@pytest.fixture
def steps(cli, case):
    """Two steps, of which only the first has the ops that set up the variables."""
    dump = case("why_healthy_training").folder / "function_values"
    rows = cli(dump, "lt", "--json").json["tensors"]
    last = max(row["step"] for row in rows)
    late = {row["name"] for row in rows if row["step"] == last}
    early = next(row["name"] for row in rows if row["name"] not in late)
    return dump, last, early, min(late)


def test_the_last_step_is_that_of_the_dump(cli, steps):
    dump, last, _, name = steps
    assert cli(dump, "pt", name, "-n", 0, "--step", -1, "--json").json["step"] == last
    for command, key in ((["lt"], "tensors"), (["history", name], "rows")):
        rows = cli(dump, *command, "--step", -1, "--json").json[key]
        assert {row["step"] for row in rows} == {last}
    rows = cli(dump, "lt", "--step=-2:", "--json").json["tensors"]
    assert {row["step"] for row in rows} == {last - 1, last}


@pytest.mark.parametrize("command", ["pt", "history", "why", "hist"])
def test_a_tensor_that_the_last_step_lacks_is_not_taken_from_another(cli, steps, command):
    dump, _, early, _ = steps
    answer = cli(dump, command, early, "--step", -1)
    assert (answer.code, "has no step -1; it has 0" in answer.err) == (2, True)


def test_counting_back_past_the_start_finds_nothing(cli, steps):
    dump, last, *_ = steps
    assert cli(dump, "lt", "--step", -last - 2, "--json").json["total"] == 0
    assert cli(dump, "graph", "--step", -last - 2).code == 2


@pytest.mark.parametrize("command", ["lt", "info", "graph", "skipped", "ls"])
def test_the_last_rank(cli, case, command):
    dump = case("v2_two_hosts").dump
    last, same = (cli(dump, command, "--rank", rank, "--json") for rank in (-1, 1))
    assert (last.code, last.json) == (0, same.json)
