"""The fast path, which parses one record per op, against protobuf parsing every record."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.readers.helpers import field, framed, only, records_in, tensor_proto, varint
from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.workers import Workers
from tfdbg_cli.readers.tensorflow.schema import parse
from tfdbg_cli.readers.tensorflow.tensors import decode
from tfdbg_cli.readers.v2.events import EventReader
from tfdbg_cli.readers.v2.templates import _models

CONCISE_HEALTH, FULL_TENSOR = 3, 7

# Few choices of equal length, so that unlike records meet in one matrix.
names = st.sampled_from([b"Add", b"Mul", b"Relu"])
ids = st.lists(st.sampled_from([1, 2, 200, 2**40]), max_size=3)
numbers = st.lists(st.sampled_from([0.0, 1.5, np.nan]), min_size=1, max_size=3)
counts = st.lists(st.integers(0, 2**40), min_size=5, max_size=5)


@st.composite
def tensors(draw, mode):
    array = np.array(draw(numbers if mode == FULL_TENSOR else counts), np.float64)
    return tensor_proto(2, array.shape, field(draw(st.sampled_from([4, 6])), array.tobytes()))


@st.composite
def events(draw, kind):
    mode = draw(st.sampled_from([CONCISE_HEALTH, FULL_TENSOR]))
    if kind == "trace":
        fields = [field(2, draw(names)), field(3, draw(st.integers(0, 2))), field(4, mode)]
        fields.append(field(5, draw(tensors(mode))))
    else:
        fields = [field(1, draw(names)), field(6, mode)]
        fields += [field(number, b"".join(map(varint, draw(ids)))) for number in (4, 5)]
        fields += [field(7, tensor) for tensor in draw(st.lists(tensors(mode), max_size=2))]
    body = b"".join(draw(st.just(fields) | st.permutations(fields)))
    return field(1, draw(st.floats(1, 1e9))) + field(10 if kind == "trace" else 9, body)


def by_protobuf(path, kind):
    for _, payload in records_in(path.read_bytes()):
        event = parse("DebugEvent", payload)
        body = getattr(event, kind)
        arrays = map(decode, [body.tensor] if kind == "trace" else body.tensors)
        nan = [np.isnan(a).sum() if body.mode == FULL_TENSOR else a[4] for a in arrays]
        if kind == "trace":
            trace = parse("TraceEvents", payload).trace
            yield event.wall_time, trace.op[-1], [0, *trace.slot][-1], nan
        else:
            yield event.wall_time, body.type, list(body.input_ids), list(body.output_ids), nan


def by_templates(path, kind):
    damage = []
    reader = EventReader(kind, PartBuilder(), damage.append)
    found = reader.read(str(path), 0, path.stat().st_size, lambda _: None, Workers())
    assert damage == []

    def of(record, table, column):
        return table[column][table["record"] == record].tolist() if table else []

    for row, record in enumerate(found.records.get("record", ())):
        time = found.records["time"][row]
        body = found.templates[found.records["template"][row]]
        if kind == "trace":
            yield time, *body[1:3], of(record, found.records, "nan")
        else:
            inputs, outputs = of(record, found.inputs, "id"), of(record, found.outputs, "id")
            yield time, body.type, inputs, outputs, of(record, found.tensors, "nan")


@pytest.mark.parametrize("kind", ["trace", "execution"])
@given(data=st.data())
def test_generated_records(kind, data):
    payloads = data.draw(st.lists(events(kind), max_size=8))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events")
        path.write_bytes(b"".join(map(framed, payloads * 2)))
        assert list(by_templates(path, kind)) == list(by_protobuf(path, kind))


@pytest.mark.parametrize("mode", ["concise_health", "full_tensor"])
def test_real_records(case, mode):
    for style, pattern, kind in (("function", "*traces", "trace"), ("eager", "*on", "execution")):
        path = only(pattern, case(f"v2_{style}_{mode}").dump)
        assert list(by_templates(path, kind)) == list(by_protobuf(path, kind)) != []


def test_rows_whose_hashes_collide_keep_their_own_models():
    words = np.random.default_rng(0).integers(0, 100, (50_000, 2), np.uint64)
    models = _models(words)
    assert (words[models] == words).all()
    assert (models[models] == models).all()
    assert len(set(models.tolist())) < len(words) / 2
