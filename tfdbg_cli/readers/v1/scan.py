"""Indexes a v1 dump: a row per file, and a step per Session.run."""

from __future__ import annotations

import os
from collections import defaultdict
from functools import partial

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.dtypes import Array, numpy_dtype
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.statistics import Columns, measure
from tfdbg_cli.model.table import RAW, Depth, Entries, Stored, as_stored, from_records, scatter
from tfdbg_cli.readers.format import File, Origin
from tfdbg_cli.readers.tensorflow import tensors
from tfdbg_cli.readers.v1 import reasons, summaries
from tfdbg_cli.readers.v1.accumulators import with_loop_values
from tfdbg_cli.readers.v1.graphs import GRAPH_FILES, DeviceGraph, Graphs
from tfdbg_cli.readers.v1.runs import sort_into_runs
from tfdbg_cli.readers.v1.summaries import Record
from tfdbg_cli.readers.v1.tensor_files import WHOLE, TensorFile, read_tensor, read_tensor_file

_MOST_TELLING_FIRST = ("DebugIdentity", "DebugNumericSummary", "DebugNanCount")
_BATCH_BYTES = 1 << 20


def scan(origin: Origin) -> Entries:
    return _Scan(origin).run()


class _Scan:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._builder = PartBuilder()
        self._builder.dtypes.update((name, code) for code, name in enumerate(tensors.DTYPES))
        self._graphs = Graphs(origin, self._builder)
        self._records: list[Record] = []
        self._watched: list[tuple[int, int, str]] = []  # For each row: op, slot, debug op.
        self._small = _SmallTensors()

    def run(self) -> Entries:
        builder, root = self._builder, os.path.join(self._origin.folder, "")
        runs, skipped = sort_into_runs(self._origin, builder.problems), []
        with progress.task("Indexing", sum(len(run.tensors) for run in runs), " files") as advance:
            for step, run in enumerate(runs):
                graphs, label = self._graphs.of(run), builder.runs[run.label]
                for microseconds, device, file in run.tensors:
                    try:
                        record = self._read(root + file.name, file, graphs[device])
                    except DamageError as error:
                        builder.problems.append(Problem(file.name, 0, f"{error}; it was skipped"))
                        skipped.append(microseconds / 1e6)
                    else:
                        record.update(step=step, run=label, time=microseconds / 1e6)
                        self._records.append(record)
                    advance(1)
        columns = from_records(self._records)
        self._small.enter_into(columns, len(self._records))
        columns["tensor"] = np.array(self._name_tensors(), np.int32)
        reasons.explain(self._graphs.all(), builder)
        columns = with_loop_values(columns, builder, root)
        if skipped and self._records:  # A file that is still being written keeps its id free.
            gaps = np.maximum.accumulate(np.searchsorted(sorted(skipped), columns["time"]))
            columns["serial"] = np.arange(len(gaps)) + gaps
        files = {str(scope): name for scope, name in self._graphs.files.items()}
        return {**builder.finish(columns), GRAPH_FILES: files}

    def _read(self, path: str, file: File, graph: DeviceGraph) -> Record:
        found = read_tensor_file(path, file.size)
        if found.debug_op == "DebugNanCount":
            record = summaries.nan_count(self._decode(found, path, file), self._builder)
        elif found.debug_op == "DebugNumericSummary":
            settings = partial(graph.watch_settings, f"{found.node}:{found.slot}", found.debug_op)
            vector = self._decode(found, path, file)
            record = summaries.numeric_summary(vector, self._builder, settings)
        else:
            record = self._value(found, file)
        record.update(device=graph.device, bytes=file.size, file=self._builder.files[file.name])
        self._watched.append((self._graphs.op(graph, found.node), found.slot, found.debug_op))
        return record

    @staticmethod
    def _decode(found: TensorFile, path: str, file: File) -> Array:
        return tensors.decode(found.tensor or read_tensor(path, file.size))

    def _value(self, found: TensorFile, file: File) -> Record:
        spec = found.spec
        record = {
            "dtype": spec.code,
            "shape": self._builder.shapes[spec.shape],
            "ndim": len(spec.shape),
            "size": spec.size,
            "stored": Stored.VALUE if found.is_initialized else Stored.UNINITIALIZED,
            "length": file.size,
            "piece": WHOLE,
        }
        if found.raw_offset is not None:
            record.update(piece=RAW, offset=found.raw_offset)
        elif found.tensor and tensors.is_plain(spec.dtype) and (content := found.tensor.content):
            tensors.check_content(spec, len(content))
            self._small.add(len(self._records), spec, content)
        return record

    def _name_tensors(self) -> list[int]:
        """Where several debug ops watch an output, the one that tells most gets its plain name."""
        graph = self._builder.graph
        telling = {name: rank for rank, name in enumerate(_MOST_TELLING_FIRST)}
        numbers = {}
        for key in sorted(dict.fromkeys(self._watched), key=lambda key: telling.get(key[2], 0)):
            tensor = graph.tensors[key[:2]]
            numbers[key] = tensor = graph.tensors[key] if tensor in graph.watches else tensor
            graph.watches[tensor] = key[2]
        return [numbers[key] for key in self._watched]


class _SmallTensors:
    """Measures small tensors of one dtype and size together, as the rows of a matrix."""

    def __init__(self) -> None:
        self._waiting = defaultdict[tuple[str, int], list[tuple[int, bytes]]](list)
        self._measured: list[tuple[list[int], Columns]] = []

    def add(self, row: int, spec: tensors.Spec, content: bytes) -> None:
        key = (spec.dtype, spec.size)
        batch = self._waiting[key]
        batch.append((row, content))
        if len(batch) * len(content) > _BATCH_BYTES:
            self._measure(key)

    def enter_into(self, columns: Columns, count: int) -> None:
        for key in list(self._waiting):
            self._measure(key)
        for rows, measured in self._measured:
            scatter(measured, np.array(rows), columns, count)

    def _measure(self, key: tuple[str, int]) -> None:
        (dtype, size), (rows, contents) = key, zip(*self._waiting.pop(key), strict=True)
        matrix = np.frombuffer(b"".join(contents), numpy_dtype(dtype)).reshape(-1, size)
        self._measured.append((list(rows), as_stored(measure(matrix), Depth.THOROUGH)))
