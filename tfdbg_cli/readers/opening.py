"""From a path to a Dump, through the index cache."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from functools import cache, partial

from tfdbg_cli.model.dtypes import Array, numpy_dtype
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.part import Location, Part
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.table import RAW
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import default_jobs
from tfdbg_cli.readers.format import Format, Origin
from tfdbg_cli.readers.search import search
from tfdbg_cli.store.cache import CachedIndex, default_folder
from tfdbg_cli.store.ranges import element_reader


def open_dump(path: str | os.PathLike[str], *, cache: bool = True, jobs: int | None = None) -> Dump:
    """Open a file, a dump's folder, or any folder above dumps. Raises UserError if there is none.

    The index is kept in the user's cache folder unless `cache` is false. `jobs` is the most
    threads to use.
    """
    path = os.path.expanduser(path)
    jobs = jobs or default_jobs()
    unlisted: list[Problem] = []
    found = enumerate(search(path, unlisted))
    parts = [_open_part(format, origin, number, jobs, cache) for number, (format, origin) in found]
    parts[0].problems.extend(unlisted)
    dump = Dump(path, parts)
    if all(part.entries.get("unreadable") for part in parts):
        raise UserError(str(dump.problems[0]))
    return dump


def _open_part(format: Format, origin: Origin, number: int, jobs: int, cache: bool) -> Part:
    absolute = origin._replace(folder=os.path.abspath(origin.folder))
    scan = partial(format.scan, absolute, jobs)
    key = f"{format.name}\n{absolute.folder}\n{origin.key}"
    index = CachedIndex(default_folder(), key, _stamp(origin), scan) if cache else None
    return Part(
        scan() if index is None else index,
        Files(format, origin, index),
        format=format.name,
        label=printable(origin.label),
        rank=origin.rank,
        number=number,
        jobs=jobs,
    )


class Files:
    """The Backing of a part that lies in local files."""

    def __init__(self, format: Format, origin: Origin, index: CachedIndex | None = None) -> None:
        self._format, self._origin, self._index = format, origin, index
        self._folder = os.path.abspath(origin.folder)  # Callers may change directory later.

    def path(self, file: str) -> str:
        return os.path.normpath(self._origin.path(file))

    def owns(self, path: str) -> bool:
        relative = os.path.relpath(os.path.realpath(path), os.path.realpath(self._folder))
        inside = any(map(self._format.owns_folder, relative.split(os.sep)[:-1]))
        return inside or any(file.name == relative for file in self._origin.files)

    def value(self, location: Location) -> TensorView:
        path = os.path.join(self._folder, location.file)
        if location.piece == RAW:
            dtype = numpy_dtype(location.dtype)
            elements = element_reader(path, location.offset, dtype)
            return TensorView.row_major(elements, dtype, location.shape)
        return self._format.decode(path, location)

    def text(self, file: str, offset: int, length: int) -> list[str]:
        return self._format.text(os.path.join(self._folder, file), offset, length)

    def attributes(self, part: Part, op: int) -> dict[str, str]:
        return self._format.attributes(part, op)

    def remember(self, columns: dict[str, Array]) -> None:
        if self._index is not None:
            self._index.remember(columns)


def _stamp(origin: Origin) -> str:
    state = os.fsencode(
        "".join([f"{name}{size} {version}" for name, size, version in origin.files])
    )
    return f"{_code_version()} {len(state)} {zlib.crc32(state)} {zlib.adler32(state)}"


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
