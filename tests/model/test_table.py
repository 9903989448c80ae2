from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfdbg_cli.model.table import UNKNOWN, Health, Table, health_of, join, narrowed, occurrences

EDGES = [sign * 2**bits + step for bits in (7, 15, 31) for sign in (1, -1) for step in (-1, 0)]
columns = st.lists(st.sampled_from(EDGES) | st.integers(-(2**62), 2**62), min_size=1, max_size=5)


@given(columns)
def test_narrowing_changes_no_value(values):
    assert narrowed(np.array(values)).tolist() == values


@given(columns, columns)
def test_joined_chunks_keep_their_values_and_get_defaults(first, second):
    chunks = [{"step": narrowed(np.array(values))} for values in (first, second)]
    chunks[1]["nan"] = np.array(3)
    joined = join(chunks)
    assert joined["step"].tolist() == first + second
    assert joined["nan"].tolist() == [UNKNOWN] * len(first) + [3] * len(second)


@given(columns)
def test_a_narrow_column_widens_for_what_is_put_in_it(values):
    table = Table({"count": len(values) + 1})
    table.put(np.arange(len(values)), {"nan": np.array(values)})
    assert table["nan"].tolist() == [*values, UNKNOWN]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_occurrences_count_within_a_group(pairs):
    pairs.sort(key=lambda pair: pair[1])
    expected = [Counter(pairs[:at])[pair] for at, pair in enumerate(pairs)]
    assert occurrences(*np.array(pairs).T).tolist() == expected


@given(st.tuples(*[st.sampled_from([UNKNOWN, 0, 2])] * 3))
def test_health_is_fine_only_if_every_count_is_known(counts):
    named = dict(zip(("nan", "neg_inf", "pos_inf"), np.array([counts]).T, strict=True))
    expected = Health.BAD if 2 in counts else Health.UNKNOWN if UNKNOWN in counts else Health.OK
    assert health_of(named).tolist() == [expected]
