"""TensorProto messages: what they describe, and the values in all their encodings."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import OPAQUE, Array, numpy_dtype
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.readers.limits import checked_size
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.wire import Cut, Plan, Rule, unpack_varints

# By TensorFlow's own numbers.
DTYPES: tuple[str | None, ...] = (
    *(None, "float32", "float64", "int32", "uint8", "int16", "int8", "string", "complex64"),
    *("int64", "bool", "qint8", "quint8", "qint32", "bfloat16", "qint16", "quint16", "uint16"),
    *("complex128", "float16", "resource", "variant", "uint32", "uint64", "float8_e5m2"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz", "float8_e5m2fnuz", "int4"),
    *("uint4", "int2", "uint2", "float4_e2m1fn"),
)
TENSOR_LIST = "tensorflow::TensorList"
MOST_REPEATED = 1 << 24  # Elements that a short list of values may stand for.

CONTENT, _STRINGS = 4, 8
# The field that lists a dtype's values where there is no content: its number, name and type.
_LISTS = {
    "float32": (5, "floats", "f4"),
    "float64": (6, "doubles", "f8"),
    "complex64": (9, "complex64s", "f4"),
    "complex128": (12, "complex128s", "f8"),
    "float16": (13, "halves", "u2"),
    "bfloat16": (13, "halves", "u2"),
    "int64": (10, "int64s", "i8"),
    "uint32": (16, "uint32s", "u4"),
    "uint64": (17, "uint64s", "u8"),
    "bool": (11, "bools", "?"),
}
_RAW_LISTS = {5, 6, 9, 12}  # Packed, these are byte for byte what content would be.
_LONGEST_LENGTH = 5  # Bytes in the varint of a string's length.
_SUB_BYTE = {"int4": 0xF, "uint4": 0xF, "int2": 0x3, "uint2": 0x3}

# Takes the values out of a Tensor, and leaves the dtype and shape.
VALUES_CUT: Plan = {
    **dict.fromkeys((1, 2), Rule.PIN),
    **dict.fromkeys(range(CONTENT, 19), Rule.CUT),
    _STRINGS: Rule.REST,  # Each string is a field, and protobuf writes fields in order.
}


class Spec(NamedTuple):
    code: int  # Into DTYPES.
    dtype: str
    shape: tuple[int, ...]
    size: int


def dtype_name(code: int) -> str | None:
    code %= 100  # A reference type is its base type plus 100.
    return DTYPES[code] if code < len(DTYPES) else None


def spec_of(tensor: Message) -> Spec:
    dtype = dtype_name(tensor.dtype)
    if dtype is None:
        raise DamageError(f"a tensor has the unknown dtype number {tensor.dtype}")
    shape = tuple([dim.size for dim in tensor.shape.dim])
    return Spec(tensor.dtype % 100, dtype, shape, checked_size(shape))


def is_plain(dtype: str) -> bool:
    """Whether the bytes of `content` are the array's own."""
    return dtype not in _SUB_BYTE and not numpy_dtype(dtype).hasobject


def check_content(spec: Spec, length: int) -> None:
    needed = spec.size * numpy_dtype(spec.dtype).itemsize
    if length != needed:
        raise DamageError(f"{spec.dtype} {spec.shape} takes {needed:,} bytes, not {length:,}")


def raw_cut(spec: Spec, cuts: Sequence[Cut]) -> Cut | None:
    """Of the fields that VALUES_CUT took from a tensor, the one that is its array, if any is."""
    if len(cuts) != 1 or not is_plain(spec.dtype):
        return None
    field, length = cuts[0].path[-1], cuts[0].stop - cuts[0].start
    if field == CONTENT:
        check_content(spec, length)
        return cuts[0]
    is_own_list = field in _RAW_LISTS and field == _LISTS.get(spec.dtype, (0,))[0]
    return (
        cuts[0] if is_own_list and length == spec.size * numpy_dtype(spec.dtype).itemsize else None
    )


def view_of(tensor: Message) -> TensorView:
    """The value. That of a TensorList is its elements, stacked, or end to end if they differ."""
    if dtype_name(tensor.dtype) == "string":
        spec, content, listed = spec_of(tensor), tensor.content, tensor.strings
        if content:
            return _split(content, spec)
        if len(listed) == spec.size:
            return _lazily(lambda begin, end: listed[begin:end], spec)
    elements = list_elements(tensor)
    if not elements:
        return TensorView.of(decode(tensor))
    if len({element.shape for element in elements}) == 1:
        return TensorView.of(np.stack(elements))
    return TensorView.of(np.concatenate([element.reshape(-1) for element in elements]))


def list_elements(tensor: Message) -> list[Array] | None:
    """The elements that are set, if the tensor is one TensorList."""
    if dtype_name(tensor.dtype) != "variant" or tensor.shape.dim:
        return None
    variants = _handles(tensor, spec_of(tensor))
    if variants[0].type_name != TENSOR_LIST:
        return None
    specs = list(map(spec_of, variants[0].tensors))
    if len({spec.dtype for spec in specs}) > 1:
        raise DamageError("the elements of a TensorList differ in dtype")
    size = sum(spec.size for spec in specs)
    if size > MOST_REPEATED and size > tensor.ByteSize():
        raise DamageError(f"a TensorList claims {size:,} elements, which it cannot hold")
    return [decode(element) for element in variants[0].tensors]


def decode(tensor: Message) -> Array:
    spec = spec_of(tensor)
    if spec.dtype in OPAQUE:
        flat = _objects([_describe(handle) for handle in _handles(tensor, spec)])
    elif spec.dtype == "string":
        content = tensor.content
        flat = _split(content, spec).read().ravel() if content else _objects(tensor.strings)
    else:
        flat = _numbers(tensor, spec)
    if len(flat) < spec.size <= MOST_REPEATED and len(flat):  # The last value repeats.
        flat = flat[np.minimum(np.arange(spec.size), len(flat) - 1)]
    if len(flat) != spec.size:
        raise DamageError(f"a tensor of shape {spec.shape} holds {len(flat):,} values")
    return flat.reshape(spec.shape)


def _numbers(tensor: Message, spec: Spec) -> Array:
    dtype, content = numpy_dtype(spec.dtype), tensor.content or tensor.float8s
    if content:
        if tensor.content or dtype.itemsize > 1:
            check_content(spec, len(content))
        listed: Array = np.frombuffer(content, np.uint8)
    elif spec.dtype in _LISTS:
        _, field, stored = _LISTS[spec.dtype]
        listed = np.array(getattr(tensor, field)).astype(stored)
    else:
        listed = np.array(tensor.ints, np.int32).astype(f"i{dtype.itemsize}")
    if listed.nbytes % dtype.itemsize:
        raise DamageError("a complex number lacks its imaginary part")
    if spec.dtype in _SUB_BYTE:  # Writers disagree on what the spare bits hold.
        listed = listed & _SUB_BYTE[spec.dtype]
    return listed.view(dtype)


def _split(content: bytes, spec: Spec) -> TensorView:
    """Strings and handles are stored as all their lengths, then all their bytes."""
    count = spec.size
    start = np.frombuffer(content, np.uint8)[: _LONGEST_LENGTH * count]
    ends = np.flatnonzero(start < 0x80)[:count] + 1
    if not 0 < count == len(ends):
        raise DamageError(f"{len(content):,} bytes do not hold {count:,} strings")
    lengths = unpack_varints(start[np.newaxis, : ends[-1]])[1]
    bounds = np.append(ends[-1], lengths).cumsum()
    if not 0 <= lengths.min() <= lengths.max() <= len(content) == bounds[-1]:
        raise DamageError("the lengths of a tensor's strings do not add up")

    def fetch(begin: int, end: int) -> list[bytes]:
        return [content[a:b] for a, b in itertools.pairwise(bounds[begin : end + 1].tolist())]

    return _lazily(fetch, spec)


def _lazily(fetch: Callable[[int, int], list[bytes]], spec: Spec) -> TensorView:
    """Only the strings that are read become objects."""
    return TensorView.row_major(
        lambda start, count: _objects(fetch(start, start + count)), np.dtype(object), spec.shape
    )


def _handles(tensor: Message, spec: Spec) -> list[Message]:
    if tensor.content:
        return [parse(spec.dtype.title(), one) for one in _split(tensor.content, spec).read().flat]
    handles = list(tensor.variants or tensor.resources)
    if len(handles) != spec.size:
        raise DamageError(f"a tensor of shape {spec.shape} holds {len(handles):,} handles")
    return handles


def _describe(handle: Message) -> str:
    if hasattr(handle, "tensors"):
        return f"{handle.type_name} of {len(handle.tensors)} tensor(s)"
    return f"resource {handle.name}"


def _objects(items: Sequence[object]) -> Array:
    return np.fromiter(items, object, len(items))
