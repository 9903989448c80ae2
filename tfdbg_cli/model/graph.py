"""The ops of one writer and the tensors that join them, apart from any one execution."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from operator import add, getitem
from typing import Any, Generic, TypeVar

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.names import SCOPE_SEPARATOR
from tfdbg_cli.model.packed import Groups, Labels, Lists, Names, Numbers, Packed
from tfdbg_cli.model.table import Entries

Value = TypeVar("Value")

NO_OUTPUT = -1  # The slot of the stand-in tensor of an op that only has an effect.
_MOST_SEARCHES = 32  # For a name. After so many, an index of them all pays.


class Entry(Generic[Value]):
    """An attribute that loads one entry of the part when it is first used."""

    def __init__(self, key: str, load: Callable[[Entries, str], Value] = getitem) -> None:
        self._key, self._load = key, load

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, owner: Any, _: type) -> Value:
        value = vars(owner)[self._name] = self._load(owner.entries, self._key)
        return value


class Graph:
    """Parallel lists, indexed by op, by tensor or by scope. -1 stands for none or unknown.

    A scope is whatever keeps op names apart: a function, a device's partition, a file. Several
    ops may share a name, as when a function is traced twice.
    """

    op_names = Entry("op.name", Names)
    op_types = Entry("op.type", Labels[str])
    op_inputs = Entry("op.inputs", Lists)  # Tensors.
    op_controls = Entry("op.controls", Lists)  # Ops.
    op_scopes = Entry("op.scope", Numbers)
    op_stacks = Entry("op.stack", Numbers)
    op_devices = Entry("op.device", Numbers)
    op_modules = Entry("op.module", Labels[str | None])
    op_callees = Entry("op.callees", Lists)  # The scopes that a call or loop may run.

    tensor_ops = Entry[Array]("tensor.op")
    tensor_slots = Entry[Array]("tensor.slot")
    tensor_watches = Entry("tensor.watch", Labels[str | None])  # The debug op that recorded it.
    tensor_variables = Entry("tensor.variable", Labels[str | None])  # What state it is or sets.
    tensor_reasons = Entry[Array]("tensor.reason")  # Why it may have no rows.
    tensor_muted = Entry[Array]("tensor.muted")  # Whether it leaves no row while it is healthy.
    # Pairs of tensors: a list that a loop has filled, and what it holds from each iteration.
    list_elements = Entry[list[tuple[int, int]]]("tensor.elements")

    scope_names = Entry[list[str]]("scope.name")
    scope_parameters = Entry[list[list[int]]]("scope.parameters")  # Tensors, in call order.
    scope_results = Entry[list[list[int]]]("scope.results")

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self._searches = 0

    @cached_property
    def tensor_names(self) -> Packed[str]:
        return _TensorNames(self)

    @cached_property
    def tensor_scopes(self) -> Array:
        return np.asarray(self.op_scopes.array[self.tensor_ops])

    def ops_named(self, name: str) -> list[int]:
        """A name without a qualifier means that op in every scope."""
        if ops := self._ops_called(name):
            return ops
        scope, _, bare = name.rpartition(SCOPE_SEPARATOR)
        return (
            [op for op in self._ops_called(bare) if self.scope_name(op) == scope] if scope else []
        )

    def tensors_named(self, name: str) -> list[int]:
        """`op:slot`, `op:slot:DebugOp`, or `op` for all its outputs."""
        if ops := self.ops_named(name):
            return [tensor for op in ops for tensor in self.outputs(op)]
        op_name, _, slot = name.rpartition(":")
        watch = None
        if not slot.isdecimal():
            watch, (op_name, _, slot) = slot, op_name.rpartition(":")
        return [
            tensor
            for op in (self.ops_named(op_name) if op_name else ())
            for tensor in self._tensors_by_op[op]
            if str(self.tensor_slots[tensor]) == slot
            and (self.tensor_watches[tensor] == watch if watch else self._is_main(tensor))
        ]

    def outputs(self, op: int) -> list[int]:
        tensors = filter(self._is_main, self._tensors_by_op[op])
        return sorted(tensors, key=self.tensor_slots.item)

    def scope_name(self, op: int) -> str:
        return self.scope_names[self.op_scopes[op]]

    def _is_main(self, tensor: int) -> bool:
        """Of several watches on one tensor, the others carry their debug op in their name."""
        watch = self.tensor_watches[tensor]
        return watch is None or not self.tensor_names[tensor].endswith(f":{watch}")

    @cached_property
    def _tensors_by_op(self) -> Groups:
        return Groups(self.tensor_ops, np.arange(len(self.tensor_ops)))

    def _ops_called(self, name: str) -> list[int]:
        self._searches += 1
        if self._searches > _MOST_SEARCHES or not name:
            return self._ops_by_name.get(name, [])
        return self._by_name(self.op_names.ending_in(name)).get(name, [])

    @cached_property
    def _ops_by_name(self) -> dict[str, list[int]]:
        return self._by_name(range(len(self.op_names)))

    def _by_name(self, ops: Iterable[int]) -> dict[str, list[int]]:
        found = defaultdict(list)
        for op in ops:
            found[name := self.op_names[op]].append(op)
            if SCOPE_SEPARATOR in name:  # It may also be part of the op's own name.
                bare = name.removeprefix(self.scope_name(op) + SCOPE_SEPARATOR)
                if bare != name:
                    found[bare].append(op)
        return found


class _TensorNames(Packed[str]):
    """Each is the name of its op, and then its slot and the like."""

    def __init__(self, graph: Graph) -> None:
        self._op_names, self._ops = graph.op_names, graph.tensor_ops
        self._suffixes = Labels[str](graph.entries, "tensor.suffix")
        super().__init__(len(self._ops))

    def _item(self, index: int) -> str:
        return self._op_names[self._ops[index]] + self._suffixes[index]

    def _unpack(self) -> list[str]:
        names = map(list(self._op_names).__getitem__, self._ops.tolist())
        return list(map(add, names, self._suffixes))
