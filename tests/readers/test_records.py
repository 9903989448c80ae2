"""The record framing, for any payloads and any damage."""

import tempfile
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from tests.readers.helpers import framed, records_in
from tfdbg_cli.readers.tensorflow import records

# Equal lengths share a checksum pass, and long ones cross the reader's first blocks.
payloads = st.lists(
    st.binary(max_size=40)
    | st.binary(min_size=8, max_size=8)
    | st.builds(lambda seed, count: seed * count, st.binary(max_size=9), st.integers(0, 1500)),
    max_size=30,
)


def read(data):
    """The start and payload of each sound record, and the damage. Both readers must agree."""
    plain_damage, damage = [], []
    small = {"_BLOCK_BYTES": 1 << 14, "_LANE_BYTES": 256, "_LEAST_LANES": 2}
    with tempfile.NamedTemporaryFile() as file, mock.patch.multiple(records, **small):
        file.write(data)
        file.flush()
        plain = list(records.each_record(file.name, len(data), plain_damage.append))
        blocks = list(map(list, records.read_batches(file.name, len(data), damage.append)))
    batched = [
        (offset, payload.tobytes())
        for block in blocks
        for batch in block
        for offset, payload in zip(batch.offsets.tolist(), batch.payloads, strict=True)
    ]
    assert (sorted(batched), sorted(damage)) == (plain, sorted(plain_damage))
    return [(offset - 12, payload) for offset, payload in plain], [one.offset for one in damage]


@given(payloads)
def test_sound_records_come_back(payloads):
    data = b"".join(map(framed, payloads))
    assert read(data) == (records_in(data), [])


@given(payloads.filter(len), st.data())
def test_a_cut_costs_the_rest_and_is_placed(payloads, data):
    sound = b"".join(map(framed, payloads))
    length = data.draw(st.integers(0, len(sound)))
    kept = [record for record in records_in(sound) if record[0] + len(record[1]) + 16 <= length]
    end = sum(len(payload) + 16 for _, payload in kept)
    assert read(sound[:length]) == (kept, [end] * (end < length))


@given(payloads.filter(len), st.data(), st.integers(1, 255))
def test_a_changed_byte_costs_its_record_and_is_placed(payloads, data, bits):
    changed = bytearray(b"".join(map(framed, payloads)))
    sound = records_in(bytes(changed))
    start, payload = data.draw(st.sampled_from(sound))
    changed[start + data.draw(st.integers(0, 11) | st.integers(0, len(payload) + 15))] ^= bits
    assert read(changed) == ([record for record in sound if record[0] != start], [start])


@given(st.integers(300, 1500), st.integers(0, 60), st.integers(0, 11))
def test_long_runs_with_records_inside_a_payload_or_a_damaged_header(at, nested, byte):
    payloads = [bytes([number % 251]) * (number % 3) for number in range(1501)]
    payloads[at] = framed(b"a") * nested
    data = bytearray(b"".join(map(framed, payloads)))
    sound = records_in(bytes(data))
    assert read(data) == (sound, [])
    start, _ = sound.pop(at - 1)
    data[start + byte] ^= 1
    assert read(data) == (sound, [start])


def test_the_same_change_in_two_records_does_not_cancel_out():
    record = bytearray(framed(b"payload"))
    record[14] ^= 1
    assert read(record + record + framed(b"payload")) == ([(46, b"payload")], [0, 23])


def test_a_hole_of_zeros_is_one_problem():
    data = framed(b"before") + bytes(100_000) + framed(b"after")
    assert read(data) == ([(0, b"before"), (100_022, b"after")], [22])


def test_a_bulky_record_is_left_in_the_file(tmp_path):
    path, bulk = tmp_path / "records", bytes(records.BULKY + 1)
    path.write_bytes(framed(bulk) + framed(b"small"))
    bulky, (batch,) = records.read_batches(str(path), path.stat().st_size, [].append)
    assert (bulky, batch.payloads.tobytes()) == (records.Bulky(12, len(bulk)), b"small")
