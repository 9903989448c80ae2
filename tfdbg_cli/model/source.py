"""Where in the program each op was made."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from tfdbg_cli.model.graph import Entry
from tfdbg_cli.model.table import UNKNOWN, Entries

_FRAMEWORK = re.compile(
    r"(^|/)(tensorflow(_core)?/(python|core)|(tf_)?keras/src|tfdbg_cli)/"
    r"|-packages/(tensorflow\w*|(tf_)?keras|torch|absl|optree)/"
    r"|/(lib/python[\d.]+|Lib)/(?!(site|dist)-packages/)|^<frozen |__autograph_generated_file"
)
_INSTALLED = re.compile(r"/(site|dist)-packages/")


class Owner(IntEnum):
    """Whose code a file is. The higher, the likelier that the user can change it."""

    FRAMEWORK = 0
    LIBRARY = 1
    USER = 2


@cache
def owner_of(path: str) -> Owner:
    path = path.replace("\\", "/")
    if not path or _FRAMEWORK.search(path):
        return Owner.FRAMEWORK
    return Owner.LIBRARY if _INSTALLED.search(path) else Owner.USER


class Frame(NamedTuple):
    file: str
    line: int
    function: str

    @property
    def owner(self) -> Owner:
        return owner_of(self.file)

    def __str__(self) -> str:
        name = self.file.replace("\\", "/").rpartition("/")[2]
        return f"{name}:{self.line}"


def own_frames(stack: Iterable[Frame]) -> list[Frame]:
    """The user's frames or, in a program that is itself installed, those outside the framework."""
    frames = list(stack)
    best = max([Owner.LIBRARY, *(frame.owner for frame in frames)])
    return [frame for frame in frames if frame.owner == best]


class Source:
    frames = Entry[list[tuple[str, int, str]]]("frames")
    stacks = Entry[list[list[int]]]("stacks")  # Frames, outermost first.
    texts = Entry[dict[str, list[int]]]("texts")  # By path: the file, offset and length.

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self._user_frames: dict[int, Frame | None] = {}

    def stack(self, stack: int) -> list[Frame]:
        return [] if stack == UNKNOWN else [Frame(*self.frames[i]) for i in self.stacks[stack]]

    def user_frame(self, stack: int) -> Frame | None:
        """The innermost line that the user wrote."""
        if stack not in self._user_frames:
            self._user_frames[stack] = next(reversed(own_frames(self.stack(stack))), None)
        return self._user_frames[stack]

    def library_frame(self, stack: int) -> Frame | None:
        """The line that made the op, if the user's own only called a library."""
        outside = [frame for frame in self.stack(stack) if frame.owner != Owner.FRAMEWORK]
        return outside[-1] if outside and outside[-1] != self.user_frame(stack) else None
