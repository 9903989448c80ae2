"""What may come next on a command line, as the commands' own declarations have it."""

from __future__ import annotations

import glob
import os
from typing import NamedTuple

from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.arguments import MOST_COMPLETIONS
from tfdbg_cli.commands.registry import all_commands, find_command, texts
from tfdbg_cli.commands.session import Session


class Completions(NamedTuple):
    start: int  # Each word replaces the text from here on.
    words: list[str]  # Quoted where they must be.

    @property
    def is_whole(self) -> bool:
        """If not, there may be more."""
        return len(self.words) < MOST_COMPLETIONS

    @property
    def ends_word(self) -> bool:
        """Whether nothing could follow the first candidate, as a slice may follow a tensor."""
        return not self.start or self.words[0].startswith("-")


def command_names(prefix: str) -> list[str]:
    return sorted(
        name for known in all_commands() for name in known.names if name.startswith(prefix)
    )


def complete(session: Session, text: str) -> Completions:
    words = lexer.split(text).words
    partial, start = "", len(text)
    if words and words[-1].end == len(text) and not words[-1].is_arrow:
        partial, start = words[-1].text, words.pop().start
    if not words:
        return Completions(start, command_names(partial))
    if words[-1].is_arrow:
        found = _paths(partial)
    elif "`" in text[start:]:
        return _quoted_tensors(session, text)
    else:
        found = _arguments(session, texts(words), partial)
    return Completions(start, list(map(lexer.quote, found[:MOST_COMPLETIONS])))


def _arguments(session: Session, words: list[str], partial: str) -> list[str]:
    from click.shell_completion import ShellComplete

    command = find_command(words[0])
    if command is None:
        return []
    items = ShellComplete(command, {"obj": session}, words[0], "").get_completions(
        words[1:], partial
    )
    if any(item.type in ("file", "dir") for item in items):
        return _paths(partial)
    return [item.value for item in items]


def _quoted_tensors(session: Session, text: str) -> Completions:
    """Inside an expression, a tensor's name stands between back-quotes."""
    start = text.rindex("`") + 1
    names = _arguments(session, ["pt"], text[start:]) if text.count("`") % 2 else []
    return Completions(start, [f"{name}`" for name in names])


def _paths(partial: str) -> list[str]:
    paths = sorted(glob.glob(glob.escape(os.path.expanduser(partial)) + "*"))
    return [os.path.join(path, "") if os.path.isdir(path) else path for path in paths]
