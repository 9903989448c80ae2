"""Everything that attaches to PyTorch. A failure in here ends the recording, never the program."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils.data._utils import worker as loading

from tfdbg_cli.capture import launched
from tfdbg_cli.capture.imports import ImportWatch, replacing
from tfdbg_cli.capture.journal import MOST_ROWS_IN_MEMORY
from tfdbg_cli.capture.pytorch import compiling
from tfdbg_cli.capture.pytorch.compiling import Onlooker, outside_graphs, uncompiled
from tfdbg_cli.capture.pytorch.runs import Run
from tfdbg_cli.capture.pytorch.schemas import Schema, tensors_in
from tfdbg_cli.capture.pytorch.stepping import Stepping
from tfdbg_cli.capture.pytorch.threads import Threads

if TYPE_CHECKING:
    from tfdbg_cli.capture.recorder import Recorder

_INDUCTOR = "torch._inductor.output_code"
_TRACING = ("FakeTensor", "FunctionalTensor")  # Stand-ins, with which a compiler tries code out.
_COMPILED = Schema.opaque("inductor", "compiled_region")
_FAKE = torch._C._TorchDispatchModeKey.FAKE
_no_dispatch = torch._C._DisableTorchDispatch
_count_other_modes = torch._C._len_torch_dispatch_stack


class _Mode(Onlooker):  # type: ignore[no-untyped-call]
    def __init__(self, hooks: Hooks) -> None:
        super().__init__()
        self._hooks = hooks

    @uncompiled
    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        hooks, kwargs = self._hooks, kwargs or {}
        if not hooks.recorder.is_on or hooks.is_in_compiled_region:
            return func(*args, **kwargs)
        frame = sys._getframe().f_back
        if self is not hooks.threads.recorded and not hooks.threads.claim_if_in_model(frame):
            return func(*args, **kwargs)
        if types or _count_other_modes():
            return self._among_others(func, types, args, kwargs, frame)
        schema, runs = hooks.before(func, args, kwargs, frame)
        if schema is None:
            return func(*args, **kwargs)
        result = schema.call(*args, **kwargs)
        hooks.after(schema, runs, result)
        return result

    def _among_others(
        self, func: Any, types: Any, args: Any, kwargs: dict[str, Any], frame: FrameType | None
    ) -> Any:
        """Other modes, and tensor subclasses, must not see the ops that measure."""
        if torch._C._get_dispatch_mode(_FAKE) or any(t.__name__ in _TRACING for t in types):
            return func(*args, **kwargs)
        if any(hasattr(kind, "__tensor_flatten__") for kind in types):
            return NotImplemented  # A wrapper such as DTensor. Its own ops come back here.
        with _no_dispatch():
            schema, runs = self._hooks.before(func, args, kwargs, frame)
        result = func(*args, **kwargs)
        if schema:
            with _no_dispatch():
                self._hooks.after(schema, runs, result)
        return result


class Hooks:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.is_in_compiled_region = False
        self._schemas: dict[int, Schema] = {}  # By id, since hashing an op is slow.
        self._start()
        undo = recorder.undo
        undo.enter_context(register_optimizer_step_pre_hook(self._before_update))
        undo.enter_context(register_optimizer_step_post_hook(self._after_update))
        undo.enter_context(replacing(Optimizer, "__init__", self._noting_optimizers))
        undo.enter_context(replacing(torch.autograd, "_engine_run_backward", self._noting_roots))
        undo.enter_context(replacing(torch.UntypedStorage, "resize_", self._noting_frees))
        undo.enter_context(replacing(torch.cuda.CUDAGraph, "capture_begin", self._fetching_first))
        undo.enter_context(replacing(torch.cuda.CUDAGraph, "replay", self._noting_replays))
        compiling.admit_higher_order_ops(_Mode, undo)
        if compiling.CAN_COMPILE:
            undo.callback(ImportWatch(_INDUCTOR, self._attach_to_inductor).cancel)
        else:
            undo.enter_context(replacing(torch, "compile", _saying_it_is_off))
        if recorder.options.eager or not compiling.CAN_COMPILE:
            undo.callback(ImportWatch("torch._dynamo", self._stop_compiling).cancel)
        if "torch._dynamo" in sys.modules:  # Making an optimizer imports it.
            for optimizer in (o for o in gc.get_objects() if issubclass(type(o), Optimizer)):
                self._note_optimizer(optimizer, sys._getframe())
        self.threads = Threads(lambda: _Mode(self), self._move_to, self._report_thread, undo)

    def after_fork(self) -> None:
        self.threads.after_fork()
        self._start()

    def _start(self) -> None:
        self._stepping = Stepping(self.recorder, lambda: self.threads.claim())
        self._tracer = self._stepping.tracer
        self._missed_ops = False
        self.recorder.drains["torch"] = self._drain

    def _drain(self) -> None:
        if self._tracer.collectives.in_flight:
            with _outside_dispatch():
                self._tracer.collectives.land_finished()
        self._tracer.rows.settle()

    def before(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], frame: FrameType | None
    ) -> tuple[Schema | None, list[Run]]:
        recorder = self.recorder
        try:
            schema = self._schemas.get(id(func)) or self._learn(func)
            if schema.is_idle and not (schema.is_view and torch._C._current_graph_task_id() >= 0):
                return None, []
            with recorder.lock:
                runs = self._begin(schema, schema.runs(args, kwargs), frame)
                if schema.is_collective:  # They are counted even in steps that are not recorded.
                    self._tracer.collectives.before(schema, schema.named(args, kwargs), frame)
        except Exception as error:
            recorder.fail(error)
            return None, []
        if recorder.journal.is_suspicious:
            recorder.stop_if_faulty()
        return schema, runs

    def after(self, schema: Schema, runs: list[Run], result: Any) -> None:
        recorder = self.recorder
        try:
            with recorder.lock:
                if runs and recorder.is_on:
                    self._tracer.after(schema, runs, result)
                if schema.is_collective:
                    self._tracer.collectives.after(schema, result)
                if schema.checks_gradients:
                    self._stepping.on_gradient_check()
                elif schema.updates_scale:
                    self._stepping.on_scale_update()
                elif len(recorder.journal.rows) >= MOST_ROWS_IN_MEMORY:
                    recorder.flush()
        except Exception as error:
            recorder.fail(error)

    def watch(self, name: str, array: Any) -> bool:
        """Whether it is a PyTorch tensor."""
        if isinstance(array, Tensor):
            with _outside_dispatch():
                self._tracer.watch(name, array, sys._getframe())
        return isinstance(array, Tensor)

    def _learn(self, func: Any) -> Schema:
        return self._schemas.setdefault(id(func), Schema.of(func))

    def _may_record(self, frame: FrameType | None) -> bool:
        if loading._worker_info:  # What a DataLoader's worker makes is measured where it is used.
            self.recorder.journal.rows.clear()
            self.recorder.close()
            return False
        if self.recorder.journal.is_wanted:
            return True
        self._missed_ops = True
        if not self._stepping.has_updated and self._tracer.places.backward_node(frame) is None:
            self._tracer.places.at(frame)  # A call of the model may begin a step that is wanted.
        return self.recorder.journal.is_wanted

    def _begin(self, schema: Schema, runs: list[Run], frame: FrameType | None) -> list[Run]:
        """The runs, or none if the op is to pass unrecorded."""
        recorder = self.recorder
        if not self._may_record(frame):
            return []
        if self._missed_ops:
            self._missed_ops = False
            self._tracer.memories.forget_all()
        if not (schema.is_collective or self._tracer.before(schema, runs, frame)):
            return []
        if not recorder.has_begun:
            recorder.begin()
        if schema.is_opaque:
            message = f"the inside of {schema.type} is unseen: only its boundary is measured"
            hint = "; --eager looks inside" if schema is _COMPILED else ""
            recorder.journal.notice(message + hint, loses=False)
        return [] if schema.is_collective else runs

    def _before_update(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        has_closure = any(map(callable, (*args[1:], *kwargs.values())))
        outside_graphs(self._on_update)(optimizer, has_ended=False, has_closure=has_closure)

    def _after_update(self, optimizer: Optimizer, *_: Any) -> None:
        outside_graphs(self._on_update)(optimizer, has_ended=True)

    @uncompiled
    def _on_update(
        self, optimizer: Optimizer, *, has_ended: bool, has_closure: bool = False
    ) -> None:
        with self._working() as is_on:
            if is_on and has_ended:
                self._stepping.after_update(optimizer)
            elif is_on:
                self._note_optimizer(optimizer, sys._getframe())
                self._stepping.before_update(optimizer, has_closure=has_closure)
        self.recorder.stop_if_faulty()

    def _note_optimizer(self, optimizer: Optimizer, frame: FrameType) -> None:
        if optimizer not in self._stepping.optimizers:
            self._stepping.optimizers.add(optimizer)
            self._tracer.names.adopt_optimizer(optimizer, frame)

    def _noting_optimizers(self, original: Callable[..., None]) -> Callable[..., None]:
        def construct(optimizer: Optimizer, *args: Any, **kwargs: Any) -> None:
            original(optimizer, *args, **kwargs)
            with self.recorder.shielded(), _outside_dispatch():
                if self.recorder.is_on:
                    self._note_optimizer(optimizer, sys._getframe())

        return construct

    def _noting_frees(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """FSDP frees a gathered parameter like this, and grows it again before the next use."""

        def resize(storage: torch.UntypedStorage, size: int) -> Any:
            if not torch.compiler.is_compiling() and size == 0:
                self._tracer.memories.free(storage)
            return original(storage, size)

        return resize

    def _fetching_first(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """Waiting for the device while it captures a graph would spoil that."""

        def begin_capture(*args: Any, **kwargs: Any) -> Any:
            with self.recorder.shielded():
                self._tracer.rows.settle()
            return original(*args, **kwargs)

        return begin_capture

    def _noting_replays(self, original: Callable[[Any], None]) -> Callable[[Any], None]:
        def replay(graph: Any) -> None:
            original(graph)
            with self.recorder.shielded():
                if self.recorder.is_on and not self.is_in_compiled_region:
                    self._missed_ops = True
                    self.recorder.journal.notice(
                        "a CUDA graph was replayed, and its ops are unseen"
                    )

        return replay

    def _noting_roots(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @uncompiled
        def run_backward(roots: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
            if torch._C._current_graph_task_id() < 0:  # Not a checkpoint's own little pass.
                with self._working() as is_on:
                    if is_on:
                        self._stepping.before_backward()
                        self._mark_results(roots, sys._getframe())
            return original(roots, *args, **kwargs)

        return run_backward  # type: ignore[no-any-return]

    def _mark_results(self, roots: Sequence[Any], frame: FrameType) -> None:
        self._tracer.places.begin_backward()
        for root in tensors_in(roots):
            is_plain = type(root) is Tensor and torch._C._has_storage(root)
            is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(root)
            if is_plain and not is_wrapped and self._may_record(frame):
                self._tracer.mark_result(root, frame)

    def _attach_to_inductor(self) -> None:
        with self.recorder.shielded():
            graph = sys.modules[_INDUCTOR].CompiledFxGraph
            self.recorder.undo.enter_context(replacing(graph, "__call__", self._bounding_regions))

    def _bounding_regions(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """Generated kernels bypass the dispatcher, so a whole compiled graph counts as one op."""

        @uncompiled
        def call(graph: Any, inputs: list[Any]) -> Any:
            runs: list[Run] = []
            frame = sys._getframe()
            with self._working() as is_on:
                if is_on and not self.is_in_compiled_region:
                    changed = list(tensors_in([inputs[i] for i in graph.mutated_input_idxs]))
                    runs = self._begin(_COMPILED, [Run([*tensors_in(inputs)], changed)], frame)
            # The graph frees its inputs as early as it can, and reuses their memory.
            for run in runs:
                run.reads, run.operands, run.first_operand = [], [], None
            was_inside, self.is_in_compiled_region = self.is_in_compiled_region, True
            try:
                result = original(graph, inputs)
            finally:
                self.is_in_compiled_region = was_inside
            if runs:
                with _outside_dispatch():
                    self.after(_COMPILED, runs, result)
            return result

        return call  # type: ignore[no-any-return]

    def _stop_compiling(self) -> None:
        with self.recorder.shielded():
            compiling.stop_compiling(self.recorder.undo)

    @contextlib.contextmanager
    def _working(self) -> Iterator[bool]:
        """For work outside the dispatch mode. Gives whether there is anything to do."""
        is_seen = torch._C._current_graph_task_id() >= 0 or self.threads.claim()
        with self.recorder.shielded(), _outside_dispatch():
            yield self.recorder.is_on and is_seen

    def _move_to(self, thread: int) -> None:
        self._tracer.places.move_to(thread)

    def _report_thread(self) -> None:
        with self.recorder.shielded():
            if self.recorder.is_on:
                message = "a model also ran on a second thread, and only one is recorded at a time"
                self.recorder.journal.notice(message)


def _saying_it_is_off(compile: Callable[..., Any]) -> Callable[..., Any]:
    def say_and_compile(*args: Any, **kwargs: Any) -> Any:
        launched.say(f"torch.compile is off while recording PyTorch {torch.__version__}")
        return compile(*args, **kwargs)

    return say_and_compile


@contextlib.contextmanager
def _outside_dispatch() -> Iterator[None]:
    """The conditions that hold by themselves inside `__torch_dispatch__`."""
    with (
        _no_dispatch(),
        torch._C.DisableTorchFunction(),
        torch._C._DisableAutocast(),
        torch._C._AutoDispatchBelowAutograd(),
    ):
        yield
