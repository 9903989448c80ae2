"""The partition graphs of a v1 dump, entered into the model once however often they ran."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.names import typeable, unqualified
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.readers.format import File, Origin
from tfdbg_cli.readers.tensorflow.graphs import (
    Node,
    Partition,
    attributes_of,
    read_partition,
    split_tensor_name,
)
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.v1.reasons import muted_tensors
from tfdbg_cli.readers.v1.runs import Run, device_name
from tfdbg_cli.readers.v1.sidecars import Sidecars
from tfdbg_cli.store.listing import file_at
from tfdbg_cli.store.ranges import read_bytes

GRAPH_FILES = "graph files"  # The entry that gives each scope's file, for `ni -a`.
_PARTITIONS_KEPT = 32


@dataclass
class DeviceGraph:
    scope: int
    device: int
    ops: dict[str, int] = field(default_factory=dict)
    watches: Mapping[str, Message] = field(default_factory=dict)
    muted: set[str] | None = None  # The tensors that were muted in every run of this graph.

    def enter_watches(self, watches: Mapping[str, Message]) -> None:
        muted = muted_tensors(watches)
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
            content = tuple((device, p.nodes) for device, p in partitions.items())
            if content not in self._by_content:
                self._by_content[content] = self._enter(partitions, run)
            self._by_files[files] = self._by_content[content]
            for device, partition in partitions.items():
                self._by_files[files][device].enter_watches(partition.watches)
        graphs = self._by_files[files]
        for device in {device for _, device, _ in run.tensors} - graphs.keys():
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

    def _enter(self, partitions: dict[str, Partition], run: Run) -> dict[str, DeviceGraph]:
        builder, graphs = self._builder.graph, {}
        senders: dict[str, tuple[DeviceGraph, Node]] = {}
        for device, (nodes, _) in partitions.items():
            graphs[device] = graph = self._new_graph(device)
            self.files[graph.scope] = run.graphs[device].name
            senders |= {
                n.transfer: (graph, n) for n in nodes if n.transfer and n.inputs and "Send" in n.op
            }
            shown = [node for node in nodes if not (node.transfer and "Send" in node.op)]
            names = [node.name for node in shown]
            ops = builder.add_ops(names, [node.op for node in shown], graph.scope)
            graph.ops = dict(zip(names, ops, strict=True))
            builder.devices |= dict.fromkeys(ops, graph.device)
        for device, (nodes, _) in partitions.items():
            graph = graphs[device]
            for node in nodes:
                if node.name in graph.ops:
                    self._connect(graph.ops[node.name], graph, node.inputs)
                    if node.transfer in senders:  # A _Recv takes what its _Send was given.
                        home, send = senders[node.transfer]
                        self._connect(graph.ops[node.name], home, send.inputs)
        return graphs

    def _connect(self, op: int, graph: DeviceGraph, inputs: tuple[str, ...]) -> None:
        builder = self._builder.graph
        for name in inputs:
            if name.startswith("^"):
                builder.controls.setdefault(op, []).append(self.op(graph, name[1:]))
            else:
                node, slot = split_tensor_name(name)
                tensor = builder.tensors[self.op(graph, node), slot]
                builder.inputs.setdefault(op, []).append(tensor)


def _partition(path: str, file: File) -> Partition:
    return read_partition(_graph_def(path, file.size))


def _graph_def(path: str, size: int) -> Message:
    graph = parse("GraphEvent", read_bytes(path, 0, size)).graph
    if not graph.nodes:
        raise DamageError("the file holds no graph")
    return graph


def attributes(part: Part, op: int) -> dict[str, str]:
    file = part.entries[GRAPH_FILES].get(str(part.graph.op_scopes[op]))
    if file is None:
        return {}
    path, name = part.backing.path(file), unqualified(part.graph.op_names[op])
    nodes = _graph_def(path, file_at(path).size).nodes
    return next((attributes_of(node) for node in nodes if typeable(node.name) == name), {})
