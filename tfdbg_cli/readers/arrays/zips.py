"""What .npz and torch.save files need of a zip archive, beyond what zipfile tells."""

from __future__ import annotations

import contextlib
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.store.ranges import read_bytes

MEMBER_MAGIC = b"PK\3\4"

# Magic, method, CRC, packed and unpacked size, and the lengths of the name and the extra field.
LOCAL_HEADER = struct.Struct("<4s4xH4xIIIHH")
_ZIP64_SIZES = struct.Struct("<4xQQ")  # The extra field that NumPy gives every member.


@contextlib.contextmanager
def as_damage() -> Iterator[None]:
    """Everything that zipfile raises for a broken archive."""
    try:
        yield
    except (
        *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error),
        *(OSError, EOFError, ValueError, RuntimeError, OverflowError),
    ) as error:
        raise DamageError(f"the zip archive is damaged ({str(error) or 'cut short'})") from error


def local_header(path: str, offset: int) -> tuple[zipfile.ZipInfo, int]:
    """A member as its own header describes it, and where its data start."""
    fields = LOCAL_HEADER.unpack(read_bytes(path, offset, LOCAL_HEADER.size))
    magic, method, checksum, packed, size, name_length, extra_length = fields
    if magic != MEMBER_MAGIC:
        raise DamageError("its header in the archive is damaged")
    rest = read_bytes(path, offset + LOCAL_HEADER.size, name_length + extra_length)
    if size == 0xFFFFFFFF:
        size, packed = _ZIP64_SIZES.unpack_from(rest, name_length)
    member = zipfile.ZipInfo(rest[:name_length].decode(errors="replace"))
    member.header_offset, member.compress_type, member.CRC = offset, method, checksum
    member.compress_size, member.file_size = packed, size
    return member, offset + LOCAL_HEADER.size + name_length + extra_length
