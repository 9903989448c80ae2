"""Reads a pickle as a description of what it would build. Nothing is imported, called or hashed."""

from __future__ import annotations

import pickletools
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

from tfdbg_cli.model import progress
from tfdbg_cli.model.errors import DamageError

MOST_OPCODES = 50_000_000  # A tensor takes about 30.

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = ("INT", "LONG", "FLOAT", "STRING", "UNICODE", "BYTE")  # Parts of their names.
_CONTAINERS = {"LIST": "list", "DICT": "dict", "SET": "set", "FROZENSET": "frozenset"}


class Global(NamedTuple):
    name: str  # With its module.


class Reference(NamedTuple):
    """To something that is stored outside the pickle."""

    id: Any


@dataclass(eq=False, slots=True)
class Object:
    """A call, and what was then put into its result. Lists and dicts are such objects too."""

    maker: str
    arguments: Any = ()
    elements: list[Any] = field(default_factory=list)
    entries: list[tuple[Any, Any]] = field(default_factory=list)
    state: Any = None


def describe(stream: IO[bytes]) -> Any:
    """Of the pickle that starts at the stream's position, which is left at its end."""
    machine = _Machine()
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
            if count > MOST_OPCODES:
                raise DamageError(f"its pickle has over {MOST_OPCODES:,} instructions")
            if not count % 100_000:
                progress.checkpoint()
            machine.step(opcode.name, argument)
        return machine.stack.pop()
    except (ValueError, LookupError, AttributeError, OverflowError, MemoryError, Warning) as error:
        raise DamageError("its pickle is damaged or cut short") from error


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def step(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case "BINPUT" | "LONG_BINPUT" | "PUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self._memo[argument])
            case "MARK":
                self._below_marks.append(stack)
                self.stack = []
            case "TUPLE" | "LIST" | "DICT" | "FROZENSET" | "APPENDS" | "ADDITEMS" | "SETITEMS":
                self.stack = self._below_marks.pop()
                self._collect(opcode, stack)
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                self._collect("TUPLE", self._pop(int(opcode[-1])))
            case "APPEND" | "SETITEM":
                self._collect(f"{opcode}S", self._pop(1 if opcode == "APPEND" else 2))
            case "EMPTY_LIST" | "EMPTY_DICT" | "EMPTY_SET":
                self._collect(opcode.removeprefix("EMPTY_"), [])
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                maker, arguments, *_ = self._pop(3 if opcode == "NEWOBJ_EX" else 2)
                stack.append(Object(maker.name if type(maker) is Global else "object", arguments))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case "GLOBAL":
                stack.append(Global(argument.replace(" ", ".")))
            case "STACK_GLOBAL":
                stack.append(Global(".".join(p if type(p) is str else "?" for p in self._pop(2))))
            case "BINPERSID":
                stack.append(Reference(stack.pop()))
            case "POP_MARK":
                self.stack = self._below_marks.pop()
            case "POP":
                stack.pop()
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _ if opcode in _CONSTANTS or any(kind in opcode for kind in _LITERALS):
                stack.append(_CONSTANTS.get(opcode, argument))
            case _:
                raise DamageError(f"its pickle uses {opcode}, which torch.save does not write")

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _collect(self, opcode: str, items: list[Any]) -> None:
        if opcode == "TUPLE":
            self.stack.append(tuple(items))
            return
        if opcode in _CONTAINERS:
            self.stack.append(Object(f"builtins.{_CONTAINERS[opcode]}"))
        if opcode in ("DICT", "SETITEMS"):
            self.stack[-1].entries += zip(items[::2], items[1::2], strict=True)
        else:
            self.stack[-1].elements += items
