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
from tfdbg_cli.readers.format import Origin
from tfdbg_cli.readers.tensorflow.records import HEADER, Damage, read_records
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.v2 import EVENT_FILES
from tfdbg_cli.readers.v2.events import EventReader, Events

EXECUTIONS, TRACES = EVENT_FILES


class FileSet:
    """Files go by their suffix. What is wrong with one becomes a problem of the part."""

    def __init__(self, origin: Origin, builder: PartBuilder, advance: Advance, jobs: int) -> None:
        self._origin, self._builder, self._advance, self._jobs = origin, builder, advance, jobs
        self._files = {file.name.rpartition(".")[2]: file for file in origin.files}
        self.damage = defaultdict[str, list[Damage]](list)

    @property
    def borrows_program(self) -> bool:
        return self.name("graphs") != f"{self._origin.key}.graphs"

    def name(self, suffix: str) -> str:
        return self._files[suffix].name if suffix in self._files else f"{self._origin.key}.{suffix}"

    def size(self, suffix: str) -> int | None:
        return self._files[suffix].size if suffix in self._files else None

    def report(self, suffix: str, message: str, offset: int | None = None) -> None:
        problem = Problem(self.name(suffix), offset, message, suffix in EVENT_FILES)
        self._builder.problems.append(problem)

    def records(self, suffix: str) -> list[tuple[int, bytes]]:
        records, size = [], self.size(suffix) or 0
        with self.skipping_damage(suffix):
            records = read_records(self._path(suffix), size, partial(self._note, suffix))
        self._advance(size)
        return records

    def events(self, suffix: str) -> Iterator[Message]:
        for offset, payload in self.records(suffix):
            try:
                yield parse("DebugEvent", payload)
            except DamageError as error:
                self.report(suffix, f"{error}; the record was skipped", offset - HEADER)

    def columns(self, suffix: str) -> Events:
        kind = "execution" if suffix == EXECUTIONS else "trace"
        reader = EventReader(kind, self._builder, partial(self._note, suffix))
        try:
            return reader.read(
                self._path(suffix), self.size(suffix) or 0, self._advance, self._jobs
            )
        except DamageError as error:
            self.report(suffix, str(error))
            return Events()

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
        self.report(suffix, damage.message, damage.offset)
