"""What every reader fills in, and how that becomes the entries of a Part."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from tfdbg_cli.model.dtypes import Array, is_exact
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.names import SCOPE_SEPARATOR, all_typeable, printable, typeable
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.source import Frame
from tfdbg_cli.model.statistics import BAD_COUNTS, Columns
from tfdbg_cli.model.table import UNKNOWN, Stored, count_of, health_of, narrowed, occurrences

Key = TypeVar("Key", bound=Hashable)
Owner = TypeVar("Owner")


class Interned(dict[Key, int]):
    """Numbers things in the order in which they are first looked up."""

    def __missing__(self, key: Key) -> int:
        self[key] = number = len(self)
        return number

    def numbers(self, keys: Iterable[Key]) -> list[int]:
        """Quicker than looking each up, where most are new."""
        return [self.setdefault(key, len(self)) for key in keys]

    def __copy__(self) -> Interned[Key]:
        return Interned(self)


class GraphBuilder:
    """The lists of `Graph`, while they grow. Names are qualified at the end."""

    def __init__(self, *, slots_in_names: bool = True) -> None:
        self._slots_in_names = slots_in_names
        self.names: list[str] = []
        self.types: list[str] = []
        self.scopes: list[int] = []
        self.scope_names: list[str] = []
        # Tensors go by (op, slot), and a second debug op's view of one by (op, slot, debug op).
        self.tensors = Interned[tuple[Any, ...]]()
        # By op. Most formats know only some of these.
        self.inputs: dict[int, list[int]] = {}
        self.controls: dict[int, list[int]] = {}
        self.callees: dict[int, list[int]] = {}
        self.stacks: dict[int, int] = {}
        self.devices: dict[int, int] = {}
        self.modules: dict[int, str] = {}
        # By tensor.
        self.watches: dict[int, str] = {}
        self.variables: dict[int, str] = {}
        self.elements: dict[int, int] = {}
        self.reasons: dict[int, int] = {}
        self.muted: set[int] = set()
        # By scope.
        self.parameters: dict[int, list[int]] = {}
        self.results: dict[int, list[int]] = {}

    def add_scope(self, name: str) -> int:
        self.scope_names.append(typeable(name))
        return len(self.scope_names) - 1

    def add_op(self, name: str, op_type: str, scope: int) -> int:
        return self.add_ops([name], [op_type], scope)[0]

    def add_ops(self, names: Sequence[str], op_types: Iterable[str], scope: int) -> range:
        self.names += names
        self.types += op_types
        self.scopes += [scope] * len(names)
        return range(len(self.names) - len(names), len(self.names))

    def finish(self, recorded: Array) -> dict[str, Any]:
        """`recorded` holds the tensors that have rows."""
        for op in sorted(set(range(len(self.names))) - {key[0] for key in self.tensors}):
            self.tensors[op, NO_OUTPUT]  # So that every op can stand at the end of an edge.
        keys = list(self.tensors)
        ops, tensors, scopes = map(range, (len(self.names), len(keys), len(self.scope_names)))
        tensor_ops = np.array([key[0] for key in keys], np.int32)
        names = self._display_names(set(tensor_ops[recorded].tolist()))
        return {
            "op.name": names,
            "op.type": _all_printable(self.types),
            "op.scope": self.scopes,
            "op.inputs": _listed(self.inputs, ops, ()),
            "op.controls": _listed(self.controls, ops, ()),
            "op.callees": _listed(self.callees, ops, ()),
            "op.stack": _listed(self.stacks, ops, UNKNOWN),
            "op.device": _listed(self.devices, ops, UNKNOWN),
            "op.module": _listed(self.modules, ops, None),
            "tensor.name": [self._tensor_name(names, *key) for key in keys],
            "tensor.op": tensor_ops,
            "tensor.slot": np.array([key[1] for key in keys], np.int32),
            "tensor.watch": _listed(self.watches, tensors, None),
            "tensor.variable": _listed(self.variables, tensors, None),
            "tensor.reason": np.array(_listed(self.reasons, tensors, UNKNOWN), np.int32),
            "tensor.muted": np.isin(np.arange(len(keys)), list(self.muted)),
            "tensor.elements": list(self.elements.items()),
            "scope.name": self.scope_names,
            "scope.parameters": _listed(self.parameters, scopes, ()),
            "scope.results": _listed(self.results, scopes, ()),
        }

    def _tensor_name(self, op_names: list[str], op: int, slot: int, watch: str = "") -> str:
        if slot == NO_OUTPUT or not self._slots_in_names:
            return op_names[op]
        return f"{op_names[op]}:{slot}:{watch}" if watch else f"{op_names[op]}:{slot}"

    def _display_names(self, recorded_ops: set[int]) -> list[str]:
        """Qualify names that collide. An op without rows never forces that on one with rows."""
        names = all_typeable(self.names)
        if len(set(self.scope_names)) < 2:
            return names
        scopes = [self.scope_names[scope] for scope in self.scopes]
        known, recorded = defaultdict(set), defaultdict(set)
        for op, name in enumerate(names):
            known[name].add(scopes[op])
            if op in recorded_ops:
                recorded[name].add(scopes[op])
        return [
            name
            if not scope or (recorded.get(name) or known[name]) == {scope}
            else f"{scope}{SCOPE_SEPARATOR}{name}"
            for name, scope in zip(names, scopes, strict=True)
        ]


class PartBuilder:
    def __init__(self, graph: GraphBuilder | None = None) -> None:
        self.graph = graph or GraphBuilder()
        self.files = Interned[str]()
        self.devices = Interned[str]()
        self.dtypes = Interned[str | None]()
        self.shapes = Interned[tuple[int | None, ...]]()
        self.reasons = Interned[str]()
        self.runs = Interned[str]()
        self.frames = Interned[Frame]()
        self.stacks = Interned[tuple[int, ...]]()
        self.texts: dict[str, tuple[int, int, int]] = {}
        self.problems: list[Problem] = []
        self.unreadable = False  # Nothing in the files is of this format; a problem says why.
        self.advice: list[str] = []
        self.facts: dict[str, Any] = {}
        self.edge_counts: Array | None = None  # By row; see Part.edge_starts.
        self.edge_targets: Array = np.empty(0, np.int8)
        self._settled_tensors: Array = np.empty(0, np.int64)

    def fork(self) -> PartBuilder:
        """A copy in which to draft rows that may yet change. Only the outer tables are copied."""
        draft = forked(self)
        draft.graph = forked(self.graph)
        return draft

    def settle(self, columns: Columns) -> None:
        """These rows belong to the part, whether or not `finish` is given them."""
        self._settled_tensors = self.recorded(columns)

    def recorded(self, columns: Columns) -> Array:
        """The tensors that have rows."""
        counts = np.bincount(columns["tensor"], minlength=len(self.graph.tensors))
        counts[self._settled_tensors] = 1
        return np.flatnonzero(counts)

    def finish(self, columns: Columns) -> dict[str, Any]:
        """Rows come in execution order, with steps that never decrease."""
        count = count_of(columns)
        columns.setdefault("tensor", np.empty(0, np.int8))
        entries = self.graph.finish(self.recorded(columns))
        if count:
            self._complete(columns, entries["tensor.name"])
        starts = np.zeros(count + 1, np.int64)
        if self.edge_counts is not None:
            np.cumsum(self.edge_counts, out=starts[1:])
        return {
            **entries,
            **{f"row.{name}": narrowed(column) for name, column in columns.items()},
            "count": count,
            "edge.start": narrowed(starts),
            "edge.target": narrowed(self.edge_targets),
            "files": list(self.files),
            "devices": _all_printable(list(self.devices)),
            "dtypes": list(self.dtypes),
            "shapes": list(self.shapes),
            "reasons": list(self.reasons),
            "runs": _all_printable(list(self.runs)) or [""],
            "frames": list(self.frames),
            "stacks": list(self.stacks),
            "texts": self.texts,
            "problems": self.problems,
            "unreadable": self.unreadable,
            "advice": self.advice,
            "facts": self.facts,
        }

    def _complete(self, columns: Columns, tensor_names: list[str]) -> None:
        """Derive the columns that follow from the others."""
        count = count_of(columns)
        columns.setdefault("serial", np.arange(count, dtype=np.int32))
        if "iteration" not in columns and "step" in columns:
            numbers = narrowed(np.array(Interned[str]().numbers(tensor_names)))
            columns["iteration"] = occurrences(numbers[columns["tensor"]], columns["step"])
        if "stored" in columns and "dtype" in columns:
            # Integers and strings hold no NaN, so there is no need to read them.
            exact = [is_exact(name) for name in self.dtypes]
            clean = np.array([*exact, False])[columns["dtype"]] & (
                columns["stored"] == Stored.VALUE
            )
            if clean.any():
                for name in BAD_COUNTS:
                    columns[name] = np.where(clean, 0, columns.get(name, np.int8(UNKNOWN)))
        columns["health"] = health_of(columns)


def forked(owner: Owner) -> Owner:
    """A copy with copies of its attributes."""
    twin = copy.copy(owner)
    vars(twin).update({name: copy.copy(value) for name, value in vars(owner).items()})
    return twin


def _listed(sparse: dict[int, Any], indices: range, default: Any) -> list[Any]:
    return [sparse.get(index, default) for index in indices] if sparse else [default] * len(indices)


def _all_printable(texts: list[str]) -> list[str]:
    return texts if "".join(texts).isprintable() else list(map(printable, texts))
