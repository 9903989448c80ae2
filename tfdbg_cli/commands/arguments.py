"""Argument types that several commands share. Each parses, checks and completes its own."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from tfdbg_cli.commands.result import Result
from tfdbg_cli.model.choice import Choice, span_text
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.view import Index, TensorView

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

MOST_COMPLETIONS = 200
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


class Regex(click.ParamType[re.Pattern[str]]):
    name = "regex"

    def convert(self, value: Any, param: Any, ctx: Any) -> re.Pattern[str]:
        try:
            return re.compile(value)
        except (re.error, RecursionError, OverflowError) as error:
            self.fail(f"{value!r} is not a regular expression: {error}", param, ctx)


class Span(click.ParamType[int | slice]):
    """`N`, `A:B`, `A:` or `:B`. As in Python, B is left out and -1 is the last."""

    name = "n[:m]"

    def convert(self, value: Any, param: Any, ctx: Any) -> int | slice:
        bounds = [bound.strip() for bound in value.split(":")]
        if (
            len(bounds) > 2
            or bounds == [""]
            or not all(map(_INTEGER.fullmatch, filter(None, bounds)))
        ):
            self.fail(f"{value!r} is neither a number nor a range such as 10:20", param, ctx)
        if len(bounds) == 1:
            return int(value)
        return slice(*(int(bound) if bound else None for bound in bounds))


class Name(click.ParamType[str]):
    """A name from the dump, which can be completed once the dump is open."""

    def __init__(self, name: str, list_names: Callable[[Dump], Iterable[str]]) -> None:
        self.name, self._list_names = name, list_names

    def shell_complete(
        self, ctx: click.Context, param: Any, incomplete: str
    ) -> list[CompletionItem]:
        dump = ctx.obj.opened
        return [] if dump is None else completions(self._list_names(dump), incomplete)


def completions(names: Iterable[str], incomplete: str) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem

    matches = (name for name in names if name.startswith(incomplete))
    return list(map(CompletionItem, itertools.islice(matches, MOST_COMPLETIONS)))


TENSOR = Name("tensor", Dump.tensor_names)
OP = Name("op", lambda dump: dict.fromkeys(n for p in dump.parts for n in p.graph.op_names))


run_option = click.option("--run", metavar="LABEL", help="Only this run.")
rank_option = click.option("--rank", type=int, help="Only this worker.")


def as_typed(options: Mapping[str, object]) -> list[str]:
    """The words that give these options these values, for a link that runs a command again."""
    words = []
    for option, given in options.items():
        for value in given if isinstance(given, tuple) else [given]:
            if value is True:
                words.append(option)
            elif value is not None and value is not False:
                text = _value_text(value)
                could_be_option = option.startswith("--") and text.startswith("-")
                words += [f"{option}={text}"] if could_be_option else [option, text]
    return words


def _value_text(value: object) -> str:
    if isinstance(value, slice):
        return span_text(value)
    return str(value.pattern if isinstance(value, re.Pattern) else value)


class Pick(NamedTuple):
    """Which execution of a tensor the user means."""

    number: int | None = None
    step: int | None = None
    iteration: int | None = None
    run: str | None = None
    rank: int | None = None

    @property
    def choice(self) -> Choice:
        return Choice(self.run, self.rank, self.step, self.iteration)

    def rows(self, dump: Dump, name: str) -> Rows:
        """At least one row."""
        return self.among(dump.find(name), name)

    def among(self, rows: Rows, name: str) -> Rows:
        rows = self.choice.some_of(rows, name)
        if self.number is None:
            return rows
        if not -len(rows) <= self.number < len(rows):
            raise UserError(f"{name} has no dump #{self.number}; it has 0 to {len(rows) - 1}")
        return rows[self.number :][:1]

    def row(self, dump: Dump, name: str) -> Row:
        """Exactly one."""
        return only_row(self.rows(dump, name), name)


def only_row(rows: Rows, name: str) -> Row:
    if len(rows) > 1:
        ways = "-n or --step" if rows[0].rank == rows[-1].rank else "-n, or --step and --rank"
        raise UserError(f"{name} has {len(rows)} dumps; pick one with {ways}")
    return rows[0]


def pick_options(function: Callable[..., Result]) -> Callable[..., Result]:
    """Adds the options that choose an execution, and passes them on as one `pick`."""

    @click.option(
        "-n", "--number", type=int, help="Which of several dumps, from 0; -1 is the last."
    )
    @click.option("--step", type=int, help="The one in this step; -1 is the last.")
    @click.option("-i", "--iteration", type=int, help="The one in this loop iteration.")
    @click.option("--run", metavar="LABEL", help="The one in this run.")
    @click.option("--rank", type=int, help="The one on this worker.")
    @functools.wraps(function)
    def with_pick(*arguments: Any, **options: Any) -> Result:
        pick = Pick(*(options.pop(name) for name in Pick._fields))
        return function(*arguments, pick=pick, **options)

    return with_pick


class Reference(NamedTuple):
    """A tensor's name, and any slices after it."""

    name: str
    slices: str  # As typed, with the brackets.

    @classmethod
    def parse(cls, dump: Dump, text: str) -> Reference:
        """A name may itself hold brackets, so the longest one that exists wins."""
        ends = [match.start() for match in re.finditer(r"\[", text)][:64]
        if not ends or not text.endswith("]"):
            return cls(text, "")
        lengths = (end for end in (len(text), *reversed(ends)) if len(dump.rows_named(text[:end])))
        length = next(lengths, ends[0])
        return cls(text[:length], text[length:])

    def apply(self, view: TensorView) -> TensorView:
        try:
            for inside in self.slices[1:-1].split("][") if self.slices else ():
                view = view[_parse_index(inside)]
        except (IndexError, ValueError) as error:
            raise UserError(f"cannot take {self.name}{self.slices}: {error}") from None
        return view


def _parse_index(text: str) -> tuple[Index, ...]:
    items = [item.strip() for item in text.strip().removesuffix(",").split(",")]
    if len(items) > 64:
        raise ValueError("too many indices")
    return () if items == ["()"] else tuple(map(_parse_item, items))


def _parse_item(text: str) -> Index:
    if text in ("...", "None", "np.newaxis"):
        return ... if text == "..." else None
    bounds = [bound.strip() for bound in text.split(":")]
    given = [bound for bound in bounds if bound not in ("", "None")]
    if not text or len(bounds) > 3 or not all(map(_INTEGER.fullmatch, given)):
        raise ValueError(f"{text!r} is not an integer, a slice, ... or None")
    return slice(*(int(b) if b in given else None for b in bounds)) if bounds[1:] else int(text)
