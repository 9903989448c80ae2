"""The parsers that we wrote, each as a function of bytes that raises only if it finds a bug."""

import contextlib
import io
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from tests.damage.trials import ON_A_ROW, ON_THE_DUMP
from tests.readers.helpers import framed, records_in
from tfdbg_cli import UserError, open_dump
from tfdbg_cli.commands import lexer
from tfdbg_cli.model.table import Stored
from tfdbg_cli.readers.tensorflow import records, tensors, wire
from tfdbg_cli.readers.tensorflow.schema import parse

_BETWEEN_FILES = b"\n=====\n"


class Parser(NamedTuple):
    feed: Callable[[bytes, Path], None]  # It is also given an empty folder.
    seeds: Callable[[dict[str, list[Path]]], Iterable[bytes]]  # From the campaign's subjects.


def feed_records(data, folder):
    """Both readers find the same records, and every other byte is reported."""
    if data[:1] == b"\xff":  # A fuzzer cannot guess checksums, so it is given some.
        pieces = data.split(b"\xff")
        data = b"".join(piece if piece[:1] == b"!" else framed(piece) for piece in pieces)
    (path := folder / "records").write_bytes(data)
    damage, batched, position = [], [], 0
    found = list(records.each_record(str(path), len(data), damage.append))
    for batches in records.read_batches(str(path), len(data), lambda _: None):
        for offsets, payloads in batches:
            batched += zip(offsets.tolist(), map(bytes, payloads), strict=True)
    assert sorted(batched) == found
    for offset, payload in found:
        start = offset - records.HEADER
        assert data[start:].startswith(framed(payload))
        assert start == position or position in [one.offset for one in damage]
        position = start + len(framed(payload))
    assert position == len(data) or position in [one.offset for one in damage]


def feed_tensor(data, _folder):
    """Where the quick way finds a value in place, the plain way decodes the same bytes."""
    with contextlib.suppress(UserError):
        tensor = parse("Tensor", data)
        tensors.view_of(tensor)
        remainder, cuts, _ = wire.carve(data, tensors.VALUES_CUT)
        spec = tensors.spec_of(parse("Tensor", remainder))
        numbers = [field.number for field in wire.fields(data, 0, len(data))]
        if 8 in numbers and numbers != sorted(numbers):
            return  # Nothing after a list of strings is read, since protobuf writes in order.
        assert spec == tensors.spec_of(tensor)
        if (cut := tensors.raw_cut(spec, cuts)) and cut.path == (tensors.CONTENT,):
            assert tensors.decode(tensor).tobytes() == data[cut.start : cut.stop]


def feed_tracer(data, folder):
    report, _, trace = data.partition(_BETWEEN_FILES)
    (folder / "report.txt").write_bytes(report)
    (folder / ("trace.all" if b"@" in trace else "compact_trace.0")).write_bytes(trace)
    _read_all(folder)


def feed_lexer(data, _folder):
    text = data.decode(errors="surrogateescape")
    line = lexer.split(text)
    lexer.take_redirect(line.words)
    assert all(0 <= word.start < word.end <= len(text) for word in line.words)
    quoted = lexer.split(lexer.join("pt", text, text))
    assert ([word.text for word in quoted.words], quoted.unclosed) == (["pt", text, text], None)
    assert not any(word.is_arrow for word in quoted.words)


def feed_torch(data, folder):
    """A bare pickle is put in an archive, or its checksum would stop every change to it."""
    path = folder / "model.pt"
    if data.startswith(b"!"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("model/data.pkl", data[1:])
            for key in range(4):
                archive.writestr(f"model/data/{key}", bytes(range(256)))
    else:
        path.write_bytes(data)
    _read_all(path)


def _read_all(path):
    with contextlib.suppress(UserError):
        for row in open_dump(path, cache=False, jobs=1).rows[:8]:
            if row.stored == Stored.EXCERPT:
                row.excerpt()
            elif row.stored != Stored.VALUE or row.view().size < 10**6:
                row.record()


def _files(dumps, pattern):
    return [path.read_bytes() for dump in dumps for path in dump.rglob(pattern)]


def record_seeds(subjects):
    return [b"\xffone\xff!junk\xfftwo", *(d[:600] for d in _files(subjects["v2"], "*.execution"))]


def tensor_seeds(subjects):
    for data in _files(subjects["v1"], "*_DebugIdentity_*"):
        yield parse("TensorEvent", data).summary.value.tensor
    for data in _files(subjects["v2"], "*_traces"):
        for _, payload in records_in(data)[:50]:
            with contextlib.suppress(UserError):  # The writer was killed.
                yield parse("DebugEvent", payload).trace.tensor.SerializeToString()


def tracer_seeds(subjects):
    for dump in subjects["tracer"]:
        for trace in _files([dump], "trace.all") + _files([dump], "compact_trace.*"):
            yield (dump / "report.txt").read_bytes() + _BETWEEN_FILES + trace


def lexer_seeds(_subjects):
    return [line.encode() for line in (*ON_THE_DUMP, *ON_A_ROW, 'lt >> "a b" # c')]


def torch_seeds(subjects):
    for data in _files(subjects["torch"], "*"):
        yield data
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield b"!" + archive.read(next(n for n in archive.namelist() if n.endswith(".pkl")))


PARSERS = {
    "records": Parser(feed_records, record_seeds),
    "tensor": Parser(feed_tensor, tensor_seeds),
    "tracer": Parser(feed_tracer, tracer_seeds),
    "lexer": Parser(feed_lexer, lexer_seeds),
    "torch": Parser(feed_torch, torch_seeds),
}
