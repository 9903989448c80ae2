"""tfdbg v1: the folders that a Session writes for `file://` debug URLs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence

from tfdbg_cli.model.part import Location, Part
from tfdbg_cli.model.table import Entries
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import Workers
from tfdbg_cli.readers.format import File, Folder, Format, Origin, Scanner

DEVICE_PREFIX = "_tfdbg_device_"
METADATA_PREFIX = "_tfdbg_core_metadata_"
SIDECAR_PREFIX = "_tfdbg_listen_"
_BESIDE_DEVICES = (METADATA_PREFIX, SIDECAR_PREFIX)
_RUN_FOLDER = re.compile(r"run_\d+_\d+")
FILES_AT_ONCE = 1024
UNOPENED = -2  # As a file's size: this is a folder that is left for a Scanner to list.


class SessionDumps(Format):
    name = "tfdbg v1"
    looks_for = f"{DEVICE_PREFIX}* folders (tfdbg v1)"

    def owns_folder(self, name: str) -> bool:
        return name.startswith(DEVICE_PREFIX)

    def find(self, folders: Sequence[Folder]) -> list[Origin]:
        return self._origins(folders, folders[0].tree.files_below)

    def glance(self, folders: Sequence[Folder]) -> list[Origin]:
        return self._origins(folders, lambda root, device: [File(device, UNOPENED, 0)])

    def _origins(
        self, folders: Sequence[Folder], list_device: Callable[[str, str], Iterable[File]]
    ) -> list[Origin]:
        """The `run_*` folders of one session make one part, whose steps they are."""
        by_path = {folder.path.rstrip(os.sep): folder for folder in folders}
        sessions: dict[str, tuple[Folder, list[File]]] = {}
        for folder in folders:
            devices = [name for name in folder.folders if self.owns_folder(name)]
            metadata = [name for name in folder.files if name.startswith(_BESIDE_DEVICES)]
            if not (devices or metadata):
                continue
            parent, name = os.path.split(folder.path)
            is_run = folder.relative and _RUN_FOLDER.fullmatch(name)
            root, prefix = (
                (by_path[parent.rstrip(os.sep)], name + os.sep) if is_run else (folder, "")
            )
            files = sessions.setdefault(root.path, (root, []))[1]
            files += [root.file(prefix + name) for name in metadata]
            for device in devices:
                files += list_device(root.path, prefix + device)
        return [Origin(top.path, "", files, top.label) for top, files in sessions.values() if files]

    def scan(self, origin: Origin, workers: Workers) -> Entries:
        from tfdbg_cli.readers.v1.scan import scan

        return scan(origin, workers)

    def is_divisible(self, origin: Origin) -> bool:
        return len(origin.files) > FILES_AT_ONCE

    def scanner(self, workers: Workers) -> Scanner:
        from tfdbg_cli.readers.v1.growing import GrowingRuns

        return GrowingRuns()

    def decode(self, path: str, location: Location) -> TensorView:
        from tfdbg_cli.readers.v1.tensor_files import decode

        return decode(path, location)

    def text(self, path: str, offset: int, length: int) -> list[str]:
        from tfdbg_cli.readers.v1.sidecars import sent_lines

        return sent_lines(path, length)

    def attributes(self, part: Part, op: int) -> dict[str, str]:
        from tfdbg_cli.readers.v1.graphs import attributes

        return attributes(part, op)
