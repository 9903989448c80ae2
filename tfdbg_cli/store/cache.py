"""The index cache. It only ever saves time: whatever goes wrong here, the dump is scanned again."""

from __future__ import annotations

import contextlib
import os
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tfdbg_cli.model.errors import DamageError, UserError
from tfdbg_cli.model.table import Entries
from tfdbg_cli.store import blocks
from tfdbg_cli.store.atomic import UNFINISHED, replacing

LIMIT_BYTES = 2 << 30
_STAMP = "stamp"
_ABANDONED_SECONDS = 60  # A live writer touches its file far more often.


def default_folder() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("tfdbg-cli", appauthor=False)


class CachedIndex(Mapping[str, Any]):
    """The entries of one part: from the cache while its stamp holds, or else from `scan`.

    `key` says which part this is, and `stamp` which state of its files and of the readers.
    """

    def __init__(self, folder: str, key: str, stamp: str, scan: Callable[[], Entries]) -> None:
        self._folder, self._stamp, self._scan = folder, f"{key}\n{stamp}", scan
        self._path = os.path.join(folder, f"{zlib.crc32(os.fsencode(key)):08x}")
        self._loaded: dict[str, Any] = {}
        self._index = self._open(".index") or {}
        self._measurements = self._open(".measured") or {}

    @property
    def is_stale(self) -> bool:
        """If so, it is empty until `rebuild` or `adopt` is called."""
        return not self._index

    def rebuild(self) -> None:
        self._index = self._scan()
        self._save(".index", blocks.encode(self._index))

    def save(self, block: Sequence[bytes | memoryview]) -> bool:
        """For another process to `adopt`. Whether there was room."""
        self._save(".index", block)
        return self._open(".index") is not None

    def adopt(self, block: bytes | None) -> None:
        """Take entries that were scanned elsewhere, and saved there if `block` is None.

        Once saved, they need no memory.
        """
        if block is None:
            self._index = self._open(".index") or self._scan()
            return
        self._save(".index", [block])
        self._index = self._open(".index") or blocks.decode(block)

    def remember(self, measurements: Entries) -> None:
        """Keep columns that were filled in after the scan."""
        self._save(".measured", blocks.encode(measurements))

    def __getstate__(self) -> dict[str, Any]:
        """A copy loads for itself whatever it needs."""
        loaded = {name: value for name, value in self._loaded.items() if name == "count"}
        return {**vars(self), "_loaded": loaded, "_measurements": self._open(".measured") or {}}

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __iter__(self) -> Iterator[str]:
        return iter({*self._index, *self._measurements})

    def __getitem__(self, name: str) -> Any:
        if name not in self._loaded:
            if name in self._measurements:
                self._load_measurements()
            if name not in self._loaded:
                try:
                    self._loaded[name] = self._index[name]
                except DamageError:
                    self._recover(name)
        return self._loaded[name]

    def _recover(self, name: str) -> None:
        """The file is gone or damaged, or another process has indexed a newer dump over it."""
        entries = self._scan()
        count = self._loaded.get("count", entries["count"])
        if name not in entries or entries["count"] != count:
            raise UserError("the dump was rewritten while it was open; open it again")
        self._index, self._loaded[name] = entries, entries[name]
        self._save(".index", blocks.encode(entries))

    def _load_measurements(self) -> None:
        """All or none: a row marked as measured must not lack its measurements."""
        with contextlib.suppress(DamageError):
            self._loaded |= dict(self._measurements)
        self._measurements = {}

    def _open(self, suffix: str) -> Entries | None:
        path = self._path + suffix
        with contextlib.suppress(OSError, DamageError):
            size = os.path.getsize(path)
            head = blocks.Block(path, 0, size)
            if head.get(_STAMP) == self._stamp:
                with contextlib.suppress(OSError):
                    os.utime(path)  # Eviction goes by last use.
                return blocks.Block(path, head.end, size)
        return None

    def _save(self, suffix: str, block: Sequence[bytes | memoryview]) -> None:
        pieces = [*blocks.encode({_STAMP: self._stamp}), *block]
        size = sum(map(len, pieces))
        with contextlib.suppress(OSError):
            if size <= LIMIT_BYTES:
                # An index names the user's files and ops, so it is for their eyes only.
                os.makedirs(self._folder, 0o700, exist_ok=True)
                _evict(self._folder, LIMIT_BYTES - size)
                with replacing(self._path + suffix) as file:
                    file.writelines(pieces)


def _evict(folder: str, room: int) -> None:
    """Delete what killed writers left, and the files used longest ago until the rest fit."""
    files = []
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):  # Other processes are at work here too.
            if entry.is_file():
                files.append((entry.stat(), entry.path))
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        is_left = path.endswith(UNFINISHED) and status.st_mtime < time.time() - _ABANDONED_SECONDS
        room -= 0 if is_left else status.st_size
        if is_left or room < 0:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
