"""Watches a growing dump for its first fault, without crying wolf.

At the very end of such a dump, a mask looks like a result: the op that absorbs it has not been
written yet. So a finding counts only once enough has followed it, or nothing will.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from tfdbg_cli.analysis.cause import diagnose
from tfdbg_cli.analysis.cause.court import MOST_SKIPPED_STEPS
from tfdbg_cli.analysis.cause.findings import Diagnosis, Finding
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.growing import GrowingPart, GrowingTable
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.table import Health, Role

# For how many seconds a writer must be quiet: with no sign that more will come, and with one.
QUIET, LONG_QUIET = 1.0, 5.0
_ENOUGH_ROWS = 10_000
_STEPS_OF_CONTEXT = MOST_SKIPPED_STEPS + 2


class Guard:
    """Each look costs the last few steps. Only what seems a fault there is tried on the whole."""

    def __init__(self, strict: bool) -> None:
        self.is_undecided = False  # A finding awaits what follows it.
        self._strict = strict
        self._cleared: dict[int, tuple[GrowingTable, int]] = {}  # By part: so many of its rows.
        self._seen: dict[int, GrowingPart] = {}
        # What only looked like a fault without the earlier steps, and how long the part was then.
        self._acquitted: dict[Hashable, int] = {}

    def finds_fault(self, dump: Dump) -> bool:
        self.is_undecided = False
        for part in dump.parts:
            assert isinstance(part, GrowingPart)
            if self._seen.get(part.number) is part:
                continue
            suspects = self._suspects(dump, part)
            is_undecided = any(map(is_premature, suspects))
            if suspects := [suspect for suspect in suspects if not is_premature(suspect)]:
                faults = self._faults(diagnose(dump))
                if not all(map(is_premature, faults)):
                    return True
                undecided = set(map(_looks, faults)).intersection(map(_looks, suspects))
                for looks in set(map(_looks, suspects)) - undecided:
                    self._acquitted[looks] = len(part.table)
                is_undecided |= bool(undecided)
            if not is_undecided:
                self._seen[part.number] = part
                self._cleared[part.number] = part.reading.table, part.reading.settled_count
            self.is_undecided |= is_undecided
        return False

    def _suspects(self, dump: Dump, part: GrowingPart) -> list[Finding]:
        reading, start = part.reading, 0
        table, cleared = self._cleared.get(part.number, (None, 0))
        if table is not reading.table:
            cleared = 0
        if cleared:
            step = int(reading.take("step", np.array([cleared - 1]))[0])
            start = reading.first_row_of(step - _STEPS_OF_CONTEXT)
        recent = part.since(start) if start else part
        recent.measure()
        if not (self._strict or (recent.table["health"][cleared - start :] == Health.BAD).any()):
            return []
        found = self._faults(diagnose(Dump(dump.path, [recent])))
        # An acquittal lapses when the part has doubled, which keeps the total cost linear.
        return [one for one in found if len(part.table) >= 2 * self._acquitted.get(_looks(one), 0)]

    def _faults(self, diagnosis: Diagnosis) -> list[Finding]:
        return diagnosis.causes + diagnosis.warnings if self._strict else diagnosis.causes


def without_premature(diagnosis: Diagnosis) -> Diagnosis:
    """What cannot be judged yet is neither a fault nor healthy."""
    early = [one for one in diagnosis.causes + diagnosis.warnings if is_premature(one)]
    if not early:
        return diagnosis
    causes, warnings = (
        [finding for finding in findings if not any(finding is one for one in early)]
        for findings in (diagnosis.causes, diagnosis.warnings)
    )
    doubt = f"{early[0].row.name} is not finite, and what takes it may not have been written yet"
    return replace(
        diagnosis,
        verdict="fault" if causes else "unknown",
        causes=causes,
        warnings=warnings,
        blind_spots=[*diagnosis.blind_spots, doubt],
    )


def is_premature(finding: Finding) -> bool:
    """Whether what is written next could still show it to be harmless."""
    end = [finding.row, *finding.chain][-1]
    part = end.part
    if not isinstance(part, GrowingPart) or part.is_closed or end.health != "bad":
        return False
    if finding.unseen_senders and not _is_left_behind(finding.row):
        return part.quiet_for < LONG_QUIET  # The rank that sent it may be a little slower to write.
    if finding.is_stored or end.part.table.at("role", end.index) == Role.STATE:
        return False
    if _is_left_behind(end):
        return False
    is_cut_off = any(problem.loses_tensors for problem in part.awaited)
    is_habit = _was_bad_before(end)  # And did no harm then, or that would be the finding.
    if is_cut_off and is_habit:
        return True
    return part.quiet_for < (LONG_QUIET if is_cut_off or is_habit else QUIET)


def _is_left_behind(row: Row) -> bool:
    """Functions and eager ops may be written apart, so only its own scope shows a step's end."""
    table, graph = row.part.table, row.part.graph
    if len(table) - row.index > _ENOUGH_ROWS:
        return True
    later = table["tensor"][row.index :][table["step"][row.index :] > table.at("step", row.index)]
    ops = np.unique(graph.tensor_ops[later]).tolist()
    return any(graph.op_scopes[op] == graph.op_scopes[row.op] for op in ops)


def _was_bad_before(row: Row) -> bool:
    table, rows = row.part.table, row.part.rows_of(row.tensor)
    earlier = rows[table["step"][rows] < table.at("step", row.index)]
    return bool((table["health"][earlier] == Health.BAD).any())


def _looks(finding: Finding) -> Hashable:
    """The same in every step."""
    rows = [finding.row, *finding.chain[-1:]]
    traits = [(row.name, bool(row.nan), bool(row.neg_inf), bool(row.pos_inf)) for row in rows]
    return finding.row.part.number, finding.damage, *traits
