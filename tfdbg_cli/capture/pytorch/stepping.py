"""Where a step ends: after an optimizer's update, or else before the next call of the model."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from torch.nn import Module

from tfdbg_cli.capture.pytorch.names import has_state, parameters_of
from tfdbg_cli.capture.pytorch.tracer import Tracer

if TYPE_CHECKING:
    from tfdbg_cli.capture.recorder import Recorder

_MOST_IDLE_SEARCHES = 4  # In one update.


class Stepping:
    def __init__(self, recorder: Recorder, on_model: Callable[[], object]) -> None:
        self._recorder, self._on_model = recorder, on_model
        self.tracer = Tracer(recorder.journal, self._on_call)
        self.tracer.find_new_state = self._find_new_state
        self._idle_searches = self._state_size = 0
        self.optimizers = weakref.WeakSet[Any]()
        self._labelled = weakref.WeakSet[Any]()
        self.has_updated = False
        self._updating: list[Any] = []  # An optimizer may wrap another.
        self._finished: set[int] = set()  # Optimizers that have stepped since the last backward.
        self._is_update_due = False
        self._model: str | None = None  # The path of the module whose calls are counted.
        self._model_has_parameters = False
        self._call_start = 0

    def before_backward(self) -> None:
        self._finished.clear()

    def before_update(self, optimizer: Any, *, has_closure: bool) -> None:
        recorder, tracer = self._recorder, self.tracer
        self.has_updated = True
        if self._updating and self._updating[0] is optimizer:  # Its last update raised.
            self._updating.clear()
        self._updating.append(optimizer)
        if len(self._updating) > 1:
            return
        if has_closure or id(optimizer) in self._finished:
            self._finished.clear()
        elif self._finished and not recorder.is_manual:  # Several share one backward pass.
            recorder.resume_step()
        self._idle_searches = 0
        self._state_size = _state_size(optimizer)
        if optimizer not in self._labelled:
            self._labelled.add(optimizer)
            tracer.names.label_state(optimizer)
        if tracer.rows.meter.is_waiting:
            recorder.flush()
        tracer.places.optimizer = type(optimizer).__name__

    def after_update(self, optimizer: Any) -> None:
        if self._updating and self._updating[0] is not optimizer:
            self._updating.pop()
            return
        self._updating.clear()
        self.tracer.places.end_update()
        if _state_size(optimizer) != self._state_size:
            for tensor, variable in self.tracer.names.label_state(optimizer):
                self.tracer.mark_state(tensor, variable)
        self._finished.add(id(optimizer))
        self._end(can_wait=self.tracer.rows.meter.is_waiting)

    def on_gradient_check(self) -> None:
        self._recorder.journal.scaled_step = self._recorder.journal.step
        self._is_update_due = self.has_updated = True

    def on_scale_update(self) -> None:
        """A GradScaler does this last. If no update has ended the step by then, it skipped it."""
        if self._is_update_due:
            self._end()

    def _find_new_state(self) -> bool:
        """An optimizer makes its state in the middle of its first update."""
        if self._idle_searches >= _MOST_IDLE_SEARCHES:
            return False
        found = self.tracer.names.label_state(self._updating[-1])
        self._idle_searches += not found
        return bool(found)

    def _end(self, *, can_wait: bool = False) -> None:
        self._is_update_due = False
        if not self._recorder.is_manual:
            self._recorder.end_step(can_wait=can_wait)

    def _on_call(self, module: Module, path: str) -> None:
        recorder = self._recorder
        if has_state(module):
            self._on_model()
        if self.has_updated or recorder.is_manual:
            return
        held = {id(p) for optimizer in self.optimizers for p in parameters_of(optimizer)}
        if held and any(id(parameter) in held for parameter in module.parameters()):
            self._model, self._model_has_parameters = None, True
            return
        if path == self._model:
            recorder.end_step(since=self.tracer.start_of_feeding(self._call_start))
        elif not self._model_has_parameters:  # A loss module, say, gives way to the real model.
            self._model_has_parameters = next(module.parameters(), None) is not None
            if self._model is None or self._model_has_parameters:
                self._model = path
        if path == self._model:
            self._call_start = recorder.journal.serial


def _state_size(optimizer: Any) -> int:
    return sum(len(state) for state in optimizer.state.values() if isinstance(state, dict))
