"""A loop's values, recovered from the lists that it keeps for its gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.readers.helpers import cut, only, spelled
from tfdbg_cli import open_dump

with np.errstate(invalid="ignore"):
    ROOTS = np.sqrt(np.array([2.5, 9.5]) - np.arange(1, 5)[:, None])
PRODUCTS = np.cumprod([[1, 1], *ROOTS[:-1]], axis=0)  # As each iteration begins.


def values(dump, name):
    return [row.value() for row in dump.find(name)]


def test_an_unlowered_loop_has_its_values_by_iteration(case):
    loop = case("v1_while_v2_unlowered")
    dump = open_dump(loop.dump)
    assert_allclose(values(dump, "loop/root"), ROOTS, rtol=1e-6)
    assert_allclose(values(dump, "loop/Placeholder_2"), PRODUCTS, rtol=1e-6)
    (listed,) = (t["list_elements"] for t in loop.expected["tensors"] if t["name"] == "loop:5")
    assert list(map(spelled, values(dump, "loop/root"))) == [facts["values"] for facts in listed]


def test_the_body_comes_before_the_loops_outputs(case):
    dump = open_dump(case("v1_while_v2_unlowered").dump)
    first_bad = next(row for row in dump if row.health == "bad")
    assert (first_bad.name, first_bad.iteration) == ("loop/root:0", 2)
    assert dump.find("loop/root")[-1].index < dump.find("loop")[0].index


def test_a_body_that_was_dumped_gets_no_second_copy(case):
    loop = case("v1_while_v2")
    assert len(open_dump(loop.dump)) == loop.expected["tensor_count"]


def test_a_lowered_loop_of_which_only_the_exits_are_left(case_copy):
    folder = case_copy("v1_while_v2").dump
    for path in folder.glob("*/**/*_DebugIdentity_*"):
        if path.parent.name != "exit":
            path.unlink()
    dump = open_dump(folder)
    assert_allclose(values(dump, "loop/body/_1/root"), ROOTS, rtol=1e-6)
    assert dump.find("loop/body/_1/root").values("op_type") == ["Sqrt"] * 4


@pytest.mark.parametrize("kept", [40, -3])
def test_a_damaged_list_costs_only_itself(case_copy, kept):
    folder = case_copy("v1_while_v2_unlowered").dump
    cut(only("*/loop_5_*", folder), kept)
    dump = open_dump(folder)
    assert "loop/root" not in dump
    assert len(dump.find("loop/Placeholder_2")) == 4
    assert len(dump.problems) == 1


def test_a_lost_graph_loses_the_loops_values(case, case_copy, cli):
    folder = case_copy("v1_while_v2_unlowered").dump
    only("*/_tfdbg_graph_*", folder).unlink()
    answer = cli(folder, "diff", case("v1_while_v2_unlowered").dump, "--json")
    assert answer.json["verdict"] == "unknown"
    assert "a loop's values" in answer.err
