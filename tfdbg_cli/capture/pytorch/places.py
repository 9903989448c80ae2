"""Where an op runs: in which module, on which line, or in the backward pass of which op.

Modules are read off Python's stack. Global module hooks would change what torch.compile traces.
"""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Callable, Hashable
from types import CodeType, FrameType
from typing import Any

import torch
from torch.nn import Module

from tfdbg_cli.capture.catalog import Catalog, Op
from tfdbg_cli.capture.pytorch.names import Names
from tfdbg_cli.capture.pytorch.schemas import Schema
from tfdbg_cli.capture.stacks import MOST_FRAMES, frames_from
from tfdbg_cli.model.source import Frame, Owner
from tfdbg_cli.model.table import UNKNOWN

CALLS_MODULE = Module._call_impl.__code__
_RUNS_BACKWARD = torch.autograd.graph._engine_run_backward.__code__
_SCOPE = "<tfdbg scope>"  # Left among the locals of a module's call, and so gone when that ends.
_MOST_PLACES = 100_000
_REMEMBERED_NODES = 1 << 18


class Scope:
    """A module as it is called from one place, or the top level."""

    def __init__(self, path: str | None, frames: list[Frame]) -> None:
        self.path, self.frames = path, frames
        self.places: dict[tuple[int, ...], Place] = {}


class Place:
    """A stack of calls within a scope."""

    def __init__(
        self, scope: Scope, own: list[Frame], codes: list[CodeType], key: Hashable
    ) -> None:
        self.path = scope.path
        self.frames = (scope.frames + own)[-MOST_FRAMES:]
        self.site = key
        self.ops: dict[Hashable, Op] = {}
        self.scopes: dict[str, Scope] = {}
        self.is_scaling = bool(own) and own[-1].file.endswith("grad_scaler.py")
        self.is_importing = scope.path is None and _is_importing(own)
        self._codes = codes  # Kept alive, since they are known by their ids.
        self._stack: int | None = None

    def stack(self, catalog: Catalog) -> int:
        if self._stack is None:
            self._stack = catalog.stack(self.frames)
        return self._stack


class Places:
    def __init__(self, catalog: Catalog, names: Names, on_call: Callable[[Module, str], None]):
        """`on_call` hears of each call of an outermost module, before its first op."""
        self._catalog, self._names, self._on_call = catalog, names, on_call
        self._top = Scope(None, [])
        self._count = 0
        self.optimizer: str | None = None  # The class of the one that is updating.
        # Its loop over the parameters runs in one frame, whose callers need be walked only once.
        # No other frame is held, since that would keep the program's tensors alive.
        self._updater: FrameType | None = None
        self._in_updater: dict[int, Place] = {}  # By instruction.
        # Forward ops, by the sequence number of their autograd node. Each thread counts alone.
        self._thread = threading.get_ident()
        self._forward: list[Op | None] = [None] * _REMEMBERED_NODES
        self._recomputed: dict[tuple[int, int], Op] = {}
        self._next_node = torch._C._autograd._get_sequence_nr()
        self._last: Op | None = None
        self._node: tuple[int, int] | None = None
        self._in_node = Counter[str]()

    def backward_node(self, frame: FrameType | None) -> Any:
        """The autograd node on whose behalf an op runs, unless it recomputes a checkpoint."""
        node = torch._C._current_autograd_node()
        if node is None or not torch.is_grad_enabled():
            return node
        while frame is not None and frame.f_code is not _RUNS_BACKWARD:
            if frame.f_code.co_filename.endswith("checkpoint.py"):
                return None
            frame = frame.f_back
        return node

    def at(self, innermost: FrameType | None) -> Place:
        if innermost and innermost is self._updater:
            return self._in_updater.get(innermost.f_lasti) or self._remember(innermost)
        self._updater = None
        if innermost and self.optimizer and not torch.is_grad_enabled():
            self._updater, self._in_updater = innermost, {}
        return self._walk(innermost)

    def move_to(self, thread: int) -> None:
        """Forward ops run on this thread from now on."""
        self._thread, self._next_node, self._last = thread, 0, None

    def end_update(self) -> None:
        self.optimizer = self._updater = None

    def _remember(self, frame: FrameType) -> Place:
        return self._in_updater.setdefault(frame.f_lasti, self._walk(frame))

    def _walk(self, innermost: FrameType | None) -> Place:
        frame = innermost
        steps: list[int] = []
        while frame is not None and (code := frame.f_code) is not CALLS_MODULE:
            steps += (id(code), frame.f_lasti)
            frame = frame.f_back
        scope = self._top
        if frame is not None:
            owner, scope = frame.f_locals.get(_SCOPE, (None, scope))
            if owner is not self:
                scope = self._enter(frame)
        key = tuple(steps)
        place = scope.places.get(key)
        if place is None:
            place = scope.places[key] = self._new_place(scope, innermost, frame)
        return place

    def stack_at(self, frame: FrameType) -> int:
        return self.at(frame).stack(self._catalog)

    def forward_op(
        self, place: Place, schema: Schema, subject: str | None, optimizer: str | None = None
    ) -> Op:
        """An op on one parameter, as in an update, is named after that parameter."""
        key = (schema, subject, optimizer)
        op = place.ops.get(key)
        if op is None:
            agent = "GradScaler" if place.is_scaling else optimizer
            prefix = [agent, subject] if subject else [place.path or agent]
            name = self._catalog.name("/".join(filter(None, (*prefix, schema.name))), place.site)
            stack, site = place.stack(self._catalog), (schema.type, place.site)
            op = place.ops[key] = self._catalog.op(name, schema.type, place.path, stack, site)
        return op

    def backward_op(self, node: Any, schema: Schema) -> Op:
        number = node._sequence_nr()
        this = (torch._C._current_graph_task_id(), number)
        if this != self._node:
            self._node = this
            self._in_node.clear()
        count = self._in_node[schema.name]
        self._in_node[schema.name] = count + 1
        forward = self._forward_of(number)
        if forward and (op := forward.children.get((schema, count))):
            return op
        leaf = f"{schema.name}_{count}" if count else schema.name
        if forward is None:
            name = re.sub(r"\W+", "_", node.name().rpartition("::")[2])
            return self._catalog.op(f"{name}.backward/{leaf}", schema.type, None, UNKNOWN)
        name, site = f"{forward.name}.backward/{leaf}", (leaf, forward.site)
        op = self._catalog.op(name, schema.type, forward.module, forward.stack, site)
        forward.children[schema, count] = op
        return op

    def tie(self, op: Op, *, may_own_node: bool = True) -> None:
        """Autograd makes an op's node just before the op runs, and some for in-place ops after."""
        upcoming = torch._C._autograd._get_sequence_nr()
        if threading.get_ident() != self._thread:
            if len(self._recomputed) > _REMEMBERED_NODES:
                self._recomputed.clear()
            self._recomputed.setdefault((threading.get_ident(), upcoming - 1), op)
            return
        for number in range(max(self._next_node, upcoming - _REMEMBERED_NODES), upcoming):
            is_own = may_own_node and number == upcoming - 1
            self._forward[number % _REMEMBERED_NODES] = op if is_own else self._last
        self._next_node, self._last = upcoming, op

    def begin_backward(self) -> None:
        self._recomputed.clear()

    def _forward_of(self, number: int) -> Op | None:
        if self._recomputed and (op := self._recomputed.get((threading.get_ident(), number))):
            return op
        if number >= self._next_node:
            return self._last
        is_recent = self._next_node - number <= _REMEMBERED_NODES
        return self._forward[number % _REMEMBERED_NODES] if is_recent else None

    def _enter(self, frame: FrameType) -> Scope:
        module = frame.f_locals["self"]
        caller = self._walk(frame.f_back)
        path = self._names.enter(module, caller.path, frame)
        if path not in caller.scopes:
            caller.scopes[path] = Scope(path, caller.frames)
        frame.f_locals[_SCOPE] = (self, caller.scopes[path])
        if caller.path is None and torch._C._current_autograd_node() is None:
            self._on_call(module, path)
        return caller.scopes[path]

    def _new_place(self, scope: Scope, frame: FrameType | None, stop: FrameType | None) -> Place:
        self._count += 1
        if self._count % _MOST_PLACES == 0:  # Recursion, or code that is made anew all the time.
            self._top = Scope(None, [])
        own = frames_from(frame, stop)
        codes, site, is_named = [], [], False
        while frame is not None and frame is not stop:
            code = frame.f_code
            codes.append(code)
            if not is_named:  # A name stands for the innermost spot outside the framework.
                site.append((code.co_filename, code.co_firstlineno, frame.f_lasti))
                is_named = Frame(code.co_filename, 0, "").owner != Owner.FRAMEWORK
            frame = frame.f_back
        return Place(scope, own, codes, tuple(site))


def _is_importing(frames: list[Frame]) -> bool:
    """Whether a library is only setting itself up, as in a launcher that trains nothing."""
    for frame in reversed(frames):
        if frame.owner == Owner.USER:
            return False
        if frame.file.startswith("<frozen importlib"):
            return True
    return False
