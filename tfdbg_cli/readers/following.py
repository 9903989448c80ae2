"""Reads a dump again and again while it is being written."""

from __future__ import annotations

import os
import threading

from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.workers import default_jobs
from tfdbg_cli.readers.format import Origin
from tfdbg_cli.readers.opening import open_part
from tfdbg_cli.readers.search import search


class Follower:
    """Each `read` gives a new Dump, or the same one if nothing has changed."""

    def __init__(self, path: str, *, jobs: int | None = None) -> None:
        self._path, self._jobs = os.path.expanduser(path), jobs or default_jobs()
        self._parts: dict[tuple[str, str, str], tuple[Origin, Part]] = {}  # As they first appeared.
        self._dump: Dump | None = None
        self._reading = threading.Lock()

    def read(self) -> Dump | None:
        """None until there is a dump."""
        with self._reading:
            try:
                found = search(self._path, [])
            except UserError:
                return self._dump
            for format, origin in found:
                key = format.name, origin.folder, origin.key
                if key not in self._parts or self._parts[key][0] != origin:
                    number = [*self._parts, key].index(key)
                    self._parts[key] = origin, open_part(format, origin, number, self._jobs, False)
            parts = [part for _, part in self._parts.values()]
            if self._dump is None or parts != self._dump.parts:
                self._dump = Dump(self._path, parts)
            return self._dump
