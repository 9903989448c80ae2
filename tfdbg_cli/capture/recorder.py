"""The life of a recording: from attaching to the frameworks until the process or block ends."""

from __future__ import annotations

import atexit
import contextlib
import os
import platform
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

from tfdbg_cli import __version__
from tfdbg_cli.capture import launched
from tfdbg_cli.capture.imports import ImportWatch
from tfdbg_cli.capture.journal import MOST_ROWS_IN_MEMORY, Journal
from tfdbg_cli.capture.options import Options, prepare_folder
from tfdbg_cli.capture.watching import watch_array
from tfdbg_cli.capture.writer import Writer, position_in_job
from tfdbg_cli.model.errors import UserError

if TYPE_CHECKING:
    from tfdbg_cli.capture.pytorch.hooks import Hooks

_MOMENT = 0.001  # Seconds.
_FAULT = 1  # The exit code of `check`.


class FaultFound(SystemExit):
    """Ends a program that is recorded with `stop_on_fault`."""


class Recorder:
    """Use `tfdbg_cli.record` to get one."""

    running: Recorder | None = None

    def __init__(self, folder: str, options: Options, checker: Sequence[str]) -> None:
        """`checker` is the command that runs tfdbg-cli, which may live in another environment."""
        self.folder, self.options = os.path.abspath(folder), options
        self.journal = Journal(options, self._open_writer)
        self.lock = threading.RLock()  # An accelerator's backward pass has threads of its own.
        self.is_on = False
        self.is_manual = False  # The program says where steps end.
        self.undo = contextlib.ExitStack()  # Whatever was done to the process.
        self.drains: dict[str, Callable[[], None]] = {}  # They bring in what frameworks hold back.
        self._checker = checker
        self._torch: Hooks | None = None
        self._step_start = 0  # A serial.
        self.has_begun = False

    def step(self) -> None:
        """End a step. From the first call on, steps end only here."""
        with self.shielded():
            if not self.is_manual and self.journal.step:  # An optimizer has just ended it.
                self.resume_step()
            self.is_manual = True
            self.end_step()
        self.stop_if_faulty()

    def watch(self, name: str, array: Any) -> None:
        """Record a NumPy, JAX or PyTorch array under a name, as a result of the program."""
        if not (self.is_on and self.journal.is_wanted):
            return
        with self.shielded():
            self.begin()
            if not (self._torch and self._torch.watch(str(name), array)):
                watch_array(self.journal, str(name), array, sys._getframe(1))
            if len(self.journal.rows) >= MOST_ROWS_IN_MEMORY:
                self.flush()

    def start(self) -> None:
        Recorder.running, self.is_on = self, True
        atexit.register(self.close)
        self.undo.callback(atexit.unregister, self.close)
        for name, attach in (("torch", self._attach_torch), ("tensorflow", self._attach_tf)):
            self.undo.callback(ImportWatch(name, attach).cancel)

    def begin(self) -> None:
        """Call before each row. Processes that compute nothing are left wholly alone."""
        if self.has_begun:
            return
        self.has_begun = True
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._on_sigterm)
            self.undo.callback(self._release_sigterm)
        if util := sys.modules.get("multiprocessing.util"):  # Its forks exit without atexit.
            self.undo.callback(util.Finalize(None, self.close, exitpriority=0).cancel)
        if not self.journal.is_wanted:
            self.journal.go_to(self.journal.step)

    def end_step(self, *, since: int | None = None, can_wait: bool = False) -> None:
        """Rows from the serial `since` on begin the next step."""
        if self.is_on:
            self._step_start = self.journal.serial if since is None else since
            self.journal.go_to(self.journal.step + 1, since)
            if not can_wait:
                self.flush(keep_current=True)

    def resume_step(self) -> None:
        """The last step was ended too soon."""
        self.journal.go_to(self.journal.step - 1, self._step_start)

    def flush(self, *, keep_current: bool = False) -> None:
        try:
            self._drain()
            self.journal.flush(keep_current=keep_current)
        except KeyboardInterrupt:
            self.journal.notice(f"an interrupt in step {self.journal.step} cut its writing short")
            raise

    def stop_if_faulty(self) -> None:
        """With `stop_on_fault`, have `check` judge whatever looks wrong, so that the two agree."""
        is_suspicious, self.journal.is_suspicious = self.journal.is_suspicious, False
        if not (self.options.stop_on_fault and is_suspicious and self.is_on):
            return
        verdict = None
        with self.shielded():
            verdict = self.run_tool("--no-cache", "check")
        if verdict and verdict.returncode == _FAULT and verdict.stdout:
            launched.report("stopped")
            self.close("stopped at a fault")
            raise FaultFound(_FAULT)

    def run_tool(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [*self._checker, self.folder, *arguments]
        environment = {**os.environ, launched.VARIABLE: ""}
        return subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    @contextlib.contextmanager
    def shielded(self) -> Iterator[None]:
        """Whatever goes wrong inside ends the recording, and not the program."""
        try:
            with self.lock:
                yield
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        if not self.is_on:
            return
        self.is_on = False
        cause = str(error) if isinstance(error, UserError) else repr(error)
        if isinstance(error, OSError):
            cause = error.strerror or cause
        message = f"recording stopped in step {self.journal.step}: {cause}"
        launched.report("failed", message)
        with contextlib.suppress(Exception):
            print(f"tfdbg-cli: {message}. The program goes on.", file=sys.stderr)
            if not isinstance(error, OSError):
                self.flush()
        if not self.has_begun:  # An empty recording would hide that nothing was recorded.
            return
        with contextlib.suppress(Exception):
            self.journal.rows.clear()
            self.journal.notice(message)
            self.journal.close("failed")

    def close(self, ending: str = "finished") -> None:
        with self.shielded():
            if self.is_on:
                self._drain()
                self.journal.close(ending)
            self.is_on = False

    def detach(self) -> None:
        with self.shielded():
            self.undo.close()
        Recorder.running = None

    def after_fork(self) -> None:
        """The child is a writer of its own, if it computes anything."""
        self.lock = threading.RLock()
        self.journal = Journal(self.options, self._open_writer)
        self._step_start, self.has_begun = 0, False
        self._release_sigterm()
        self.drains.clear()
        if self._torch:
            self._torch.after_fork()

    def _drain(self) -> None:
        for drain in self.drains.values():
            drain()

    def _on_sigterm(self, number: int, frame: FrameType | None) -> None:
        if signal.getsignal(number) != self._on_sigterm:
            return  # The program's own handler has chained to this one. The decision is its own.
        if self.lock._is_owned():  # type: ignore[attr-defined]
            # It has caught the recorder halfway through something, so it is sent again.
            threading.Timer(_MOMENT, os.kill, (os.getpid(), number)).start()
            return
        self.close("terminated")
        self._release_sigterm()
        os.kill(os.getpid(), signal.SIGTERM)

    def _release_sigterm(self) -> None:
        if signal.getsignal(signal.SIGTERM) == self._on_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _attach_torch(self) -> None:
        with self.shielded():
            version = sys.modules["torch"].__version__
            if tuple(map(int, version.split(".")[:2])) < (2, 4):
                raise UserError(f"it needs PyTorch 2.4 or newer, and this is {version}")
            from tfdbg_cli.capture.pytorch.hooks import Hooks

            self._torch = Hooks(self)

    def _attach_tf(self) -> None:
        with self.shielded():
            from tfdbg_cli.capture.tensorflow import Dumping

            Dumping(self)

    def _open_writer(self) -> Writer:
        header = {
            "recorder": __version__,
            "python": platform.python_version(),
            "torch": getattr(sys.modules.get("torch"), "__version__", None),
            "mode": self.options.mode,
            "program": os.path.basename(sys.argv[0]) if sys.argv else "",
        }
        has_bulk = self.options.mode == "full"
        return Writer(self.folder, self.options.budget_bytes, header, has_bulk=has_bulk)


@contextlib.contextmanager
def record(
    folder: str | os.PathLike[str], *, overwrite: bool = False, quiet: bool = False, **options: Any
) -> Iterator[Recorder]:
    """Record PyTorch and TensorFlow within the block, and whatever is given to `watch`.

    The options are the flags of `tfdbg-cli record`, as in `mode="full"` or `exclude_type=["mm"]`.
    Unless `quiet`, the verdict goes to standard error at the end. Under `tfdbg-cli record`, the
    block joins that recording instead.
    """
    folder, chosen = os.path.expanduser(folder), Options(**options)
    launched.start()
    if launched.is_launched() and Recorder.running:
        launched.say(f"record({folder!r}) in the program joined this recording")
        yield Recorder.running
        return
    if Recorder.running:
        raise UserError(f"this process is already recording into {Recorder.running.folder}")
    rank, size = position_in_job()
    prepare_folder(folder, overwrite, set(range(size)) - {rank or 0})
    recorder = Recorder(folder, chosen, [sys.executable, "-m", "tfdbg_cli"])
    recorder.start()
    try:
        yield recorder
    finally:
        recorder.close()
        recorder.detach()
        if not quiet:
            with contextlib.suppress(OSError):
                verdict = recorder.run_tool("check")
                text = verdict.stdout or verdict.stderr
                print(f"{text}Open it with: tfdbg-cli {shlex.quote(folder)}", file=sys.stderr)


def _in_forked_child() -> None:
    if Recorder.running:
        Recorder.running.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_forked_child)
