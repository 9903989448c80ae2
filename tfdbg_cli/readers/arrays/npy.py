"""NumPy's .npy files."""

from __future__ import annotations

import io
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Location
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.table import RAW
from tfdbg_cli.model.view import ReadElements, TensorView
from tfdbg_cli.readers.arrays import Item
from tfdbg_cli.readers.format import File
from tfdbg_cli.readers.limits import checked_size
from tfdbg_cli.store.ranges import element_reader, read_bytes

LEAD = 10  # The bytes of a header that say how long it is.
_LONGEST_HEADER = 1 << 14


class Header(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_column_major: bool
    length: int

    @property
    def is_raw(self) -> bool:
        return self.dtype.isnative and not self.is_column_major and self.dtype.kind in "biufc"

    @property
    def dtype_name(self) -> str:
        return "string" if self.dtype.kind in "SU" else str(self.dtype.name)

    def view(self, read_elements: ReadElements) -> TensorView:
        """`read_elements` gives them as they are stored."""
        native = self.dtype.newbyteorder("=")
        order = slice(None, None, -1 if self.is_column_major else 1)

        def read_native(start: int, count: int) -> Array:
            elements = read_elements(start, count).astype(native, copy=False)
            if native.kind == "U" and (elements.view(np.uint32) > sys.maxunicode).any():
                raise DamageError("a string holds something that is no character")
            return elements

        view = TensorView.row_major(read_native, native, self.shape[order])
        return view.transpose(range(view.ndim)[order])


def header_length(lead: bytes) -> int:
    width = 2 if lead[6:7] == b"\x01" else 4  # Of the length, which follows the version.
    return min(8 + width + int.from_bytes(lead[8:LEAD], "little"), _LONGEST_HEADER)


def read_header(start: bytes, size: int) -> Header:
    """From the start of a file that is `size` bytes long."""
    header = _parsed(start[: header_length(start)])
    dtype, shape = header.dtype, header.shape
    needed, held = checked_size(shape) * dtype.itemsize, size - header.length
    if needed > held:
        raise DamageError(f"cut short: {dtype} {shape} takes {needed:,} bytes, but {held:,} follow")
    return header


@lru_cache(256)  # NumPy's parser is slow, and most arrays share a header with others.
def _parsed(header: bytes) -> Header:
    stream = io.BytesIO(header)
    try:
        major, _ = npy_format.read_magic(stream)
        read = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):
            shape, is_column_major, dtype = read(stream)
    except Exception as error:  # NumPy lets out whatever its tokenizer and dtype parser raise.
        raise DamageError("not a .npy file, or its header is damaged") from error
    if dtype.hasobject:
        raise DamageError("it holds pickled objects, which are never loaded: they could run code")
    if dtype.kind not in "biufcSUmM" or not dtype.itemsize:
        raise DamageError(
            f"its dtype, {dtype.str}, does not say what the numbers are. NumPy saves bfloat16, "
            "float8 and records so; save them as float32, or in a .safetensors file"
        )
    return Header(dtype, tuple(map(int, shape)), is_column_major, stream.tell())


def items(path: str, file: File, problems: list[Problem]) -> Iterator[Item]:
    header = read_header(read_bytes(path, 0, _LONGEST_HEADER), file.size)
    length, piece = file.size - header.length, RAW if header.is_raw else 0
    yield Item(None, header.dtype_name, header.shape, header.length, length, piece)


def decode(path: str, location: Location) -> TensorView:
    header = read_header(read_bytes(path, 0, _LONGEST_HEADER), location.offset + location.length)
    return header.view(element_reader(path, header.length, header.dtype))
