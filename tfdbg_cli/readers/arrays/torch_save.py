"""Files of torch.save: a pickle that describes tensors, and their storages as raw bytes.

Since PyTorch 1.6 these are the members of a zip archive. Before, they followed one another.
"""

from __future__ import annotations

import io
import sys
import zipfile
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import IO, NamedTuple

import numpy as np
from fastcrc.crc32 import iso_hdlc as crc32

from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array, numpy_dtype
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Location
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.table import RAW
from tfdbg_cli.model.urls import is_url
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import map_requests
from tfdbg_cli.readers.arrays import Item
from tfdbg_cli.readers.arrays.pickles import describe
from tfdbg_cli.readers.arrays.torch_objects import Contents, Opaque, Storage, Tensor
from tfdbg_cli.readers.arrays.zips import LOCAL_HEADER, MEMBER_MAGIC, as_damage, local_header
from tfdbg_cli.readers.format import File
from tfdbg_cli.readers.limits import checked_size
from tfdbg_cli.store.listing import file_at
from tfdbg_cli.store.ranges import element_reader, open_stream, read_bytes, reading_ahead

LONGEST_PICKLE = 1 << 30
MOST_BROADCAST = 1 << 32  # Elements of a tensor that is larger than its storage.

_DESCRIPTOR_MAGIC = b"PK\7\x08"  # After a member's data. Its CRC comes next.
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_COUNT_BYTES = 8
_BYTES_AT_ONCE = 1 << 20
_FAILS = "its storage fails its checksum"


class _Extent(NamedTuple):
    """Where a storage lies."""

    start: int
    length: int
    checksum: int = 0  # PyTorch writes 0 where it was told to compute none.


class _Layout(NamedTuple):
    contents: Contents
    extents: dict[str, _Extent]
    byte_order: str = "little"
    is_whole: bool = True


def items(path: str, file: File, problems: list[Problem]) -> Iterator[Item]:
    """Reads every storage, to verify it. On a server, that is left until a value is asked for."""
    layout = _layout(path, file._replace(name=""))
    if not layout.is_whole:
        problems.append(Problem(file.name, file.size, "the archive is cut short"))
    changed = set() if is_url(path) else _changed_storages(path, layout, file.size)
    unreported = set(changed)
    for number, (key, found) in enumerate(layout.contents.found):
        if isinstance(found, Opaque):
            reason = f"It is a pickled {found.maker}, which is never loaded: that could run code."
            yield Item(key, None if found.holds_numbers else "object", (), 0, 0, reason=reason)
            continue
        start, length, checksum = layout.extents.get(found.storage.key, _Extent(file.size, 0))
        unreported.discard(found.storage.key)
        try:
            view = _view(path, layout, found)
            _check_bounds(view, min(length, file.size - start))
            if found.storage.key in changed:
                raise DamageError(_FAILS)
        except DamageError as error:
            problems.append(Problem(file.name, min(start, file.size), f"{key or 'it'}: {error}"))
            continue
        width = view.dtype.itemsize
        is_raw = view.is_row_major() and not found.flags and layout.byte_order == sys.byteorder
        piece = RAW if is_raw and not (checksum and is_url(path)) else number
        place = start + view.offset * width, view.size * width
        yield Item(key, found.dtype, found.shape, *place, piece)
    starts = sorted(layout.extents[key].start for key in unreported)
    problems += [Problem(file.name, start, f"a pickled object: {_FAILS}") for start in starts]


def decode(path: str, location: Location) -> TensorView:
    with as_damage():
        layout = _layout(path, state := file_at(path)._replace(name=""))
    for _, found in layout.contents.found[location.piece :][:1]:
        if isinstance(found, Tensor) and found.shape == location.shape:
            extent = layout.extents.get(found.storage.key)
            if extent and is_url(path) and not _is_intact_remotely(path, extent, state):
                raise DamageError(_FAILS)
            return _view(path, layout, found)
    raise DamageError(f"{path} has changed since it was opened")


def _changed_storages(path: str, layout: _Layout, size: int) -> set[str]:
    held = (max(min(one.length, size - one.start), 0) for one in layout.extents.values())
    if sum(held) > 2 * size:  # One damaged length cannot add so much.
        raise DamageError("its storages overlap")
    return {key for key, extent in layout.extents.items() if not _is_intact(path, extent)}


def _is_intact(path: str, extent: _Extent) -> bool:
    if not extent.checksum:
        return True
    position, stop, checksum = extent.start, extent.start + extent.length, 0
    while data := read_bytes(path, position, min(stop - position, _BYTES_AT_ONCE)):
        progress.checkpoint()
        position, checksum = position + len(data), crc32(data, checksum)
        if position == stop:
            break
    return checksum == extent.checksum


@lru_cache(1 << 10)
def _is_intact_remotely(url: str, extent: _Extent, state: File) -> bool:
    """The file's state is part of the cache's key."""
    with reading_ahead(url, ()):
        return _is_intact(url, extent)


def _view(path: str, layout: _Layout, tensor: Tensor) -> TensorView:
    try:
        dtype = numpy_dtype(tensor.dtype)
    except (AttributeError, TypeError):
        dtype = np.dtype(object)
    if dtype.kind not in "biufcV" or not dtype.itemsize or "int4" in tensor.dtype:
        raise DamageError(f"the dtype {tensor.dtype} is not supported")
    read_stored = element_reader(path, layout.extents.get(tensor.storage.key, (0,))[0], dtype)

    def read_elements(start: int, count: int) -> Array:
        elements = read_stored(start, count)
        elements = elements if layout.byte_order == sys.byteorder else elements.byteswap()
        elements = elements.conj() if "conj" in tensor.flags else elements
        return -elements if "neg" in tensor.flags and dtype.kind != "b" else elements

    return TensorView(read_elements, dtype, tensor.shape, tensor.strides, tensor.offset)


def _check_bounds(view: TensorView, held: int) -> None:
    size = checked_size(view.shape)
    reach = sum(s * (n - 1) for s, n in zip(view.strides, view.shape, strict=True)) + 1
    if size and (view.offset + reach) * view.dtype.itemsize > held:
        raise DamageError("its values are missing or cut short")
    if size > max(reach, MOST_BROADCAST):
        raise DamageError(f"it is broadcast to over {MOST_BROADCAST:,} elements")


@lru_cache(maxsize=4)
def _layout(path: str, state: File) -> _Layout:
    """The file's state is part of the cache's key."""
    with as_damage(), open_stream(path) as stream:
        start = stream.read(len(MEMBER_MAGIC))
        stream.seek(0)
        if start != MEMBER_MAGIC:
            return _legacy_layout(stream)
        if zipfile.is_zipfile(stream):
            return _zip_layout(path, stream)
        return _unfinished_layout(path, stream)


def _zip_layout(path: str, stream: IO[bytes]) -> _Layout:
    with zipfile.ZipFile(stream) as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        for member in members.values():
            member.CRC = member.CRC or None  # type: ignore[assignment]  # Then zipfile checks none.
        if "data.pkl" not in members:
            raise DamageError("not a torch.save file: the archive has no data.pkl")
        if members["data.pkl"].file_size > LONGEST_PICKLE:
            raise DamageError(f"its pickle is longer than {LONGEST_PICKLE:,} bytes")
        contents = Contents(describe(io.BytesIO(archive.read(members["data.pkl"]))))
        is_big = "byteorder" in members and archive.open(members["byteorder"]).read(4) == b"big"
    stored = {key: members[f"data/{key}"] for key in contents.storages if f"data/{key}" in members}
    if any(member.compress_type != zipfile.ZIP_STORED for member in stored.values()):
        raise DamageError("it was compressed after torch.save wrote it; repack it with `zip -0`")
    extents = map_requests(partial(_extent_of, path), list(stored.values()), path)
    return _Layout(contents, dict(zip(stored, extents, strict=True)), "big" if is_big else "little")


def _extent_of(path: str, member: zipfile.ZipInfo) -> _Extent:
    return _Extent(local_header(path, member.header_offset)[1], member.file_size, member.CRC or 0)


def _unfinished_layout(path: str, stream: IO[bytes]) -> _Layout:
    """A writer that was killed leaves no directory, but the pickle comes first and gives sizes."""
    stream.seek(local_header(path, 0)[1])
    contents, extents = Contents(describe(stream)), {}
    position = stream.tell()
    while (gap := (window := read_bytes(path, position, 1024)).find(MEMBER_MAGIC)) >= 0:
        if len(window) - gap < LOCAL_HEADER.size:
            break
        member, position = local_header(path, position + gap)
        key = member.filename.partition("/data/")[2]
        if key in contents.storages:
            length = _bytes_of(contents.storages[key])
            extents[key] = _Extent(position, length, _checksum_after(path, position + length))
            position += length
    return _Layout(contents, extents, is_whole=False)


def _checksum_after(path: str, end: int) -> int:
    descriptor = read_bytes(path, end, 8)
    is_whole = len(descriptor) == 8 and descriptor.startswith(_DESCRIPTOR_MAGIC)
    return int.from_bytes(descriptor[4:], "little") if is_whole else 0


def _legacy_layout(stream: IO[bytes]) -> _Layout:
    """Five pickles, the last of which lists the storages; then each with its count before it."""
    if stream.read(1) != b"\x80" or stream.seek(0) or describe(stream) != _LEGACY_MAGIC:
        raise DamageError("not a torch.save file")
    _version, _machine, top, keys = (describe(stream) for _ in range(4))
    contents, extents, position = Contents(top), {}, stream.tell()
    for key in getattr(keys, "elements", ()):
        if type(key) is not str or key not in contents.storages:
            break  # Its width is unknown, and so is the place of those after it.
        extents[key] = _Extent(position + _COUNT_BYTES, _bytes_of(contents.storages[key]))
        position = extents[key].start + extents[key].length
    return _Layout(contents, extents)


def _bytes_of(storage: Storage) -> int:
    return storage.size * numpy_dtype(storage.dtype).itemsize
