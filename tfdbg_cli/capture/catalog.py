"""What rows refer to by number: ops, tensors, stacks and reasons. Each is written once."""

from __future__ import annotations

import linecache
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from tfdbg_cli.model.source import Frame, Owner

MOST_STACKS_PER_NAME = 32  # Recursion would otherwise make a new op for every path.
_LONGEST_SOURCE = 4_000_000


class Op:
    """Ops at one place in a module share a name. They differ if that place has several callers."""

    __slots__ = (
        *("children", "has_been_bad", "has_evidence", "has_run", "is_armed", "module", "name"),
        *("number", "site", "stack", "tensors", "type"),
    )

    def __init__(
        self, number: int, name: str, type: str, module: str | None, stack: int, site: Hashable
    ) -> None:
        self.number, self.name, self.type, self.module = number, name, type, module
        self.stack = stack
        self.site = site  # Its place in the code, which is the same in every layer of a model.
        self.tensors: dict[int, int] = {}  # By slot.
        self.children: dict[Hashable, Op] = {}  # Ops that exist for its sake, as in its backward.
        self.has_run = self.has_been_bad = False  # As far as an accelerator has reported.
        self.is_armed = False  # It made NaN or Inf from operands that could not be kept.
        self.has_evidence = False


class Catalog:
    def __init__(self) -> None:
        self._numbers = defaultdict[str, dict[Any, int]](dict)
        self._names: dict[Hashable, str] = {}
        self._uses = defaultdict[str, int](int)
        self._ops = defaultdict[tuple[str, str], dict[int, Op]](dict)
        self._op_count = self._tensor_count = 0
        self._variables: dict[int, str] = {}
        self._files: set[str] = set()
        self._news = defaultdict[str, list[Any]](list)
        self._sources: list[dict[str, Any]] = []

    def name(self, stem: str, site: Hashable, *, always_numbered: bool = False) -> str:
        """`stem` for the first site that asks, then `stem_1` and so on."""
        if (stem, site) not in self._names:
            count = self._uses[stem]
            self._uses[stem] += 1
            self._names[stem, site] = f"{stem}_{count}" if count or always_numbered else stem
        return self._names[stem, site]

    def op(self, name: str, type: str, module: str | None, stack: int, site: Hashable = None) -> Op:
        namesakes = self._ops[name, type]
        if stack not in namesakes:
            if len(namesakes) == MOST_STACKS_PER_NAME:
                return next(iter(namesakes.values()))
            namesakes[stack] = Op(self._op_count, name, type, module, stack, site or name)
            self._news["ops"].append([self._op_count, name, type, module, stack])
            self._op_count += 1
        return namesakes[stack]

    def tensor(self, op: Op, slot: int, inputs: Iterable[int]) -> int:
        """Define an output of an op, as it is first seen. `inputs` are tensors."""
        op.tensors[slot] = number = self._tensor_count
        self._tensor_count += 1
        self._news["tensors"].append([number, op.number, slot, list(inputs)])
        return number

    def set_variable(self, tensor: int, name: str) -> None:
        if tensor not in self._variables:
            self._variables[tensor] = name
            self._news["variables"].append([tensor, name])

    def reason(self, text: str) -> int:
        return self._number("reasons", text)

    def stack(self, frames: Sequence[Frame]) -> int:
        """Frames come outermost first. The user's files are kept, and the innermost library's."""
        files = [frame.file for frame in frames if frame.owner == Owner.USER]
        files += [frame.file for frame in frames if frame.owner != Owner.FRAMEWORK][-1:]
        for path in files:
            if path not in self._files:
                self._files.add(path)
                if 0 < len(text := "".join(linecache.getlines(path))) <= _LONGEST_SOURCE:
                    self._sources.append({"source": path, "text": text})
        return self._number("stacks", tuple(self._number("frames", frame) for frame in frames))

    def take_news(self) -> list[dict[str, Any]]:
        """The ledger's blocks for whatever was defined since the last call."""
        blocks = [*self._sources, dict(self._news)] if self._news else []
        self._sources = []
        self._news.clear()
        return blocks

    def _number(self, table: str, item: Hashable) -> int:
        numbers = self._numbers[table]
        if item not in numbers:
            self._news[table].append([len(numbers), item])
            numbers[item] = len(numbers)
        return numbers[item]
