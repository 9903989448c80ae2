"""Files of checksummed records: `length (u64) | CRC of it (u32) | payload | CRC of it (u32)`."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import compress, islice
from typing import NamedTuple

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.store.ranges import read_bytes

HEADER, TRAILER = 12, 4
BULKY = 1 << 17  # Longer payloads are left in the file, for their reader to stream.
BAD_CHECKSUM = "a record fails its checksum and was skipped"
INVALID = "not a valid record; it was skipped"
_SHRANK = "the file shrank while it was read"

_BLOCK_BYTES = 8 << 20
_FIRST_READ = 1 << 12
# With fewer lanes or longer records than these, NumPy is slower than a plain loop.
_LANE_BYTES, _LEAST_LANES, _LONGEST_USUAL = 1 << 14, 100, 512
_USUAL_SHARE = 64  # A length is usual if one record in so many has it.
_MANY_LENGTHS = 256
_NONE = np.empty(0, np.int64), np.empty(0, np.int64)
_MASK_DELTA = 0xA282EAD8
_HEADER = struct.Struct("<QI")
# No message reaches 4 GB, so a length ends in four zeros, and its CRC is not all zeros.
_MAYBE_HEADER = re.compile(rb"(?s)(?=....\0\0\0\0(?!\0\0\0\0)....)")


class Damage(NamedTuple):
    offset: int
    message: str
    is_one_record: bool  # Otherwise, how many records were lost is not known.
    is_at_end: bool = False  # Nothing sound follows it, so a writer may yet make it whole.


class Batch(NamedTuple):
    """Verified records of one length."""

    offsets: Array  # Of each payload in the file.
    payloads: Array  # A row of bytes per record.


class Bulky(NamedTuple):
    """A record that has not been read or verified."""

    offset: int  # Of the payload.
    length: int


Report = Callable[[Damage], None]


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF


def holds_checksum(crc: int, trailer: bytes) -> bool:
    return masked(crc).to_bytes(TRAILER, "little") == trailer


def each_record(path: str, size: int, report: Report) -> Iterator[tuple[int, bytes]]:
    """The offset and payload of every sound record, in order."""
    for offsets, payloads in read_lists(path, size, report):
        yield from zip(offsets, payloads, strict=True)


def read_lists(path: str, size: int, report: Report) -> Iterator[tuple[list[int], list[bytes]]]:
    """As `each_record`, a few megabytes at a time."""
    for stretch in _stretches(path, size, report):
        if isinstance(stretch, Bulky):
            base, length = stretch.offset - HEADER, stretch.length
            block = read_bytes(path, base, HEADER + length + TRAILER)
            if len(block) < HEADER + length + TRAILER:
                report(Damage(base, _SHRANK, False, True))
                return
            stretch = _Stretch(base, block, np.zeros(1, np.int64), np.array([length]))
        base, block, heads, lengths = stretch
        starts, stops = heads + HEADER, heads + HEADER + lengths
        payloads = [block[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]
        checksums = np.fromiter(map(crc32c, payloads), np.uint32, len(payloads))
        sound = checksums == _unmasked(_rows(block, stops, TRAILER).view("<u4")[:, 0])
        for offset in (base + heads[~sound]).tolist():
            report(Damage(offset, BAD_CHECKSUM, True))
        yield (base + starts[sound]).tolist(), list(compress(payloads, sound.tolist()))


def read_batches(
    path: str, size: int, report: Report, start: int = 0
) -> Iterator[Iterator[Batch] | Bulky]:
    """A few megabytes of records at a time, sorted into matrices by length."""
    waiting: list[_Stretch] = []
    for stretch in _stretches(path, size, report, start):
        if isinstance(stretch, Bulky):
            yield stretch
            continue
        waiting.append(stretch)
        if sum(len(one.block) for one in waiting) >= _BLOCK_BYTES // 2:
            yield _by_length(waiting, report)
            waiting = []
    if waiting:
        yield _by_length(waiting, report)


def starts_bulky(path: str, size: int) -> bool:
    """Whether a bulky record is among the first few hundred kilobytes."""
    first = islice(_stretches(path, size, lambda damage: None), 5)
    with suppress(DamageError):
        return any(isinstance(stretch, Bulky) for stretch in first)
    return False


class _Stretch(NamedTuple):
    """Whole records with sound headers, one after another in a block."""

    base: int
    block: bytes
    starts: Array
    lengths: Array


def _stretches(path: str, size: int, report: Report, start: int = 0) -> Iterator[_Stretch | Bulky]:
    # Reads start small and grow, so that a file of bulky records is hardly read here at all.
    position, wanted, lengths = start, _FIRST_READ, _NONE[1]
    while position < size:
        block = read_bytes(path, position, min(wanted, size - position))
        starts, lengths = _NONE if (_sound_length(block) or 0) > BULKY else _walk(block, lengths)
        if len(starts):
            yield _Stretch(position, block, starts, lengths)
            used = int(starts[-1] + lengths[-1]) + HEADER + TRAILER
            position, block = position + used, block[used : used + HEADER]
            wanted = min(4 * wanted, _BLOCK_BYTES)
            if len(block) < HEADER:
                continue
        length = _sound_length(block)
        if length is None and len(block) >= HEADER:
            position, wanted = _skip_damage(path, position, size, report), _FIRST_READ
        elif length is None or position + HEADER + length + TRAILER > size:
            report(Damage(position, "the last record is cut short", True, True))
            return
        elif length > BULKY:
            yield Bulky(position + HEADER, length)
            position, wanted = position + HEADER + length + TRAILER, _FIRST_READ
        elif len(starts) or wanted < HEADER + length + TRAILER:
            wanted = max(wanted, HEADER + length + TRAILER)
        else:
            report(Damage(position, _SHRANK, False, True))
            return


def _walk(block: bytes, usual: Array) -> tuple[Array, Array]:
    """The leading records that are whole, not bulky, and have sound headers."""
    leading = _leading_starts(block, usual)
    read_length, starts, position = struct.Struct("<I").unpack_from, [], int(leading[-1])
    last = len(block) - HEADER - TRAILER
    while position <= last:
        starts.append(position)
        position += read_length(block, position)[0] + 16
    if position > len(block) and starts:
        starts.pop()
    found = np.concatenate([leading[:-1], np.array(starts, np.int64)])
    if not len(found):
        return _NONE
    length, high, checksum = _rows(block, found, HEADER).view("<u4").T
    sound = (length <= BULKY) & (high == 0)
    sound &= checksum == _header_checksums(length * sound)
    count = len(found) if sound.all() else sound.argmin()
    return found[:count], length[:count].astype(np.int64)


def _leading_starts(block: bytes, usual: Array) -> Array:
    """The starts of most of a long block's records, found along many lanes at once.

    Each lane sets out from a header that was common among the `usual` lengths. A payload could
    hold such bytes too, so lanes count only for as long as each leads to the next.
    """
    counts = np.bincount(usual[usual <= _LONGEST_USUAL])
    common = np.flatnonzero(counts * _USUAL_SHARE > len(usual)).tolist()
    if len(block) < _LEAST_LANES * _LANE_BYTES or 2 * counts[common].sum() <= len(usual):
        return np.zeros(1, np.int64)
    headers = (re.escape(_HEADER.pack(length, _header_checksum(length))) for length in common)
    search, entries = re.compile(b"|".join(headers)).search, [0]
    while match := search(block, entries[-1] + _LANE_BYTES, entries[-1] + 4 * _LANE_BYTES):
        entries.append(match.start())
    if len(entries) < _LEAST_LANES:
        return np.zeros(1, np.int64)
    framing, goals = np.int64(HEADER + TRAILER), np.array(entries[1:], np.int64)
    lengths: Array = np.ndarray(len(block) - 3, "V4", block, strides=(1,))
    places, trail = np.array(entries[:-1], np.int64), list[Array]()
    while len(trail) < _LANE_BYTES // HEADER and (len(trail) % 8 or (places < goals).any()):
        trail.append(places)
        places = np.minimum(places + lengths[places].view("<u4") + framing, goals)
    lanes = np.array(trail).T
    is_start = lanes < goals[:, np.newaxis]
    lasts = lanes[np.arange(len(lanes)), np.count_nonzero(is_start, axis=1) - 1]
    arrives = lasts + lengths[lasts].view("<u4") + framing == goals
    count = len(lanes) if arrives.all() else int(arrives.argmin())
    return np.append(lanes[:count][is_start[:count]], entries[count])


def _rows(block: bytes, starts: Array, width: int) -> Array:
    """The `width` bytes at each start, as a matrix."""
    windows: Array = np.ndarray(len(block) - width + 1, f"V{width}", block, strides=(1,))
    return np.asarray(windows[starts].view(np.uint8).reshape(len(starts), width))


@lru_cache(maxsize=1 << 14)
def _header_checksum(length: int) -> int:
    return masked(crc32c(length.to_bytes(8, "little")))


def _header_checksums(lengths: Array) -> Array:
    if len(lengths) < _MANY_LENGTHS:  # Too few to be worth a table.
        return np.array(list(map(_header_checksum, lengths.tolist())))
    present = np.flatnonzero(np.bincount(lengths))
    table = np.zeros(present[-1] + 1, np.uint32)
    table[present] = list(map(_header_checksum, present.tolist()))
    return np.asarray(table[lengths])


def _sound_length(block: bytes, position: int = 0) -> int | None:
    if len(block) - position < HEADER:
        return None
    length, checksum = _HEADER.unpack_from(block, position)
    return int(length) if _header_checksum(length) == checksum else None


def _skip_damage(path: str, start: int, size: int, report: Report) -> int:
    """Report a damaged header, and find the next sound one."""
    resume, position, wanted = size, start + 1, _FIRST_READ
    while resume == size and position < size:
        block = read_bytes(path, position, min(wanted + HEADER, size - position))
        for match in _MAYBE_HEADER.finditer(block):
            if _sound_length(block, match.start()) is not None:
                resume = position + match.start()
                break
        position, wanted = position + wanted, min(4 * wanted, _BLOCK_BYTES)
    lost = read_bytes(path, start + HEADER, min(max(resume - start - HEADER, 0), _BLOCK_BYTES))
    is_one_record = holds_checksum(crc32c(lost[:-TRAILER]), lost[-TRAILER:])
    message = f"a record's header is damaged; {resume - start:,} bytes were skipped"
    report(Damage(start, message, is_one_record, resume == size))
    return resume


def _by_length(stretches: list[_Stretch], report: Report) -> Iterator[Batch]:
    """One at a time, so that each is still in the processor's cache when it is used."""
    block = b"".join(one.block for one in stretches)
    shifts = np.cumsum([0, *(len(one.block) for one in stretches[:-1])]).tolist()
    starts = np.concatenate([s.starts + shift for s, shift in zip(stretches, shifts, strict=True)])
    offsets = np.concatenate([one.starts + one.base for one in stretches])
    lengths = np.concatenate([one.lengths for one in stretches])
    order = np.argsort(lengths.astype(np.min_scalar_type(lengths.max())), kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        records = _rows(block, starts[group] + HEADER, int(lengths[group[0]]) + TRAILER)
        trailers = records[:, -TRAILER:].view("<u4")
        trailers[...] = _unmasked(trailers)
        if not _all_sound(records):
            sound = np.array([_all_sound(record[np.newaxis]) for record in records])
            for offset in offsets[group[~sound]].tolist():
                report(Damage(offset, BAD_CHECKSUM, True))
            group, records = group[sound], records[sound]
        if len(group):
            yield Batch(offsets[group] + HEADER, records[:, :-TRAILER])


def _unmasked(checksums: Array) -> Array:
    rotated = checksums - np.uint32(_MASK_DELTA)
    return np.asarray(rotated >> 17 | rotated << 15)


def _all_sound(records: Array) -> bool:
    """Verify any number of payloads, each followed by its plain CRC, in one pass.

    Such a record moves a running CRC on in a way that depends on nothing but its length. So
    sound records have the CRC of as many copies of any one sound record.
    """
    blank = bytes(records.shape[1] - TRAILER)
    model = blank + crc32c(blank).to_bytes(TRAILER, "little")
    return crc32c(records.reshape(-1).data) == crc32c(model * len(records))
