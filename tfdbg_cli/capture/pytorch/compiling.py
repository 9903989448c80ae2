"""Living beside torch.compile, whose generated kernels bypass every dispatch mode."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch.utils._python_dispatch import TorchDispatchMode

from tfdbg_cli.capture.imports import replacing

# In earlier releases, no code is compiled under a mode, and higher-order ops refuse to run.
CAN_COMPILE = hasattr(TorchDispatchMode, "ignore_compile_internals")


class Onlooker(TorchDispatchMode):
    """Compilation and higher-order ops go on as without it."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # `uncompiled` does that, at no cost per op.


def uncompiled(function: Any) -> Any:
    """Keep torch.compile out of a function, without importing it as `compiler.disable` would."""
    if CAN_COMPILE:
        frames = torch._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def outside_graphs(function: Any) -> Any:
    """Where an optimizer's update is itself compiled, its graph breaks around this function."""
    compiler: Any = torch.compiler
    return compiler.disable(function) if compiler.is_compiling() else function


def stop_compiling(undo: ExitStack) -> None:
    """Call once `torch._dynamo` has been imported."""
    if CAN_COMPILE:
        undo.callback(torch.compiler.set_stance("force_eager").__exit__, None, None, None)
    else:
        undo.enter_context(sys.modules["torch._dynamo"].config.patch(disable=True))


def admit_higher_order_ops(mode_type: type[Onlooker], undo: ExitStack) -> None:
    """Earlier releases look for a rule that each such op has for the type of the mode."""

    def admitting(dispatch: Callable[..., Any]) -> Callable[..., Any]:
        def run(op: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not hasattr(op, "_tfdbg_is_admitted"):
                op._tfdbg_is_admitted = True
                op.py_impl(mode_type)(lambda mode, *a, **k: mode.__torch_dispatch__(op, (), a, k))
            return dispatch(op, *args, **kwargs)

        return run

    if not CAN_COMPILE:
        undo.enter_context(replacing(HigherOrderOperator, "dispatch", admitting))
