"""Writing a file so that a failure leaves the old one whole."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

UNFINISHED = ".tmp"


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Write beside the file, and take its place only on success."""
    exists = os.path.exists(path)
    if exists and not os.path.isfile(path):  # A device or a pipe must stay what it is.
        with open(path, "wb") as stream:
            yield stream
        return
    if exists:
        open(path, "ab").close()  # Renaming would get round a file's write protection.
    path = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(path), f".tfdbg-{os.urandom(6).hex()}{UNFINISHED}")
    try:
        with open(temporary, "xb") as stream:
            if exists:
                os.chmod(temporary, stat.S_IMODE(os.stat(path).st_mode))
            yield stream
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)


@contextlib.contextmanager
def appending(path: str) -> Iterator[BinaryIO]:
    """Add to the file, and take the addition back on failure."""
    length = os.path.getsize(path) if os.path.isfile(path) else None
    try:
        with open(path, "ab") if length is not None else replacing(path) as stream:
            yield stream
    except BaseException:
        if length is not None and os.path.getsize(path) != length:
            os.truncate(path, length)
        raise
