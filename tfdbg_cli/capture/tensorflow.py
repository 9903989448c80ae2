"""Switches on TensorFlow's own dumping, and keeps it away from what it would crash."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

from tfdbg_cli.capture import launched
from tfdbg_cli.capture.imports import ImportWatch, replacing
from tfdbg_cli.capture.options import bytes_recorded, flag
from tfdbg_cli.capture.selection import Candidate
from tfdbg_cli.model.errors import UserError

if TYPE_CHECKING:
    from tfdbg_cli.capture.recorder import Recorder

_MODES = {"nan-inf": "CONCISE_HEALTH", "summary": "FULL_HEALTH", "full": "FULL_TENSOR"}
_APPLICABLE = ("include_type", "exclude_type", "budget", "eager")
_NO_BUFFER = -1
_USABLE_SHARE = 0.9  # Of the budget. It is checked between calls, and one call may write much.
_OPS_BETWEEN_CHECKS = 50
_REFUSED = 2  # The exit code for wrong usage.
_KERAS_TRAINER = "keras.src.trainers.trainer"
_RESOLVES_AUTO = "_resolve_auto_jit_compile"


def _module(name: str) -> Any:
    return __import__(f"tensorflow.python.{name}", fromlist=["_"])


class Dumping:
    """It writes a tfdbg v2 dump. Only what that format cannot say goes into a ledger."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._dumping = _module("debug.lib.dumping_callback")
        modes = self._dumping.debug_event_pb2.TensorDebugMode
        mode = modes.Value(_MODES.get(recorder.options.mode, "NO_TENSOR"))
        self._dumper = self._dumping._DumpingCallback(recorder.folder, mode, _NO_BUFFER, None, None)
        self._dumper._should_dump_tensor = self._wants
        self._has_begun = self._has_stopped = self._is_in_compiled = False
        self._compiled = weakref.WeakKeyDictionary[Any, bool]()  # By graph.
        self._ops = 0

        undo, callbacks = recorder.undo, _module("framework.op_callbacks")
        callbacks.add_op_callback(self._on_op)
        undo.callback(callbacks.remove_op_callback, self._on_op)
        on_functions = self._dumping.function_lib.CONCRETE_FUNCTION_CALLBACKS
        on_functions.append(self._on_function)
        undo.callback(on_functions.remove, self._on_function)
        undo.enter_context(replacing(_module("client.session").BaseSession, "run", self._checking))
        undo.callback(ImportWatch(_KERAS_TRAINER, self._attach_to_keras).cancel)
        undo.callback(self._stop)
        if recorder.options.eager:
            function = _module("eager.polymorphic_function.polymorphic_function").Function
            undo.enter_context(replacing(function, "__init__", _never_compiling))
        recorder.drains["tensorflow"] = self._flush

    @property
    def _is_on(self) -> bool:
        return self._recorder.is_on and not self._has_stopped

    def _on_op(
        self,
        op_type: Any,
        inputs: Any,
        attrs: Any,
        outputs: Any,
        op_name: Any = None,
        graph: Any = None,
    ) -> Any:
        if self._is_on and not self._has_begun:
            self._begin()
        replacements = None
        with self._recorder.shielded():
            if not (self._recorder.is_on or self._has_stopped):
                self._stop()
            if self._is_on:
                self._is_in_compiled = graph is not None and self._is_compiled(graph)
                replacements = self._dumper.callback(
                    op_type, inputs, attrs, outputs, op_name, graph
                )
                self._ops += 1
                is_bulky = self._recorder.options.mode == "full" and graph is None
                is_call = self._dumping.is_op_type_function(op_type)
                if is_call or is_bulky or self._ops % _OPS_BETWEEN_CHECKS == 0:
                    self._check_budget()
        return replacements

    def _on_function(self, function: Any) -> None:
        with self._recorder.shielded():
            if self._is_on and self._has_begun:
                self._dumper.function_callback(function)

    def _begin(self) -> None:
        """Only now is it known that the program runs TensorFlow, and does not just import it."""
        recorder, self._has_begun = self._recorder, True
        refused = [
            f"--mode {recorder.options.mode}" if name == "mode" else flag(name)
            for name in recorder.options.changed()
            if name not in _APPLICABLE and not (name == "mode" and recorder.options.mode in _MODES)
        ]
        if not refused:
            recorder.begin()
            return
        self._has_stopped = True
        message = f"{', '.join(refused)} cannot apply to TensorFlow's dumping"
        if recorder.journal.serial:  # The options are for PyTorch, which is at work already.
            with recorder.shielded():
                recorder.journal.notice(f"TensorFlow's ops are unseen: {message}", rerun_with="")
        elif launched.is_launched():
            launched.report("refused", message)
            raise SystemExit(_REFUSED)
        else:
            raise UserError(message)

    def _wants(self, op_type: Any, dtype: Any) -> bool:
        if self._is_in_compiled:
            return False
        if dtype.name.startswith(("float8", "float4")):
            self._notice(f"{dtype.name} tensors are unseen: dumping them would crash", loses=True)
            return False
        name = op_type.decode() if isinstance(op_type, bytes) else op_type
        candidate = Candidate(name, name, None, 0, is_scalar=False)
        return self._recorder.journal.selection.reason_to_skip(candidate) is None

    def _is_compiled(self, graph: Any) -> bool:
        """Whether XLA will compile a graph: that of such a function, its gradient or a part."""
        if graph not in self._compiled:
            is_compiled = self._compiled.get(getattr(graph, "outer_graph", graph), False)
            frame: FrameType | None = sys._getframe()
            while frame is not None and not is_compiled:
                if "polymorphic_function" in frame.f_code.co_filename:
                    owner = getattr(frame.f_locals.get("self"), "__dict__", {})
                    if owner.get("_jit_compile"):
                        message = f"the inside of {owner.get('_name')} is unseen: jit_compile=True"
                        self._notice(f"{message} cannot be dumped", loses=False, flags="--eager")
                    forward = owner.get("_func_graph", graph)
                    is_compiled = bool(owner.get("_jit_compile") or self._compiled.get(forward))
                frame = frame.f_back
            self._compiled[graph] = is_compiled
        return self._compiled[graph]

    def _notice(self, message: str, *, loses: bool, flags: str | None = None) -> None:
        self._recorder.journal.notice(message, loses=loses, rerun_with=flags)

    def _flush(self) -> None:
        if self._dumper._writer and not self._has_stopped:
            self._dumper._writer.FlushNonExecutionFiles()
            self._dumper._writer.FlushExecutionFiles()

    def _check_budget(self) -> None:
        self._flush()
        recorder = self._recorder
        if bytes_recorded(recorder.folder) > recorder.options.budget_bytes * _USABLE_SHARE:
            self._stop()
            message = "dumping stopped at --budget, so the rest of the run is unseen"
            self._notice(message, loses=True, flags="--budget SIZE")

    def _checking(self, run: Callable[..., Any]) -> Callable[..., Any]:
        def run_and_check(*args: Any, **kwargs: Any) -> Any:
            result = run(*args, **kwargs)
            with self._recorder.shielded():
                if self._is_on:
                    self._check_budget()
            return result

        return run_and_check

    def _stop(self) -> None:
        """Functions that are already traced go on writing, so their files are led to nowhere."""
        self._flush()
        self._has_stopped = True
        if not (self._dumper._writer and os.path.isdir("/dev/fd")):
            return
        with os.scandir(self._recorder.folder) as entries:
            files = [entry.stat() for entry in entries if entry.name.startswith("tfdbg_events.")]
        with open(os.devnull, "wb") as nowhere:
            for descriptor in map(int, os.listdir("/dev/fd")):
                with contextlib.suppress(OSError):
                    if any(os.path.samestat(os.fstat(descriptor), file) for file in files):
                        os.dup2(nowhere.fileno(), descriptor, inheritable=False)

    def _attach_to_keras(self) -> None:
        def deciding(decide: Callable[[Any], bool]) -> Callable[[Any], bool]:
            def never(model: Any) -> bool:
                backend = sys.modules["keras.src.backend"].backend()
                if backend != "tensorflow" or not self._is_on:
                    return decide(model)
                launched.say('Keras\'s jit_compile="auto" is off while recording')
                return False

            return never

        with self._recorder.shielded():
            for trainer in list(vars(sys.modules[_KERAS_TRAINER]).values()):  # Its name varies.
                if isinstance(trainer, type) and _RESOLVES_AUTO in vars(trainer):
                    self._recorder.undo.enter_context(replacing(trainer, _RESOLVES_AUTO, deciding))


def _never_compiling(construct: Callable[..., None]) -> Callable[..., None]:
    def construct_plain(function: Any, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("jit_compile"):
            kwargs["jit_compile"] = False
        construct(function, *args, **kwargs)

    return construct_plain
