"""Dispatch modes that only look on: compilation and higher-order ops go on as without them."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tfdbg_cli.capture.imports import replacing
from tfdbg_cli.capture.pytorch.places import CALLS_MODULE


def uncompiled(function: Any) -> Any:
    """Keep torch.compile out of a function, without importing it as `compiler.disable` would."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


class Onlooker(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # `uncompiled` does that, at no cost per op.


class _Lookout(Onlooker):  # type: ignore[no-untyped-call]
    def __init__(self, report: Callable[[], None]) -> None:
        super().__init__()
        self._report: Callable[[], None] | None = report

    @uncompiled
    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        frame: FrameType | None = sys._getframe()
        while self._report and frame:
            if frame.f_code is CALLS_MODULE:
                self._report()
                self._report = None
            frame = frame.f_back
        return func(*args, **(kwargs or {}))


def watching_new_threads(report: Callable[[], None]) -> AbstractContextManager[None]:
    """A mode holds on one thread only. Report any other that calls a module, and so goes unseen."""

    def wrap(bootstrap: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
        def run(thread: threading.Thread) -> None:
            # Entering the mode would also set flags that all threads share.
            torch._C._push_on_torch_dispatch_stack(_Lookout(report))
            try:
                bootstrap(thread)
            finally:
                torch._C._pop_torch_dispatch_stack(None)

        return run

    return replacing(threading.Thread, "_bootstrap_inner", wrap)
