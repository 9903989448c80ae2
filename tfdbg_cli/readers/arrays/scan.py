"""Indexes array files from their headers. A file is a scope, so equal keys stay apart."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any

from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import GraphBuilder, PartBuilder
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.table import Depth, Entries, Stored, from_records
from tfdbg_cli.readers.arrays import Item, container_for
from tfdbg_cli.readers.format import Origin
from tfdbg_cli.readers.limits import checked_size


def scan(origin: Origin) -> Entries:
    builder = PartBuilder(GraphBuilder(slots_in_names=False))
    stems = Counter(os.path.splitext(file.name)[0] for file in origin.files)
    records = []
    with progress.task("Indexing", sum(file.size for file in origin.files)) as advance:
        for file in origin.files:
            stem = os.path.splitext(file.name)[0]
            title = (stem if stems[stem] == 1 else file.name).replace(os.sep, "/")
            scope, path = builder.graph.add_scope(title), origin.path(file.name)
            try:
                for item in container_for(path).items(path, file, builder.problems):
                    op = builder.graph.add_op(item.key or title, "", scope)
                    place = {
                        "tensor": builder.graph.tensors[op, 0],
                        "file": builder.files[file.name],
                    }
                    records.append(place | _describe(item, builder))
            except DamageError as error:
                builder.problems.append(Problem(file.name, 0, str(error)))
            advance(file.size)
    if not records:
        builder.unreadable = True
        builder.problems.append(Problem(origin.files[0].name, None, "it holds no arrays"))
    return builder.finish(from_records(records))


def _describe(item: Item, builder: PartBuilder) -> dict[str, Any]:
    if item.reason:
        reason = builder.reasons[printable(item.reason)]
        return {"dtype": item.dtype and builder.dtypes[item.dtype], "reason": reason}
    measured = {**vars(item.summary), "depth": Depth.EXTREMES} if item.summary else {}
    return {
        **measured,
        "dtype": builder.dtypes[item.dtype],
        "shape": builder.shapes[item.shape],
        "ndim": len(item.shape),
        "size": checked_size(item.shape),
        "stored": Stored.VALUE,
        "bytes": item.length,
        "offset": item.offset,
        "length": item.length,
        "piece": item.piece,
    }
