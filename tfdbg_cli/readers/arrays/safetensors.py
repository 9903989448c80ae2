""".safetensors files: the length of a JSON header, the header, then raw arrays."""

from __future__ import annotations

import json
import operator
from collections.abc import Iterator
from typing import Any

from tfdbg_cli.model.dtypes import numpy_dtype
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.names import natural_key
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.readers.arrays import Item
from tfdbg_cli.readers.format import File
from tfdbg_cli.readers.limits import checked_size
from tfdbg_cli.store.ranges import read_bytes

_LENGTH_BYTES = 8
_LONGEST_HEADER = 100_000_000  # The format's own limit.
_DTYPES = {
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
}


def items(path: str, file: File, problems: list[Problem]) -> Iterator[Item]:
    length = int.from_bytes(read_bytes(path, 0, _LENGTH_BYTES), "little")
    base = _LENGTH_BYTES + length
    if base > file.size or length > _LONGEST_HEADER:
        raise DamageError("not a .safetensors file, or its header is cut short")
    try:
        header = json.loads(read_bytes(path, _LENGTH_BYTES, length))
        keys = sorted(header.keys() - {"__metadata__"}, key=natural_key)
    except (ValueError, AttributeError, RecursionError) as error:
        raise DamageError("not a .safetensors file, or its header is damaged") from error
    for key in keys:
        offset = _LENGTH_BYTES
        try:
            item = _item(key, header[key], base)
            offset = item.offset
            if offset + item.length > file.size:
                raise DamageError("its values are cut short")
            yield item
        except DamageError as error:
            problems.append(Problem(file.name, offset, f"{key}: {error}"))


def _item(key: str, entry: Any, base: int) -> Item:
    try:
        dtype, shape = _DTYPES.get(entry["dtype"]), tuple(map(operator.index, entry["shape"]))
        start, stop = map(operator.index, entry["data_offsets"])
    except (KeyError, TypeError, ValueError) as error:
        raise DamageError("its entry in the header is damaged") from error
    if dtype is None:
        raise DamageError(f"the dtype {entry['dtype']} is not supported")
    if start < 0 or stop - start != checked_size(shape) * numpy_dtype(dtype).itemsize:
        raise DamageError(f"{dtype} {shape} does not fit its {stop - start:,} bytes")
    return Item(key, dtype, shape, base + start, stop - start)
