"""Follows a v1 dump. Runs that have ended settle, and their files are not looked at again."""

from __future__ import annotations

import os
from collections.abc import Sequence

from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.growing import GrowingTable, Reading
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.table import count_of
from tfdbg_cli.readers.format import File, Origin, Scanner, StartOver
from tfdbg_cli.readers.v1 import UNOPENED
from tfdbg_cli.readers.v1.runs import Run, sort_into_runs
from tfdbg_cli.readers.v1.scan import Assembler, Batch, Renamed, read_batches
from tfdbg_cli.store.listing import tree_at

_OPEN_RUNS = 2

_Key = tuple[int, str]  # A run's start and its folder.


class GrowingRuns(Scanner):
    finished_folders: set[str]

    def __init__(self) -> None:
        self.finished_folders = set()
        self._table, self._assembler = GrowingTable(), Assembler()
        self._may_settle = True
        # Of the settled runs: their graphs, their folders, their sound files and their damaged.
        self._settled: dict[_Key, dict[str, File]] = {}
        self._folders: set[str] = set()
        self._names: set[str] = set()
        self._damaged: set[File] = set()
        self._latest_shared = 0  # The last time, among those that lie in the top folder.
        # Of the others.
        self._batches: dict[_Key, list[Batch]] = {}
        self._open_files: set[File] = set()
        self._last: Origin | None = None

    def look(self, origin: Origin) -> Origin:
        files: list[File] = []
        for file in origin.files:
            if file.size == UNOPENED:
                files += tree_at(origin.folder).files_below(origin.folder, file.name, self._names)
            elif file.name not in self._names:
                files.append(file)
        files = [file for file in files if file not in self._damaged]
        is_same = self._last is not None and self._open_files == set(files)
        return self._last if self._last and is_same else origin._replace(files=files)

    def read(self, origin: Origin) -> Reading:
        problems: list[Problem] = []
        runs = self._unsettled(sort_into_runs(origin, problems))
        total = sum(len(run.tensors) for run in runs)
        with progress.task("Indexing", total, " files") as advance:
            self._batches = {_key(run): self._batches_of(run, origin, advance) for run in runs}
        self._open_files, self._last = set(origin.files), origin
        try:
            return self._assemble(origin, runs, problems)
        except Renamed:
            if self._settled:
                raise StartOver from None
            self._assembler, self._may_settle = Assembler(), False
            return self._assemble(origin, runs, problems)

    def _unsettled(self, runs: list[Run]) -> list[Run]:
        """Raises StartOver if a file has come for a settled run, or an open run is gone."""
        last = next(reversed(self._settled), None)
        for run in runs:
            if _key(run) in self._settled:
                is_late = bool(run.tensors) or run.graphs != self._settled[_key(run)]
            else:
                is_late = last is not None and (_key(run) < last or run.folder in self._folders)
                is_late |= not run.folder and run.start < self._latest_shared
            if is_late:
                raise StartOver
        begun = {key for key, batches in self._batches.items() if batches}
        if self._settled and begun.difference(map(_key, runs)):
            raise StartOver
        return [run for run in runs if _key(run) not in self._settled]

    def _batches_of(self, run: Run, origin: Origin, advance: progress.Advance) -> list[Batch]:
        """Those of the last read that still hold, and new ones for the rest."""
        batches, done = [], 0
        for batch in self._batches.get(_key(run), ()):
            if batch.files != run.tensors[done : done + len(batch.files)]:
                break
            batches.append(batch)
            done += len(batch.files)
        advance(done)
        # The newest file is the likeliest to be half-written, so it goes alone.
        for files in (run.tensors[done:-1], run.tensors[done:][-1:]):
            batches += read_batches(origin, files, advance)
        return batches

    def _assemble(self, origin: Origin, runs: list[Run], problems: list[Problem]) -> Reading:
        count = max(len(runs) - _OPEN_RUNS, 0) if self._may_settle else 0
        open_folders = {run.folder for run in runs[count:]} - {""}
        count = next(
            (at for at, run in enumerate(runs[:count]) if run.folder in open_folders), count
        )
        ended, batches = {run.folder for run in runs[:count]} - {""}, self._batches
        assembler = self._assembler
        assembler.begin(origin, PartBuilder())  # What the sidecars say is for each draft anew.
        assembler.builder.problems += [one for one in problems if _folder_of(one.file) in ended]
        head = assembler.rows((run, batches[_key(run)]) for run in runs[:count])
        assembler.builder.settle(head)

        draft = assembler.fork()
        draft.begin(origin, draft.builder)
        tail = draft.rows((run, batches[_key(run)]) for run in runs[count:])
        draft.builder.problems += [one for one in problems if _folder_of(one.file) not in ended]
        if runs:
            _await(draft.builder.problems, runs[-1])
        settling = count_of(head)
        entries = draft.finish([head, tail])
        assembler.count_as_settled(settling)
        self._settle(origin, runs[:count], ended)
        return self._table.publish(entries, settling)

    def _settle(self, origin: Origin, runs: Sequence[Run], folders: set[str]) -> None:
        for run in runs:
            self._settled[_key(run)] = run.graphs
            for files, contents in self._batches.pop(_key(run)):
                self._damaged.update(files[place][2] for place in contents.damage)
            if not run.folder:
                self._latest_shared = max([run.start, *(time for time, _, _ in run.tensors)])
        done = {file for file in origin.files if _folder_of(file.name) in folders}
        done.update(file for run in runs for _, _, file in run.tensors)
        self._open_files -= done
        self._names.update(file.name for file in done - self._damaged)
        self._folders |= folders
        # A damaged file may only be slow in coming, so its folder stays under watch.
        watched = {_folder_of(file.name) for file in done & self._damaged}
        self.finished_folders.update(os.path.join(origin.folder, one) for one in folders - watched)


def _key(run: Run) -> _Key:
    return run.start, run.folder


def _folder_of(name: str) -> str:
    return name.partition(os.sep)[0]


def _await(problems: list[Problem], run: Run) -> None:
    """What is wrong with the last run may only be that it is still being written."""
    names = {file.name for _, _, file in run.tensors} | {file.name for file in run.graphs.values()}
    names |= {os.path.join(run.folder, device) for _, device, _ in run.tensors}
    names |= {run.folder, run.metadata}
    problems[:] = [one._replace(may_heal=one.may_heal or one.file in names) for one in problems]
