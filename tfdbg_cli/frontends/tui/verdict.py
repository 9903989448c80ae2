"""The line at the top of the screen that says what went wrong."""

from __future__ import annotations

from typing import NamedTuple

from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.growing import growing
from tfdbg_cli.model.rows import Row
from tfdbg_cli.text.rich import RichLine


class Verdict(NamedTuple):
    line: RichLine
    cause: Row | None
    is_undecided: bool  # It hangs on rows that have not been written yet.
    may_lapse: bool  # It will if the writer does not finish its last record soon.

    @classmethod
    def on(cls, dump: Dump, is_growing: bool) -> Verdict:
        from tfdbg_cli.analysis.cause import diagnose
        from tfdbg_cli.commands.report import headline

        diagnosis = whole = diagnose(dump)
        if is_growing:
            from tfdbg_cli.analysis.guard import without_premature

            diagnosis = without_premature(whole)
        findings = [*diagnosis.causes, *diagnosis.warnings]
        line = headline(diagnosis, with_run=dump.has_several_runs)
        is_undecided = diagnosis is not whole and not diagnosis.causes
        is_awaiting = any(part.awaited for part in growing(dump.parts))
        may_lapse = is_awaiting and diagnosis.verdict == "healthy"
        return cls(line, findings[0].row if findings else None, is_undecided, may_lapse)
