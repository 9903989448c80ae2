"""One file of a v1 dump: a bare Event that holds one tensor."""

from __future__ import annotations

from typing import NamedTuple

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Location
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.readers.tensorflow import tensors
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.wire import carve
from tfdbg_cli.store.ranges import FileBytes, read_bytes

WHOLE = 0  # As a location's piece. Piece n + 1 is element n of a TensorList.

_SMALL = 1 << 14  # Larger files are measured only when someone asks.
_VALUES_CUT = {5: {1: {8: tensors.VALUES_CUT}}}


class TensorFile(NamedTuple):
    node: str
    slot: int
    debug_op: str
    spec: tensors.Spec
    tensor: Message | None  # With its values, if the file is small.
    raw_offset: int | None  # Where the array lies, if the file is large and it lies there raw.
    is_initialized: bool


def read_tensor_file(path: str, size: int) -> TensorFile:
    if size == 0:
        raise DamageError("the file is empty")
    raw_offset = None
    if size <= _SMALL:
        value = _value_of(read_bytes(path, 0, size))
        tensor = value.tensor
        spec = tensors.spec_of(tensor)
        has_values = bool(tensor.content) or any(f.number > 3 for f, _ in tensor.ListFields())
    else:
        remainder, cuts, _ = carve(FileBytes(path, 0, size), _VALUES_CUT)
        value, tensor, has_values = _value_of(remainder), None, bool(cuts)
        spec = tensors.spec_of(value.tensor)
        if cut := tensors.raw_cut(spec, cuts):
            raw_offset = cut.start
    # The name on disk has been normalised as a path, so only this one can be trusted.
    node, slot, debug_op = ["", "", *value.node_name.rsplit(":", 2)][-3:]
    if not (node and slot.isdecimal() and len(slot) < 10):
        raise DamageError("the file names no tensor")
    return TensorFile(
        node, int(slot), debug_op, spec, tensor, raw_offset, has_values or not spec.size
    )


def read_tensor(path: str, size: int) -> Message:
    return _value_of(read_bytes(path, 0, size)).tensor


def decode(path: str, location: Location) -> TensorView:
    tensor = read_tensor(path, location.length)
    if location.piece == WHOLE:
        return tensors.view_of(tensor)
    elements = tensors.list_elements(tensor) or []
    if location.piece > len(elements):
        raise DamageError(f"{path} has changed since it was indexed")
    return TensorView.of(elements[location.piece - 1])


def _value_of(data: bytes) -> Message:
    values = parse("Event", data).summary.values
    if not values:
        raise DamageError("the file holds no tensor")
    return values[0]
