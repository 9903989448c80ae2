"""What each tensor is called, in terms that hold for both runs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.op_kinds import (
    SOURCES,
    Kind,
    is_gradient,
    is_watch,
    kind_of_op,
    makes_no_data,
    scratch_slots,
)
from tfdbg_cli.model.builder import Interned
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.graph import NO_OUTPUT, Graph
from tfdbg_cli.model.names import unqualified
from tfdbg_cli.model.part import Part

_COUNTER = re.compile(r"_\d+(?=[/:]|$)")  # What frameworks add to keep names apart.


class Rename(NamedTuple):
    pattern: re.Pattern[str]
    replacement: str

    @classmethod
    def parse(cls, rule: str) -> Rename:
        old, equals, new = rule.rpartition("=")
        if not equals:
            raise UserError(f"the rule {rule!r} is not of the form OLD=NEW")
        try:
            pattern = re.compile(old)
            pattern.sub(new, "")  # This checks the groups that it refers to.
        except (re.error, IndexError, RecursionError, OverflowError) as error:
            raise UserError(f"cannot use the rule {rule!r}: {error}") from None
        return cls(pattern, new)


def renamed(name: str, rules: Sequence[Rename]) -> str:
    for pattern, replacement in rules:
        name = pattern.sub(replacement, name)
    return name


def is_bookkeeping(graph: Graph) -> Array:
    """By tensor: whether it holds nothing that the program computed."""
    types, slots = graph.op_types.distinct, graph.tensor_slots
    codes = graph.op_types.codes[graph.tensor_ops]
    found = np.array(list(map(makes_no_data, types)), bool)[codes] | (slots == NO_OUTPUT)
    for code, op_type in enumerate(types):
        if scratch := scratch_slots(op_type):
            found |= (codes == code) & np.isin(slots, scratch)
    return np.asarray(found)


class Labels:
    """Arrays by tensor of the part's graph. Codes are shared with the other run's labels.

    A family is the tensors whose names differ only in their counters, as `Mul_1` and `Mul_2` do.
    A name that a person chose is `fixed`, and so a family of its own.
    """

    def __init__(
        self, part: Part, other: Part, codes: Interned[str], rules: Sequence[Rename]
    ) -> None:
        self.part, graph = part, part.graph
        self.has_ops = any(graph.op_types.distinct)
        types, ops = graph.op_types.distinct, graph.tensor_ops
        self.op_types = graph.op_types.codes[ops]  # Into the graph's distinct ones.
        self.kinds = np.array(list(map(kind_of_op, types)), np.int8)[self.op_types]
        self.is_source = np.isin(self.kinds, list(SOURCES))
        self.is_watch = np.array(list(map(is_watch, types)), bool)[self.op_types]
        by_name_only = not (self.has_ops and any(other.graph.op_types.distinct))
        self.is_fixed = self.is_watch | (self.kinds == Kind.VARIABLE) | by_name_only
        self.module_names = [renamed(module or "", rules) for module in graph.op_modules.distinct]
        self.modules = graph.op_modules.codes[ops]  # Into those names.
        names = [renamed(name, rules).removesuffix(":0") for name in graph.tensor_names]
        families = [
            unqualified(name) if is_fixed else _COUNTER.sub("", unqualified(name))
            for name, is_fixed in zip(names, self.is_fixed.tolist(), strict=True)
        ]
        if not self.has_ops:  # Files keep equal keys apart, whether or not the names show it.
            scopes = map(graph.scope_name, graph.tensor_ops.tolist())
            names = [
                f"{renamed(s, rules)} {name}" for s, name in zip(scopes, families, strict=True)
            ]
        self.names = np.array(list(map(codes.__getitem__, names)), np.int32)
        self.families = np.array(list(map(codes.__getitem__, families)), np.int32)

    @cached_property
    def is_bookkeeping(self) -> Array:
        return is_bookkeeping(self.part.graph)

    @cached_property
    def is_gradient(self) -> Array:
        graph = self.part.graph
        types = map(graph.op_types.distinct.__getitem__, self.op_types.tolist())
        named = zip(graph.tensor_names, types, strict=True)
        return np.array([is_gradient(name, op_type, ()) for name, op_type in named], bool)
