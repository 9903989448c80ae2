"""What to record, as the command line and `tfdbg_cli.record` both give it."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, fields

from tfdbg_cli.model.errors import UserError
from tfdbg_cli.store.budget import DEFAULT_BUDGET, parse_budget
from tfdbg_cli.store.recording import FILE_NAME, MEASURES

FILTERS = (
    *("include", "include_type", "include_module"),
    *("exclude", "exclude_type", "exclude_module"),
)

_SPAN = re.compile(r"(\d{1,18})|(\d{0,18}):(\d{0,18})")
_TENSORFLOW_FILES = "tfdbg_events."
_SESSION_FILES = "_tfdbg_"


@dataclass(frozen=True)
class Options:
    """The fields are the flags of `tfdbg-cli record`; docs/recording.md explains them."""

    mode: str = "summary"
    include: Sequence[str] = ()
    include_type: Sequence[str] = ()
    include_module: Sequence[str] = ()
    exclude: Sequence[str] = ()
    exclude_type: Sequence[str] = ()
    exclude_module: Sequence[str] = ()
    ops: str | None = None
    steps: str | None = None
    every: int = 1
    scalars: bool = True
    budget: int | str = DEFAULT_BUDGET
    stop_on_fault: bool = False
    eager: bool = False
    sync: bool = False

    def __post_init__(self) -> None:
        if self.mode not in MEASURES:
            raise UserError(f"no mode is named {self.mode}; choose from {', '.join(MEASURES)}")
        if self.every < 1:
            raise UserError("--every must be at least 1")
        parse_budget(self.budget)
        for name in FILTERS:
            self.patterns(name)
        self.span("ops")
        self.span("steps")

    @property
    def budget_bytes(self) -> int:
        return parse_budget(self.budget)

    def patterns(self, name: str) -> list[re.Pattern[str]]:
        given = getattr(self, name)
        try:
            return [re.compile(text) for text in ([given] if isinstance(given, str) else given)]
        except (re.error, RecursionError, OverflowError) as error:
            raise UserError(f"{flag(name)} needs a regular expression: {error}") from None

    def span(self, name: str) -> range:
        """`N`, `A:B`, `A:` or `:B`. As in Python, B is left out."""
        given = getattr(self, name)
        match = _SPAN.fullmatch(":" if given is None else str(given))
        if match and match[1]:
            return range(int(match[1]), int(match[1]) + 1)
        if match and (span := range(int(match[2] or 0), int(match[3] or 1 << 62))):
            return span
        raise UserError(f"{flag(name)}: {given!r} is not N, or A:B with A less than B")

    def changed(self) -> list[str]:
        """The names of the options that are not at their defaults."""
        return [
            field.name
            for field in fields(self)
            if (value := getattr(self, field.name)) != field.default and value != []
        ]


def flag(name: str) -> str:
    return "--no-scalars" if name == "scalars" else "--" + name.replace("_", "-")


def is_recorded_file(name: str) -> bool:
    return bool(FILE_NAME.fullmatch(name)) or name.startswith(_TENSORFLOW_FILES)


def _rank_of(name: str) -> int | None:
    match = FILE_NAME.fullmatch(name)
    return int(match["rank"]) if match and match["rank"] else None


def prepare_folder(folder: str, overwrite: bool, peers: Container[int] = ()) -> None:
    """Make the folder ready for a new recording. Only a recording's own files are ever deleted.

    `peers` are the other ranks of the job. Each sees to its own files, and may have begun already.
    """
    try:
        os.makedirs(folder, exist_ok=True)
        names = os.listdir(folder)
        if any(name.startswith(_SESSION_FILES) for name in names):
            raise UserError(f"{folder} holds a tfdbg v1 dump; record into another folder")
        old = [name for name in names if is_recorded_file(name) and _rank_of(name) not in peers]
        if old and not overwrite:
            raise UserError(f"{folder} already holds a dump; name another, or pass --overwrite")
        if not os.access(folder, os.W_OK):
            raise UserError(f"cannot record into {folder}: Permission denied")
        for name in old:
            with contextlib.suppress(FileNotFoundError):  # A peer was quicker.
                os.unlink(os.path.join(folder, name))
    except OSError as error:
        raise UserError(f"cannot record into {folder}: {error.strerror}") from error


def bytes_recorded(folder: str) -> int:
    """By every writer."""
    total = 0
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                total += entry.stat().st_size if is_recorded_file(entry.name) else 0
            except FileNotFoundError:  # Its writer has just dropped it.
                continue
    return total
