"""Columns from one call to protobuf, against the values that each message was made of."""

from hypothesis import given
from hypothesis import strategies as st

from tests.readers.helpers import field
from tfdbg_cli.readers.tensorflow.merging import columns_of

words = st.lists(st.sampled_from(["", "a", "é:0"]), max_size=2)
ops = st.tuples(words, words, st.lists(st.integers(0, 300), max_size=1))
# One that is cut short, one that swallows what follows, and one that holds the mark.
INVALID = [field(7, field(2, b"name"))[:-1], b"\x4a\x40", field(7, field(2, b"\x1e"))]


def encoded(names, inputs, counts):
    fields = [field(2, name.encode()) for name in names] + [field(7, count) for count in counts]
    return field(7, b"".join(fields + [field(6, name.encode()) for name in inputs]))


@given(st.lists(ops | st.sampled_from(INVALID), max_size=8))
def test_each_message_keeps_its_own_values_and_an_invalid_one_costs_only_itself(given_ops):
    messages = [op if op in INVALID else encoded(*op) for op in given_ops]
    columns, invalid = columns_of("GraphEvents", messages)
    sound = [op for op in given_ops if op not in INVALID]
    assert invalid == [number for number, op in enumerate(given_ops) if op in INVALID]
    assert columns["name"].single(None) == [[None, *names][-1] for names, _, _ in sound]
    assert list(columns["inputs"].repeated()) == [inputs for _, inputs, _ in sound]
    assert columns["output_count"].single(0) == [sum(counts) for _, _, counts in sound]
    assert columns["location"].single(b"") == [b""] * len(sound)
