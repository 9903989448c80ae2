"""`--scheduler`: a Dask cluster, as the executor that scans and measures."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from importlib import metadata
from typing import Any

from tfdbg_cli import __version__
from tfdbg_cli.model.errors import UserError, missing_extra

_PATIENCE_SECONDS = 5


@contextmanager
def connected(address: str) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError:
        raise UserError(missing_extra("--scheduler", "dask")) from None
    logging.disable()  # Dask logs tracebacks for what it then raises.
    warnings.filterwarnings("ignore", module="distributed")
    try:
        client = distributed.Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise UserError(
            f"no Dask scheduler answers at {address}; check the address, "
            "or start one with `dask scheduler`"
        ) from None
    with client:
        _check_workers(client, address)
        yield _Cluster(client.get_executor(pure=False), address)


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, _PATIENCE_SECONDS)
    except TimeoutError:
        raise UserError(
            f"the scheduler at {address} has no workers; start one with `dask worker {address}`"
        ) from None
    for worker, version in client.run(metadata.version, "tfdbg-cli", on_error="return").items():
        if isinstance(version, ImportError | str) and version != __version__:
            raise UserError(
                f"the worker {worker} lacks tfdbg-cli {__version__}; "
                "install it there and on the scheduler"
            )


class _Cluster(Executor):
    """Dask's own executor, with the cluster's failures put as one line."""

    def __init__(self, executor: Executor, address: str) -> None:
        self._executor, self._address = executor, address

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        def relay(task: Future[Any]) -> None:
            if not future.set_running_or_notify_cancel():
                return
            try:
                future.set_result(task.result())
            except Exception as error:
                future.set_exception(self._failure(error))

        future = Future[Any]()
        try:
            task = self._executor.submit(work, *arguments, **options)
        except Exception as error:
            raise self._failure(error) from None
        future.add_done_callback(lambda _: task.cancel())
        task.add_done_callback(relay)
        return future

    def _failure(self, error: Exception) -> UserError:
        if isinstance(error, UserError):
            return error
        reason = " ".join(str(error).split())[:200] or "the work was cancelled"
        return UserError(f"the cluster at {self._address} failed: {reason}")
