"""Copies of real dumps that grow as they did when they were written."""

import re
from collections import Counter

import numpy as np

from tests.readers.helpers import records_in
from tfdbg_cli import open_dump
from tfdbg_cli.model.rows import RECORD_FIELDS, Row, Rows
from tfdbg_cli.model.table import Stored

EVENT_FILES = (".execution", ".graph_execution_traces")


class GrowingCopy:
    """Files that only ever gain bytes."""

    def __init__(self, source, target):
        self.target = target
        paths = sorted(path for path in source.rglob("*") if path.is_file())
        self.contents = {str(path.relative_to(source)): path.read_bytes() for path in paths}
        self.lengths = Counter()

    def names(self, *suffixes):
        return [name for name in self.contents if name.endswith(suffixes)]

    def grow(self, name, length=None):
        path, data = self.target / name, self.contents[name][:length]
        path.parent.mkdir(parents=True, exist_ok=True)
        if len(data) > self.lengths[name] or not path.exists():
            with open(path, "ab") as file:
                file.write(data[self.lengths[name] :])
            self.lengths[name] = len(data)

    def grow_by_share(self, names, share):
        for name in names:
            self.grow(name, int(share * len(self.contents[name])))

    def grow_in_turn(self, names, share):
        """Each file is whole before the next begins."""
        left = int(share * sum(len(self.contents[name]) for name in names))
        for name in names:
            if left > 0:
                self.grow(name, left)
            left -= len(self.contents[name])

    def finish(self):
        self.grow_by_share(self.contents, 1)

    def write_program(self):
        """Of a v2 dump: all but its events."""
        for name in self.contents:
            self.grow(name, 0 if name.endswith(EVENT_FILES) else None)

    def record_starts(self, name):
        return [start for start, _ in records_in(self.contents[name])]

    def in_order_of_time(self):
        """The files of a v1 dump, whose names end in their time."""
        stamped = [name for name in self.contents if re.search(r"_\d{10,}$", name)]
        return sorted(stamped, key=lambda name: int(name.rpartition("_")[2]))


def assert_as_fresh(follower, folder):
    followed, fresh = follower.read(audit=True), open_dump(folder, cache=False)
    by_name = {(part.label, part.rank): part for part in followed.parts}
    assert len(by_name) == len(fresh.parts)
    for part in fresh.parts:
        assert described(by_name[part.label, part.rank].abandoned()) == described(part)
    return followed


def described(part):
    """All that a user can learn of a part, in terms that do not depend on how it was read."""
    graph, rows = part.graph, [Row(part, index) for index in range(len(part.table))]

    everything = Rows([part], np.arange(len(rows)))
    fields = {
        field: everything.values(field) for field in (*RECORD_FIELDS, "time", "bytes", "zero")
    }
    ids = fields["id"] = [id % 10**9 for id in fields["id"]]
    names, starts = graph.tensor_names, part.edge_starts.tolist()
    edges = [ids[to] if to >= 0 else names[~to] for to in part.edge_targets.tolist()]
    ops = [
        (
            graph.op_names[op],
            graph.op_types[op],
            [names[tensor] for tensor in graph.op_inputs[op]],
            [graph.scope_names[scope] for scope in graph.op_callees[op]],
            part.source.stack(graph.op_stacks[op]),
        )
        for op in range(len(graph.op_names))
    ]
    unrecorded = [part.reasons[reason] if reason >= 0 else "" for reason in graph.tensor_reasons]
    return {
        **fields,
        "locations": [part.location(row.index) for row in rows if row.stored == Stored.VALUE],
        "hidden": part.table["hidden"].tolist(),
        "reasons": [row.reason for row in rows],
        "edges": (starts, edges),
        "ops": sorted(ops),
        "tensors": sorted(zip(names, unrecorded, strict=True)),
        "problems": sorted(map(str, part.problems)),
        "advice": part.advice,
    }
