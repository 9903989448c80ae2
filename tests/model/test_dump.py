"""Looking rows up from Python."""

import numpy as np
import pytest

from tfdbg_cli import UserError, open_dump


@pytest.fixture
def dump(case):
    return open_dump(case("v2_function_full_tensor").dump)


def test_a_name_an_op_and_an_id_lead_to_the_same_row(dump):
    row = dump.find("log:0", step=1)[0]
    assert row == dump.find("log", step=-1)[0] == dump[f"@{row.id}"]
    assert dump.rows[dump.rows.find(row)] == row
    assert ("log:0" in dump, "log:1" in dump) == (True, False)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("lgo", {}, "did you mean log:0"),
        ("log:5", {}, "did you mean log:0"),
        ("x:0", {}, "in the graph but was not recorded"),
        ("@99999999999", {}, "no row has the id"),
        ("log", {"step": 2}, "no step 2; it has 0 to 1"),
        ("log", {"rank": 0}, "no rank 0; it has none"),
        ("log", {"run": "other"}, "no run other; it has dump"),
    ],
)
def test_what_is_not_found_is_explained(dump, name, options, message):
    with pytest.raises(UserError, match=message):
        dump.find(name, **options)


def test_indexing_never_picks_one_of_several(dump):
    with pytest.raises(UserError, match="recorded 2 times"):
        dump["log:0"]


def test_a_value_is_the_caller_s_own(dump):
    row = dump.find("log")[0]
    row.value().fill(7)
    assert 7 not in row.value()


def test_measuring_strings_leaves_them_healthy(case):
    row = open_dump(case("v1_dtypes").dump)["string"]
    assert (row.health, row.summary().max, row.health) == ("ok", None, "ok")


def test_derived_fields_cover_the_finite_elements(tmp_path):
    np.save(tmp_path / "a.npy", [3.0, -4.0, np.inf, -np.inf, np.nan])
    row = open_dump(tmp_path)["a"]
    assert [row.field(name) for name in ("inf", "max_abs", "norm")] == [2, 4, pytest.approx(5)]


def test_a_selection_may_mix_parts_in_any_order(case):
    rows = open_dump(case("v2_two_runs").dump).rows
    order = np.random.default_rng(0).permutation(len(rows))
    records = rows.records()
    assert rows[order].records() == [records[at] for at in order]
