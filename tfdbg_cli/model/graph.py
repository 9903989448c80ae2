"""The ops of one writer and the tensors that join them, apart from any one execution."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.names import SCOPE_SEPARATOR
from tfdbg_cli.model.table import Entries

Value = TypeVar("Value")

NO_OUTPUT = -1  # The slot of the stand-in tensor of an op that only has an effect.


class Entry(Generic[Value]):
    """An attribute that loads one entry of the part when it is first used."""

    def __init__(self, key: str) -> None:
        self._key = key

    def __get__(self, owner: Any, _: type) -> Value:
        return cast(Value, owner.entries[self._key])


class Graph:
    """Parallel lists, indexed by op, by tensor or by scope. -1 stands for none or unknown.

    A scope is whatever keeps op names apart: a function, a device's partition, a file. Several
    ops may share a name, as when a function is traced twice.
    """

    op_names = Entry[list[str]]("op.name")
    op_types = Entry[list[str]]("op.type")
    op_inputs = Entry[list[list[int]]]("op.inputs")  # Tensors.
    op_controls = Entry[list[list[int]]]("op.controls")  # Ops.
    op_scopes = Entry[list[int]]("op.scope")
    op_stacks = Entry[list[int]]("op.stack")
    op_devices = Entry[list[int]]("op.device")
    op_modules = Entry[list[str | None]]("op.module")
    op_callees = Entry[list[list[int]]]("op.callees")  # The scopes that a call or loop may run.

    tensor_names = Entry[list[str]]("tensor.name")
    tensor_ops = Entry[Array]("tensor.op")
    tensor_slots = Entry[Array]("tensor.slot")
    tensor_watches = Entry[list[str | None]]("tensor.watch")  # The debug op that recorded it.
    tensor_variables = Entry[list[str | None]]("tensor.variable")  # The state that it is or sets.
    tensor_reasons = Entry[Array]("tensor.reason")  # Why it may have no rows.
    tensor_muted = Entry[Array]("tensor.muted")  # Whether it leaves no row while it is healthy.
    # Pairs of tensors: a list that a loop has filled, and what it holds from each iteration.
    list_elements = Entry[list[tuple[int, int]]]("tensor.elements")

    scope_names = Entry[list[str]]("scope.name")
    scope_parameters = Entry[list[list[int]]]("scope.parameters")  # Tensors, in call order.
    scope_results = Entry[list[list[int]]]("scope.results")

    def __init__(self, entries: Entries) -> None:
        self.entries = entries

    def ops_named(self, name: str) -> list[int]:
        """A name without a qualifier means that op in every scope."""
        if name in self._ops_by_name:
            return self._ops_by_name[name]
        scope, _, bare = name.rpartition(SCOPE_SEPARATOR)
        candidates = self._ops_by_name.get(bare, []) if scope else []
        return [op for op in candidates if self.scope_name(op) == scope]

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
            for op in self.ops_named(op_name)
            for tensor in self._tensors_of(op)
            if str(self.tensor_slots[tensor]) == slot
            and (self.tensor_watches[tensor] == watch if watch else self._is_main(tensor))
        ]

    def outputs(self, op: int) -> list[int]:
        tensors = filter(self._is_main, self._tensors_of(op))
        return sorted(tensors, key=self.tensor_slots.item)

    def scope_name(self, op: int) -> str:
        return self.scope_names[self.op_scopes[op]]

    def _is_main(self, tensor: int) -> bool:
        """Of several watches on one tensor, the others carry their debug op in their name."""
        return not self.tensor_names[tensor].endswith(f":{self.tensor_watches[tensor]}")

    def _tensors_of(self, op: int) -> list[int]:
        order, starts = self._tensors_by_op
        return cast(list[int], order[starts[op] : starts[op + 1]].tolist())

    @cached_property
    def _tensors_by_op(self) -> tuple[Array, Array]:
        order = np.argsort(self.tensor_ops, kind="stable")
        return order, np.searchsorted(self.tensor_ops[order], np.arange(len(self.op_names) + 1))

    @cached_property
    def _ops_by_name(self) -> dict[str, list[int]]:
        ops = defaultdict(list)
        for op, name in enumerate(self.op_names):
            ops[name].append(op)
            if SCOPE_SEPARATOR in name:  # It may also be part of the op's own name.
                bare = name.removeprefix(self.scope_name(op) + SCOPE_SEPARATOR)
                if bare != name:
                    ops[bare].append(op)
        return dict(ops)
