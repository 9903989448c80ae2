"""What the user wants of the running job: which tensors it sends, and where it waits."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import NamedTuple

from tfdbg_cli.analysis.selection import name_matches
from tfdbg_cli.live.writer import DumpWriter
from tfdbg_cli.model import progress
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.names import typeable
from tfdbg_cli.text.phrases import plural, size_text

MOST_GATES = 1_000_000

_POLL_SECONDS = 0.1


class State(IntEnum):
    """By TensorFlow's own numbers."""

    OFF = 1
    WATCH = 2
    BREAK = 3


class Gate(NamedTuple):
    """One debug op on one tensor."""

    node: str
    slot: int
    debug_op: str

    @property
    def tensor(self) -> str:
        return typeable(f"{self.node}:{self.slot}")

    def matches(self, pattern: re.Pattern[str]) -> bool:
        tensor = self.tensor
        return name_matches(pattern, tensor) or name_matches(pattern, f"{tensor}:{self.debug_op}")


class Pause(NamedTuple):
    tensor: str
    step: int


class _Rule(NamedTuple):
    """Holds the state of the gates that it matches between two bounds."""

    pattern: re.Pattern[str]
    least: State
    most: State

    def apply(self, state: State) -> State:
        return min(max(state, self.least), self.most)


class LiveJob:
    """Commands call it from one side and streams from the other, on any thread.

    Patterns are kept, since a graph arrives only when the job first runs it.
    """

    def __init__(self, url: str, writer: DumpWriter) -> None:
        self.url, self.writer = url, writer
        self.is_released = False
        self._changed = threading.Condition()
        self._rules: list[_Rule] = []
        self._states: dict[Gate, State] = {}
        self._gated: set[Gate] = set()  # The others send their tensor whether asked or not.
        self._open: dict[Gate, State] = {}
        self._pauses: dict[object, Pause] = {}
        self._passes = 0

    # For commands. Those that take a pattern return the tensors that it matches so far.

    def watch(self, pattern: re.Pattern[str]) -> list[str]:
        return self._add(_Rule(pattern, State.WATCH, State.BREAK))

    def unwatch(self, pattern: re.Pattern[str]) -> list[str]:
        return self._add(_Rule(pattern, State.OFF, State.OFF))

    def set_breakpoints(self, pattern: re.Pattern[str]) -> list[str]:
        return self._add(_Rule(pattern, State.BREAK, State.BREAK))

    def delete_breakpoints(self, pattern: re.Pattern[str]) -> list[str]:
        return self._add(_Rule(pattern, State.OFF, State.WATCH))

    def tensors(self, least: State = State.OFF) -> list[str]:
        with self._changed:
            return sorted({gate.tensor for gate, state in self._states.items() if state >= least})

    def matching(self, pattern: re.Pattern[str]) -> list[Gate]:
        with self._changed:
            return [gate for gate in self._states if gate.matches(pattern)]

    @property
    def watched(self) -> list[str]:
        return self.tensors(State.WATCH)

    @property
    def breakpoints(self) -> list[str]:
        return self.tensors(State.BREAK)

    @property
    def pauses(self) -> list[Pause]:
        with self._changed:
            return list(self._pauses.values())

    def resume(self, count: int = 1) -> list[Pause]:
        """Let a paused job run on to its `count`th breakpoint from here."""
        with self._changed:
            left = self.pauses
            if left:
                self._pauses, self._passes = {}, count - 1
                self._changed.notify_all()
            return left

    def wait_for_pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.pauses and time.monotonic() < deadline:
            progress.checkpoint()
            with self._changed:
                self._changed.wait_for(lambda: self._pauses, _POLL_SECONDS)

    def release(self) -> None:
        """For good: the job is to run as if no one were watching."""
        with self._changed:
            self.is_released = True
            self.resume()

    @property
    def amount_stored(self) -> str:
        tensors, steps = plural(self.writer.tensors, "tensor"), plural(self.writer.steps, "step")
        return f"{tensors} of {steps} ({size_text(self.writer.used)}B)"

    def status(self) -> str:
        writer = self.writer
        if pauses := self.pauses:
            places = ", ".join(f"{pause.tensor} in step {pause.step}" for pause in pauses)
            return f"Paused at {places}; `continue` runs on"
        if not writer.steps:
            return f"Waiting for a job on {self.url}"
        status = f"Listening on {self.url}: {self.amount_stored}"
        if writer.is_full:
            return f"{status}; full, so nothing more is stored"
        if self._gated and not self._open:
            return f"{status}; nothing is watched: use --watch REGEX, or `watch`"
        return status

    # For streams.

    def learn(self, gates: Mapping[Gate, bool]) -> None:
        """The debug ops of a graph, and whether each is gated."""
        with self._changed:
            new = [g for g in gates if g not in self._states or (gates[g] and g not in self._gated)]
            if len(self._states) + len(new) > MOST_GATES:
                raise DamageError(f"it watches over {MOST_GATES:,} tensors")
            self._gated.update(gate for gate in new if gates[gate])
            for gate in new:
                state = State.OFF if gate in self._gated else State.WATCH
                for rule in self._rules:
                    state = rule.apply(state) if gate.matches(rule.pattern) else state
                self._states[gate] = state
            self._list_open_gates()

    def open_gates(self) -> Mapping[Gate, State]:
        """Those that the job must be told of. It is the same object until they change."""
        if self.is_released:
            return {}
        if self.writer.is_full:  # So that the job runs at its own speed again.
            return {gate: state for gate, state in self._open.items() if state is State.BREAK}
        return self._open

    @property
    def has_gated_watches(self) -> bool:
        return not self._gated.isdisjoint(self._open)

    def is_wanted(self, gate: Gate) -> bool:
        return self._states.get(gate) is not State.OFF

    def is_gated(self, gate: Gate) -> bool:
        return gate in self._gated

    def pause(self, gate: Gate, step: int, is_connected: Callable[[], bool]) -> None:
        """Return when the job may run on."""
        with self._changed:
            if self.is_released or self._states[gate] is not State.BREAK:
                return
            if self._passes:
                self._passes -= 1
                return
            self._pauses[ticket := object()] = Pause(gate.tensor, step)
            self._changed.notify_all()
            while ticket in self._pauses and is_connected():
                self._changed.wait(_POLL_SECONDS)
            self._pauses.pop(ticket, None)

    def _add(self, rule: _Rule) -> list[str]:
        with self._changed:
            self._rules.append(rule)
            before = {gate: self._states[gate] for gate in self.matching(rule.pattern)}
            self._states |= {gate: rule.apply(state) for gate, state in before.items()}
            self._list_open_gates()
            if any(self.is_wanted(gate) == (state is State.OFF) for gate, state in before.items()):
                self.writer.lose("the watches were changed, so some steps lack some tensors")
            return sorted({gate.tensor for gate in before})

    def _list_open_gates(self) -> None:
        self._open = {
            gate: state
            for gate, state in self._states.items()
            if state is State.BREAK or (state is State.WATCH and gate in self._gated)
        }
