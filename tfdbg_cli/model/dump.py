"""A dump: every part found under one path, side by side and never merged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.fields import IDS_PER_PART
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.ranks import ranks_phrase
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.suggest import did_you_mean


class Dump:
    """Iterates over its rows. `dump["loss:0"]` and `dump["@12"]` give one."""

    def __init__(self, path: str, parts: Sequence[Part]) -> None:
        self.path = path
        self.parts = parts

    def __repr__(self) -> str:
        return f"<Dump {self.path!r}: {self.format}, {len(self)} tensors>"

    def __len__(self) -> int:
        return sum(int(np.count_nonzero(part.table["hidden"] == 0)) for part in self.parts)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __contains__(self, name: str) -> bool:
        return len(self.rows_named(name)) > 0

    def __getitem__(self, name: str) -> Row:
        rows = self.find(name)
        if len(rows) > 1:
            raise UserError(f"{name} was recorded {len(rows)} times; pick one of dump.find(name)")
        return rows[0]

    @property
    def format(self) -> str:
        return ", ".join(dict.fromkeys(part.format for part in self.parts))

    @property
    def step_count(self) -> int:
        return max(part.step_count for part in self.parts)

    @property
    def runs(self) -> list[str]:
        return list(dict.fromkeys(run for part in self.parts for run in part.runs))

    @property
    def has_several_runs(self) -> bool:
        return len(self.runs) > 1

    @property
    def problems(self) -> list[Problem]:
        return list(dict.fromkeys(problem for part in self.parts for problem in part.problems))

    @cached_property
    def rows(self) -> Rows:
        """Every recorded tensor: part by part, in execution order."""
        if not any(part.table["hidden"].any() for part in self.parts):
            return Rows(self.parts, np.arange(sum(len(part.table) for part in self.parts)))
        listed = [np.flatnonzero(part.table["hidden"] == 0) for part in self.parts]
        return Rows.of(self.parts, listed)

    def on_rank(self, rank: int | None) -> Dump:
        """Only one worker's parts, or with None all. Look up an `@ID` in the whole."""
        parts = [part for part in self.parts if rank in (None, part.rank)]
        if not parts:
            known = [part.rank for part in self.parts if part.rank is not None]
            has = ranks_phrase(known) if known else "none"
            raise UserError(f"the dump has no rank {rank}; it has {has}")
        return self if rank is None else Dump(self.path, parts)

    def find(
        self,
        name: str,
        *,
        step: int | None = None,
        iteration: int | None = None,
        run: str | None = None,
        rank: int | None = None,
    ) -> Rows:
        """The rows of a tensor, or the row `@ID`. Raises UserError if there are none.

        A negative step or iteration counts from the last.
        """
        rows = self.rows_named(name)
        if not len(rows):
            raise UserError(self._explain_absence(name))
        return narrow(rows, name, step=step, iteration=iteration, run=run, rank=rank)

    def rows_named(self, name: str) -> Rows:
        found = [np.empty(0, np.int64) for _ in self.parts]
        if name.startswith("@") and name[1:].isdecimal() and len(name) < 20:
            number, serial = divmod(int(name[1:]), IDS_PER_PART)
            if number < len(self.parts):
                found[number] = np.flatnonzero(self.parts[number].table["serial"] == serial)
        else:
            for number, part in enumerate(self.parts):
                wanted = np.zeros(len(part.graph.tensor_ops), bool)
                wanted[part.graph.tensors_named(name)] = True
                if wanted.any():
                    found[number] = np.flatnonzero(wanted[part.table["tensor"]])
        return Rows.of(self.parts, found)

    def counterpart(self, row: Row) -> Row | None:
        """This dump's row for one from an earlier or a later reading of the same files."""
        if row.part in self.parts:
            return row
        rows = self.rows_named(f"@{row.id}")
        return rows[0] if len(rows) else None

    def tensor_names(self) -> list[str]:
        """The distinct names that have rows."""
        names: dict[str, None] = {}
        for part in self.parts:
            tensors = np.flatnonzero(np.bincount(part.table["tensor"]))
            tensors = tensors[part.graph.tensor_slots[tensors] != NO_OUTPUT]
            names |= dict.fromkeys(map(part.graph.tensor_names.__getitem__, tensors.tolist()))
        return list(names)

    def _explain_absence(self, name: str) -> str:
        if name.startswith("@"):
            return f"no row has the id {name}; `lt` lists the ids"
        for part in self.parts:
            for tensor in part.graph.tensors_named(name):
                reason = part.graph.tensor_reasons[tensor]
                because = part.reasons[reason] if reason >= 0 else ""
                return f"{name} is in the graph but was not recorded. {because}".strip()
        return f"no tensor is named {name}{did_you_mean(name, self.tensor_names())}"


def is_run(run: str, label: str) -> bool:
    """A run goes by its label, or by any whole folders of it."""
    return f"/{run.strip('/')}/" in f"/{label}/"


def in_run(rows: Rows, run: str, name: str) -> Rows:
    codes, runs = rows.labels("run")
    chosen = [code for code, label in enumerate(runs) if is_run(run, label)]
    if not chosen:
        raise UserError(f"{name} has no run {run}; it has {', '.join(runs[:8]) or 'none'}")
    return rows[np.isin(codes, chosen)]


def narrow(rows: Rows, name: str, *, run: str | None = None, **wanted: int | None) -> Rows:
    """Those rows that have the given run, rank, step and iteration. There must be one."""
    if run is not None:
        rows = in_run(rows, run, name)
    for field in ("rank", "step", "iteration"):
        if (number := wanted.get(field)) is None:
            continue
        numbers = rows.numbers(field)
        known = sorted(set(numbers[~np.isnan(numbers)].astype(int).tolist()))
        if -len(known) <= number < 0:
            number = known[number]
        if number not in known:
            span = f"{known[0]} to {known[-1]}" if len(known) > 1 else known[0] if known else "none"
            raise UserError(f"{name} has no {field} {number}; it has {span}")
        rows = rows[numbers == number]
    return rows
