"""A fresh TensorFlow for each case, without importing it again."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from tensorflow.python.eager import context


def run_forked(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a child, so that TensorFlow's global debug state dies with it."""
    runtime = context.context_safe()
    if runtime is not None and runtime._initialized:
        raise RuntimeError("an op has run here, and TensorFlow's threads do not survive a fork")
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(function, *arguments).result()
