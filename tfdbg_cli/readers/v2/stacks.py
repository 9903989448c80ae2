"""The source files and stack frames of a v2 file set."""

from __future__ import annotations

import bisect
import re

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.source import Frame, own_frames
from tfdbg_cli.model.table import UNKNOWN
from tfdbg_cli.readers.tensorflow.schema import parse
from tfdbg_cli.readers.tensorflow.source import decoded_lines
from tfdbg_cli.readers.tensorflow.wire import fields
from tfdbg_cli.readers.v2.files import FileSet
from tfdbg_cli.store.ranges import read_bytes

_SOURCE_FILE, _PATH = 4, 1
_TENSORFLOW = re.compile(r"(^|[/\\])tensorflow[/\\]python[/\\]")


class Stacks:
    def __init__(self, files: FileSet, builder: PartBuilder) -> None:
        self._builder = builder
        paths = _read_paths(files, builder)
        self._frames: dict[str, int] = {}
        self._unused: dict[str, float] = {}
        for event in files.events("stack_frames"):
            place = event.frame.place
            frame = Frame(paths.get(place.file, ""), place.line, printable(place.function))
            self._frames[event.frame.id] = builder.frames[frame]
            self._unused[event.frame.id] = event.wall_time
        self._listed = list(builder.frames)
        self.has_unknown_files = any(not frame.file for frame in self._listed)
        self._numbers: dict[bytes, int] = {}
        self._own: dict[int, tuple[Frame, ...]] = {UNKNOWN: ()}
        self._inner: dict[int, tuple[int, ...]] = {UNKNOWN: ()}
        self.has_dangling_ids = False

    def number(self, location: bytes) -> int:
        """A stack that lacks a frame is unknown: what is left could name the wrong line."""
        if location not in self._numbers:
            ids = frame_ids(location)
            for id in ids:
                self._unused.pop(id, None)
            frames = tuple([self._frames.get(id, UNKNOWN) for id in ids])
            self.has_dangling_ids |= UNKNOWN in frames
            number = UNKNOWN if UNKNOWN in frames or not frames else self._builder.stacks[frames]
            self._numbers[location] = number
            if number not in self._own:
                own = tuple(own_frames(self._listed[frame] for frame in frames))
                depth = frames[::-1].index(self._builder.frames[own[-1]]) + 1 if own else 0
                self._own[number], self._inner[number] = own, frames[-depth:]
        return self._numbers[location]

    def own_frames(self, stack: int) -> tuple[Frame, ...]:
        return self._own[stack]

    def inner_frames(self, stack: int) -> tuple[int, ...]:
        """From the user's own line inwards: what tells apart the ops of one `model.fit`."""
        return self._inner[stack]

    def role(self, stack: int) -> tuple[int, ...]:
        """Those inner frames that are a library's, such as Keras. They say what the op is for.

        TensorFlow's own say only how it was dispatched, which may differ from step to step.
        """
        inner = self._inner[stack]
        return tuple(
            [frame for frame in inner[1:] if not _TENSORFLOW.search(self._listed[frame].file)]
        )

    def unused_frames(self) -> dict[str, float]:
        """Those on no stack so far. Each was written for some record, at the time given."""
        return dict(self._unused)


def frame_ids(location: bytes) -> list[str]:
    """Outermost first. A location that cannot be read has one frame, which no file holds."""
    try:
        return list(parse("Location", location).frame_ids[:])
    except DamageError:
        return ["?"]


def _read_paths(files: FileSet, builder: PartBuilder) -> dict[int, str]:
    """By position in the file, which is how frames refer to them."""
    records = list(files.records("source_files"))
    damage = sorted(files.damage["source_files"])
    offsets = [one.offset for one in damage]
    paths = {}
    for position, (offset, payload) in enumerate(records):
        earlier = damage[: bisect.bisect(offsets, offset)]
        if not all(one.is_one_record for one in earlier):
            break  # From here on, positions are unknown.
        with files.skipping_damage("source_files", offset):
            paths[position + len(earlier)] = path = _path_in(payload)
            file = builder.files[files.name("source_files")]
            builder.texts[path] = (file, offset, len(payload))
    return paths


def _path_in(payload: bytes) -> str:
    """Without parsing the thousands of lines that follow it."""
    for outer in fields(payload, 0, len(payload)):
        if outer.number == _SOURCE_FILE:
            for inner in fields(payload, outer.start, outer.stop):
                if inner.number == _PATH:
                    return printable(payload[inner.start : inner.stop].decode(errors="replace"))
    return ""


def source_lines(path: str, offset: int, length: int) -> list[str]:
    return decoded_lines(parse("DebugEvent", read_bytes(path, offset, length)).source.lines)
