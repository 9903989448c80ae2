"""Reads a dump again and again while it is being written."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Collection

from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.growing import SECONDS_AT_WORK, GrowingPart, GrowingTable, Reading
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.workers import Workers, default_jobs
from tfdbg_cli.readers.format import File, Format, Origin, Scanner, StartOver
from tfdbg_cli.readers.opening import Files
from tfdbg_cli.readers.search import NoDump, search
from tfdbg_cli.store.listing import admitted

# Finished folders are listed this rarely, for a file that came late.
_SECONDS_BETWEEN_AUDITS = 60


class Follower:
    """Each `read` gives a new Dump, or the same one if nothing has changed.

    A Dump never changes once it is given out, and its parts are GrowingParts.
    """

    def __init__(self, path: str, *, jobs: int | None = None) -> None:
        self._path, self._workers = admitted(path), Workers(jobs or default_jobs())
        # In the order in which they appeared, so that no id ever moves.
        self._writers: dict[tuple[str, str, str], _Writer] = {}
        self._dump: Dump | None = None
        self._audited_at = -math.inf
        self._reading = threading.Lock()

    def read(self, *, audit: bool = False) -> Dump | None:
        """None until there is a dump. To `audit` is to list even the folders that are finished."""
        with self._reading:
            if audit := audit or time.monotonic() > self._audited_at + _SECONDS_BETWEEN_AUDITS:
                self._audited_at = time.monotonic()
            unlisted: list[Problem] = []
            try:
                self._read(unlisted, audit)
            except StartOver:  # It lacks the folders that were passed by.
                self._read(unlisted, audit=True)
            parts = [writer.part for writer in self._writers.values() if writer.part]
            if parts:
                parts[0].problems += [one for one in unlisted if one not in parts[0].problems]
            if parts and (self._dump is None or parts != self._dump.parts):
                self._dump = Dump(self._path, parts)
            return self._dump

    def read_last(self) -> Dump | None:
        """Only a writer that is seen to be at work is still trusted to finish what it began."""
        if self.read(audit=True) is None:
            return None
        writers = self._writers.values()
        parts = [w.part if w.is_at_work else w.part.abandoned() for w in writers if w.part]
        return Dump(self._path, parts)

    def _read(self, unlisted: list[Problem], audit: bool) -> None:
        finished = [] if audit else [writer.finished_folders for writer in self._writers.values()]
        try:
            found = search(self._path, unlisted, passing=set().union(*finished))
        except NoDump:
            return
        stand_ins = [writer.format.is_last_resort for writer in self._writers.values()]
        if all(stand_ins) and not found[0][0].is_last_resort:
            self._writers.clear()  # Those files only lay where the dump was to be.
        for format, origin in found:
            key = format.name, origin.folder, origin.key
            if key not in self._writers:
                self._writers[key] = _Writer(
                    format, len(self._writers), self._workers.at(origin.folder)
                )
            self._writers[key].read(origin, is_whole=audit)


class _Writer:
    """One part, from reading to reading."""

    def __init__(self, format: Format, number: int, workers: Workers) -> None:
        self.format, self._number, self._workers = format, number, workers
        self.part: GrowingPart | None = None
        self._scanner: Scanner | None = None
        self._seen: Origin | None = None
        self._has_grown = False

    @property
    def is_at_work(self) -> bool:
        return self._has_grown and self.part is not None and self.part.quiet_for < SECONDS_AT_WORK

    @property
    def finished_folders(self) -> Collection[str]:
        return self._scanner.finished_folders if self._scanner else ()

    def read(self, origin: Origin, *, is_whole: bool) -> None:
        # A scanner that fails, or is interrupted, is not kept.
        scanner, self._scanner = self._scanner, None
        if scanner is not None:
            try:
                return self._read_with(scanner, origin)
            except StartOver:
                if scanner.finished_folders and not is_whole:
                    raise
        self._seen = None
        return self._read_with(
            self.format.scanner(self._workers) or _Whole(self.format, self._workers), origin
        )

    def _read_with(self, scanner: Scanner, origin: Origin) -> None:
        origin = scanner.look(origin)
        if origin != self._seen:
            self._has_grown = self.part is not None
            age = 0 if self._has_grown else _age(origin)
            self.part = GrowingPart(
                scanner.read(origin),
                Files(self.format, origin),
                time.monotonic() - age,
                format=self.format.name,
                label=printable(origin.label),
                rank=origin.rank,
                number=self._number,
                workers=self._workers,
            )
        self._scanner, self._seen = scanner, origin


def _age(origin: Origin) -> float:
    """By the clock of whoever wrote it, so it serves only for want of a look of our own."""
    newest = max(origin.files, key=lambda file: file.version, default=None)
    with contextlib.suppress(OSError):
        return max(time.time() - os.path.getmtime(origin.path(newest.name if newest else "")), 0)
    return 0


class _Whole(Scanner):
    """For a format with no scanner of its own. What was measured is kept while files only come."""

    def __init__(self, format: Format, workers: Workers) -> None:
        self._format, self._workers = format, workers
        self._table, self._files = GrowingTable(), set[File]()

    def read(self, origin: Origin) -> Reading:
        if not self._files.issubset(origin.files):
            raise StartOver
        self._files = set(origin.files)
        return self._table.publish(self._format.scan(origin, self._workers))
