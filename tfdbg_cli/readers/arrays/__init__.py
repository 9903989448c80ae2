"""Files of arrays that people save themselves, and folders of them."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, cast

from tfdbg_cli.model.names import natural_key
from tfdbg_cli.model.part import Location
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.statistics import Summary
from tfdbg_cli.model.table import RAW, Entries
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import Workers
from tfdbg_cli.readers.format import File, Folder, Format, Origin
from tfdbg_cli.store.ranges import read_starts

# The module of this package that reads each kind of file.
_MODULES = {
    ".npy": "npy",
    ".npz": "npz",
    ".safetensors": "safetensors",
    **dict.fromkeys((".pt", ".pth", ".bin", ".ckpt"), "torch_save"),
}
_TORCH_STARTS = (b"PK\x03\x04", b"\x80")


class Item(NamedTuple):
    """One array in a file."""

    key: str | None  # None if the file is the array.
    dtype: str | None
    shape: tuple[int, ...]
    offset: int
    length: int
    piece: int = RAW
    summary: Summary | None = None  # If it had to be read anyway.
    reason: str | None = None  # Why it has neither shape nor value.


class Container(Protocol):
    def items(self, path: str, file: File, problems: list[Problem]) -> Iterator[Item]:
        """Raises DamageError if the file as a whole is unreadable."""

    def decode(self, path: str, location: Location) -> TensorView:
        """Needed only by a container that yields items which are not RAW."""


def container_for(path: str) -> Container:
    return cast(Container, importlib.import_module(f"{__name__}.{_MODULES[_suffix(path)]}"))


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def is_array_file(name: str) -> bool:
    return _suffix(name) in _MODULES


def _wanted(top: str, names: list[str]) -> list[str]:
    """All sorts of files are named .bin, and one of another sort is no damage."""
    doubtful = [name for name in names if _suffix(name) == ".bin"]
    starts = read_starts([os.path.join(top, name) for name in doubtful], 4)
    others = {
        name
        for name, start in zip(doubtful, starts, strict=True)
        if start and not start.startswith(_TORCH_STARTS)
    }
    return [name for name in names if name not in others]


class Arrays(Format):
    name = "arrays"
    looks_for = f"{', '.join(_MODULES)} files"
    is_last_resort = True

    def find(self, folders: Sequence[Folder]) -> list[Origin]:
        top = folders[0]
        names = [
            os.path.join(folder.relative, name)
            for folder in folders
            for name in folder.files
            if is_array_file(name)
        ]
        names = _wanted(top.path, names)
        files = [top.file(name) for name in sorted(names, key=natural_key)]
        if len(files) == 1:
            return [Origin(top.path, names[0], files, names[0])]
        return [Origin(top.path, "", files, top.label)] if files else []

    def scan(self, origin: Origin, workers: Workers) -> Entries:
        from tfdbg_cli.readers.arrays.scan import scan

        return scan(origin)

    def decode(self, path: str, location: Location) -> TensorView:
        return container_for(path).decode(path, location)
