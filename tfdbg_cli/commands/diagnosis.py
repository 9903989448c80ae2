"""`why` and `check`: what went wrong, and where?"""

from __future__ import annotations

import click

from tfdbg_cli.commands.arguments import TENSOR, Pick, pick_options
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import FOUND, Result
from tfdbg_cli.commands.session import Session
from tfdbg_cli.commands.verdicts import EXIT_CODES

_NARROWER_TYPES = ("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")


@command("why")
@click.argument("tensor", type=TENSOR, required=False)
@click.option("-a", "--all", "show_all", is_flag=True, help="Every finding, in full.")
@pick_options
def why(session: Session, tensor: str | None, show_all: bool, pick: Pick) -> Result:
    """Name the op where NaN or Inf was born, and say why.

    It starts from the values that reached a result or a variable, or from TENSOR, and walks the
    dataflow back. Masks and discarded branches are recognised, and are not causes.
    """
    from tfdbg_cli.analysis.cause import diagnose, diagnose_row
    from tfdbg_cli.commands.report import Report

    dump = session.dump
    if tensor is None:
        if pick != Pick():
            raise click.UsageError("the options that pick an execution need a TENSOR")
        return Report(dump, diagnose(dump), in_full=None if show_all else 1)
    from tfdbg_cli.commands.op_lookup import most_telling

    rows = pick.rows(dump, tensor)
    row = most_telling(rows)
    if row.health == "ok":  # "Finite" must hold for all of them.
        row = rows[int(rows.column("health").argmin())]
    return Report(dump, diagnose_row(dump, row), in_full=None if show_all else 1, about=row)


@command("check")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option(
    "--dtype",
    type=click.Choice(_NARROWER_TYPES),
    help="Also warn of tensors that would overflow or flush to zero in this type.",
)
def check(session: Session, strict: bool, dtype: str | None) -> Result:
    """Give the verdict as an exit code, for scripts.

    It is 0 if the dump is healthy, 1 on a fault, and 3 if the dump cannot tell.
    """
    from tfdbg_cli.analysis.cause import diagnose
    from tfdbg_cli.commands.report import Report

    diagnosis = diagnose(session.dump)
    if session.follow:
        from tfdbg_cli.analysis.guard import without_premature

        diagnosis = without_premature(diagnosis)
    if dtype is not None:
        from tfdbg_cli.analysis.cause.narrowing import with_misfits

        diagnosis = with_misfits(diagnosis, session.dump, dtype)
    report = Report(session.dump, diagnosis, in_full=0, lists_all=dtype is not None)
    report.exit_code = FOUND if strict and diagnosis.warnings else EXIT_CODES[diagnosis.verdict]
    return report
