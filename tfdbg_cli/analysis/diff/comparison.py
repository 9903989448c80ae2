"""Compares two runs step by step, and gives the verdict."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from tfdbg_cli.analysis.diff.causes import Divergence
from tfdbg_cli.analysis.diff.gaps import GAP, Basis, Bounds, best_error
from tfdbg_cli.analysis.diff.labels import Rename
from tfdbg_cli.analysis.diff.matching import AGREEING, SIDES, A, Standing
from tfdbg_cli.analysis.diff.recorded import FINGERPRINT_SPREAD
from tfdbg_cli.analysis.diff.rounding import MARGIN, MOST_CREEP
from tfdbg_cli.analysis.diff.sides import chosen_rows, facing_writers
from tfdbg_cli.analysis.diff.steps import Found, Steps
from tfdbg_cli.analysis.diff.unseen import Unseen, unseen_steps
from tfdbg_cli.model import progress
from tfdbg_cli.model.choice import Choice
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.growing import growing
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.urls import normalized

Verdict = Literal["same", "different", "unknown"]


class Plan(NamedTuple):
    """What to compare, and how."""

    a: Choice = Choice()
    b: Choice = Choice()
    names: re.Pattern[str] | None = None  # Those that take part.
    renames: Sequence[Rename] = ()  # Of A's names.
    bounds: Bounds | None = None  # In place of the tolerance that follows the rounding.


@dataclass(frozen=True, eq=False)
class Comparison:
    """`a`, `b` and the arrays have one element for each pair, in A's order."""

    dumps: tuple[Dump, Dump]
    chosen: tuple[Rows, Rows]
    bounds: Bounds | None
    a: Rows
    b: Rows
    gaps: Array
    standings: Array
    limits: Array
    first: Divergence | None
    unseen: Unseen | None  # A tensor that was not compared, and could hide a difference.

    @property
    def verdict(self) -> Verdict:
        if self.first:
            return "different"
        return (
            "unknown"
            if self.unseen or self.has_lost_tensors or not self.is_compared.any()
            else "same"
        )

    @property
    def has_lost_tensors(self) -> bool:
        parts = [part for dump in self.dumps for part in dump.parts]
        awaited = (part.awaited for part in growing(parts))
        problems = chain(*(part.problems for part in parts), *awaited)
        return any(problem.loses_tensors for problem in problems)

    @cached_property
    def errors(self) -> Array:
        return best_error(self.gaps)

    @cached_property
    def is_compared(self) -> Array:
        return np.isin(self.standings, (*AGREEING, Standing.DIFFERENT))

    @cached_property
    def resolution(self) -> float:
        """The largest difference that could pass for rounding, in nine of ten inexact pairs."""
        is_close = (self.standings == Standing.CLOSE) & (self.limits > 0) & (self.limits < np.inf)
        if self.bounds or not is_close.any():
            return 0
        # A pair that is well within the least tolerance was never given its whole one.
        limits = np.maximum(self.limits, MARGIN * self.errors)[is_close]
        limits *= np.where(self.gaps["basis"][is_close] == Basis.VALUES, 1, FINGERPRINT_SPREAD)
        return float(np.quantile(limits.clip(max=1), 0.9))

    @cached_property
    def unpaired(self) -> tuple[Rows, Rows]:
        own, theirs = (
            chosen[~np.isin(chosen.positions, paired.positions)]
            for chosen, paired in zip(self.chosen, (self.a, self.b), strict=True)
        )
        return own, theirs

    @cached_property
    def first_pair(self) -> int:
        """That of `first`, which there must be."""
        assert self.first is not None
        own, theirs = (
            rows.positions == rows.positions[rows.find(row)]
            for rows, row in zip((self.a, self.b), self.first.rows, strict=True)
        )
        return int(np.argmax(own & theirs))


def compare(a: Dump, b: Dump, plan: Plan, only: re.Pattern[str] | None = None) -> Comparison:
    """`only` narrows the names of A."""
    chosen = chosen_rows(a, plan.a, only or plan.names), chosen_rows(b, plan.b, plan.names)
    renames = [*plan.renames, *_file_names(a, b)]
    with progress.task("Comparing", len(chosen[A]), " tensors") as advance:
        writers = [Steps(*both, renames, plan.bounds, advance) for both in facing_writers(*chosen)]
        for steps in writers:
            steps.run(in_order=plan.a.step != plan.b.step)
    found = _joined([each for steps in writers for each in steps.found])
    paired = Rows(a.parts, found.a), Rows(b.parts, found.b)
    firsts = [s.first for s in writers if s.first] or [s.absorbed for s in writers if s.absorbed]
    unseen = chain(map(unseen_steps, SIDES, chosen, paired), (steps.unseen for steps in writers))
    return Comparison(
        (a, b),
        chosen,
        plan.bounds,
        *paired,
        found.gaps,
        found.standings,
        found.limits,
        min(firsts, key=lambda first: first.rows[A].step or 0, default=None),
        next(filter(None, unseen), None),
    )


def _joined(pieces: list[Found]) -> Found:
    if len(pieces) == 1:  # One long step is not copied.
        return pieces[0]
    none = Found(*(np.empty(0, dtype) for dtype in (np.int64, np.int64, GAP, np.int8, np.float64)))
    return Found(*map(np.concatenate, zip(none, *pieces, strict=True)))


def compare_for(name: str, a: Dump, b: Dump, plan: Plan) -> Comparison:
    """As much as it takes to judge one of A's tensors. Among bare arrays that is mostly itself."""
    if not any(any(part.graph.op_types.distinct) for dump in (a, b) for part in dump.parts):
        alone = compare(a, b, plan, only=re.compile(f"{re.escape(name)}$"))
        is_near = alone.errors <= MOST_CREEP * alone.limits
        if plan.bounds or not (is_near & (alone.standings == Standing.DIFFERENT)).any():
            return replace(alone, first=None)
    return compare(a, b, plan)


def _is_one_file(dump: Dump) -> bool:
    part = dump.parts[0]
    return normalized(dump.path) in map(part.backing.path, part.files)


def _file_names(a: Dump, b: Dump) -> list[Rename]:
    """Two files that are one array each were named by the user, and so need no name in common."""
    if not all(len(dump) == 1 and _is_one_file(dump) for dump in (a, b)):
        return []
    own, theirs = a.rows[0].name, b.rows[0].name
    is_keyless = all(dump.rows[0].name in dump.parts[0].graph.scope_names for dump in (a, b))
    return [Rename(re.compile(f"^{re.escape(own)}$"), theirs.replace("\\", r"\\"))] * is_keyless
