"""What every reader fills in, and how that becomes the entries of a Part."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from tfdbg_cli.model.dtypes import Array, is_exact
from tfdbg_cli.model.graph import NO_OUTPUT, Graph
from tfdbg_cli.model.names import SCOPE_SEPARATOR, all_typeable, printable, typeable
from tfdbg_cli.model.packed import Labels, Lists, Names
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
        self.names.append(name)
        self.types.append(op_type)
        self.scopes.append(scope)
        return len(self.names) - 1

    def add_ops(self, names: Sequence[str], op_types: Iterable[str], scope: int) -> range:
        self.names += names
        self.types += op_types
        self.scopes += [scope] * len(names)
        return range(len(self.names) - len(names), len(self.names))

    def tensor_ops(self) -> Array:
        return _column_of(self.tensors, 0)

    def tensor_scopes(self) -> Array:
        return np.asarray(np.array(self.scopes, np.int32)[self.tensor_ops()])

    def finish(self, recorded: Array) -> dict[str, Any]:
        """`recorded` holds the tensors that have rows."""
        count = len(self.names)
        tensor_ops = self.tensor_ops()
        idle = np.flatnonzero(np.bincount(tensor_ops, minlength=count) == 0).astype(np.int32)
        # So that every op can stand at the end of an edge.
        self.tensors.numbers((op, NO_OUTPUT) for op in idle.tolist())
        tensor_ops, tensors = np.append(tensor_ops, idle), len(self.tensors)
        scopes = len(self.scope_names)
        return {
            **Names.pack("op.name", self._display_names(tensor_ops[recorded])),
            **Labels.pack("op.type", _all_printable(self.types)),
            "op.scope": narrowed(np.array(self.scopes, np.int32)),
            **Lists.pack("op.inputs", self.inputs, count),
            **Lists.pack("op.controls", self.controls, count),
            **Lists.pack("op.callees", self.callees, count),
            "op.stack": _numbered(self.stacks, count),
            "op.device": _numbered(self.devices, count),
            **Labels.pack("op.module", _listed(self.modules, count, None)),
            **self._suffixes(),
            "tensor.op": tensor_ops,
            "tensor.slot": _column_of(self.tensors, 1),
            **Labels.pack("tensor.watch", _listed(self.watches, tensors, None)),
            **Labels.pack("tensor.variable", _listed(self.variables, tensors, None)),
            "tensor.reason": _numbered(self.reasons, tensors),
            "tensor.muted": np.bincount(np.fromiter(self.muted, np.intp), minlength=tensors) > 0,
            "tensor.elements": list(self.elements.items()),
            "scope.name": self.scope_names,
            "scope.parameters": _listed(self.parameters, scopes, ()),
            "scope.results": _listed(self.results, scopes, ()),
        }

    def _suffixes(self) -> dict[str, Any]:
        """What each tensor's name adds to that of its op."""
        entries = Labels.pack("tensor.suffix", list(map(itemgetter(slice(1, None)), self.tensors)))
        entries["tensor.suffix.distinct"] = [
            "".join(f":{word}" for word in words if self._slots_in_names and words[0] != NO_OUTPUT)
            for words in entries["tensor.suffix.distinct"]
        ]
        return entries

    def _display_names(self, recorded_ops: Array) -> list[str]:
        """Qualify names that collide. An op without rows never forces that on one with rows."""
        names = all_typeable(self.names)
        if len(set(self.scope_names)) < 2 or len(set(names)) == len(names):
            return names
        shared = {name for name, count in Counter(names).items() if count > 1}
        scopes = {
            op: self.scope_names[self.scopes[op]] for op, n in enumerate(names) if n in shared
        }
        known, recorded, has_rows = defaultdict(set), defaultdict(set), set(recorded_ops.tolist())
        for op, scope in scopes.items():
            known[names[op]].add(scope)
            if op in has_rows:
                recorded[names[op]].add(scope)
        for op, scope in scopes.items():
            if scope and (recorded.get(names[op]) or known[names[op]]) != {scope}:
                names[op] = f"{scope}{SCOPE_SEPARATOR}{names[op]}"
        return names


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
            self._complete(columns, Graph(entries))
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

    def _complete(self, columns: Columns, graph: Graph) -> None:
        """Derive the columns that follow from the others."""
        count = count_of(columns)
        columns.setdefault("serial", np.arange(count, dtype=np.int32))
        if "iteration" not in columns and "step" in columns:
            named = columns["tensor"]
            if len(set(self.graph.names)) < len(self.graph.names):  # Namesakes count together.
                named = narrowed(np.array(Interned[str]().numbers(graph.tensor_names)))[named]
            columns["iteration"] = occurrences(named, columns["step"])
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


def _column_of(keys: Collection[tuple[Any, ...]], place: int) -> Array:
    return np.fromiter(map(itemgetter(place), keys), np.int32, len(keys))


def _listed(sparse: dict[int, Any], count: int, default: Any) -> list[Any]:
    return list(map(sparse.get, range(count), repeat(default))) if sparse else [default] * count


def _numbered(sparse: dict[int, int], count: int) -> Array:
    numbers = np.full(count, UNKNOWN, np.int32)
    numbers[np.fromiter(sparse, np.intp)] = np.fromiter(sparse.values(), np.int32)
    return numbers


def _all_printable(texts: list[str]) -> list[str]:
    return texts if "".join(texts).isprintable() else list(map(printable, texts))
