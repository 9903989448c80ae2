"""Saves round trips: a request to a server costs as much as a megabyte does."""

from __future__ import annotations

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from tfdbg_cli.model.workers import map_requests
from tfdbg_cli.store import remote

_LEAST, _MOST, _TAIL = 1 << 14, 1 << 22, 1 << 12  # Bytes to ask for.
_MOST_KEPT = 1 << 25  # Bytes.
_STRETCHES_PER_FILE = 64  # Many threads may be reading one.
_FILES_AT_ONCE = 128


class _Stretch(NamedTuple):
    start: int
    data: bytes
    ends_file: bool

    @property
    def stop(self) -> int:
        return self.start + len(self.data)


class ReadAhead:
    """Never learns that a file has changed, so each serves one piece of work. Threads share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stretches = OrderedDict[str, list[_Stretch]]()  # The newest comes last, in both.
        self._kept = 0
        self._groups: dict[str, dict[str, int]] = {}  # For each file, its group's sizes.

    def expect(self, files: Iterable[tuple[str, int]]) -> None:
        """URLs and sizes, in the order of use. Reading one fetches the ends of its neighbours."""
        listed = list(files)
        with self._lock:
            for start in range(0, len(listed), _FILES_AT_ONCE):
                group = dict(listed[start : start + _FILES_AT_ONCE])
                self._groups |= dict.fromkeys(group, group)

    def read(self, url: str, offset: int, length: int) -> bytes:
        map_requests(self._fetch_ends, self._claim_group(url), url)
        followed = None
        for stretch in self._stretches.get(url, ()):
            if stretch.start <= offset and (offset + length <= stretch.stop or stretch.ends_file):
                return stretch.data[offset - stretch.start : offset + length - stretch.start]
            if stretch.start <= offset <= stretch.stop:
                followed = stretch
        # Whoever reads straight on is likely to go on, so each request is twice the last.
        ahead = min(2 * len(followed.data), _MOST) if followed else _LEAST
        return self._fetch(url, offset, max(length, ahead), followed)[:length]

    def _claim_group(self, url: str) -> list[tuple[str, int]]:
        with self._lock:
            group = self._groups.get(url, {})
            unclaimed = [file for file in group.items() if self._groups.pop(file[0], None)]
            return [file for file in unclaimed if file[0] not in self._stretches]

    def _fetch_ends(self, file: tuple[str, int]) -> None:
        """Formats keep what describes their values at the start, or at the very end."""
        url, size = file
        with contextlib.suppress(FileNotFoundError):  # It is for its reader to report.
            if size >= 2 * _LEAST:
                self._fetch(url, 0, _LEAST)
                self._fetch(url, size - _TAIL, 2 * _TAIL)
            elif size > 0:
                self._fetch(url, 0, 2 * _LEAST)

    def _fetch(self, url: str, offset: int, length: int, used: _Stretch | None = None) -> bytes:
        data = remote.fetch(url, offset, length)
        if len(data) <= _MOST:
            with self._lock:
                old = self._stretches.pop(url, [])
                new = [one for one in old if one is not used][1 - _STRETCHES_PER_FILE :]
                self._stretches[url] = new = [*new, _Stretch(offset, data, len(data) < length)]
                self._kept += _size_of(new) - _size_of(old)
                while self._kept > _MOST_KEPT:
                    self._kept -= _size_of(self._stretches.popitem(last=False)[1])
        return data


def _size_of(stretches: list[_Stretch]) -> int:
    return sum(len(stretch.data) for stretch in stretches)
