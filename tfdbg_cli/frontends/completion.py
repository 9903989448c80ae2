"""What may come next on a command line, as the commands' own declarations have it."""

from __future__ import annotations

import glob
import os
from typing import TYPE_CHECKING, NamedTuple

import click

from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.arguments import MOST_COMPLETIONS
from tfdbg_cli.commands.registry import all_names, find_command, texts
from tfdbg_cli.commands.session import Session

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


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
    return sorted(name for name in all_names() if name.startswith(prefix))


def complete(session: Session, text: str) -> Completions:
    words = lexer.split(text).words
    partial, start = "", len(text)
    if words and words[-1].end == len(text) and not words[-1].is_arrow:
        partial, start = words[-1].text, words.pop().start
    if not words:
        return Completions(start, command_names(partial))
    if words[-1].is_arrow:
        found = paths(partial)
    elif "`" in text[start:]:
        return _quoted_tensors(session, text)
    else:
        found = _arguments(session, texts(words), partial)
    return Completions(start, list(map(lexer.quote, found[:MOST_COMPLETIONS])))


def candidates(
    command: click.Command, arguments: list[str], partial: str, session: Session | None = None
) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem, ShellComplete

    takes_path = [option for option in command.params if option.metavar in ("FILE", "DUMP")]
    if arguments and any(arguments[-1] in option.opts for option in takes_path):
        return [CompletionItem(partial, "file")]
    return ShellComplete(command, {"obj": session}, "", "").get_completions(arguments, partial)


def _arguments(session: Session, words: list[str], partial: str) -> list[str]:
    command = find_command(words[0])
    if command is None:
        return []
    items = candidates(command, words[1:], partial, session)
    if any(item.type in ("file", "dir") for item in items):
        return paths(partial)
    return [item.value for item in items]


def _quoted_tensors(session: Session, text: str) -> Completions:
    """Inside an expression, a tensor's name stands between back-quotes."""
    start = text.rindex("`") + 1
    names = _arguments(session, ["pt"], text[start:]) if text.count("`") % 2 else []
    return Completions(start, [f"{name}`" for name in names])


def paths(partial: str) -> list[str]:
    found = sorted(glob.glob(glob.escape(os.path.expanduser(partial)) + "*"))
    return [os.path.join(path, "") if os.path.isdir(path) else path for path in found]
