"""What a command returns: one answer, which a front end shows as text or as JSON."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from tfdbg_cli.text.document import Document
from tfdbg_cli.text.rich import Line, RichTextLines, rich_text_lines_from_rich_line_list

Json = dict[str, Any]

FINE, FOUND, FAILED, CANNOT_TELL = range(4)  # Exit codes.


class Display(NamedTuple):
    width: int = 100
    is_styled: bool = True  # If not, styles and links would be wasted effort.
    is_screen: bool = False  # If so, a longer line is broken or cut off, as it is not in a pipe.


class Result(ABC):
    exit_code = FINE
    reports_problems = False  # Whether it names the dump's damage, so that no one else need.

    @abstractmethod
    def document(self, display: Display) -> Document: ...

    @abstractmethod
    def json(self) -> Json:
        """May hold non-finite numbers, and the lazy values of `json_output`."""


class Message(Result):
    """A short answer, ready in both forms."""

    def __init__(self, lines: Sequence[Line], data: Json) -> None:
        self._lines, self._data = lines, data

    def document(self, display: Display) -> RichTextLines:
        return text_of(self._lines)

    def json(self) -> Json:
        return self._data


class Quit(Exception):
    """The user has asked to leave."""


def text_of(lines: Sequence[Line]) -> RichTextLines:
    return rich_text_lines_from_rich_line_list(list(lines))
