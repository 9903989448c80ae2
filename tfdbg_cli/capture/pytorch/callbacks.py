"""A future runs its callbacks on the thread that completes it, where no dispatch mode is set.

That is how the communication hooks of DistributedDataParallel write gradients back to a bucket.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from tfdbg_cli.capture.imports import replacing


def follow_callbacks(mode: TorchDispatchMode, undo: ExitStack) -> None:
    """A callback that is added under the mode also runs under it."""

    def under_mode(callback: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def run(future: Any) -> Any:
            if mode in _get_current_dispatch_mode_stack():
                return callback(future)
            torch._C._push_on_torch_dispatch_stack(mode)  # `with mode` would set global flags.
            try:
                return callback(future)
            finally:
                torch._C._pop_torch_dispatch_stack(None)

        return run

    def following(original: Callable[..., Any]) -> Callable[..., Any]:
        def add(future: Any, callback: Callable[[Any], Any]) -> Any:
            is_recorded = mode in _get_current_dispatch_mode_stack()
            return original(future, under_mode(callback) if is_recorded else callback)

        return add

    for name in ("then", "add_done_callback"):
        undo.enter_context(replacing(torch._C.Future, name, following))
