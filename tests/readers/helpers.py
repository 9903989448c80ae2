"""What the tests of several readers share."""

import struct

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from tests.corpus.facts import plain

COUNTS = ("nan", "neg_inf", "pos_inf")


def spelled(array):
    """The elements in row-major order, as expected.json lists them."""
    array = np.asarray(array)
    if array.dtype.kind == "V" or "float" in array.dtype.name:
        array = array.astype(np.float64 if "float" in array.dtype.name else np.int64)
    return plain(array.ravel())


def flattened(printed, shape):
    """The `values` of `pt --json`, as expected.json lists them."""
    values = [printed]
    for _ in shape:
        values = [item for inner in values for item in inner]
    is_text = [isinstance(v, str) and v not in ("nan", "inf", "-inf") for v in values]
    return [{"hex": v.encode().hex()} if t else v for v, t in zip(values, is_text, strict=True)]


def health_from(facts):
    return "bad" if any(facts.get(name) for name in (*COUNTS, "inf")) else "ok"


def only(pattern, folder):
    (path,) = folder.glob(pattern)
    return path


def flip(path, offset, bits=0xFF):
    data = bytearray(path.read_bytes())
    data[offset] ^= bits
    path.write_bytes(data)


def cut(path, length):
    path.write_bytes(path.read_bytes()[:length])


def checksum(data):
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def framed(payload):
    length = struct.pack("<Q", len(payload))
    return length + checksum(length) + payload + checksum(payload)


def records_in(data):
    """The start and the payload of each record of a sound file."""
    records, start = [], 0
    while start < len(data):
        (length,) = struct.unpack_from("<Q", data, start)
        records.append((start, data[start + 12 : start + 12 + length]))
        start += length + 16
    return records


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, value):
    """A protobuf field: a varint, a double, or bytes."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def tensor_proto(dtype_number, shape, *fields):
    dims = b"".join(field(2, field(1, length)) for length in shape)
    return field(1, dtype_number) + field(2, dims) + b"".join(fields)
