"""Files that a person wrote, as any editor or shell saves them."""

from __future__ import annotations

import codecs
import io
from typing import IO, cast


def as_text(stream: IO[bytes]) -> io.TextIOWrapper:
    """UTF-8, or the UTF-16 that `>` writes in Windows PowerShell. Any line ends will do."""
    buffered = stream
    if not isinstance(buffered, io.BufferedReader):
        buffered = io.BufferedReader(cast(io.RawIOBase, stream))
    if buffered.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return io.TextIOWrapper(buffered, "utf-16", "replace")
    return io.TextIOWrapper(buffered, "utf-8-sig", "surrogateescape")
