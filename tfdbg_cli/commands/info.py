"""`info`: what is in this dump, and what is damaged or missing?"""

from __future__ import annotations

import click
import numpy as np

from tfdbg_cli.analysis import selection
from tfdbg_cli.analysis.cause import diagnose
from tfdbg_cli.analysis.exchanges import jobs
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.report import headline
from tfdbg_cli.commands.result import Display, Json, Result, text_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.names import some_of
from tfdbg_cli.model.ranks import ranks_phrase
from tfdbg_cli.model.table import Stored
from tfdbg_cli.text.document import Document
from tfdbg_cli.text.phrases import plural
from tfdbg_cli.text.rich import Line, RichLine, linked

_MOST_LISTED = 8


@command("info", "run_info", "ri")
@click.option("--rank", type=int, help="Only this worker. The verdict covers all.")
def info(session: Session, rank: int | None) -> Result:
    """Give the verdict, and say what the dump holds and lacks."""
    return Info(session.dump, rank)


class Info(Result):
    reports_problems = True

    def __init__(self, whole: Dump, rank: int | None = None) -> None:
        dump = self.dump = whole.on_rank(rank)
        self._diagnosis = diagnose(whole)
        self._missing = sorted({rank for job in jobs(whole.parts) for rank in job.missing})
        self._bad, self._unknown = selection.not_finite(dump.rows)
        self._values = int(np.count_nonzero(dump.rows.column("stored") == Stored.VALUE))
        self._devices = list(dict.fromkeys(d for part in dump.parts for d in part.devices))
        self._ranks = sorted({part.rank for part in dump.parts if part.rank is not None})
        self._advice = list(dict.fromkeys(line for part in dump.parts for line in part.advice))

    def json(self) -> Json:
        dump = self.dump
        return {
            "verdict": self._diagnosis.verdict,
            "path": dump.path,
            "format": dump.format,
            "tensors": len(dump.rows),
            "steps": dump.step_count,
            "runs": dump.runs,
            "ranks": self._ranks,
            "missing_ranks": self._missing,
            "devices": self._devices,
            "values": self._values,
            "bad": len(self._bad),
            "unknown": len(self._unknown),
            "writers": [{"run": p.label, "rank": p.rank, **p.facts} for p in dump.parts],
            "problems": [problem._asdict() for problem in dump.problems],
            "advice": self._advice,
        }

    def document(self, display: Display) -> Document:
        dump = self.dump
        steps = f", {plural(dump.step_count, 'step')}" if dump.step_count else ""
        title = RichLine(dump.path, "bold") + f": {dump.format}, {plural(len(dump.rows), 'tensor')}"
        lines: list[Line] = [
            headline(self._diagnosis, with_run=dump.has_several_runs),
            "",
            title + steps,
        ]
        lines += [f"  {name + ':':<12}" + text for name, text in self._facts().items() if len(text)]
        if dump.problems:
            lines += ["", RichLine(f"{plural(len(dump.problems), 'problem')}:", "warning")]
            lines += [f"  {problem}" for problem in dump.problems]
        if self._advice:
            lines += [
                "",
                "To see more, record again with:",
                *(f"  {call}" for call in self._advice),
            ]
        return text_of(lines)

    def _facts(self) -> dict[str, Line]:
        dump, count = self.dump, len(self.dump.rows)
        bad, unknown = len(self._bad), len(self._unknown)
        found = f"{bad:,} with NaN or Inf"
        health = linked(found, "lt -f has_inf_or_nan", "bad") if bad else RichLine(found)
        health += f", {count - bad - unknown:,} finite"
        if unknown:
            health += ", " + RichLine(f"{unknown:,} unknown", "unknown")
        facts: dict[str, Line] = {"health": health}
        facts["values"] = f"stored for {self._values:,} of {count:,}"
        facts["runs"] = _listed(dump.runs) if dump.has_several_runs else ""
        facts["ranks"] = self._ranks_line()
        facts["devices"] = _listed(self._devices)
        for name in dict.fromkeys(name for part in dump.parts for name in part.facts):
            values = (str(part.facts[name]) for part in dump.parts if name in part.facts)
            facts[name.replace("_", " ")] = _listed(list(dict.fromkeys(values)))
        return facts

    def _ranks_line(self) -> Line:
        if not self._ranks:
            return ""
        present = RichLine(ranks_phrase(self._ranks).partition(" ")[2])
        lack = f"; missing: {ranks_phrase(self._missing)}" if self._missing else ""
        return present + RichLine(lack, "warning")


def _listed(names: list[str]) -> str:
    return some_of(names, _MOST_LISTED)
