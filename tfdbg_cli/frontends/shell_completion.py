"""Tab completion in bash, zsh and fish. click supplies each shell's script and protocol."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence

import click
from click.shell_completion import CompletionItem, get_completion_class

from tfdbg_cli.commands.registry import find_command
from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends import completion
from tfdbg_cli.frontends.launch import MAKERS, launcher, parse
from tfdbg_cli.model.errors import UserError

_INSTRUCTIONS = re.compile("(bash|zsh|fish)_(source|complete)")
_BASH_BREAKS = re.compile("[:=@]+")
# What must be escaped, and how, by the quote that the word opens with.
_BASH_ESCAPES = {
    "": (r"[^\w./:,+@=-]", r"\\\g<0>"),
    '"': (r'["$`\\]', r"\\\g<0>"),
    "'": ("'", r"'\\''"),
}


def answer(variable: str) -> str:
    """The shell's script, or its candidates, as the environment variable asks."""
    asked = _INSTRUCTIONS.fullmatch(os.environ[variable])
    protocol = asked and get_completion_class(asked[1])
    if not asked or not protocol:
        raise UserError(f"{variable} must be bash_source, zsh_source or fish_source")
    shell = protocol(launcher, {}, str(launcher.name), variable)
    if asked[2] == "source":
        return shell.source()
    words, partial = shell.get_completion_args()
    items = _for_bash(words, partial) if asked[1] == "bash" else candidates(words, partial)
    return "\n".join(map(shell.format_completion, items))


def candidates(arguments: list[str], partial: str) -> list[CompletionItem]:
    last = arguments[-1] if arguments else ""
    if any(last in option.opts and not getattr(option, "is_flag", 0) for option in launcher.params):
        return completion.candidates(launcher, [last], partial)
    try:
        launch = parse(arguments)
    except UserError:
        return []
    is_option = partial.startswith("-")
    options = completion.candidates(launcher, [], partial) if is_option else []
    if not launch.words:
        if is_option:
            return options
        return _commands(partial) if launch.dump else _first_word(partial)
    name, *rest = launch.words
    command = _maker(name) if launch.maker else find_command(name)
    if command is None or "--" in rest:
        return [CompletionItem(partial, "file")]
    session = Session(launch.dump, cache=not launch.no_cache, jobs=launch.jobs)
    if not is_option:
        with contextlib.suppress(UserError):
            session.open_dump()
    own = completion.candidates(command, rest, partial, session)
    return own if name == "record" else own + options


def _commands(partial: str) -> list[CompletionItem]:
    return list(map(CompletionItem, completion.command_names(partial)))


def _first_word(partial: str) -> list[CompletionItem]:
    """bash can offer words or files but not both, and a dump is the likelier."""
    words = [word for word in (*MAKERS, "help") if word.startswith(partial)]
    if partial and words and not completion.paths(partial):
        return list(map(CompletionItem, words))
    return [CompletionItem(partial, "file")]


def _maker(name: str) -> click.Command:
    if name == "record":
        from tfdbg_cli.frontends.record import recorder

        return recorder
    from tfdbg_cli.frontends.listen import options

    return options


def _for_bash(pieces: Sequence[str], partial: str) -> list[CompletionItem]:
    """bash cuts an unquoted `loss:0` into three words, replaces the last, and escapes nothing."""
    words: list[str] = []
    follows_break = False
    for piece in (*pieces, partial):
        is_break = bool(_BASH_BREAKS.fullmatch(piece))
        if words and (follows_break or (is_break and piece != "@")):
            words[-1] += piece
        else:
            words.append(piece)
        follows_break = is_break
    whole = words.pop()
    typed = os.environ["COMP_WORDS"].split("\n")[int(os.environ["COMP_CWORD"]) :]
    quote = typed[0][:1] if typed and typed[0][:1] in _BASH_ESCAPES else ""
    kept = 0 if quote else len(whole) - len(_BASH_BREAKS.split(whole)[-1])
    items = candidates(words, whole)
    for item in items:
        value = item.value[kept:] if item.value.startswith(whole) else item.value
        value = re.sub(*_BASH_ESCAPES[quote], value)
        item.value = value.replace("\\", "\\\\")  # `read` takes one layer off.
    return items
