"""Follows a v2 file set: reads what was appended, and arranges only the last few steps anew."""

from __future__ import annotations

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.growing import GrowingTable, Reading
from tfdbg_cli.model.workers import Workers
from tfdbg_cli.readers.format import Origin, Scanner, StartOver
from tfdbg_cli.readers.v2 import EVENT_FILES
from tfdbg_cli.readers.v2.events import Events
from tfdbg_cli.readers.v2.files import EXECUTIONS, TRACES
from tfdbg_cli.readers.v2.history import History
from tfdbg_cli.readers.v2.scan import Assembler, Counts, Piece, Stretch
from tfdbg_cli.readers.v2.steps import Rhythm
from tfdbg_cli.readers.v2.timeline import Timeline

# Steps are inferred. A run has to show this much before they are taken to be known for good.
RECORDS_TO_SETTLE, STEPS_TO_SETTLE = 20_000, 12
_OPEN_STEPS = 3


class GrowingFileSet(Scanner):
    _assembler: Assembler

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._program: dict[str, int] | None = None
        self._tails = {suffix: Events() for suffix in EVENT_FILES}
        # All that is known of the settled steps.
        self._table, self._history, self._counts = GrowingTable(), History(), Counts()
        self._rhythm: Rhythm | None = None
        self._latest = dict.fromkeys(EVENT_FILES, -np.inf)

    def read(self, origin: Origin) -> Reading:
        modes = self._assembler.files.modes if len(self._table) else None
        self._read_events(origin)
        assembler = self._assembler
        if modes not in (None, assembler.files.modes):
            raise StartOver  # Why a row holds no value depends on them all.
        stretch = assembler.arrange(self._tails[EXECUTIONS], self._tails[TRACES], self._rhythm)
        pieces: list[Piece] = []
        if (step := self._first_open_step(stretch.timeline)) is not None:
            settling, stretch = self._split(stretch, step)
            pieces.append(self._settle(settling))
        count = sum(len(piece.edge_counts) for piece in pieces)
        draft = assembler.builder.fork()
        pieces.append(assembler.rows(stretch, draft, self._history.fork(), self._counts))
        return self._table.publish(assembler.finish(pieces, draft), count)

    def _read_events(self, origin: Origin) -> None:
        program = {f.name: f.size for f in origin.files if not f.name.endswith(EVENT_FILES)}
        if self._program not in (None, program):
            raise StartOver  # Earlier records may refer to what it has gained.
        done = self._assembler.files.bytes_read if self._program is not None else 0
        with progress.task("Indexing", sum(file.size for file in origin.files) - done) as advance:
            if self._program is None:
                self._program, self._assembler = program, Assembler(origin, advance, self._workers)
            self._assembler.files.move_on(origin, advance)
            for suffix, other in (EVENT_FILES, EVENT_FILES[::-1]):
                tail, new = self._tails[suffix], self._assembler.files.columns(suffix)
                if len(new) and not len(tail) and new.records["time"][0] <= self._latest[other]:
                    raise StartOver  # It was silent for so long that steps settled without it.
                self._tails[suffix] = tail.followed_by(new)
        self._assembler.files.seal()

    def _first_open_step(self, timeline: Timeline) -> int | None:
        """None if no step can settle now."""
        by_file = [
            steps for steps in (timeline.execution_steps, timeline.trace_steps) if len(steps)
        ]
        if timeline.rhythm is None or not by_file:
            return None

        def records_from(step: int) -> int:
            return sum(int(np.count_nonzero(steps >= step)) for steps in by_file)

        slower, last = min(int(s[-1]) for s in by_file), max(int(s[-1]) for s in by_file)
        total, step = sum(map(len, by_file)), last + 1 - _OPEN_STEPS
        # The files are flushed apart. The slower is awaited, unless it has missed most of the run.
        if records_from(slower + 1) <= max(RECORDS_TO_SETTLE, (len(self._table) + total) // 2):
            step = min(step, slower)
        left = records_from(step)
        if self._rhythm is None:
            is_known = total >= RECORDS_TO_SETTLE and step >= STEPS_TO_SETTLE and 3 * left < total
            return step if is_known else None
        if records_from(last) > len(self._table) + total - left:
            raise StartOver  # The loop that made the steps has ended: it was not the main one.
        return step if left < total else None

    def _split(self, stretch: Stretch, step: int) -> tuple[Stretch, Stretch]:
        """What comes before a step, and the rest, which alone stays in the tails."""
        traces_before, execution_steps, trace_steps, rhythm = stretch.timeline
        e, t = (int(np.count_nonzero(steps < step)) for steps in (execution_steps, trace_steps))
        heads = {}
        for suffix, count in ((EXECUTIONS, e), (TRACES, t)):
            heads[suffix], self._tails[suffix] = self._tails[suffix].split(count)
            times = heads[suffix].records.get("time", ())
            self._latest[suffix] = np.fmax.reduce(times, initial=self._latest[suffix])
        self._assembler.losses.settle(e, t)
        assert rhythm
        self._rhythm = rhythm._replace(first_step=step)
        return (
            Stretch(
                self._assembler.executions(heads[EXECUTIONS]),
                {name: column[:t] for name, column in stretch.traces.items()},
                Timeline(traces_before[:e], execution_steps[:e], trace_steps[:t], rhythm),
            ),
            Stretch(
                self._assembler.executions(self._tails[EXECUTIONS]),
                {name: column[t:] for name, column in stretch.traces.items()},
                Timeline(traces_before[e:] - t, execution_steps[e:], trace_steps[t:], rhythm),
            ),
        )

    def _settle(self, stretch: Stretch) -> Piece:
        builder, before = self._assembler.builder, self._counts
        piece = self._assembler.rows(stretch, builder, self._history, before)
        stretch.executions.enter_outputs(self._history)
        builder.settle(piece.columns)
        traced, eager = len(stretch.timeline.trace_steps), len(stretch.executions.row_owners)
        self._counts = Counts(before.traced + traced, before.eager + eager)
        return piece
