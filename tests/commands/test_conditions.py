"""`lt --where` against Kleene's logic, worked out one row at a time."""

import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfdbg_cli import open_dump
from tfdbg_cli.analysis.query import Condition

SIGNS = {"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
FIELDS = {"max": 1, "mean": 0, "nan": 1, "size": 3, "id": 10, "health": "ok", "dtype": "float32"}
NO, UNKNOWN, YES = 0, 0.5, 1  # So that `and` is min, `or` is max, and `not` is 1 - x.


def comparison(field, sign):
    def truth(record):
        return UNKNOWN if record[field] is None else int(SIGNS[sign](record[field], FIELDS[field]))

    return f"{field} {sign} {FIELDS[field]!r}", truth


def negation(inner):
    return f"not ({inner[0]})", lambda record: 1 - inner[1](record)


def junction(left, word, right):
    pick = min if word == "and" else max
    return f"({left[0]}) {word} ({right[0]})", lambda r: pick(left[1](r), right[1](r))


conditions = st.recursive(
    st.builds(comparison, st.sampled_from(list(FIELDS)), st.sampled_from(list(SIGNS))),
    lambda inner: (
        st.builds(negation, inner)
        | st.builds(junction, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def rows(case):
    """Some have values, some have no finite element, and some have no numbers at all."""
    return open_dump(case("v1_dtypes").dump).rows


@given(conditions)
def test_unknown_is_neither_true_nor_false(rows, condition):
    text, truth = condition
    expected = list(map(truth, rows.records("max", "mean")))
    yes, no = Condition(text).judge(rows)
    assert yes.tolist() == [value == YES for value in expected]
    assert no.tolist() == [value == NO for value in expected]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("inf and dtype in ('float16', 'int8')", ["float16:0"]),
        ("'rank' in name", ["rank7:0"]),
        ("2 < abs(min) * 2 <= 5 and not ndim > 0", ["scalar:0"]),
    ],
)
def test_the_language(rows, text, names):
    assert rows[Condition(text).judge(rows).yes].values("name") == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("maxx > 1", "did you mean max"),
        ("step = 1", "use =="),
        ("dtype == float32", "put text in quotes"),
        ("max", "not a condition"),
        ("name > 1", "cannot evaluate"),
        ("name.upper() == 'A'", "cannot use"),
        ("open('x', 'w')", "not a field"),
        ("(" * 500 + "nan" + ")" * 500, "cannot read"),
        ("max > 1" + "0" * 400, "too large"),
        ("nan or " * 1000 + "nan", "at most"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_condition_gets_one_line(case, cli, text, message):
    shown = cli(case("v1_dtypes").dump, "lt", "--where", text)
    assert (shown.code, shown.out, shown.err.count("\n")) == (2, "", 1)
    assert message in shown.err
