"""One analysis of many parts, on several cores, with only a few parts in memory at a time."""

from __future__ import annotations

import copy
import gc
import io
import pickle
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tfdbg_cli.model import progress
from tfdbg_cli.model.part import Backing, Derived, Part
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.table import Entries
from tfdbg_cli.model.workers import Load, Workers

FEWEST_PARTS = 4  # With fewer, it pays to keep what the analysis has loaded.
_SECONDS_PER_PART, _SECONDS_PER_ROW = 5e-3, 5e-7


class _Parcel(NamedTuple):
    """All that it takes to make a part's twin."""

    entries: Entries
    backing: Backing
    identity: dict[str, Any]
    problems: list[Problem]

    @classmethod
    def of(cls, part: Part) -> _Parcel:
        identity = {name: getattr(part, name) for name in ("format", "label", "rank", "number")}
        identity["workers"] = Workers(folder=part.workers.folder)
        return cls(part.entries, part.backing, identity, part.problems)


def derive_each(parts: Sequence[Part], make: Callable[[Part], Derived]) -> dict[Part, Derived]:
    """`part.derived(make)` for each. The result may hold rows, and must be picklable otherwise."""
    waiting = [part for part in parts if _has_twin(part) and not part.has_derived(make)]
    if len(waiting) >= FEWEST_PARTS:
        workers = waiting[0].workers
        workers = workers if workers.executor is None else Workers()
        seconds = [_SECONDS_PER_PART + _SECONDS_PER_ROW * len(part.table) for part in waiting]
        parcels, work = list(map(_Parcel.of, waiting)), partial(_made_on_twin, make)
        with (
            progress.task("Examining", len(waiting), " parts") as advance,
            workers.map(work, parcels, seconds, Load.PYTHON) as results,
        ):
            for part, result in zip(waiting, results, strict=True):
                part.adopt(make, _Unpickler(result, part).load())
                advance(1)
    return {part: part.derived(make) for part in parts}


def _has_twin(part: Part) -> bool:
    """Not if it is still growing, or knows more than its entries do."""
    return type(part) is Part and not part.table.is_amended


def _made_on_twin(make: Callable[[Part], object], parcel: _Parcel) -> bytes:
    twin = Part(copy.copy(parcel.entries), parcel.backing, **parcel.identity)
    twin.problems = list(parcel.problems)
    _Pickler(result := io.BytesIO()).dump(make(twin))
    del twin
    gc.collect(1)  # A part and its indexes refer to each other.
    return result.getvalue()


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        return "part" if isinstance(value, Part) else None


class _Unpickler(pickle.Unpickler):
    """It reads only what `_made_on_twin` wrote, and puts the part in its twin's place."""

    def __init__(self, result: bytes, part: Part) -> None:
        super().__init__(io.BytesIO(result))
        self._part = part

    def persistent_load(self, _: str) -> Part:
        return self._part
