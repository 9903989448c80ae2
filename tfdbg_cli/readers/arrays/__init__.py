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
from tfdbg_cli.readers.format import File, Folder, Format, Origin

# The module of this package that reads each kind of file.
_MODULES = {".npy": "npy", ".npz": "npz", ".safetensors": "safetensors"}


class Item(NamedTuple):
    """One array in a file."""

    key: str | None  # None if the file is the array.
    dtype: str
    shape: tuple[int, ...]
    offset: int
    length: int
    piece: int = RAW
    summary: Summary | None = None  # If it had to be read anyway.


class Container(Protocol):
    def items(self, path: str, file: File, problems: list[Problem]) -> Iterator[Item]:
        """Raises DamageError if the file as a whole is unreadable."""

    def decode(self, path: str, location: Location) -> TensorView:
        """Needed only by a container that yields items which are not RAW."""


def container_for(path: str) -> Container:
    return cast(Container, importlib.import_module(f"{__name__}.{_MODULES[_suffix(path)]}"))


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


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
            if _suffix(name) in _MODULES
        ]
        files = [top.file(name) for name in sorted(names, key=natural_key)]
        if len(files) == 1:
            return [Origin(top.path, names[0], files, names[0])]
        return [Origin(top.path, "", files, top.label)] if files else []

    def scan(self, origin: Origin, jobs: int) -> Entries:
        from tfdbg_cli.readers.arrays.scan import scan

        return scan(origin)

    def decode(self, path: str, location: Location) -> TensorView:
        return container_for(path).decode(path, location)
