"""Carving fields out of protobuf messages."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.readers.helpers import field, varint
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.readers.tensorflow.wire import Rule, carve, read_varint

PLAN = {1: Rule.CUT, 2: Rule.PIN, 300: {1: Rule.CUT, 2: Rule.PIN}}

values = st.integers(-(2**63), 2**63 - 1) | st.floats() | st.binary(max_size=200)
leaves = st.tuples(st.integers(1, 4), values)
messages = st.lists(leaves | st.tuples(st.just(300), st.lists(leaves, max_size=4)), max_size=6)


def encoded(message, without=None):
    return b"".join(
        field(number, encoded(value, without) if number == 300 else value)
        for number, value in message
        if number != without
    )


def bare(value):
    """Without the tag, and without the length."""
    return value if isinstance(value, bytes) else field(1, value)[1:]


@given(st.integers(0, 2**64 - 1), st.binary(max_size=3))
def test_varints(number, rest):
    assert read_varint(varint(number) + rest) == (number, len(varint(number)))


@given(messages)
def test_cuts_are_found_and_the_rest_is_a_message(message):
    data, expected, owner = encoded(message), [], 0
    for number, value in message:
        if number == 1:
            expected.append(((1,), 0, bare(value)))
        elif number == 300:
            expected += [((300, 1), owner, bare(inner)) for n, inner in value if n == 1]
            owner += 1
    remainder, cuts, _ = carve(data, PLAN)
    assert remainder == encoded(message, without=1)
    assert [(cut.path, cut.owner, data[cut.start : cut.stop]) for cut in cuts] == expected


@given(messages, st.randoms(use_true_random=False))
def test_messages_that_agree_in_their_layout_have_the_same_cuts(message, rng):
    data = encoded([(n, v) for n, v in message if not isinstance(v, int | list)])
    _, cuts, layout = carve(data, PLAN)
    other = bytes(byte if at in layout else rng.randrange(256) for at, byte in enumerate(data))
    assert carve(other, PLAN).cuts == cuts


@given(st.binary(max_size=60))
def test_any_bytes_are_carved_within_bounds_or_called_damaged(data):
    with contextlib.suppress(DamageError):
        assert all(0 < cut.start <= cut.stop <= len(data) for cut in carve(data, PLAN).cuts)


def test_a_length_past_the_end_is_refused():
    with pytest.raises(DamageError, match="cut short"):
        carve(b"\x0a" + varint(2**60), PLAN)


def test_a_million_repeats_are_one_cut():
    data = field(1, 7) + field(8, b"word") * 1_000_000
    remainder, cuts, _ = carve(data, {8: Rule.REST})
    assert (remainder, [(cut.start, cut.stop) for cut in cuts]) == (field(1, 7), [(4, len(data))])
