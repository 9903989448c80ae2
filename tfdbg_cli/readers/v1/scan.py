"""Indexes a v1 dump: a row per file, and a step per Session.run."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import Interned, PartBuilder, forked
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import RAW, Entries, Stored, count_of, from_records, join, scatter
from tfdbg_cli.model.workers import Load, Workers
from tfdbg_cli.readers.format import Origin
from tfdbg_cli.readers.tensorflow import tensors
from tfdbg_cli.readers.v1 import FILES_AT_ONCE, reasons, summaries
from tfdbg_cli.readers.v1.accumulators import with_loop_values
from tfdbg_cli.readers.v1.graphs import GRAPH_FILES, DeviceGraph, Graphs
from tfdbg_cli.readers.v1.runs import Run, Stamped, sort_into_runs
from tfdbg_cli.readers.v1.sidecars import Sidecars
from tfdbg_cli.readers.v1.summaries import Record
from tfdbg_cli.readers.v1.tensor_files import WHOLE, Contents, Form, read_files
from tfdbg_cli.store.ranges import reading_ahead

_MOST_TELLING_FIRST = ("DebugIdentity", "DebugNumericSummary", "DebugNanCount")
_SECONDS_PER_FILE = 2e-6  # That workers save. Starting them and pickling take back the rest.


class Batch(NamedTuple):
    files: list[Stamped]
    contents: Contents


class Renamed(Exception):
    """A more telling debug op has come for a tensor whose plain name an earlier run has taken."""


def scan(origin: Origin, workers: Workers) -> Entries:
    assembler = Assembler()
    assembler.begin(origin, assembler.builder)
    runs = sort_into_runs(origin, assembler.builder.problems)
    by_run = [_in_batches(run.tensors) for run in runs]
    with (
        progress.task("Indexing", sum(len(run.tensors) for run in runs), " files") as advance,
        reading_ahead(origin.folder, (file[:2] for run in runs for file in run.graphs.values())),
        _reading(origin, [batch for own in by_run for batch in own], advance, workers) as batches,
    ):
        # Workers read the tensors while the graphs are parsed here.
        columns = assembler.rows(
            (run, islice(batches, len(own))) for run, own in zip(runs, by_run, strict=True)
        )
    return assembler.finish([columns])


def read_batches(origin: Origin, files: list[Stamped], advance: progress.Advance) -> list[Batch]:
    with _reading(origin, _in_batches(files), advance, Workers()) as batches:
        return list(batches)


def _in_batches(files: list[Stamped]) -> list[list[Stamped]]:
    return [files[start : start + FILES_AT_ONCE] for start in range(0, len(files), FILES_AT_ONCE)]


@contextmanager
def _reading(
    origin: Origin, batches: list[list[Stamped]], advance: progress.Advance, workers: Workers
) -> Iterator[Iterator[Batch]]:
    def arrived(files: list[Stamped], contents: Contents) -> Batch:
        advance(len(files))
        return Batch(files, contents)

    work = partial(read_files, os.path.join(origin.folder, ""))
    sizes = [[file[:2] for _, _, file in batch] for batch in batches]
    seconds = [_SECONDS_PER_FILE * len(batch) for batch in batches]
    with workers.map(work, sizes, seconds, Load.PYTHON) as contents:
        yield map(arrived, batches, contents)


class Assembler:
    """Makes rows of runs, each call going on from the last."""

    def __init__(self) -> None:
        self.builder = PartBuilder()
        self.builder.dtypes.update((name, code) for code, name in enumerate(tensors.DTYPES))
        self._graphs = Graphs(self.builder)
        self._watches = Interned[tuple[int, int, str]]()  # Op, slot and debug op.
        self._tensors: dict[tuple[int, int, str], int] = {}  # By watch.
        self._skipped: list[float] = []  # The times of damaged files.
        self._folder, self._steps, self._first_serial = "", 0, 0
        self._files_read = 0

    def begin(self, origin: Origin, told: PartBuilder) -> None:
        """`told` gets what the sidecars say."""
        self._folder = origin.folder
        self._graphs.begin(origin, Sidecars(origin, told))

    def fork(self) -> Assembler:
        """A copy in which to draft runs that may yet change."""
        draft = forked(self)
        draft.builder = self.builder.fork()
        draft._graphs = self._graphs.fork(draft.builder)
        return draft

    def count_as_settled(self, rows: int) -> None:
        """`finish` will not be given these rows again."""
        self._first_serial += rows + len(self._skipped)
        self._skipped = []

    def rows(self, runs: Iterable[tuple[Run, Iterable[Batch]]]) -> Columns:
        chunks = []
        for run, batches in runs:
            graphs = self._graphs.of(run)
            place = {"step": np.array(self._steps), "run": np.array(self.builder.runs[run.label])}
            chunks += [self._rows(*batch, graphs) | place for batch in batches]
            self._steps += 1
        columns = join(chunks)
        columns["tensor"] = self._name_tensors()[columns.get("tensor", np.empty(0, np.int8))]
        return with_loop_values(columns, self.builder, self._folder)

    def finish(self, chunks: list[Columns]) -> Entries:
        columns, sidecars = join(chunks) if chunks[1:] else chunks[0], self._graphs.sidecars
        sidecars.enter_source(self._graphs.files)
        sidecars.check_count(self._files_read)
        reasons.explain(self._graphs.all(), self.builder)
        serials = self._first_serial + np.arange(count_of(columns))
        if self._skipped and len(serials):  # A file that is still being written keeps its id free.
            serials += np.maximum.accumulate(
                np.searchsorted(sorted(self._skipped), columns["time"])
            )
        files = {str(scope): name for scope, name in self._graphs.files.items()}
        entries = self.builder.finish(columns | {"serial": serials})
        return {**entries, GRAPH_FILES: files, "closed": sidecars.is_closed}

    def _rows(
        self, batch: Sequence[Stamped], contents: Contents, graphs: dict[str, DeviceGraph]
    ) -> Columns:
        """Their `tensor` column numbers the watches, for now."""
        self._files_read += len(batch)
        for place, message in sorted(contents.damage.items()):
            self._skip(batch[place], message)
        sound = [stamped for place, stamped in enumerate(batch) if place not in contents.damage]
        homes, op = [graphs[device] for _, device, _ in sound], self._graphs.op
        watches = [
            (graph.ops.get(node) or op(graph, node), slot, by)
            for graph, (node, slot, by) in zip(homes, contents.watches, strict=True)
        ]
        names = [file.name for _, _, file in sound]
        sizes = np.array([file.size for _, _, file in sound], np.int64)
        columns = {
            "tensor": np.array(self._watches.numbers(watches), np.int32),
            "time": np.array([microseconds for microseconds, _, _ in sound]) / 1e6,
            "device": np.array([graph.device for graph in homes], np.int32),
            "file": np.array(self.builder.files.numbers(names), np.int32),
            "bytes": sizes,
            "length": sizes,
        }
        # A summary has the form -1, which is the empty one at the end.
        forms = from_records([*map(self._describe, contents.forms), {}])
        numbers = np.array(contents.form_numbers, np.intp)
        columns |= {name: column[numbers] for name, column in forms.items()}
        raw = {"piece": np.array(RAW), "offset": np.array(list(contents.raw_offsets.values()))}
        for rows, known in (*contents.measured, (list(contents.raw_offsets), raw)):
            if rows:
                scatter(known, np.array(rows), columns, len(sound))
        return (
            self._with_summaries(columns, sound, contents, homes) if contents.vectors else columns
        )

    def _describe(self, form: Form) -> Record:
        spec = form.spec
        return {
            "dtype": spec.code,
            "shape": self.builder.shapes[spec.shape],
            "ndim": len(spec.shape),
            "size": spec.size,
            "stored": Stored.VALUE if form.is_initialized else Stored.UNINITIALIZED,
            "piece": WHOLE,
        }

    def _with_summaries(
        self, columns: Columns, files: list[Stamped], contents: Contents, homes: list[DeviceGraph]
    ) -> Columns:
        records, is_sound = {}, np.ones(len(files), bool)
        for row, vector in contents.vectors.items():
            node, slot, debug_op = contents.watches[row]
            settings = partial(homes[row].watch_settings, f"{node}:{slot}", debug_op)
            try:
                if debug_op == "DebugNanCount":
                    records[row] = summaries.nan_count(vector, self.builder)
                else:
                    records[row] = summaries.numeric_summary(vector, self.builder, settings)
            except DamageError as error:
                self._skip(files[row], str(error))
                is_sound[row] = False
        scatter(from_records(records.values()), np.array(list(records), int), columns, len(files))
        return {name: column[is_sound] for name, column in columns.items()}

    def _skip(self, stamped: Stamped, message: str) -> None:
        microseconds, _, file = stamped
        self.builder.problems.append(Problem(file.name, 0, f"{message}; it was skipped"))
        self._skipped.append(microseconds / 1e6)

    def _name_tensors(self) -> Array:
        """By watch. Of several debug ops on one output, the most telling gets its plain name."""
        graph = self.builder.graph
        telling = defaultdict(int, {name: rank for rank, name in enumerate(_MOST_TELLING_FIRST)})
        for watch in sorted(list(self._watches)[len(self._tensors) :], key=lambda w: telling[w[2]]):
            tensor = graph.tensors[watch[:2]]
            if tensor in graph.watches:
                if telling[watch[2]] < telling[graph.watches[tensor]]:
                    raise Renamed
                tensor = graph.tensors[watch]
            graph.watches[tensor], self._tensors[watch] = watch[2], tensor
        return np.array(list(map(self._tensors.__getitem__, self._watches)), np.int32)
