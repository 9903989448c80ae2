"""Stores what arrives as a tfdbg v1 dump, within a budget.

Every path is made of constants, counters and this machine's clock. A file is written under a
hidden name and then renamed, so a reader sees all of it or none, and sees files in time order.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import re
import shutil
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tfdbg_cli.model.errors import DamageError, UserError
from tfdbg_cli.readers.v1 import DEVICE_PREFIX, METADATA_PREFIX, SIDECAR_PREFIX, sidecars

MOST_DEVICES = 1024
MOST_LOSSES = 8

_BLOCK = 4096  # What a file or a folder is taken to cost at least, so that their number is bounded.
_RESERVE = (MOST_LOSSES + 2) * _BLOCK  # For the notes that must be written when all else is not.
_LONGEST_LOSS = 400
_SCRATCH_PREFIX = ".tfdbg-listen-"
_OURS = re.compile(rf"_tfdbg_.*|run_\d+_\d+|{re.escape(_SCRATCH_PREFIX)}\d+")


class Scratch(NamedTuple):
    """A file that no reader sees yet."""

    path: str
    size: int


@dataclass
class _Lane:
    """A folder in which runs follow one another. Only time tells a reader their tensors apart."""

    folder: str
    is_busy: bool = False
    graphs: dict[bytes, dict[str, Scratch]] = field(default_factory=dict)  # By signature.


class Run(NamedTuple):
    lane: _Lane
    start: int
    step: int
    signature: bytes  # Stands for its feeds and fetches.


class DumpWriter:
    """Any thread may call it. Once the budget or the disk is full, it stores nothing more."""

    def __init__(self, folder: str, budget: int, *, overwrite: bool = False) -> None:
        self.folder, self._budget = os.path.abspath(folder), budget
        self.steps = self.tensors = self.used = 0
        self.is_full = False
        self.losses: list[str] = []
        self._lock = threading.RLock()
        self._clock, self._scratches = 0, itertools.count()
        self._lanes = [_Lane("")]
        self._folders = {""}
        self._devices: dict[str, str] = {}
        self._graphs: dict[bytes, dict[str, Scratch]] = {}  # By signature, then device.
        self._sources: dict[str, bytes] = {}  # A digest of what each path held last.
        self.latest = Run(self._lanes[0], 0, 0, b"")
        try:
            _make_empty(folder, overwrite)
            self._note(sidecars.OPENED, "")
        except OSError as error:
            raise UserError(f"cannot write to {folder}: {error.strerror}") from error

    def close(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            # If the disk could not even take a note of a loss, the dump must not look whole.
            noted = sum(
                name.startswith(_sidecar(sidecars.LOSS)) for name in os.listdir(self.folder)
            )
            if noted == len(self.losses):
                self._note(sidecars.CLOSED, f"{self.tensors + noted} files")
        self.is_full = True

    def lose(self, message: str) -> None:
        """Say in the dump that it lacks something."""
        with self._lock, contextlib.suppress(OSError):
            message = message[:_LONGEST_LOSS]
            if len(self.losses) == MOST_LOSSES - 1:
                message += "; later losses are not listed"
            if len(self.losses) < MOST_LOSSES and message not in self.losses:
                self.losses.append(message)
                self._note(sidecars.LOSS, message)

    def begin_run(self, metadata: bytes, signature: str, graphs: Mapping[str, bytes]) -> Run:
        """A job sends graphs only with the first run of the same feeds and fetches."""
        with self._lock:
            lane = next((lane for lane in self._lanes if not lane.is_busy), None)
            if lane is None:
                self._lanes.append(lane := _Lane(f"run_{self._now()}_{len(self._lanes)}"))
            lane.is_busy = True
            self.latest = run = Run(lane, self._now(), self.steps, _digest(signature.encode()))
            self.steps += 1
            known = self._graphs.get(run.signature, {})
            if graphs:
                self._graphs.pop(run.signature, None)
                self.add_graphs(run, graphs)
            elif known and lane.graphs.get(run.signature) is not known:
                lane.graphs[run.signature] = known
                for device, file in known.items():
                    self._add_graph(run, device, self.spool(file.size, _content(file)))
            name = f"{METADATA_PREFIX}sessionrun{run.step:014}_{run.start}"
            self._publish(self.spool(len(metadata), [metadata]), lane.folder, name)
            return run

    def end_run(self, run: Run) -> None:
        run.lane.is_busy = False

    def add_graphs(self, run: Run, graphs: Mapping[str, bytes]) -> None:
        with self._lock:
            known = dict(self._graphs.get(run.signature, {}))
            for device, data in graphs.items():
                if file := self._add_graph(run, device, self.spool(len(data), [data])):
                    known[device] = file
                    self._graphs[run.signature] = run.lane.graphs[run.signature] = known

    def add_tensor(self, run: Run, device: str, file: Scratch | None) -> None:
        with self._lock:
            name = f"tensor_0_DebugEvent_{self._now()}"  # The reader takes names from inside.
            if self._publish(file, run.lane.folder, name, device):
                self.tensors += 1

    def add_source(self, path: str, data: bytes) -> None:
        """A job sends all its files again whenever its graph has grown."""
        with self._lock:
            if self._sources.get(path) != _digest(data) and self.add_sidecar(sidecars.SOURCE, data):
                self._sources[path] = _digest(data)

    def add_sidecar(self, kind: str, data: bytes) -> bool:
        with self._lock:
            name = f"{_sidecar(kind)}{self._now()}"
            return bool(self._publish(self.spool(len(data), [data]), "", name))

    def spool(self, size: int, pieces: Iterable[bytes]) -> Scratch | None:
        """Write `size` bytes to a hidden file, if there is room."""
        if not self._charge(size):
            return None
        file = Scratch(self._scratch_path(), size)
        try:
            with open(file.path, "xb") as stream:
                stream.writelines(pieces)
        except OSError as error:
            self.discard(file)
            self._stop(f"cannot write to the dump: {error.strerror}")
            return None
        return file

    def join(self, head: bytes, files: list[Scratch]) -> Scratch | None:
        """One file in place of several. Each goes once it is copied, so none is charged twice."""

        def pieces() -> Iterator[bytes]:
            yield head
            for file in files:
                yield from _content(file)
                os.unlink(file.path)

        with self._lock:
            self.used -= sum(_cost(file.size) for file in files)
            joined = self.spool(len(head) + sum(file.size for file in files), pieces())
        if joined is None:
            for file in files:
                _remove(file.path)
        return joined

    def discard(self, file: Scratch | None) -> None:
        if file is not None:
            _remove(file.path)
            with self._lock:
                self.used -= _cost(file.size)

    def _add_graph(self, run: Run, device: str, file: Scratch | None) -> Scratch | None:
        return self._publish(file, run.lane.folder, f"_tfdbg_graph_{run.start}", device)

    def _publish(
        self, file: Scratch | None, folder: str, name: str, device: str | None = None
    ) -> Scratch | None:
        if file is None:
            return None
        try:
            if device is not None:
                folder = os.path.join(folder, self._device_folder(device))
            if folder not in self._folders:
                os.makedirs(os.path.join(self.folder, folder), exist_ok=True)
                self._folders.add(folder)
                self._charge(_BLOCK)
            os.replace(file.path, path := os.path.join(self.folder, folder, name))
        except OSError as error:
            self.discard(file)
            self._stop(f"cannot write to the dump: {error.strerror}")
            return None
        except DamageError:
            self.discard(file)
            raise
        return Scratch(path, file.size)

    def _device_folder(self, device: str) -> str:
        if device not in self._devices:
            if len(self._devices) == MOST_DEVICES:
                raise DamageError(f"it names over {MOST_DEVICES:,} devices")
            self._devices[device] = folder = f"{DEVICE_PREFIX}{len(self._devices)}"
            self.add_sidecar(sidecars.DEVICE, f"{folder} {device}".encode(errors="replace"))
        return self._devices[device]

    def _charge(self, size: int) -> bool:
        with self._lock:
            if self.used + _cost(size) > self._budget - _RESERVE:
                self._stop(f"the --budget of {self._budget:,} bytes was used up")
            if not self.is_full:
                self.used += _cost(size)
            return not self.is_full

    def _stop(self, cause: str) -> None:
        with self._lock:
            if not self.is_full:
                self.is_full = True
                self.lose(f"{cause}; nothing was stored from step {self.latest.step} on")

    def _note(self, kind: str, text: str) -> None:
        path = self._scratch_path()
        try:
            with open(path, "x", encoding="utf-8", errors="replace") as stream:
                stream.write(text)
            os.replace(path, os.path.join(self.folder, f"{_sidecar(kind)}{self._now()}"))
        finally:
            _remove(path)

    def _scratch_path(self) -> str:
        return os.path.join(self.folder, f"{_SCRATCH_PREFIX}{next(self._scratches)}")

    def _now(self) -> int:
        """In microseconds, and never the same twice, whatever the system's clock does."""
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        return self._clock


def _make_empty(folder: str, overwrite: bool) -> None:
    """Nothing is ever deleted but a dump that `listen` wrote."""
    os.makedirs(folder, exist_ok=True)
    entries = list(os.scandir(folder))
    if not any(entry.name.startswith(_sidecar(sidecars.OPENED)) for entry in entries):
        if any(not entry.name.startswith(".") for entry in entries):
            raise UserError(f"{folder} is not empty, and `listen` did not write it; name another")
    elif not overwrite:
        raise UserError(f"{folder} already holds a dump; name another, or pass --overwrite")
    for entry in entries:
        if _OURS.fullmatch(entry.name):
            remove = shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink
            remove(entry.path)


def _sidecar(kind: str) -> str:
    return f"{SIDECAR_PREFIX}{kind}_"


def _content(file: Scratch) -> Iterator[bytes]:
    with open(file.path, "rb") as stream:
        yield stream.read()


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def _cost(size: int) -> int:
    return max(-(-size // _BLOCK), 1) * _BLOCK


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
