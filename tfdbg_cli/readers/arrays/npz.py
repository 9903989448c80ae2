"""NumPy's .npz files: zip archives of .npy files, compressed or not."""

from __future__ import annotations

import contextlib
import lzma
import struct
import threading
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Location
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.statistics import summarize
from tfdbg_cli.model.table import RAW
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.readers.arrays import Item
from tfdbg_cli.readers.arrays.npy import LONGEST_HEADER, Header, read_header
from tfdbg_cli.readers.format import File
from tfdbg_cli.store.ranges import read_bytes

_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends in the lengths of the name and the extra field.
_MOST_INFLATION = 1100  # Deflate cannot do better than 1032 to 1.


@contextlib.contextmanager
def as_damage() -> Iterator[None]:
    """Everything that zipfile raises for a broken archive."""
    try:
        yield
    except (
        *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error),
        *(OSError, EOFError, ValueError, RuntimeError, OverflowError),
    ) as error:
        raise DamageError(f"the zip archive is damaged ({error or 'cut short'})") from error


def data_offset(path: str, member: zipfile.ZipInfo) -> int:
    lengths = _LOCAL_HEADER.unpack(read_bytes(path, member.header_offset, _LOCAL_HEADER.size))
    return member.header_offset + _LOCAL_HEADER.size + int(sum(lengths))


def items(path: str, file: File, problems: list[Problem]) -> Iterator[Item]:
    with as_damage(), zipfile.ZipFile(path) as archive:
        for number, member in enumerate(archive.infolist()):
            try:
                if not member.is_dir():
                    yield _read_item(path, archive, number, file.size)
            except DamageError as error:
                message = f"{member.filename}: {error}"
                problems.append(Problem(file.name, member.header_offset, message))


def _read_item(path: str, archive: zipfile.ZipFile, number: int, archive_size: int) -> Item:
    """Reads all of it, since only that checks its CRC, and measures it on the way."""
    member = archive.infolist()[number]
    if member.file_size > _MOST_INFLATION * archive_size:
        raise DamageError(f"it claims {member.file_size:,} bytes, which the archive cannot hold")
    with as_damage(), archive.open(member) as stream:
        header, view = _open_member(stream, member.file_size)
        summary = summarize(view, thorough=False)
        while stream.read(1 << 20):
            progress.checkpoint()
        is_raw = header.is_raw and member.compress_type == zipfile.ZIP_STORED
        offset = data_offset(path, member) + header.length
    key, piece = member.filename.removesuffix(".npy"), RAW if is_raw else number
    return Item(key, header.dtype_name, header.shape, offset, member.compress_size, piece, summary)


def decode(path: str, location: Location) -> TensorView:
    # The member keeps the file open for as long as the view lives.
    with as_damage(), zipfile.ZipFile(path) as archive:
        member = archive.infolist()[location.piece]
        return _open_member(archive.open(member), member.file_size)[1]


def _open_member(stream: IO[bytes], size: int) -> tuple[Header, TensorView]:
    header, lock = read_header(stream.read(LONGEST_HEADER), size), threading.Lock()

    def read_elements(start: int, count: int) -> Array:
        progress.checkpoint()
        with lock, as_damage():
            stream.seek(header.length + start * header.dtype.itemsize)
            return np.frombuffer(stream.read(count * header.dtype.itemsize), header.dtype, count)

    return header, header.view(read_elements)
