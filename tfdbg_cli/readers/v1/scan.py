"""Indexes a v1 dump: a row per file, and a step per Session.run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import Interned, PartBuilder
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import RAW, Entries, Stored, from_records, join, scatter
from tfdbg_cli.readers.format import Origin
from tfdbg_cli.readers.tensorflow import tensors
from tfdbg_cli.readers.v1 import reasons, summaries
from tfdbg_cli.readers.v1.accumulators import with_loop_values
from tfdbg_cli.readers.v1.graphs import GRAPH_FILES, DeviceGraph, Graphs
from tfdbg_cli.readers.v1.runs import Stamped, sort_into_runs
from tfdbg_cli.readers.v1.summaries import Record
from tfdbg_cli.readers.v1.tensor_files import WHOLE, Contents, Form, read_files

_MOST_TELLING_FIRST = ("DebugIdentity", "DebugNumericSummary", "DebugNanCount")
_FILES_AT_ONCE = 1024


def scan(origin: Origin) -> Entries:
    return _Scan(origin).run()


class _Scan:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._builder = PartBuilder()
        self._builder.dtypes.update((name, code) for code, name in enumerate(tensors.DTYPES))
        self._graphs = Graphs(origin, self._builder)
        self._watches = Interned[tuple[int, int, str]]()  # Op, slot and debug op.
        self._skipped: list[float] = []  # The times of damaged files.

    def run(self) -> Entries:
        builder, root = self._builder, os.path.join(self._origin.folder, "")
        runs, chunks = sort_into_runs(self._origin, builder.problems), []
        with progress.task("Indexing", sum(len(run.tensors) for run in runs), " files") as advance:
            for step, run in enumerate(runs):
                graphs = self._graphs.of(run)
                place = {"step": np.array(step), "run": np.array(builder.runs[run.label])}
                for start in range(0, len(run.tensors), _FILES_AT_ONCE):
                    batch = run.tensors[start : start + _FILES_AT_ONCE]
                    contents = read_files(root, [file for _, _, file in batch])
                    chunks.append(self._rows(batch, contents, graphs) | place)
                    advance(len(batch))
        columns = join(chunks)
        columns["tensor"] = self._name_tensors()[columns.get("tensor", np.empty(0, np.int8))]
        self._graphs.sidecars.enter_source(self._graphs.files)
        reasons.explain(self._graphs.all(), builder)
        columns = with_loop_values(columns, builder, root)
        if self._skipped:  # A file that is still being written keeps its id free.
            gaps = np.maximum.accumulate(np.searchsorted(sorted(self._skipped), columns["time"]))
            columns["serial"] = np.arange(len(gaps)) + gaps
        files = {str(scope): name for scope, name in self._graphs.files.items()}
        return {**builder.finish(columns), GRAPH_FILES: files}

    def _rows(
        self, batch: Sequence[Stamped], contents: Contents, graphs: dict[str, DeviceGraph]
    ) -> Columns:
        """Their `tensor` column numbers the watches, for now."""
        for place, message in contents.damage.items():
            self._skip(batch[place], message)
        sound = [stamped for place, stamped in enumerate(batch) if place not in contents.damage]
        homes, watches, op = (
            [graphs[device] for _, device, _ in sound],
            self._watches,
            self._graphs.op,
        )
        watched = zip(homes, contents.watches, strict=True)
        sizes = np.array([file.size for _, _, file in sound], np.int64)
        columns = {
            "tensor": np.array(
                [watches[op(g, node), slot, by] for g, (node, slot, by) in watched], np.int32
            ),
            "time": np.array([microseconds for microseconds, _, _ in sound]) / 1e6,
            "device": np.array([graph.device for graph in homes], np.int32),
            "file": np.array([self._builder.files[file.name] for _, _, file in sound], np.int32),
            "bytes": sizes,
            "length": sizes,
        }
        # A summary has the form -1, which is the empty one at the end.
        forms = from_records([*map(self._describe, contents.forms), {}])
        columns |= {name: column[contents.form_numbers] for name, column in forms.items()}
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
            "shape": self._builder.shapes[spec.shape],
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
                    records[row] = summaries.nan_count(vector, self._builder)
                else:
                    records[row] = summaries.numeric_summary(vector, self._builder, settings)
            except DamageError as error:
                self._skip(files[row], str(error))
                is_sound[row] = False
        scatter(from_records(records.values()), np.array(list(records), int), columns, len(files))
        return {name: column[is_sound] for name, column in columns.items()}

    def _skip(self, stamped: Stamped, message: str) -> None:
        microseconds, _, file = stamped
        self._builder.problems.append(Problem(file.name, 0, f"{message}; it was skipped"))
        self._skipped.append(microseconds / 1e6)

    def _name_tensors(self) -> Array:
        """By watch. Of several debug ops on one output, the most telling gets its plain name."""
        graph, tensors = self._builder.graph, np.empty(len(self._watches), np.int32)
        telling = {name: rank for rank, name in enumerate(_MOST_TELLING_FIRST)}
        for watch in sorted(self._watches, key=lambda watch: telling.get(watch[2], 0)):
            tensor = graph.tensors[watch[:2]]
            tensor = graph.tensors[watch] if tensor in graph.watches else tensor
            graph.watches[tensor], tensors[self._watches[watch]] = watch[2], tensor
        return tensors
