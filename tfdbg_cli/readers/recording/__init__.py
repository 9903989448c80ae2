"""What `tfdbg-cli record` writes. docs/recording-format.md describes it."""

from __future__ import annotations

import contextlib
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tfdbg_cli.model.dtypes import numpy_dtype
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.part import Location, Part
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.table import Entries
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.model.workers import Workers
from tfdbg_cli.readers.format import File, Folder, Format, Origin, Scanner
from tfdbg_cli.store.blocks import Block
from tfdbg_cli.store.listing import file_at
from tfdbg_cli.store.ranges import read_array
from tfdbg_cli.store.recording import FILE_NAME


class Recordings(Format):
    name = "recording"
    looks_for = "tfdbg.*.ledger files (tfdbg-cli record)"

    def find(self, folders: Sequence[Folder]) -> list[Origin]:
        return [origin for folder in folders for origin in _origins(folder)]

    def scan(self, origin: Origin, workers: Workers) -> Entries:
        from tfdbg_cli.readers.recording.scan import scan

        return scan(origin)

    def scanner(self, workers: Workers) -> Scanner:
        from tfdbg_cli.readers.recording.growing import GrowingRecording

        return GrowingRecording()

    def decode(self, path: str, location: Location) -> TensorView:
        """A value with a checksum, which is its `piece`. The others are raw."""
        data = read_array(path, location.offset, location.length, np.dtype(np.uint8))
        if zlib.crc32(data.data) != location.piece:
            raise DamageError(f"{path}: the value at byte {location.offset} fails its checksum")
        return TensorView.of(data.view(numpy_dtype(location.dtype)).reshape(location.shape))

    def text(self, path: str, offset: int, length: int) -> list[str]:
        text = Block(path, offset, file_at(path).size).get("text")
        if not isinstance(text, str):
            raise DamageError(f"{path} has no source text at byte {offset}")
        return text.removesuffix("\n").split("\n")

    def attributes(self, part: Part, op: int) -> dict[str, str]:
        """The arguments of the op's first execution."""
        rows = [rows[0] for t in part.graph.outputs(op) if len(rows := part.rows_of(t))]
        arguments = Row(part, int(min(rows))).arguments if rows else {}
        return {printable(name): printable(str(value)) for name, value in arguments.items()}


def _origins(folder: Folder) -> Iterator[Origin]:
    """A part per writer. A rank that wrote twice, as after a restart, made two runs."""
    writers = defaultdict[tuple[int, int, str], list[File]](list)
    for name in folder.files:
        if match := FILE_NAME.fullmatch(name):
            key = (int(match["run"] or 1), int(match["rank"] or -1), match["writer"])
            with contextlib.suppress(FileNotFoundError):  # Its writer has just dropped it.
                writers[key].append(folder.file(name))
    has_reruns = any(run > 1 for run, _, _ in writers)
    for (run, rank, writer), files in sorted(writers.items()):
        label = f"{folder.label}/{run}" if has_reruns else folder.label
        yield Origin(folder.path, writer, files, label, None if rank < 0 else rank)
