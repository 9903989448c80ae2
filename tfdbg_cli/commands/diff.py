"""`diff`: where do two runs part?"""

from __future__ import annotations

import math
import re
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.arguments import (
    TENSOR,
    Reference,
    Regex,
    Span,
    as_typed,
    rank_option,
    run_option,
)
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Result
from tfdbg_cli.commands.session import Session
from tfdbg_cli.commands.text_files import as_text
from tfdbg_cli.model.choice import Choice
from tfdbg_cli.model.errors import UserError

if TYPE_CHECKING:
    from tfdbg_cli.analysis.diff.comparison import Comparison, Plan

_LONGEST_RULES = 1 << 24  # Characters.


class Compared(Result):
    """An answer about two runs, which the UI can also show side by side."""

    comparison: Comparison
    pair: int | None = None  # The one that it is about.


@command("diff")
@click.argument("other", type=click.Path(readable=False), required=False)
@click.argument("tensor", type=TENSOR, required=False)
@click.option("--step", type=Span(), help="Only this step, or a range of them; -1 is the last.")
@run_option
@rank_option
@click.option("--other-step", type=Span(), help="The step of OTHER, if not that of --step.")
@click.option("--other-run", metavar="LABEL", help="The run of OTHER, if not that of --run.")
@click.option("--other-rank", type=int, help="The worker of OTHER, if not that of --rank.")
@click.option("-n", "--names", type=Regex(), help="Only names that start with a match.")
@click.option(
    "--map",
    "rules",
    metavar="OLD=NEW",
    multiple=True,
    help="Rename this dump's tensors and modules by a regex; or a file of such rules.",
)
@click.option("--exact", is_flag=True, help="Allow no difference at all.")
@click.option("--rtol", type=click.FloatRange(0), metavar="R", help="Allow an error of R * |B|.")
@click.option("--atol", type=click.FloatRange(0), metavar="E", help="Allow an error of E more.")
@click.option("-a", "--all", "show_all", is_flag=True, help="Every pair, or every element.")
@click.option("--unmatched", is_flag=True, help="List the tensors that have no partner.")
def diff(
    session: Session,
    other: str | None,
    tensor: str | None,
    show_all: bool,
    unmatched: bool,
    **options: Any,
) -> Result:
    """Find where this dump, A, and another, B, start to differ.

    The op to blame is the first whose inputs agree and whose output does not. The tolerance
    follows the coarser dtype and the error already in an op's inputs. With TENSOR, show that one
    pair. Without OTHER, compare two parts of this dump: diff --step 3 --other-step 4.

    Exits with 0 for same, 1 for different, and 3 if too little could be compared.
    """
    from tfdbg_cli.analysis.diff.comparison import compare, compare_for
    from tfdbg_cli.commands.diff_pair import PairReport, pair_of
    from tfdbg_cli.commands.diff_report import DiffReport

    plan, dump = _plan(**options), session.dump
    if other is None and plan.a == plan.b:
        raise UserError("diff: name another dump, or use --other-step, --other-run or --other-rank")
    session.other = dump if other in (None, dump.path) else session.open_other(str(other))
    if tensor is None:
        line = _command_line(session.other.path, options)
        return DiffReport(compare(dump, session.other, plan), line, show_all, unmatched)
    reference = Reference.parse(dump, tensor)
    rows = dump.find(reference.name)
    # A link carries an id. It is followed in the UI, which goes on to show the other pairs too.
    judge = compare if tensor.startswith("@") else partial(compare_for, rows[0].name)
    comparison = judge(dump, session.other, plan)
    return PairReport(comparison, pair_of(comparison, rows), reference, show_all)


def _plan(
    step: int | slice | None,
    run: str | None,
    rank: int | None,
    other_step: int | slice | None,
    other_run: str | None,
    other_rank: int | None,
    names: re.Pattern[str] | None,
    rules: tuple[str, ...],
    exact: bool,
    rtol: float | None,
    atol: float | None,
) -> Plan:
    from tfdbg_cli.analysis.diff.comparison import Plan
    from tfdbg_cli.analysis.diff.gaps import Bounds
    from tfdbg_cli.analysis.diff.labels import Rename

    given = [bound for bound in (rtol, atol) if bound is not None]
    if exact and given:
        raise UserError("diff: --exact cannot go with --rtol or --atol")
    if not all(map(math.isfinite, given)):
        raise UserError("diff: --rtol and --atol must be finite")
    own, other = Choice(run, rank, step), Choice(other_run, other_rank, other_step)
    return Plan(
        own,
        own._replace(**{name: one for name, one in other._asdict().items() if one is not None}),
        names,
        [Rename.parse(rule) for text in rules for rule in _rules_in(text)],
        Bounds(rtol or 0, atol or 0) if exact or given else None,
    )


def _rules_in(text: str) -> list[str]:
    if "=" in text:
        return [text]
    try:
        with as_text(open(text, "rb")) as file:
            content = file.read(_LONGEST_RULES + 1)
    except OSError as error:
        raise UserError(f"--map takes OLD=NEW, or a file; {text}: {error.strerror}") from None
    if len(content) > _LONGEST_RULES:
        raise UserError(f"{text} is longer than {_LONGEST_RULES:,} characters")
    lines = map(str.strip, content.splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def _command_line(other: str, options: dict[str, Any]) -> str:
    """The same comparison again, for links to add to."""
    flags = {
        name: "--map" if name == "rules" else f"--{name.replace('_', '-')}" for name in options
    }
    words = as_typed({flags[name]: value for name, value in options.items()})
    return lexer.join("diff", lexer.path_word(other), *words)
