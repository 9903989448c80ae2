"""Where the elements of a dumped TensorList lie in its file, so that each can be read alone."""

from __future__ import annotations

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.table import RAW, Stored
from tfdbg_cli.readers.tensorflow import tensors
from tfdbg_cli.readers.tensorflow.schema import parse
from tfdbg_cli.readers.tensorflow.wire import carve, fields, locate, read_varint
from tfdbg_cli.readers.v1.summaries import Record
from tfdbg_cli.readers.v1.tensor_files import ELEMENT
from tfdbg_cli.store.ranges import FileBytes

_WAY_TO_CONTENT = (5, 1, 8, 4)  # Event.summary, Summary.value, Value.tensor, Tensor.content
_ELEMENTS = 3  # Variant.tensors


def element_records(path: str, size: int, builder: PartBuilder) -> list[Record]:
    """A row for each element. No value is read."""
    data = FileBytes(path, 0, size)
    if (content := locate(data, _WAY_TO_CONTENT)) is None:
        raise DamageError("the file holds no list")
    _, _, start, stop = content
    start += read_varint(data[start : start + 10])[1]  # The variant follows its length.
    elements = (field for field in fields(data, start, stop) if field.number == _ELEMENTS)
    return [_record(path, field.start, field.stop - field.start, builder) for field in elements]


def _record(path: str, offset: int, length: int, builder: PartBuilder) -> Record:
    remainder, cuts, _ = carve(FileBytes(path, offset, length), tensors.VALUES_CUT)
    spec = tensors.spec_of(parse("Tensor", remainder))
    raw = tensors.raw_cut(spec, cuts)
    return {
        "dtype": builder.dtypes[spec.dtype],
        "shape": builder.shapes[spec.shape],
        "ndim": len(spec.shape),
        "size": spec.size,
        "bytes": length,
        "stored": Stored.VALUE,
        "piece": RAW if raw else ELEMENT,
        "offset": offset + raw.start if raw else offset,
        "length": length,
    }
