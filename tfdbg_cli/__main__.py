"""The `tfdbg-cli` process: what is set up and torn down around the shell."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
from collections.abc import Iterator

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


def main() -> None:
    codes: list[int] = []
    atexit.register(_leave, codes)  # Before any library's handler, so that it runs after them.
    gc.disable()  # Importing makes many objects and no garbage.
    with _dying_of_ctrl_c():
        _import_numpy_without_threads()
        from tfdbg_cli.frontends.shell import run
        from tfdbg_cli.model import processes
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # Closed by the shell, as with 2>&-.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout.buffer, io.FileIO):  # Unbuffered, it ignores a write cut short.
        sys.stdout = open(1, "w", encoding=sys.stdout.encoding, closefd=False)  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    _keep_freed_memory()
    processes.allow()
    codes.append(run(sys.argv[1:]))
    sys.exit(codes[0])


@contextlib.contextmanager
def _dying_of_ctrl_c() -> Iterator[None]:
    """An import may swallow KeyboardInterrupt, or turn it into an ImportError."""
    usual = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, signal.SIG_DFL if callable(usual) else usual)  # It may be ignored.
    yield
    signal.signal(signal.SIGINT, usual)


def _leave(codes: list[int]) -> None:
    """Spares the interpreter taking the whole index apart, an object at a time."""
    if codes:
        with contextlib.suppress(OSError, ValueError):  # Then the ordinary exit reports it.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(codes[0])


def _keep_freed_memory() -> None:
    """glibc keeps twice the largest block that was ever freed, and gives back the rest.

    Without this, the temporary arrays of each block of a tensor are paged in afresh.
    """
    bytes(4 << 20)


def _import_numpy_without_threads() -> None:
    """BLAS would start a spinning thread per core. Programs that we launch keep theirs."""
    if _BLAS_THREADS not in os.environ:
        os.environ[_BLAS_THREADS] = "1"
        import numpy  # noqa: F401

        del os.environ[_BLAS_THREADS]


if __name__ == "__main__":
    main()
