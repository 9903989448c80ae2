"""The six files of one v2 writer, any of which may be damaged or missing."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.progress import Advance
from tfdbg_cli.model.workers import Workers
from tfdbg_cli.readers.format import File, Origin, StartOver
from tfdbg_cli.readers.tensorflow.records import HEADER, INVALID, TRAILER, Damage, read_lists
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.v2 import EVENT_FILES
from tfdbg_cli.readers.v2.events import EventReader, Events
from tfdbg_cli.store.ranges import read_bytes

EXECUTIONS, TRACES = EVENT_FILES


class FileSet:
    """Files go by their suffix. What is wrong with one becomes a problem of the part."""

    def __init__(
        self, origin: Origin, builder: PartBuilder, advance: Advance, workers: Workers
    ) -> None:
        self._origin, self._builder, self._advance = origin, builder, advance
        self._workers = workers
        self._files = _by_suffix(origin)
        self.damage = defaultdict[str, list[Damage]](list)
        self._readers = {
            suffix: EventReader(kind, builder, partial(self._note, suffix))
            for suffix, kind in ((EXECUTIONS, "execution"), (TRACES, "trace"))
        }
        # By event file: where its whole records end, and the checksum that they end in.
        self._ends = dict.fromkeys(EVENT_FILES, 0)
        self._seals: dict[str, bytes] = {}

    def move_on(self, origin: Origin, advance: Advance) -> None:
        """Let `columns` read what the event files have gained, or raise StartOver."""
        before, self._files = self._files, _by_suffix(origin)
        self._origin, self._advance = origin, advance
        for suffix, seal in self._seals.items():
            old, new = before[suffix], self._files.get(suffix)
            if new != old and (not new or new.size < old.size or self._seal(suffix) != seal):
                raise StartOver
        names = list(map(self.name, EVENT_FILES))
        problems = self._builder.problems
        problems[:] = [one for one in problems if not (one.may_heal and one.file in names)]
        for suffix in EVENT_FILES:
            self.damage[suffix] = [one for one in self.damage[suffix] if not one.is_at_end]

    def seal(self) -> None:
        """Note how the event files end, so that `move_on` can tell if they are replaced."""
        self._seals = {suffix: self._seal(suffix) for suffix in EVENT_FILES if self._ends[suffix]}

    @property
    def bytes_read(self) -> int:
        return sum(self._ends.get(suffix, file.size) for suffix, file in self._files.items())

    @property
    def borrows_program(self) -> bool:
        return self.name("graphs") != f"{self._origin.key}.graphs"

    def name(self, suffix: str) -> str:
        return self._files[suffix].name if suffix in self._files else f"{self._origin.key}.{suffix}"

    def size(self, suffix: str) -> int | None:
        return self._files[suffix].size if suffix in self._files else None

    def problem(self, suffix: str, message: str, offset: int | None, may_heal: bool) -> Problem:
        problem = Problem(self.name(suffix), offset, message, suffix in EVENT_FILES, may_heal)
        return problem._replace(loses_edges=suffix == "graphs")

    def report(self, suffix: str, message: str, offset: int | None = None) -> None:
        self._builder.problems.append(self.problem(suffix, message, offset, False))

    def record_lists(self, suffix: str) -> Iterator[tuple[list[int], list[bytes]]]:
        size = self.size(suffix) or 0
        with self.skipping_damage(suffix):
            yield from read_lists(self._path(suffix), size, partial(self._note, suffix))
        self._advance(size)

    def records(self, suffix: str) -> Iterator[tuple[int, bytes]]:
        for offsets, payloads in self.record_lists(suffix):
            yield from zip(offsets, payloads, strict=True)

    def events(self, suffix: str) -> Iterator[Message]:
        for offset, payload in self.records(suffix):
            try:
                yield parse("DebugEvent", payload)
            except DamageError:
                self.report(suffix, INVALID, offset - HEADER)

    @property
    def modes(self) -> set[int]:
        return {mode for reader in self._readers.values() for mode in reader.modes}

    def columns(self, suffix: str) -> Events:
        """The records that no earlier call gave."""
        path, start, size = self._path(suffix), self._ends[suffix], self.size(suffix) or 0
        try:
            events = self._readers[suffix].read(path, start, size, self._advance, self._workers)
        except DamageError as error:
            self.report(suffix, str(error))
            events = Events()
        self._ends[suffix] = min([size, *(d.offset for d in self.damage[suffix] if d.is_at_end)])
        return events

    @contextlib.contextmanager
    def skipping_damage(self, suffix: str, offset: int | None = None) -> Iterator[None]:
        try:
            yield
        except DamageError as error:
            self.report(suffix, str(error), offset and offset - HEADER)

    def _path(self, suffix: str) -> str:
        return self._origin.path(self.name(suffix))

    def _note(self, suffix: str, damage: Damage) -> None:
        self.damage[suffix].append(damage)
        problem = self.problem(suffix, damage.message, damage.offset, damage.is_at_end)
        self._builder.problems.append(problem)

    def _seal(self, suffix: str) -> bytes:
        with contextlib.suppress(DamageError):
            return read_bytes(self._path(suffix), self._ends[suffix] - TRAILER, TRAILER)
        return b""


def _by_suffix(origin: Origin) -> dict[str, File]:
    return {file.name.rpartition(".")[2]: file for file in origin.files}
