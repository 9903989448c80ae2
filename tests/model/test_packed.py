"""Packed lists against plain ones, both before and after they unpack themselves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfdbg_cli.commands.interpreter import output, run_line
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.packed import Groups, Labels, Lists, Names, Packed
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.workers import Workers
from tfdbg_cli.store import blocks

PADDING = 40  # Repeats, so that a list is long enough to stay packed for a while.
names = st.lists(st.text("aé:", max_size=3), max_size=5).map(lambda some: some * PADDING)
lists = st.lists(st.lists(st.integers(0, 4), max_size=3), max_size=5).map(lambda s: s * PADDING)


def stored(entries):
    return blocks.decode(b"".join(blocks.encode(entries)))


def assert_same(packed, plain):
    with pytest.raises(IndexError):
        packed[len(plain)]
    assert [packed[index] for index in range(-len(plain), len(plain))] == plain * 2
    assert list(packed) == plain


@given(names, st.text("aé:", min_size=1, max_size=2))
def test_names_and_labels(names, end):
    packed = Names(stored(Names.pack("key", names)), "key")
    assert packed.ending_in(end) == [n for n, name in enumerate(names) if name.endswith(end)]
    assert_same(packed, names)
    labels = [name or None for name in names]
    assert_same(Labels(stored(Labels.pack("key", labels)), "key"), labels)


@given(lists)
def test_lists(lists):
    filled = {index: one for index, one in enumerate(lists) if one}
    packed = Lists(stored(Lists.pack("key", dict(reversed(filled.items())), len(lists))), "key")
    holders = [[index for index in filled for x in lists[index] if x == n] for n in range(6)]
    assert [packed.holders.get(number, []) for number in range(6)] == holders
    assert dict(packed.holders) == {number: own for number, own in enumerate(holders) if own}
    assert_same(packed, lists)
    assert packed.filled() == filled


@pytest.mark.parametrize("command", ["ni -d", "li -r", "lo -r", "graph", "history", "pt"])
def test_a_command_about_one_op_unpacks_nothing(monkeypatch, command):
    builder, count = PartBuilder(), 20_000
    graph = builder.graph
    for op in graph.add_ops([f"op{n}" for n in range(count)], ["Mul"] * count, graph.add_scope("")):
        graph.inputs[graph.tensors[op, 0]] = [op - 1] if op else []
    entries = builder.finish({"tensor": np.arange(count), "step": np.zeros(count, np.int64)})
    part = Part(entries, None, format="test", label="", rank=None, number=0, workers=Workers())
    session = Session("test")
    session.opened = Dump("test", [part])
    for owner, name in ((Packed, "_items"), (Groups, "_groups")):
        real = getattr(owner, name).func
        short = property(lambda self, real=real: pytest.fail() if is_long(self) else real(self))
        monkeypatch.setattr(owner, name, short)
    assert "op9000" in "".join(output(run_line(session, f"{command} op9000").result, as_json=True))


def is_long(packed):
    return len(packed._keys if isinstance(packed, Groups) else packed) > 1000
