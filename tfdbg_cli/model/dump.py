"""A dump: every part found under one path, side by side and never merged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from tfdbg_cli.model.choice import Choice
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.fields import IDS_PER_PART
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.problems import Problem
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
        return self if rank is None else Dump(self.path, Choice(rank=rank).parts(self.parts))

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

        A step of -1 is the last that the dump recorded, as on the command line.
        """
        rows = self.rows_named(name)
        if not len(rows):
            raise UserError(self._explain_absence(name))
        return Choice(run, rank, step, iteration).some_of(rows, name)

    def rows_named(self, name: str) -> Rows:
        found = [np.empty(0, np.int64) for _ in self.parts]
        if name.startswith("@") and name[1:].isdecimal() and len(name) < 20:
            number, serial = divmod(int(name[1:]), IDS_PER_PART)
            if number < len(self.parts):
                found[number] = np.flatnonzero(self.parts[number].table["serial"] == serial)
        else:
            for number, part in enumerate(self.parts):
                if len(wanted := part.graph.tensors_named(name)):
                    column = part.table["tensor"]
                    is_wanted = (
                        column == int(wanted[0]) if len(wanted) == 1 else np.isin(column, wanted)
                    )
                    found[number] = np.flatnonzero(is_wanted)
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
                because = part.why_unrecorded(tensor)
                return f"{name} is in the graph but was not recorded. {because}".strip()
        return f"no tensor is named {name}{did_you_mean(name, self.tensor_names())}"
