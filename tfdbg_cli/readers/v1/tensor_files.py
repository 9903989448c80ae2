"""The files of a v1 dump that hold tensors. Each is one bare Event."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.builder import Interned
from tfdbg_cli.model.dtypes import Array, numpy_dtype
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Location
from tfdbg_cli.model.statistics import Columns, measure
from tfdbg_cli.model.table import Depth, as_stored
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.readers.tensorflow import tensors
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.wire import carve, field_head
from tfdbg_cli.store.ranges import FileBytes, read_bytes, reading_ahead

WHOLE, ELEMENT = 0, 1  # As a location's piece: the file's own tensor, or one inside a TensorList.
SUMMARY_OPS = ("DebugNanCount", "DebugNumericSummary")

_STARTS_TRIED = 8
_SMALL = 1 << 14  # Larger files are measured only when someone asks.
_VALUES_CUT = {5: {1: {8: tensors.VALUES_CUT}}}


class Form(NamedTuple):
    """What many files have in common."""

    spec: tensors.Spec
    is_initialized: bool


@dataclass
class Contents:
    """What some files hold. Rows number the sound ones, in order."""

    watches: list[tuple[str, int, str]] = field(default_factory=list)  # Node, slot, debug op.
    form_numbers: list[int] = field(default_factory=list)
    forms: Interned[Form] = field(default_factory=Interned)
    raw_offsets: dict[int, int] = field(default_factory=dict)  # Where a large file's array lies.
    vectors: dict[int, Array] = field(default_factory=dict)  # What a summary op stored.
    measured: list[tuple[list[int], Columns]] = field(default_factory=list)
    damage: dict[int, str] = field(default_factory=dict)  # By a file's place among all of them.


def read_files(root: str, sizes: Sequence[tuple[str, int]]) -> Contents:
    """A pure function of its files, so that any executor can run it. `root` ends in a separator."""
    reader = _Reader()
    with reading_ahead(root, sizes):
        for place, (name, size) in enumerate(sizes):
            try:
                reader.read(root + name, size)
            except DamageError as error:
                reader.contents.damage[place] = str(error)
    return reader.finish()


class _Reader:
    def __init__(self) -> None:
        self.contents = Contents()
        # Tensors that end in their array: by their length, the form of each start met so far.
        self._plain_forms = defaultdict[int, dict[bytes, int]](dict)
        self._small = defaultdict[int, list[tuple[int, bytes]]](list)

    def read(self, path: str, size: int) -> None:
        """Enters nothing unless the whole file is sound."""
        contents, cuts = self.contents, None
        if size > _SMALL:
            data, cuts, _ = carve(FileBytes(path, 0, size), _VALUES_CUT)
        elif not (data := read_bytes(path, 0, size)):
            raise DamageError("the file is empty")
        value = _value_of(data)
        # The name on disk has been normalised as a path, so only this one can be trusted.
        name, _, debug_op = value.node_name.rpartition(":")
        node, _, slot = name.rpartition(":")
        if not (node and slot.isdecimal() and len(slot) < 10):
            raise DamageError("the file names no tensor")
        row = len(contents.watches)
        if debug_op in SUMMARY_OPS:
            contents.vectors[row] = tensors.decode(
                parse("Tensor", value.tensor) if cuts is None else read_tensor(path, size)
            )
            form = -1
        elif cuts is not None:
            spec = tensors.spec_of(parse("Tensor", value.tensor))
            if cut := tensors.raw_cut(spec, cuts):
                contents.raw_offsets[row] = cut.start
            form = contents.forms[Form(spec, bool(cuts) or not spec.size)]
        else:
            form = self._small_form(value.tensor, row)
        contents.watches.append((node, int(slot), sys.intern(debug_op)))  # Pickled once.
        contents.form_numbers.append(form)

    def _small_form(self, encoded: bytes, row: int) -> int:
        known = self._plain_forms[len(encoded)]
        for start, form in known.items():
            if encoded.startswith(start):
                self._small[form].append((row, encoded[len(start) :]))
                return form
        tensor = parse("Tensor", encoded)
        spec, content = tensors.spec_of(tensor), tensor.content
        if not (content and tensors.is_plain(spec.dtype)):
            has_values = any(known.number > 3 for known, _ in tensor.ListFields())
            return self.contents.forms[Form(spec, has_values or not spec.size)]
        tensors.check_content(spec, len(content))
        form = self.contents.forms[Form(spec, True)]
        ending = field_head(tensors.CONTENT, len(content)) + content
        if len(known) < _STARTS_TRIED and encoded.endswith(ending):
            known[encoded[: -len(content)]] = form
        self._small[form].append((row, content))
        return form

    def finish(self) -> Contents:
        """Small tensors of one form are measured together, as the rows of a matrix."""
        forms = list(self.contents.forms)
        for form, batch in self._small.items():
            spec, (rows, stored) = forms[form].spec, zip(*batch, strict=True)
            matrix = np.frombuffer(b"".join(stored), numpy_dtype(spec.dtype)).reshape(-1, spec.size)
            self.contents.measured.append((list(rows), as_stored(measure(matrix), Depth.THOROUGH)))
        return self.contents


def read_tensor(path: str, size: int) -> Message:
    return parse("Tensor", _value_of(read_bytes(path, 0, size)).tensor)


def decode(path: str, location: Location) -> TensorView:
    if location.piece == WHOLE:
        return tensors.view_of(read_tensor(path, location.length))
    return tensors.view_of(parse("Tensor", read_bytes(path, location.offset, location.length)))


def _value_of(data: bytes) -> Message:
    """Its tensor is left unparsed."""
    value = parse("TensorEvent", data).summary.value
    if not (value.node_name or value.tensor):
        raise DamageError("the file holds no tensor")
    return value
