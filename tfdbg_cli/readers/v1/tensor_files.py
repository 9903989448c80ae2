"""The files of a v1 dump that hold tensors. Each is one bare Event."""

from __future__ import annotations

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
from tfdbg_cli.readers.tensorflow.merging import columns_of
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.wire import Cut, carve, field_head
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
    damage = reader.contents.damage
    with reading_ahead(root, sizes):
        events, cuts = _read_events(root, sizes, damage)
        columns, invalid = columns_of("TensorEvents", list(events.values()))
        places = list(events)
        for number in reversed(invalid):
            damage[places.pop(number)] = "not a valid Event message"
        keys, encodings = columns["node_name"].single(""), columns["tensor"].single(b"")
        for place, key, encoded in zip(places, keys, encodings, strict=True):
            try:
                if place in cuts:
                    name, size = sizes[place]
                    reader.enter_large(key, encoded, cuts[place], root + name, size)
                else:
                    reader.enter_small(key, encoded)
            except DamageError as error:
                damage[place] = str(error)
    return reader.finish()


def _read_events(
    root: str, sizes: Sequence[tuple[str, int]], damage: dict[int, str]
) -> tuple[dict[int, bytes], dict[int, list[Cut]]]:
    """All by a file's place. The values of a large file are cut out, and stay unread."""
    events, cuts = {}, {}
    for place, (name, size) in enumerate(sizes):
        try:
            if size > _SMALL:
                events[place], cuts[place], _ = carve(FileBytes(root + name, 0, size), _VALUES_CUT)
            elif size:
                events[place] = read_bytes(root + name, 0, size)
            else:
                damage[place] = "the file is empty"
        except DamageError as error:
            damage[place] = str(error)
    return events, cuts


class _Reader:
    """Enters nothing of a file unless all of it is sound."""

    def __init__(self) -> None:
        self.contents = Contents()
        # Tensors that end in their array: by their length, the form of each start met so far.
        self._plain_forms = defaultdict[int, dict[bytes, int]](dict)
        self._small = defaultdict[int, list[tuple[int, bytes]]](list)

    def enter_small(self, key: str, encoded: bytes) -> None:
        contents, watch = self.contents, _watch_of(key, encoded)
        if watch[2] in SUMMARY_OPS:
            form = self._summary(parse("Tensor", encoded))
        else:
            form = self._small_form(encoded, len(contents.watches))
        contents.watches.append(watch)
        contents.form_numbers.append(form)

    def enter_large(self, key: str, encoded: bytes, cuts: list[Cut], path: str, size: int) -> None:
        contents, watch = self.contents, _watch_of(key, encoded)
        if watch[2] in SUMMARY_OPS:
            form = self._summary(read_tensor(path, size))
        else:
            spec = tensors.spec_of(parse("Tensor", encoded))
            if cut := tensors.raw_cut(spec, cuts):
                contents.raw_offsets[len(contents.watches)] = cut.start
            form = contents.forms[Form(spec, bool(cuts) or not spec.size)]
        contents.watches.append(watch)
        contents.form_numbers.append(form)

    def _summary(self, tensor: Message) -> int:
        self.contents.vectors[len(self.contents.watches)] = tensors.decode(tensor)
        return -1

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


def _watch_of(key: str, encoded: bytes) -> tuple[str, int, str]:
    """The name on disk has been normalised as a path, so only the one inside can be trusted."""
    match key.rsplit(":", 2):
        case [node, slot, debug_op] if node and slot.isdecimal() and len(slot) < 10:
            return node, int(slot), debug_op
    raise DamageError(f"the file {'names' if key or encoded else 'holds'} no tensor")


def read_tensor(path: str, size: int) -> Message:
    value = parse("TensorEvent", read_bytes(path, 0, size)).summary.value
    _watch_of(value.node_name, encoded := value.tensor)  # It may have changed since it was indexed.
    return parse("Tensor", encoded)


def decode(path: str, location: Location) -> TensorView:
    if location.piece == WHOLE:
        return tensors.view_of(read_tensor(path, location.length))
    return tensors.view_of(parse("Tensor", read_bytes(path, location.offset, location.length)))
