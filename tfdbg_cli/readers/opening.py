"""From a path to a Dump, through the index cache."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from functools import cache, partial
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array, numpy_dtype
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.part import Location, Part
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.table import RAW, Entries
from tfdbg_cli.model.urls import absolute, normalized
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import Load, Workers, default_jobs
from tfdbg_cli.readers.format import Format, Origin
from tfdbg_cli.readers.search import search
from tfdbg_cli.store import blocks
from tfdbg_cli.store.cache import CachedIndex, default_folder
from tfdbg_cli.store.listing import admitted
from tfdbg_cli.store.ranges import element_reader, reading_ahead

if TYPE_CHECKING:
    from concurrent.futures import Executor

_SECONDS_PER_PART, _SECONDS_PER_FILE, _SECONDS_PER_BYTE = 5e-3, 3e-5, 5e-9  # To scan, roughly.


def open_dump(
    path: str | os.PathLike[str],
    *,
    cache: bool = True,
    jobs: int | None = None,
    executor: Executor | None = None,
) -> Dump:
    """Open a file, a dump's folder or any folder above dumps, by path or URL, or raise UserError.

    The index is kept in the user's cache folder unless `cache` is false. `jobs` is the most local
    cores to use. With an `executor`, files are scanned and values are measured there instead.
    """
    path = admitted(path)
    workers = Workers(jobs or default_jobs(), executor).at(absolute(path))
    unlisted: list[Problem] = []
    found = search(path, unlisted)
    scans = [_Scan(format, one._replace(folder=absolute(one.folder))) for format, one in found]
    indexes = [scan.cached(workers) if cache else None for scan in scans]
    entries = _entries(scans, indexes, workers)
    parts = [
        Part(
            entries[number],
            Files(format, origin, indexes[number]),
            format=format.name,
            label=printable(origin.label),
            rank=origin.rank,
            number=number,
            workers=workers,
        )
        for number, (format, origin) in enumerate(found)
    ]
    parts[0].problems.extend(unlisted)
    dump = Dump(path, parts)
    if all(part.entries.get("unreadable") for part in parts):
        raise UserError(str(dump.problems[0]))
    return dump


class _Scan(NamedTuple):
    """The indexing of one part, in a form that any worker can be sent."""

    format: Format
    origin: Origin

    @property
    def size(self) -> int:
        return sum(max(file.size, 0) for file in self.origin.files)

    @property
    def seconds(self) -> float:
        files = len(self.origin.files)
        return _SECONDS_PER_PART + _SECONDS_PER_FILE * files + _SECONDS_PER_BYTE * self.size

    def run(self, workers: Workers) -> Entries:
        with reading_ahead(self.origin.folder, (file[:2] for file in self.origin.files)):
            return self.format.scan(self.origin, workers)

    def encoded(self, workers: Workers, shares_cache: bool) -> bytes | None:
        """Pickle would spell out constant columns. None if it went straight into the cache."""
        block = blocks.encode(self.run(workers))
        return None if shares_cache and self.cached(workers).save(block) else b"".join(block)

    def cached(self, workers: Workers) -> CachedIndex:
        key = f"{self.format.name}\n{self.origin.folder}\n{self.origin.key}"
        return CachedIndex(default_folder(), key, _stamp(self.origin), partial(self.run, workers))


def _entries(
    scans: list[_Scan], indexes: list[CachedIndex | None], workers: Workers
) -> dict[int, Entries]:
    """By part. Many parts are shared out whole, and a lone one shares out what it can."""
    entries: dict[int, Entries] = {n: one for n, one in enumerate(indexes) if one is not None}
    stale = {n: scans[n] for n, index in enumerate(indexes) if index is None or index.is_stale}
    if len(stale) == 1:
        ((number, scan),) = stale.items()
        if workers.executor is None or scan.format.is_divisible(scan.origin):
            if (index := indexes[number]) is None:
                return {number: scan.run(workers)}
            index.rebuild()
            return entries
    if not stale:
        return entries
    work = partial(
        _Scan.encoded,
        workers=Workers(workers.jobs // len(stale) or 1, None, workers.folder),
        shares_cache=workers.executor is None and bool(entries),
    )
    seconds = [scan.seconds for scan in stale.values()]
    with (
        progress.task("Indexing", sum(scan.size for scan in stale.values())) as advance,
        workers.map(work, list(stale.values()), seconds, Load.PYTHON) as encoded,
    ):
        for (number, scan), block in zip(stale.items(), encoded, strict=True):
            if (index := indexes[number]) is None:
                assert block is not None
                entries[number] = blocks.decode(block)
            else:
                index.adopt(block)
            advance(scan.size)
    return entries


class Files:
    """The Backing of a part that lies in files."""

    def __init__(self, format: Format, origin: Origin, index: CachedIndex | None = None) -> None:
        self._format, self._origin, self._index = format, origin, index
        self._folder = absolute(origin.folder)  # Callers may change directory later.
        self.value = partial(_value, format, self._folder)

    def path(self, file: str) -> str:
        return normalized(self._origin.path(file))

    def owns(self, path: str) -> bool:
        relative = os.path.relpath(os.path.realpath(path), os.path.realpath(self._folder))
        inside = any(map(self._format.owns_folder, relative.split(os.sep)[:-1]))
        return inside or any(file.name == relative for file in self._origin.files)

    def text(self, file: str, offset: int, length: int) -> list[str]:
        return self._format.text(os.path.join(self._folder, file), offset, length)

    def attributes(self, part: Part, op: int) -> dict[str, str]:
        return self._format.attributes(part, op)

    def remember(self, columns: dict[str, Array]) -> None:
        if self._index is not None:
            self._index.remember(columns)


def _value(format: Format, folder: str, location: Location) -> TensorView:
    path = os.path.join(folder, location.file)
    if location.piece == RAW:
        dtype = numpy_dtype(location.dtype)
        elements = element_reader(path, location.offset, dtype)
        return TensorView.row_major(elements, dtype, location.shape)
    return format.decode(path, location)


def _stamp(origin: Origin) -> str:
    names, sizes, versions = (list(map(itemgetter(at), origin.files)) for at in range(3))
    states = os.fsencode("\0".join(names)), np.array([sizes, versions], np.int64).tobytes()
    sums = [check(state) for state in states for check in (len, zlib.crc32, zlib.adler32)]
    return f"{_code_version()} {sums}"


@cache
def _code_version() -> int:
    """Changes with the code that makes an index, so that no stale one outlives an upgrade."""

    def changes(folder: str) -> Iterator[int]:
        for entry in os.scandir(folder):
            if entry.name.endswith(".py"):
                yield entry.stat().st_mtime_ns + entry.stat().st_size
            elif entry.is_dir() and entry.name != "__pycache__":
                yield from changes(entry.path)

    package = os.path.dirname(os.path.dirname(__file__))
    return sum(sum(changes(os.path.join(package, name))) for name in ("model", "readers", "store"))
