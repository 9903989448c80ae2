"""Which thread is recorded: the one that runs the model.

A dispatch mode holds on one thread only, so each new thread gets its own. Only one of them records
at a time, since autograd numbers its nodes by thread and a step is one sequence of ops.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _get_current_dispatch_mode_stack,
)

from tfdbg_cli.capture.imports import replacing
from tfdbg_cli.capture.pytorch.names import has_state, locals_of
from tfdbg_cli.capture.pytorch.places import CALLS_MODULE


class Threads:
    def __init__(
        self,
        new_mode: Callable[[], Any],
        on_move: Callable[[int], None],
        on_conflict: Callable[[], None],
        undo: ExitStack,
    ) -> None:
        """`on_move` is told the id of the thread that is recorded from then on."""
        self._new_mode, self._on_move, self._on_conflict = new_mode, on_move, on_conflict
        self._own = threading.local()
        self._lock = threading.Lock()
        self._is_taken = False  # The recorded thread has run a model.
        self._first_id = threading.get_ident()
        self.recorded = self._first = self._own.mode = new_mode()
        self._first.__enter__()
        undo.callback(self._leave_first_mode)
        undo.enter_context(replacing(threading.Thread, "_bootstrap_inner", self._giving_a_mode))
        for name in ("then", "add_done_callback"):
            undo.enter_context(replacing(torch._C.Future, name, self._following_callbacks))

    def claim(self) -> bool:
        """This thread runs a model. Whether it is recorded from now on."""
        mode = getattr(self._own, "mode", None)
        with self._lock:
            if mode and mode is not self.recorded and not self._is_taken:
                self.recorded = mode
                self._on_move(threading.get_ident())
            if mode is self.recorded:
                self._is_taken = True
                return True
        self._on_conflict()
        return False

    def claim_if_in_model(self, frame: FrameType | None) -> bool:
        """A module with no state, such as an image transform, only prepares a batch."""
        while frame is not None:
            if frame.f_code is CALLS_MODULE and has_state(locals_of(frame)["self"]):
                return self.claim()
            frame = frame.f_back
        return False

    def after_fork(self) -> None:
        """Only the thread that forked is left."""
        self._lock, self._is_taken, self._first_id = threading.Lock(), False, threading.get_ident()
        self.recorded = self._first = getattr(self._own, "mode", self._first)

    def _giving_a_mode(self, bootstrap: Callable[[Any], None]) -> Callable[[Any], None]:
        def run(thread: threading.Thread) -> None:
            self._own.mode = mode = self._new_mode()
            try:
                _under(mode, bootstrap, thread)
            finally:
                if self.recorded is mode:
                    self._on_move(self._first_id)
                    self.recorded, self._is_taken = self._first, False

        return run

    def _following_callbacks(self, add: Callable[..., Any]) -> Callable[..., Any]:
        """A future runs its callbacks on whichever thread completes it.

        That is how the communication hooks of DistributedDataParallel write to a bucket.
        """

        def add_under_mode(future: Any, callback: Callable[[Any], Any]) -> Any:
            mode = self.recorded
            if mode not in _get_current_dispatch_mode_stack():
                return add(future, callback)
            return add(future, lambda done: _under(mode, callback, done))

        return add_under_mode

    def _leave_first_mode(self) -> None:
        if _get_current_dispatch_mode_stack()[-1:] == [self._first]:
            self._first.__exit__(None, None, None)


def _under(mode: TorchDispatchMode, function: Callable[[Any], Any], argument: Any) -> Any:
    if mode in _get_current_dispatch_mode_stack():
        return function(argument)
    torch._C._push_on_torch_dispatch_stack(mode)  # `with mode` would set flags for all threads.
    try:
        return function(argument)
    finally:
        torch._C._pop_torch_dispatch_stack(None)
