"""Every encoding of a TensorProto."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tests.readers.helpers import field, tensor_proto, varint
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.readers.tensorflow.schema import parse
from tfdbg_cli.readers.tensorflow.tensors import decode

# TensorFlow's number for each dtype, and that of the field which lists its values.
NUMBERS = {
    "float32": (1, 5),
    "float64": (2, 6),
    "complex64": (8, 9),
    "complex128": (18, 12),
    "int32": (3, 7),
    "uint8": (4, 7),
    "int16": (5, 7),
    "int8": (6, 7),
    "uint16": (17, 7),
    "int64": (9, 10),
    "bool": (10, 11),
    "float16": (19, 13),
    "uint32": (22, 16),
    "uint64": (23, 17),
}
STRING, INT4 = 7, 29

shapes = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)
arrays = hnp.arrays(st.sampled_from(list(NUMBERS)), shapes)


def decoded(*arguments):
    return decode(parse("Tensor", tensor_proto(*arguments)))


def listed(array):
    if array.dtype.kind in "fc" and array.itemsize > 2:
        return array.tobytes()
    numbers = array.view(np.uint16) if array.dtype == np.float16 else array
    return b"".join(varint(int(number)) for number in numbers.flat)


@given(arrays, st.booleans())
def test_content_and_typed_lists(array, as_content):
    dtype, list_field = NUMBERS[array.dtype.name]
    values = field(4, array.tobytes()) if as_content else field(list_field, listed(array))
    found = decoded(dtype, array.shape, values)
    assert found.dtype == array.dtype
    np.testing.assert_array_equal(found, array, strict=True)


@given(st.lists(st.binary(max_size=200), min_size=1, max_size=6), st.booleans())
def test_strings(strings, as_content):
    content = b"".join(varint(len(string)) for string in strings) + b"".join(strings)
    fields = [field(4, content)] if as_content else [field(8, string) for string in strings]
    assert decoded(STRING, [len(strings)], *fields).tolist() == strings


def test_a_short_list_repeats_its_last_value():
    assert decoded(3, (2, 2), field(7, 1), field(7, -2)).tolist() == [[1, -2], [-2, -2]]


def test_the_spare_bits_of_a_small_integer_do_not_count():
    assert decoded(INT4, (3,), field(4, b"\x08\xf8\x07")).astype(int).tolist() == [-8, -8, 7]


@pytest.mark.parametrize(
    "arguments",
    [
        (1, (3,), field(4, bytes(8))),
        (3, (1,), field(7, 1), field(7, 2)),
        (3, (10**12,), field(7, 1)),
        (8, (1,), field(9, bytes(4))),
        (STRING, (10**12,), field(4, b"\1a")),
        (STRING, (1,), field(4, b"\5a")),
        (77, (), field(4, bytes(4))),
    ],
)
def test_values_that_do_not_fit_their_shape_are_refused(arguments):
    with pytest.raises(DamageError):
        decoded(*arguments)
