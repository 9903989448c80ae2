import pytest

from tfdbg_cli.capture.options import Options
from tfdbg_cli.capture.selection import Candidate, Selection
from tfdbg_cli.model.errors import UserError


@pytest.mark.parametrize(
    ("budget", "size"),
    [("2GB", 2 * 10**9), ("1.5 MiB", 3 << 19), ("500k", 500_000), (10**6, 10**6)],
)
def test_sizes(budget, size):
    assert Options(budget=budget).budget_bytes == size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "all"}, "no mode is named all"),
        ({"budget": "lots"}, "not a size"),
        ({"budget": 5}, "at least 100kB"),
        ({"steps": "9:3"}, "--steps: '9:3'"),
        ({"ops": "-1"}, "--ops: '-1'"),
        ({"every": 0}, "at least 1"),
        ({"exclude_module": ["("]}, "--exclude-module needs a regular expression"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(UserError, match=message):
        Options(**options)


MATMUL = Candidate("encoder.fc/addmm", "aten.addmm", "encoder.fc", position=5, is_scalar=False)
LOSS = Candidate("mean", "aten.mean", None, position=9, is_scalar=True)


@pytest.mark.parametrize(
    ("options", "of_matmul", "of_loss"),
    [
        ({}, None, None),
        ({"exclude": "fc/"}, "--exclude fc/", None),
        ({"exclude_type": ["mean", "mm"]}, "--exclude-type mm", "--exclude-type mean"),
        ({"exclude_module": [""]}, "--exclude-module", None),
        ({"include_module": ["^encoder"]}, None, "No --include option"),
        ({"exclude": ["."], "include_type": ["mm"]}, None, "--exclude ."),
        ({"ops": ":9"}, None, "outside --ops :9"),
        ({"ops": "0:2", "include": ["mean"]}, "outside --ops", None),
        ({"scalars": False}, None, "--no-scalars"),
        ({"scalars": False, "include": ["mean"]}, None, None),
    ],
)
def test_the_first_rule_that_applies_decides(options, of_matmul, of_loss):
    selection = Selection(Options(**options))
    for tensor, expected in ((MATMUL, of_matmul), (LOSS, of_loss)):
        reason = selection.reason_to_skip(tensor)
        assert reason is None if expected is None else expected in reason


def test_no_include_brings_back_what_cannot_be_measured():
    selection = Selection(Options(include=["."]))
    assert selection.reason_to_skip(MATMUL._replace(obstacle="It is odd.")) == "It is odd."


def test_every_nth_step_counts_from_the_first_of_the_range():
    selection = Selection(Options(steps="3:12", every=4))
    assert [step for step in range(20) if selection.wants_step(step)] == [3, 7, 11]
