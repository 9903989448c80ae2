"""What `--run`, `--rank`, `--step` and `--iteration` choose, for every command alike.

They apply in that order. A negative number counts back through what is there: the ranks of the
chosen run, and the steps that those ranks recorded, whichever tensor is asked about. Only an
iteration is the tensor's own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.ranks import ranks_phrase
from tfdbg_cli.model.rows import Rows
from tfdbg_cli.model.table import UNKNOWN

Span = int | slice  # One number, or a range as in Python.

_MOST_NAMED = 8


class Choice(NamedTuple):
    run: str | None = None
    rank: Span | None = None
    step: Span | None = None
    iteration: Span | None = None

    def parts(self, parts: Sequence[Part], name: str = "the dump") -> list[Part]:
        """Those of the run and the rank. Raises UserError if there are none."""
        if found := self._parts(parts):
            return found
        if own := self._replace(rank=None)._parts(parts):
            ranks = [part.rank for part in own if part.rank is not None]
            raise _absence(name, "rank", self.rank, ranks and ranks_phrase(ranks))
        runs = list(dict.fromkeys(run for part in parts for run in part.runs if run))
        raise _absence(name, "run", self.run, ", ".join(runs[:_MOST_NAMED]))

    def some_of(self, rows: Rows, name: str) -> Rows:
        """Like `among`, but raises UserError if none is left of these rows, which go by `name`."""
        self.parts(rows.parts, name)
        for field in self._fields:
            before, rows = rows, self._narrowed(rows, field)
            if not len(rows) and (asked := getattr(self, field)) is not None:
                raise _absence(name, field, asked, _extent(before, field))
        return rows

    def among(self, rows: Rows) -> Rows:
        for field in self._fields:
            rows = self._narrowed(rows, field)
        return rows

    def _narrowed(self, rows: Rows, field: str) -> Rows:
        if (asked := getattr(self, field)) is None:
            return rows
        if field == "run":
            codes, labels = rows.labels("run")
            return rows[np.append(self._are_chosen(labels), False)[codes]]
        if field == "rank":
            chosen = set(self._parts(rows.parts))
            return rows[np.array([part in chosen for part in rows.parts])[rows.part_numbers()]]
        numbers = rows.column(field)
        known = (lambda: self._steps(rows.parts)) if field == "step" else (lambda: numbers)
        return rows[_are_within(asked, numbers, known)]

    def _parts(self, parts: Sequence[Part]) -> list[Part]:
        parts = [part for part in parts if self.run is None or self._are_chosen(part.runs).any()]
        if self.rank is None:
            return parts
        ranks = np.array([UNKNOWN if part.rank is None else part.rank for part in parts], int)
        return list(compress(parts, _are_within(self.rank, ranks, lambda: ranks)))

    def _are_chosen(self, labels: Sequence[str]) -> Array:
        """A run goes by its label, or by any whole folders of it."""
        folders = f"/{(self.run or '').strip('/')}/"
        return np.array([self.run is None or folders in f"/{label}/" for label in labels], bool)

    def _steps(self, parts: Sequence[Part]) -> Array:
        found = [np.empty(0, int)]
        for part in self._parts(parts):
            is_chosen = self._are_chosen(part.runs)[part.table["run"]] & (part.table["hidden"] == 0)
            steps = part.table["step"][is_chosen]
            found += [steps[:1], steps[1:][steps[1:] != steps[:-1]]]
        return np.concatenate(found)


def span_text(span: Span) -> str:
    """As it is typed."""
    if isinstance(span, int):
        return str(span)
    return ":".join("" if bound is None else str(bound) for bound in (span.start, span.stop))


def counts_back(span: Span | None) -> bool:
    return span is not None and min(_bounds(span)) < 0


def _bounds(span: Span) -> tuple[float, float]:
    if not isinstance(span, slice):
        return span, span + 1 or np.inf
    return span.start or 0, np.inf if span.stop is None else span.stop


def _are_within(span: Span, numbers: Array, known: Callable[[], Array]) -> Array:
    """`known` gives the numbers that a negative bound counts back through."""
    start, stop = _bounds(span)
    if counts_back(span):
        there = np.setdiff1d(known(), [UNKNOWN]).tolist()
        start, stop = (
            bound if bound >= 0 else there[int(bound)] if -bound <= len(there) else 0
            for bound in (start, stop)
        )
    return np.asarray((numbers >= start) & (numbers < stop))


def _extent(rows: Rows, field: str) -> str:
    if field == "run":
        return ", ".join(rows.labels("run")[1][:_MOST_NAMED])
    numbers = rows.numbers(field)
    if not len(numbers := numbers[~np.isnan(numbers)]):
        return ""
    return " to ".join(dict.fromkeys(f"{end:.0f}" for end in (numbers.min(), numbers.max())))


def _absence(name: str, field: str, asked: str | Span | None, there: object) -> UserError:
    text = span_text(asked) if isinstance(asked, slice) else asked
    return UserError(f"{name} has no {field} {text}; it has {there or 'none'}")
