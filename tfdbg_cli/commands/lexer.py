"""Splits a command line into words. It takes any text, so that it also serves completion.

Quotes group and are removed. Spaces do not split inside brackets or back-quotes, and a backslash
is an ordinary character, so slices and regular expressions are typed as they are.
"""

from __future__ import annotations

import re
from typing import NamedTuple

_QUOTES = "\"'"
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_PLAIN = re.compile(r"[^\s\"'`()\[\]{}>#][^\s\"'`()\[\]{}>]*")


class Word(NamedTuple):
    text: str
    start: int
    end: int
    is_arrow: bool = False  # An unquoted > or >>.


class Line(NamedTuple):
    words: list[Word]
    unclosed: str | None  # A quote or a bracket that the line leaves open.


class Redirect(NamedTuple):
    path: str
    appends: bool


def split(line: str) -> Line:
    """A # that starts a word starts a comment."""
    words, position, unclosed = [], 0, None
    while position < len(line) and line[position] != "#":
        start = position
        if line[position].isspace():
            position += 1
        elif _is_arrow(line, position):
            position += 2 if line.startswith(">>", position) else 1
            words.append(Word(line[start:position], start, position, is_arrow=True))
        else:
            text, position, unclosed = _read_word(line, position)
            words.append(Word(text, start, position))
    return Line(words, unclosed)


def _is_arrow(line: str, position: int) -> bool:
    return line[position] == ">" and not line.startswith(">=", position)


def _read_word(line: str, position: int) -> tuple[str, int, str | None]:
    pieces: list[str] = []
    brackets: list[str] = []
    while position < len(line):
        character = line[position]
        if not brackets and (character.isspace() or _is_arrow(line, position)):
            break
        if character in _QUOTES or character == "`":
            close = line.find(character, position + 1)
            if close < 0:
                rest = line[position:] if character == "`" else line[position + 1 :]
                return "".join(pieces) + rest, len(line), character
            keeps_quotes = bool(brackets) or character == "`"
            pieces.append(
                line[position : close + 1] if keeps_quotes else line[position + 1 : close]
            )
            position = close + 1
            continue
        if character in "([{":
            brackets.append(character)
        elif character in ")]}" and brackets:
            brackets.pop()
        pieces.append(character)
        position += 1
    return "".join(pieces), position, brackets[-1] if brackets else None


def take_redirect(words: list[Word]) -> tuple[list[Word], Redirect | None]:
    """Only a last `> FILE` redirects, and never to a number, which is surely a comparison."""
    if len(words) < 2 or not words[-2].is_arrow or words[-1].is_arrow:
        return words, None
    target = words[-1]
    if _NUMBER.fullmatch(target.text) and len(target.text) == target.end - target.start:
        return words, None
    return words[:-2], Redirect(target.text, words[-2].text == ">>")


def quote(text: str) -> str:
    """The word that `split` reads back as exactly this text."""
    if _PLAIN.fullmatch(text):
        return text
    return '"' + text.replace('"', '"\'"\'"') + '"'


def path_word(path: str) -> str:
    """The same path, in a form that is not taken for an option."""
    return f"./{path}" if path.startswith("-") else path


def join(*words: object) -> str:
    return " ".join(quote(str(word)) for word in words)
