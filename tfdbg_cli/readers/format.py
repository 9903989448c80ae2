"""What a format must provide, and what it is given."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tfdbg_cli.model.part import Location, Part
from tfdbg_cli.model.table import Entries
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import Workers
from tfdbg_cli.store.listing import File as File
from tfdbg_cli.store.listing import Tree

if TYPE_CHECKING:
    from tfdbg_cli.model.growing import Reading


class Folder(NamedTuple):
    path: str
    relative: str  # To the path that the user gave; empty for that folder itself.
    files: list[str]
    folders: list[str]
    tree: Tree

    @property
    def label(self) -> str:
        return self.relative or os.path.basename(os.path.abspath(self.path))

    def file(self, name: str) -> File:
        return self.tree.file(self.path, name)


class Origin(NamedTuple):
    """The files of one part."""

    folder: str
    key: str  # Tells apart the parts of one format in one folder.
    files: Sequence[File]
    label: str
    rank: int | None = None

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)


class StartOver(Exception):
    """The files have changed in a way that a Scanner cannot go on from. A new one can."""


class Scanner(ABC):
    """Reads one part again and again as it grows, each time from where it left off."""

    # These hold only what has been read and has settled, so a search may pass them by.
    finished_folders: Collection[str] = ()

    def look(self, origin: Origin) -> Origin:
        """What `read` is to be given, from what `Format.glance` found. Equal if nothing is new."""
        return origin

    @abstractmethod
    def read(self, origin: Origin) -> Reading:
        """Raises StartOver, though never the first time. After any exception it is of no use."""


class Format(ABC):
    """`find` runs at every start, so it must be light. The rest import what they need."""

    name: str
    looks_for: str  # Completes "Looked for ...".
    # Plain files lie around everywhere, so they count only where nothing else is found.
    is_last_resort = False

    def owns_folder(self, name: str) -> bool:
        """Whether a folder of this name is inside a dump, so that no search need enter it."""
        return False

    @abstractmethod
    def find(self, folders: Sequence[Folder]) -> list[Origin]:
        """The parts in these folders, which come in natural order, the top one first."""

    @abstractmethod
    def scan(self, origin: Origin, workers: Workers) -> Entries:
        """Index one part. Damage becomes a Problem and costs only the damaged records."""

    def is_divisible(self, origin: Origin) -> bool:
        """Whether `scan` leaves the bulk of this part's reading to its workers."""
        return False

    def glance(self, folders: Sequence[Folder]) -> list[Origin]:
        """As `find`, but it may leave files for `Scanner.look` to list."""
        return self.find(folders)

    def scanner(self, workers: Workers) -> Scanner | None:
        """Without one, a part that is followed is scanned whole whenever it changes."""
        return None

    @abstractmethod
    def decode(self, path: str, location: Location) -> TensorView:
        """A value whose elements do not lie raw in the file."""

    def text(self, path: str, offset: int, length: int) -> list[str]:
        """The lines of an embedded source file."""
        return []

    def attributes(self, part: Part, op: int) -> dict[str, str]:
        return {}
