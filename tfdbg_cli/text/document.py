"""Output that is formatted only when, and only where, it is looked at."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Protocol

from tfdbg_cli.text.rich import RichTextLines

_PAGE_LINES = 4096


class Document(Protocol):
    """Lines that can be asked for by range. A RichTextLines is the simplest one."""

    def num_lines(self) -> int: ...

    def slice(self, begin: int, end: int) -> RichTextLines: ...


class Lazy:
    """A known number of lines, and a function that makes any range of them."""

    def __init__(self, count: int, make: Callable[[int, int], RichTextLines]) -> None:
        self._count, self._make = count, make

    def num_lines(self) -> int:
        return self._count

    def slice(self, begin: int, end: int) -> RichTextLines:
        return self._make(min(begin, self._count), min(end, self._count))


class Stack:
    """Documents one below the other."""

    def __init__(self, *documents: Document) -> None:
        self.documents = documents

    def num_lines(self) -> int:
        return sum(document.num_lines() for document in self.documents)

    def slice(self, begin: int, end: int) -> RichTextLines:
        window = RichTextLines([])
        for document in self.documents:
            count = document.num_lines()
            if begin < count and end > 0:
                window.extend(document.slice(max(begin, 0), min(end, count)))
            begin, end = begin - count, end - count
        return window


def pages(document: Document) -> Iterator[RichTextLines]:
    """The whole document, a bounded piece at a time."""
    count = document.num_lines()
    for begin in range(0, count, _PAGE_LINES):
        yield document.slice(begin, min(begin + _PAGE_LINES, count))
