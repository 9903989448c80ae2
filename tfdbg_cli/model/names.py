"""Names from a dump are made printable once, as they enter the model."""

from __future__ import annotations

import re

SCOPE_SEPARATOR = "::"


def printable(text: str) -> str:
    """The text with control characters spelled out, so that no terminal acts on them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def typeable(name: str) -> str:
    """A printable name that no command takes for an option or an id."""
    name = printable(name)
    return f"\\x{ord(name[0]):02x}{name[1:]}" if name.startswith(("-", "@")) else name


def all_typeable(names: list[str]) -> list[str]:
    joined = " " + " ".join(names)
    is_plain = joined.isprintable() and " -" not in joined and " @" not in joined
    return list(names if is_plain else map(typeable, names))


def unqualified(name: str) -> str:
    return name.rpartition(SCOPE_SEPARATOR)[2]


def some_of(names: list[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def natural_key(text: str) -> list[str | int]:
    """Sorts step_2 before step_10."""
    pieces = re.split(r"([0-9]{1,30})", text)
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]
