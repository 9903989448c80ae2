"""Damage that no checksum sees: files that are well formed, but that no writer would make."""

import io
import json
import math
import re
import struct
import zipfile

import numpy as np

from tests.readers.helpers import field, framed, records_in, varint
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.readers.tensorflow import wire
from tfdbg_cli.store import blocks

INTEGERS = (0, 1, 2, 7, -1, -2, 255, 10**6, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 0.5, 1e18, 1e308, -1e308, 5e-324, math.nan, math.inf, -math.inf)
TEXTS = (
    "",
    " ",
    "a b",
    "q\"'",
    "x > y",
    "\x1b[2J\x9b",
    "a\nb",
    "層🙂",
    "-n",
    "@1",
    "^",
    ":",
    "a:b:c",
)
TEXTS += ("w[0]", "`", "::", "a:-1", "a:" + "9" * 30, "\0", "x" * 5000)
_NUMBER = re.compile(rb"-?\d+(\.\d+)?(e[-+]\d+)?|nan|inf")
_MOST_CHANGES = 4


def forge(name, data, rng):
    """The file's bytes after a few changes to its structure."""
    if data.startswith(blocks.MAGIC):
        return b"".join(map(encoded, _some(blocks_in(data), _block, rng)))
    if is_record_file(name):
        payloads = [payload for _, payload in records_in(data)]
        return b"".join(map(framed, _some(payloads, _message, rng)))
    if zipfile.is_zipfile(io.BytesIO(data)):
        return _archive(data, rng)
    if name.endswith(".safetensors"):
        end = 8 + int.from_bytes(data[:8], "little")
        header = json.dumps(_json(json.loads(data[8:end]), rng)).encode()
        return struct.pack("<Q", len(header)) + header + data[end:]
    if _fields(data):
        for _ in range(rng.randint(1, 1 + len(data) // 1000)):
            data = _message(data, [data], rng)
        return data
    if data.isascii():
        return b"".join(_some(data.splitlines(keepends=True), _line, rng))
    return _binary(data, rng)


def renamed(name, data, old, new):
    """The file's bytes with one piece of text in place of another, wherever it stands."""
    if data.startswith(blocks.MAGIC):
        spelled = json.dumps(new)[1:-1]
        return b"".join(
            encoded({key: _renamed_entry(value, old, spelled) for key, value in block.items()})
            for block in blocks_in(data)
        )
    if is_record_file(name):
        return b"".join(framed(renamed("", payload, old, new)) for _, payload in records_in(data))
    if old.encode() not in data or (data.isascii() and data.decode().isprintable()):
        return data.replace(old.encode(), new.encode())
    pieces = [
        field(number, renamed("", value, old, new)) if whole[0] & 7 == 2 else whole
        for number, whole, value in _fields(data)
    ]
    return b"".join(pieces) or data.replace(old.encode(), new.encode())


def _renamed_entry(value, old, new):
    is_array = isinstance(value, np.ndarray)
    return value if is_array else json.loads(json.dumps(value).replace(old, new))


def is_record_file(name):
    return name.startswith(("tfdbg_events.", "events.out.tfevents."))


def blocks_in(data):
    found, offset = [], 0
    while offset < len(data):
        block = blocks.Block("", offset, len(data), data)
        found.append(dict(block))
        offset = block.end
    return found


def encoded(entries):
    return b"".join(blocks.encode(entries))


def _some(items, change, rng):
    """Records, blocks or lines: changed, repeated, moved or dropped."""
    items = list(items)
    for _ in range(rng.randint(1, rng.choice([_MOST_CHANGES, min(len(items), 100) or 1]))):
        if not items:
            break
        one, other = rng.randrange(len(items)), rng.randrange(len(items))
        match rng.randrange(10):
            case 0:
                items.insert(other, items[one])
            case 1:
                items.insert(other, items.pop(one))
            case 2:
                del items[one]
            case _:
                items[one] = change(items[one], items, rng)
    return items


def _fields(data):
    """The number and the bytes of each field, or nothing if this is no protobuf message."""
    try:
        return [(f.number, data[f.head : f.stop], data[f.start : f.stop]) for f in _walk(data)]
    except DamageError:
        return []


def _walk(data):
    return wire.fields(data, 0, len(data))


def _message(data, peers, rng):
    """A field that takes its value from a peer makes wrong references, and so cycles."""
    fields = _fields(data)
    if not fields:
        return data
    at = rng.choices(range(len(fields)), [math.log2(len(whole)) for _, whole, _ in fields])[0]
    number, whole, value = fields[at]
    sample = rng.sample(peers, min(len(peers), 30))
    kin = [(w, v) for peer in sample for n, w, v in _fields(peer) if n == number] or [
        (whole, value)
    ]
    is_bytes = whole[0] & 7 == 2
    if is_bytes and _fields(value) and rng.random() < 0.85:
        new = field(number, _message(value, [v for _, v in kin], rng))
    elif rng.random() < 0.5:
        new = rng.choice([b"", whole * 2, *[rng.choice(kin)[0]] * 3])
    elif not is_bytes:
        new = field(number, rng.choice(INTEGERS if whole[0] & 7 == 0 else FLOATS))
    elif value.isascii() and value.decode().isprintable():
        new = field(number, rng.choice([rng.choice(TEXTS).encode(), _line(value, [], rng)]))
    else:
        new = field(number, _binary(value, rng))
    pieces = [whole for _, whole, _ in fields]
    return b"".join([*pieces[:at], new, *pieces[at + 1 :]])


def _binary(data, rng):
    """An extreme number, in one of its encodings, over some of the bytes."""
    integer, real = rng.choice(INTEGERS), rng.choice(FLOATS)
    packed = struct.pack("<q", integer)
    new = rng.choice([packed, packed[:4], packed[:1], varint(integer), struct.pack("<d", real)])
    at, other = (rng.randrange(len(data) or 1) for _ in range(2))
    if data and rng.random() < 0.3:
        new = data[other - other % 4 :][:4]
    at -= at % len(new) if rng.random() < 0.7 else 0
    return (data[:at] + new + data[at + len(new) :])[: len(data)]


def _line(line, _peers, rng):
    words = list(_NUMBER.finditer(line)) if rng.random() < 0.7 else []
    words = words or list(re.finditer(rb"\S+", line))
    if not words:
        return line
    word = rng.choice(words)
    new = str(rng.choice(INTEGERS + FLOATS + TEXTS)).encode()
    return line[: word.start()] + new + line[word.end() :]


def _json(value, rng):
    if isinstance(value, list | dict) and value and rng.random() < 0.93:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        changed = value.copy()
        changed[key] = _json(value[key], rng)
        return changed
    if rng.random() < 0.25:
        return rng.choice([None, [], {}, True, "\ud800", 10**30, [value], *FLOATS])
    return rng.choice(TEXTS if isinstance(value, str) else (*INTEGERS, *range(3, 30, 2)))


def _block(entries, _peers, rng):
    name = rng.choice([*entries, *[key for key in ("rows", "edges") if key in entries] * 2])
    value = entries[name]
    if not isinstance(value, np.ndarray):
        return {**entries, name: _json(value, rng)}
    if rng.random() < 0.1:
        return {**entries, name: rng.choice([value[:-1], value[::-1], value.astype(float), []])}
    data = value.tobytes()
    for _ in range(rng.randint(1, _MOST_CHANGES)):
        data = _binary(data, rng)
    return {**entries, name: np.frombuffer(data, value.dtype).reshape(value.shape)}


def _archive(data, rng):
    forged = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(forged, "w") as new:
        members = old.infolist()
        chosen = rng.choice([m for m in members if m.filename.endswith((".pkl", ".npy"))])
        for member in members:
            member.CRC = member.CRC or None  # torch.save can be told to compute none.
            content = old.read(member)
            if member is chosen:
                content = _binary(content, rng) if rng.random() < 0.6 else _line(content, [], rng)
            new.writestr(member, content)
    return forged.getvalue()
