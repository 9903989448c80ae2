"""NumPy's .npz files: zip archives of .npy files, compressed or not."""

from __future__ import annotations

import contextlib
import threading
import weakref
import zipfile
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import IO, cast

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Location
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.statistics import summarize
from tfdbg_cli.model.table import RAW
from tfdbg_cli.model.urls import is_url
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import map_requests
from tfdbg_cli.readers.arrays import Item
from tfdbg_cli.readers.arrays.npy import LEAD, Header, header_length, read_header
from tfdbg_cli.readers.arrays.zips import as_damage, local_header
from tfdbg_cli.readers.format import File
from tfdbg_cli.store.inflating import Inflated
from tfdbg_cli.store.ranges import open_stream, read_bytes

_METHODS = 1 << 16  # A piece is a compression method, plus a multiple that gives any unchecked CRC.
_MOST_INFLATION = 1100  # Deflate cannot do better than 1032 to 1.

_Read = Callable[[int, int], bytes]  # (start, count) -> those bytes of a member


def items(path: str, file: File, problems: list[Problem]) -> Iterator[Item]:
    def read(member: zipfile.ZipInfo) -> Item | Problem:
        try:
            return _read_item(path, member, file.size)
        except DamageError as error:
            return Problem(file.name, max(member.header_offset, 0), f"{member.filename}: {error}")

    members = [one for one in _members(path, file, problems) if not one.filename.endswith("/")]
    for found in map_requests(read, members, path):
        if isinstance(found, Problem):
            problems.append(found)
        else:
            yield found


def _members(path: str, file: File, problems: list[Problem]) -> list[zipfile.ZipInfo]:
    """The directory is at the end. If that is lost, each member's own header leads to the next."""
    with contextlib.suppress(DamageError), as_damage(), open_stream(path) as stream:
        listed = zipfile.ZipFile(stream).infolist()
        if len(listed) >= _announced_count(path, file.size):
            return listed
    members, offset = [], 0
    with contextlib.suppress(DamageError), as_damage():
        while True:
            member, start = local_header(path, offset)
            members.append(member)
            offset = min(start + member.compress_size, file.size)
    if not members:
        raise DamageError("not a .npz file, or its start is damaged")
    message = "the archive's directory is cut short or damaged, so any later arrays are lost"
    problems.append(Problem(file.name, offset, message))
    return members


def _announced_count(path: str, size: int) -> int:
    """By the closing record. Where a damaged entry swallows others, zipfile does not notice."""
    record = read_bytes(path, size - 22, 22)
    return int.from_bytes(record[10:12], "little") if record.startswith(b"PK\5\6") else 0


def _read_item(path: str, member: zipfile.ZipInfo, archive_size: int) -> Item:
    """Reads all of it, since only that checks its CRC, and measures it on the way.

    On a server, that is left until the value is asked for.
    """
    if member.file_size > _MOST_INFLATION * archive_size:
        raise DamageError(f"it claims {member.file_size:,} bytes, which the archive cannot hold")
    with as_damage():
        local, start = local_header(path, member.header_offset)
        if local.filename != member.filename and member.filename.isascii():
            raise DamageError(f"its own header calls it {local.filename}")
        with _open(path, start, member) as stream:
            header, view = _view(_reader(stream), member.file_size)
            summary = None if is_url(path) else summarize(view, thorough=False)
            if summary:
                _read_to_end(stream)
            elif start + member.compress_size > archive_size:
                raise EOFError
    key, piece = member.filename.removesuffix(".npy"), member.compress_type
    length = member.compress_size
    if piece == zipfile.ZIP_STORED:  # zipfile stops at the smaller, so only that has been checked.
        length = min(length, member.file_size)
    if not summary:
        piece += (member.CRC + 1) * _METHODS
    elif header.is_raw and piece == zipfile.ZIP_STORED:
        start, piece = start + header.length, RAW
    return Item(key, header.dtype_name, header.shape, start, length, piece, summary)


def _read_to_end(stream: IO[bytes]) -> None:
    while stream.read(1 << 20):
        progress.checkpoint()


def decode(path: str, location: Location) -> TensorView:
    """The piece says how it is packed, so the directory need not be read again."""
    with as_damage():
        if location.piece >= _METHODS:
            _verify(path, location)
        member = _member_at(location, None)
        if member.compress_type == zipfile.ZIP_DEFLATED:  # zipfile starts over to go back.
            read: _Read = Inflated(path, location.offset, location.length).read
        else:
            read = _reader(_open(path, location.offset, member))
        return _view(read, member.file_size)[1]


@lru_cache(1 << 10)
def _verify(path: str, location: Location) -> None:
    member = _member_at(location, location.piece // _METHODS - 1)
    with _open(path, location.offset, member) as stream:
        _read_to_end(stream)


def _member_at(location: Location, checksum: int | None) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo()
    member.compress_type, member.compress_size = location.piece % _METHODS, location.length
    # The scan has checked the size. Without a CRC attribute, zipfile will not seek.
    member.file_size, member.CRC = 1 << 62, checksum  # type: ignore[assignment]
    return member


def _open(path: str, start: int, member: zipfile.ZipInfo) -> IO[bytes]:
    """The file stays open for as long as the stream lives."""
    file = open_stream(path)
    try:
        file.seek(start)
        stream = zipfile.ZipExtFile(file, "r", member, close_fileobj=True)
        weakref.finalize(stream, file.close)
    except BaseException:
        file.close()
        raise
    return cast(IO[bytes], stream)


def _reader(stream: IO[bytes]) -> _Read:
    lock = threading.Lock()

    def read(start: int, count: int) -> bytes:
        with lock:
            stream.seek(start)
            return stream.read(count)

    return read


def _view(read: _Read, size: int) -> tuple[Header, TensorView]:
    lead = read(0, LEAD)
    header = read_header(lead + read(LEAD, header_length(lead) - LEAD), size)

    def read_elements(start: int, count: int) -> Array:
        progress.checkpoint()
        with as_damage():
            width = header.dtype.itemsize
            data = read(header.length + start * width, count * width)
            return np.frombuffer(data, header.dtype, count)

    return header, header.view(read_elements)
