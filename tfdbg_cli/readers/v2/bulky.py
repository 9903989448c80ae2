"""Records too large to hold. One pass over each both verifies it and measures its values.

On a server that would download the dump, so there each waits until its value is asked for.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from tfdbg_cli.model.dtypes import Array, numpy_dtype
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Location
from tfdbg_cli.model.progress import Advance
from tfdbg_cli.model.statistics import Columns, Summary, summarize_blocks
from tfdbg_cli.model.table import Depth, from_records
from tfdbg_cli.model.urls import is_url
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import Load, Workers
from tfdbg_cli.readers.tensorflow import tensors
from tfdbg_cli.readers.tensorflow.records import (
    BAD_CHECKSUM,
    HEADER,
    TRAILER,
    Bulky,
    Damage,
    Report,
    holds_checksum,
)
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.wire import Cut, Plan, carve
from tfdbg_cli.readers.v2 import values
from tfdbg_cli.readers.v2.templates import Group, Templates
from tfdbg_cli.readers.v2.values import Measure, Mode, mode_of, tensors_in, value_cuts
from tfdbg_cli.store.ranges import FileBytes, element_reader, read_array, read_bytes

_BLOCK_BYTES, _PAGE = 1 << 20, 1 << 22
_SECONDS_PER_BYTE = 2e-10
_LAYOUTS_TRIED = 4
_BYTE = np.dtype(np.uint8)


class _Streamed(NamedTuple):
    record: Bulky
    remainder: bytes
    cuts: list[Cut]
    fields: dict[Cut, bytes]  # Those that are not values.
    summaries: dict[Cut, Summary]


def stream_all(
    path: str,
    records: Sequence[Bulky],
    templates: Templates,
    report: Report,
    advance: Advance,
    workers: Workers,
) -> Iterator[tuple[Group, Measure]]:
    streamer, alike = _Streamer(path, templates.plan), defaultdict(list)
    seconds = [_SECONDS_PER_BYTE * record.length for record in records]
    outcomes = []
    with workers.map(streamer.stream, records, seconds, Load.ARRAYS) as streamed_records:
        for record, outcome in zip(records, streamed_records, strict=True):
            outcomes.append(outcome)
            advance(record.length)
    for outcome in outcomes:
        if isinstance(outcome, Damage):
            report(outcome)
        else:
            alike[outcome.record.length, outcome.remainder, *outcome.cuts].append(outcome)
    for streamed in alike.values():
        yield _as_group(streamed, templates)


def _as_group(streamed: list[_Streamed], templates: Templates) -> tuple[Group, Measure]:
    def field(cut: Cut) -> Array:
        joined = b"".join(one.fields[cut] for one in streamed)
        return np.frombuffer(joined, np.uint8).reshape(len(streamed), -1)

    def measure(cut: Cut) -> Columns:
        summaries = [one.summaries[cut] for one in streamed if one.summaries]
        return from_records({**vars(one), "depth": Depth.EXTREMES} for one in summaries)

    offsets = np.array([one.record.offset for one in streamed])
    first = streamed[0]
    numbers = templates.numbers([first.remainder] * len(streamed))
    return Group(offsets, first.record.length, numbers, first.remainder, first.cuts, field), measure


class _Blueprint(NamedTuple):
    """What a record is, apart from its time, ids and values."""

    remainder: bytes
    cuts: list[Cut]
    arrays: dict[Cut, np.dtype[Any]]  # The cuts that are raw values.
    others: list[Cut]  # Those to be kept as they are.


class _Streamer:
    def __init__(self, path: str, plan: Plan) -> None:
        self._path, self._plan = path, plan
        # By a record's length, its cuts, and the bytes between them. Threads may share it.
        self._blueprints = defaultdict[int, dict[tuple[Cut, ...], dict[bytes, _Blueprint]]](dict)

    def stream(self, record: Bulky) -> _Streamed | Damage:
        try:
            return self._stream(record)
        except DamageError as error:
            return Damage(record.offset - HEADER, str(error), True)

    def _stream(self, record: Bulky) -> _Streamed:
        data = FileBytes(self._path, record.offset, record.length + TRAILER)
        try:
            blueprint = self._blueprint(record, data)
        except DamageError as error:
            raise DamageError(f"{error}; the record was skipped") from error
        fields = {cut: data[cut.start : cut.stop] for cut in blueprint.others}
        is_put_off = is_url(self._path) and len(fields) < len(blueprint.cuts)
        summaries = {} if is_put_off else self._verify_and_measure(record, data, blueprint)
        return _Streamed(record, blueprint.remainder, blueprint.cuts, fields, summaries)

    def _verify_and_measure(
        self, record: Bulky, data: FileBytes, blueprint: _Blueprint
    ) -> dict[Cut, Summary]:
        checksum = 0

        def pass_over(start: int, stop: int) -> None:
            nonlocal checksum
            for position in range(start, stop, _BLOCK_BYTES):
                checksum = crc32c(data[position : min(stop, position + _BLOCK_BYTES)], checksum)

        def blocks(cut: Cut, dtype: np.dtype[Any]) -> Iterator[Array]:
            nonlocal checksum
            for position in range(cut.start, cut.stop, _BLOCK_BYTES):
                count = min(cut.stop - position, _BLOCK_BYTES)
                block = read_array(self._path, record.offset + position, count, _BYTE)
                checksum = crc32c(block.data, checksum)
                yield block.view(dtype)

        summaries, position = {}, 0
        for cut, dtype in blueprint.arrays.items():
            pass_over(position, cut.start)
            summaries[cut] = summarize_blocks(blocks(cut, dtype), thorough=False)
            position = cut.stop
        pass_over(position, record.length)
        if not holds_checksum(checksum, data[record.length :]):
            raise DamageError(BAD_CHECKSUM)
        return summaries

    def _blueprint(self, record: Bulky, data: FileBytes) -> _Blueprint:
        known = self._blueprints[record.length]
        for cuts, by_bytes in list(known.items())[::-1][:_LAYOUTS_TRIED]:
            if blueprint := by_bytes.get(_between(cuts, data, record.length)):
                return blueprint
        remainder, found, _ = carve(FileBytes(self._path, record.offset, record.length), self._plan)
        event = parse("DebugEvent", remainder)
        is_full = mode_of(event) == Mode.FULL_TENSOR
        others = [cut for cut in found if len(cut.path) < 3 or not is_full]
        blueprint = _Blueprint(remainder, found, _raw_arrays(event, found), others)
        known.setdefault(tuple(found), {})[_between(found, data, record.length)] = blueprint
        return blueprint


def decode(path: str, location: Location) -> TensorView:
    """A value that goes by its whole record, which is verified first."""
    return _verified(path, location, read_bytes(path, location.offset + location.length, TRAILER))


@lru_cache(4)
def _verified(path: str, location: Location, trailer: bytes) -> TensorView:
    data, checksum = FileBytes(path, location.offset, location.length, page=_PAGE), 0
    for position in range(0, len(data), _PAGE):
        checksum = crc32c(data[position : position + _PAGE], checksum)
    if not holds_checksum(checksum, trailer):
        raise DamageError("the record that holds the value fails its checksum")
    if len(data) <= _PAGE:
        return values.decode_record(path, data[:], location.piece)
    remainder, cuts, _ = carve(FileBytes(path, location.offset, location.length), values.PLAN)
    for cut, dtype in _raw_arrays(parse("DebugEvent", remainder), cuts).items():
        if cut.owner == location.piece:
            elements = element_reader(path, location.offset + cut.start, dtype)
            return TensorView.row_major(elements, dtype, location.shape)
    return values.decode(path, location)


def _between(cuts: Sequence[Cut], data: FileBytes, length: int) -> bytes:
    starts, stops = [0, *(cut.stop for cut in cuts)], [*(cut.start for cut in cuts), length]
    return b"".join([data[start:stop] for start, stop in zip(starts, stops, strict=True)])


def _raw_arrays(event: Message, cuts: list[Cut]) -> dict[Cut, np.dtype[Any]]:
    arrays = {}
    for piece, tensor in enumerate(tensors_in(event)):
        if tensor.dtype:
            spec = tensors.spec_of(tensor)
            if cut := tensors.raw_cut(spec, value_cuts(cuts, piece)):
                arrays[cut] = numpy_dtype(spec.dtype)
    return arrays
