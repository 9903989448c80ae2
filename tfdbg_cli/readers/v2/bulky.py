"""Records too large to hold. One pass over each both verifies it and measures its values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from tfdbg_cli.model.dtypes import Array, numpy_dtype
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.progress import Advance
from tfdbg_cli.model.statistics import Columns, Summary, summarize_blocks
from tfdbg_cli.model.table import Depth, from_records
from tfdbg_cli.model.workers import map_in_threads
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
from tfdbg_cli.readers.v2.templates import Group, Templates
from tfdbg_cli.readers.v2.values import Measure, Mode, mode_of, tensors_in, value_cuts
from tfdbg_cli.store.ranges import FileBytes, read_array, read_bytes

_BLOCK_BYTES = 1 << 20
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
    jobs: int,
) -> Iterator[tuple[Group, Measure]]:
    def stream_one(record: Bulky) -> _Streamed | Damage:
        try:
            return _stream(path, record, templates.plan)
        except DamageError as error:
            return Damage(record.offset - HEADER, str(error), True)
        finally:
            advance(record.length)

    alike = defaultdict(list)
    for outcome in map_in_threads(stream_one, records, jobs):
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
        return from_records(
            {**vars(one.summaries[cut]), "depth": Depth.EXTREMES} for one in streamed
        )

    offsets = np.array([one.record.offset for one in streamed])
    numbers = np.full(len(streamed), templates.number(streamed[0].remainder), np.int32)
    return Group(offsets, streamed[0].record.length, numbers, streamed[0].cuts, field), measure


def _stream(path: str, record: Bulky, plan: Plan) -> _Streamed:
    payload = FileBytes(path, record.offset, record.length)
    checksum = 0

    def blocks(start: int, stop: int) -> Iterator[Array]:
        nonlocal checksum
        for position in range(start, stop, _BLOCK_BYTES):
            count = min(stop - position, _BLOCK_BYTES)
            block = read_array(path, record.offset + position, count, _BYTE)
            checksum = crc32c(block.data, checksum)
            yield block

    def pass_over(start: int, stop: int) -> None:
        nonlocal checksum
        for position in range(start, stop, _BLOCK_BYTES):
            checksum = crc32c(payload[position : min(stop, position + _BLOCK_BYTES)], checksum)

    try:
        remainder, cuts, _ = carve(payload, plan)
        event = parse("DebugEvent", remainder)
        arrays = _raw_arrays(event, cuts)
    except DamageError as error:
        raise DamageError(f"{error}; the record was skipped") from error
    summaries, position = {}, 0
    for cut, spec in arrays.items():
        pass_over(position, cut.start)
        elements = (block.view(numpy_dtype(spec.dtype)) for block in blocks(cut.start, cut.stop))
        summaries[cut], position = summarize_blocks(elements, thorough=False), cut.stop
    pass_over(position, record.length)
    if not holds_checksum(checksum, read_bytes(path, record.offset + record.length, TRAILER)):
        raise DamageError(BAD_CHECKSUM)
    is_full = mode_of(event) == Mode.FULL_TENSOR
    fields = {
        cut: payload[cut.start : cut.stop] for cut in cuts if len(cut.path) < 3 or not is_full
    }
    return _Streamed(record, remainder, cuts, fields, summaries)


def _raw_arrays(event: Message, cuts: list[Cut]) -> dict[Cut, tensors.Spec]:
    arrays = {}
    for piece, tensor in enumerate(tensors_in(event)):
        if tensor.dtype:
            spec = tensors.spec_of(tensor)
            if cut := tensors.raw_cut(spec, value_cuts(cuts, piece)):
                arrays[cut] = spec
    return arrays
