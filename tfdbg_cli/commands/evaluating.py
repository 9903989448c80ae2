"""`eval`: what does this NumPy expression give?"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import click
import numpy as np

from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.arguments import Name, Pick, Reference, pick_options
from tfdbg_cli.commands.lexer import Redirect
from tfdbg_cli.commands.registry import Command, command
from tfdbg_cli.commands.result import Message, Result
from tfdbg_cli.commands.row_text import link_to, place_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.commands.values import Value
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.statistics import is_measurable
from tfdbg_cli.model.table import Stored
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text.rich import Line, RichLine

_OPTION = re.compile(r"--[a-z][\w-]+(=.*)?|-[ni]-?[0-9]+", re.DOTALL)
_EXECUTION = re.compile(r"\[(-?[0-9]{1,18})\]")
_DEVICE = re.compile(r"(/(?:[^/]+/)*?(?:device:)?\w+:[0-9]+):(.+:[0-9]+(?::\w+)?)")
_DEBUG_OP = re.compile(r"(?<=[0-9]):DebugIdentity(V[0-9])?$")
_QUOTED_TENSOR = Name("expression", lambda dump: (f"`{name}`" for name in dump.tensor_names()))


class _Evaluate(Command):
    """Whatever is not an option is the expression, so it needs no quotes."""

    def read_line(self, text: str, line: lexer.Line) -> tuple[list[str], Redirect | None]:
        from tfdbg_cli.analysis.expressions.evaluation import is_expression

        words = line.words[1:]
        is_quoted = [text[word.start] in "\"'" for word in words]
        # Quotes that do not begin a word are Python's, as in b"abc".
        arguments = [
            word.text if quoted or _OPTION.fullmatch(word.text) else text[word.start : word.end]
            for word, quoted in zip(words, is_quoted, strict=True)
        ]
        if len(words) > 2 and words[-2].is_arrow and not words[-1].is_arrow:
            places, target = self._expression_places(arguments[:-2]), words[-1].text
            is_one_quoted = len(places) == 1 and is_quoted[places[0]]
            compares = "`" in target or is_expression(
                " ".join([*(arguments[at] for at in places), ">", target])
            )
            if is_one_quoted and not compares:
                return arguments[:-2], Redirect(target, words[-2].text == ">>")
        return arguments, None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        places = self._expression_places(args)
        options = [args[at] for at in sorted({*range(len(args))} - {*places}) if args[at] != "--"]
        expression = " ".join(args[at] for at in places)
        # The space keeps a leading minus from being read as an option.
        return super().parse_args(ctx, [f" {expression}", *options] if places else options)

    def _expression_places(self, arguments: Sequence[str]) -> list[int]:
        """Only an exact option is one: -a is, and -abs(`x:0`) is not."""
        options = (option for option in self.params if isinstance(option, click.Option))
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        places, words = [], enumerate(arguments)
        for at, word in words:
            if word == "--":
                places += [later for later, _ in words]
            elif takes_value.get(self._spelled_out(word)):
                next(words, None)
            elif word not in takes_value and not _OPTION.fullmatch(word):
                places.append(at)
        return places


@command("eval", "ev", cls=_Evaluate)
@click.argument("expression", type=_QUOTED_TENSOR)
@click.option("-a", "--all", "show_all", is_flag=True, help="Every element, however many.")
@click.option("-w", "--write_path", metavar="FILE", help="Save the value as a .npy file.")
@pick_options
def evaluate_expression(
    session: Session, expression: str, show_all: bool, write_path: str | None, pick: Pick
) -> Result:
    """Evaluate a NumPy expression over back-quoted tensors.

    As in: eval np.abs(`a:0` - `b:0`).max(). Between the back-quotes goes a row's @ID, or
    [device:]name:slot[:DebugOp], perhaps with [k] for its k-th dump. The first dump is used unless
    that or an option picks another.

    A > compares. To save the output, quote the whole expression: eval "EXPRESSION" > FILE.
    """
    from tfdbg_cli.analysis.expressions.evaluation import evaluate

    details: list[Line] = []

    def resolve(text: str) -> TensorView:
        row, reference, note = _resolve(session.dump, text, pick)
        if note and row.stored != Stored.VALUE:  # Another of its dumps may well have one.
            raise UserError(f"{row.name},{note}, has no stored value. {row.reason or ''}".strip())
        if note:
            details.append("  with: " + link_to(row) + note)
        return reference.apply(row.view())

    expression = expression.strip()
    value = evaluate(expression, resolve)
    label = f"from eval of expression '{expression}'"
    view = _as_tensor(value)
    if view is None:
        if write_path is not None:
            raise UserError(f"only an array can be saved, and this is a {type(value).__name__}")
        heading = 'Tensor "' + RichLine(label, "bold") + '":'
        lines = [heading, *details, "", *repr(value).splitlines()]
        return Message(lines, {"name": label, "dtype": None, "shape": None, "values": value})
    dtype = "string" if view.dtype.hasobject else view.dtype.name
    result = Value(view, label, dtype, details=details, show_all=show_all)
    result.with_summary = view.ndim > 0 and is_measurable(view.dtype)
    if write_path is not None:
        result.save(session, write_path)
    return result


def _as_tensor(value: Any) -> TensorView | None:
    """Numbers and the strings of a tensor are one. Shapes, lists and the like are not."""
    if isinstance(value, TensorView):
        return value
    if isinstance(value, np.ndarray | np.generic | int | float | complex):
        array = np.asarray(value)
        holds_strings = array.dtype.hasobject and all(isinstance(s, bytes) for s in array.flat)
        return TensorView.of(array) if holds_strings or is_measurable(array.dtype) else None
    return None


def _resolve(dump: Dump, text: str, pick: Pick) -> tuple[Row, Reference, str]:
    """The row that a back-quoted text means, its slices, and which it is if there was a choice."""
    reference = Reference.parse(dump, text)
    rows, number = _rows(dump, reference.name), pick.number
    if reference.name.startswith("@"):
        return rows[0], reference, ""
    if execution := _EXECUTION.match(reference.slices):
        number = int(execution[1])
        reference = reference._replace(slices=reference.slices[execution.end() :])
    name, names = reference.name, rows.labels("name")[1]
    if len(names) > 1:
        raise UserError(f"{name} may mean {' or '.join(names[:4])}; say which")
    row = pick._replace(number=number or 0).among(rows, name)[0]
    place = place_of(row, with_run=dump.has_several_runs)
    note = ", ".join(filter(None, [f" dump #{rows.find(row)} of {len(rows):,}", place]))
    return row, reference, note if len(rows) > 1 else ""


def _rows(dump: Dump, name: str) -> Rows:
    """tfdbg's device and debug op are honoured where the dump tells them apart."""
    if name in dump:
        return dump.rows_named(name)
    if not (match := _DEVICE.fullmatch(name)):
        return dump.find(_DEBUG_OP.sub("", name))
    rows = _rows(dump, match[2])
    codes, devices = rows.labels("device")
    wanted = _canonical(match[1])
    meant = [code for code, device in enumerate(devices) if _canonical(device).endswith(wanted)]
    if not meant:
        raise UserError(f"{match[2]} is not on {match[1]}; it is on {', '.join(devices) or '?'}")
    return rows[np.isin(codes, meant)]


def _canonical(device: str) -> str:
    return device.lower().replace("device:", "")
