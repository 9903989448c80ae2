"""The partition graphs of a v1 dump, entered into the model once however often they ran."""

from __future__ import annotations

import copy
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.names import unqualified
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.readers.format import File, Origin
from tfdbg_cli.readers.tensorflow.graphs import (
    CONTROL,
    Edge,
    Partition,
    Wiring,
    attributes_in,
    attributes_of,
    read_partition,
)
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.wire import locate
from tfdbg_cli.readers.v1.runs import Run, device_name
from tfdbg_cli.readers.v1.sidecars import Sidecars
from tfdbg_cli.store.listing import file_at
from tfdbg_cli.store.ranges import FileBytes

GRAPH_FILES = "graph files"  # The entry that gives each scope's file, for `ni -a`.
_PARTITIONS_KEPT = 32
_GRAPH_DEF = 4  # The field of an Event.


@dataclass
class DeviceGraph:
    scope: int
    device: int
    ops: dict[str, int] = field(default_factory=dict)
    watches: Mapping[str, Message] = field(default_factory=dict)
    muted: set[str] | None = None  # The tensors that were muted in every run of this graph.

    def enter_watches(self, partition: Partition) -> None:
        _, watches, muted = partition
        self.watches, self.muted = watches, muted if self.muted is None else self.muted & muted

    def watch_settings(self, tensor: str, debug_op: str) -> dict[str, str]:
        # The number is the debug op's place among those that watch this tensor.
        names = (f"__dbg_{tensor}_{number}_{debug_op}" for number in range(8))
        return next((attributes_of(self.watches[n]) for n in names if n in self.watches), {})


class Graphs:
    sidecars: Sidecars

    def __init__(self, builder: PartBuilder) -> None:
        self._builder = builder
        self._by_files: dict[tuple[File, ...], dict[str, DeviceGraph]] = {}
        self._by_content: dict[object, dict[str, DeviceGraph]] = {}
        self._partition = lru_cache(_PARTITIONS_KEPT)(_partition)  # Forks share it.
        self.files: dict[int, str] = {}

    def begin(self, origin: Origin, sidecars: Sidecars) -> None:
        self._origin, self.sidecars = origin, sidecars

    def fork(self, builder: PartBuilder) -> Graphs:
        """A copy that fills a fork of the builder."""
        draft = copy.copy(self)
        draft._builder, draft.files = builder, dict(self.files)
        draft._by_files, draft._by_content = {}, {}
        for content, graphs in self._by_content.items():
            own = {device: replace(one, ops=dict(one.ops)) for device, one in graphs.items()}
            draft._by_content[content] = own
        return draft

    def of(self, run: Run) -> dict[str, DeviceGraph]:
        """By the device's folder. A device whose graph is missing gets an empty one."""
        files = tuple(run.graphs.values())
        if files not in self._by_files:
            partitions = {
                device: partition
                for device, file in sorted(run.graphs.items())
                if (partition := self._read(file)) is not None
            }
            content = tuple((device, p.wiring) for device, p in partitions.items())
            if content not in self._by_content:
                self._by_content[content] = self._enter(dict(content), run)
            self._by_files[files] = self._by_content[content]
            for device, partition in partitions.items():
                self._by_files[files][device].enter_watches(partition)
        graphs = self._by_files[files]
        for device in sorted({device for _, device, _ in run.tensors} - graphs.keys()):
            graphs[device] = self._new_graph(device)
            if device not in run.graphs:
                folder = os.path.join(run.folder, device)
                message = "the graph file is missing, so op types and inputs are unknown"
                self._builder.problems.append(Problem(folder, None, message, False))
        return graphs

    def all(self) -> list[DeviceGraph]:
        return [graph for graphs in self._by_content.values() for graph in graphs.values()]

    def op(self, graph: DeviceGraph, name: str) -> int:
        """An op by its name, made up if the graph lacks it."""
        if name not in graph.ops:
            graph.ops[name] = self._builder.graph.add_op(name, "", graph.scope)
        return graph.ops[name]

    def _read(self, file: File) -> Partition | None:
        try:
            return self._partition(self._origin.path(file.name), file)
        except DamageError as error:
            message = f"the graph cannot be read ({error}), so op types and inputs are unknown"
            if (problem := Problem(file.name, 0, message, False)) not in self._builder.problems:
                self._builder.problems.append(problem)
            return None

    def _new_graph(self, folder: str) -> DeviceGraph:
        name = self.sidecars.devices.get(folder) or device_name(folder)
        short = re.sub(r"^/job:localhost/replica:0/task:0/device:|^/", "", name)
        return DeviceGraph(self._builder.graph.add_scope(short), self._builder.devices[name])

    def _enter(self, wirings: dict[str, Wiring], run: Run) -> dict[str, DeviceGraph]:
        builder, graphs = self._builder.graph, {}
        sent = defaultdict[str, list[tuple[DeviceGraph, str, int]]](list)
        for device, wiring in wirings.items():
            graphs[device] = graph = self._new_graph(device)
            self.files[graph.scope] = run.graphs[device].name
            ops = builder.add_ops(wiring.names, wiring.op_types, graph.scope)
            graph.ops = dict(zip(wiring.names, ops, strict=True))
            builder.devices |= dict.fromkeys(ops, graph.device)
            for key, producer, slot in wiring.sent:
                sent[key].append((graph, producer, slot))
        for device, wiring in wirings.items():
            graph = graphs[device]
            self._connect(graph, graph, wiring.edges)
            for name, key in wiring.received:  # A _Recv takes what its _Send was given.
                for home, producer, slot in sent[key]:
                    self._connect(graph, home, [(name, producer, slot)])
        return graphs

    def _connect(self, graph: DeviceGraph, home: DeviceGraph, edges: Iterable[Edge]) -> None:
        """The consumers are in `graph`, and the producers in `home`."""
        builder = self._builder.graph
        tensors, inputs, controls = builder.tensors, builder.inputs, builder.controls
        for consumer, producer, slot in edges:
            op, source = graph.ops[consumer], home.ops.get(producer) or self.op(home, producer)
            if slot == CONTROL:
                controls.setdefault(op, []).append(source)
            else:
                inputs.setdefault(op, []).append(tensors.setdefault((source, slot), len(tensors)))


def _partition(path: str, file: File) -> Partition:
    return read_partition(_graph_def(path, file.size))


def _graph_def(path: str, size: int) -> bytes:
    """Parsing the Event around it would copy it twice more."""
    found = locate(data := FileBytes(path, 0, size), [_GRAPH_DEF])
    if found is None or found.start == found.stop:
        raise DamageError("the file holds no graph")
    return data[found.start : found.stop]


def attributes(part: Part, op: int) -> dict[str, str]:
    file = part.entries[GRAPH_FILES].get(str(part.graph.op_scopes[op]))
    if file is None:
        return {}
    path, name = part.backing.path(file), unqualified(part.graph.op_names[op])
    return attributes_in(parse("GraphDef", _graph_def(path, file_at(path).size)), name)
