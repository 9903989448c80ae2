"""One call of SendEvents, which a job makes for each Session.run.

The job waits for exactly one reply after each graph, after the run's metadata, and after each
tensor on which it has a breakpoint. Only replies can change its gates.

Nothing tells one job's streams from another's, and a job keeps its gates from run to run. So each
stream opens the gates that it needs and closes them at its end, leaving no state to keep track of.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from tfdbg_cli.live import events
from tfdbg_cli.live.events import Assembly
from tfdbg_cli.live.job import Gate, LiveJob, State
from tfdbg_cli.live.writer import Run, Scratch
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.names import some_of
from tfdbg_cli.readers.tensorflow.schema import Message, parse, serialize

MOST_GRAPH_BYTES = 512 << 20  # In one stream. Graphs are held in memory until their run begins.


class Stream:
    def __init__(self, job: LiveJob, is_connected: Callable[[], bool]) -> None:
        self._job, self._writer, self._is_connected = job, job.writer, is_connected
        self._run: Run | None = None
        self._graph_chunks, self._tensor_chunks = Assembly[bytes](), Assembly[Scratch | None]()
        self._graphs: dict[str, bytes] = {}  # By device, until they are stored.
        self._graph_bytes = 0
        self._told: dict[Gate, State] = {}  # The gates that are open in the job.
        self._last_asked: Mapping[Gate, State] | None = None
        self._owed: set[Gate] = set()  # Closed breakpoints that the job may already be waiting on.

    @property
    def run(self) -> Run:
        """The workers of a cluster send no metadata. They take part in their master's run."""
        return self._run or self._writer.latest

    def receive(self, data: bytes) -> bytes | None:
        """The reply, if the job waits for one. Raises DamageError."""
        event = parse("Event", data)
        if event.summary.values:
            return self._on_tensor(event, data)
        if event.log.message:
            return self._on_metadata(event, data)
        return self._on_graph(event) if event.graph_def else None

    def farewell(self) -> bytes:
        """The job reads what is left of the replies once its run is over."""
        return _reply(dict.fromkeys(self._told, State.OFF))

    def close(self) -> None:
        for assembly in (self._graph_chunks, self._tensor_chunks):
            if names := [str(whole[0]) for whole in assembly.unfinished]:
                self._writer.lose(f"in step {self.run.step}, only part came of {some_of(names, 1)}")
        for files in self._tensor_chunks.unfinished.values():
            for file in files.values():
                self._writer.discard(file)
        if self._run is not None:
            self._writer.end_run(self._run)

    def _on_graph(self, event: Message) -> bytes | None:
        chunk, piece = events.graph_chunk(event)
        self._graph_chunks.check(chunk)
        self._graph_bytes += len(piece)
        if self._graph_bytes > MOST_GRAPH_BYTES:
            raise DamageError(f"the graphs of one run take over {MOST_GRAPH_BYTES:,} bytes")
        if not (pieces := self._graph_chunks.add(chunk, piece)):
            return None
        graph_def = b"".join(pieces)
        self._job.learn(events.gates_in(graph_def))
        stored = serialize("Event", wall_time=event.wall_time, graph_def=graph_def)
        self._graphs[chunk.device] = stored
        return _reply(self._changes())

    def _on_metadata(self, event: Message, data: bytes) -> bytes:
        signature = events.signature_of(event)
        if self._run is not None:
            self._writer.end_run(self._run)
        self._run = self._writer.begin_run(data, signature, self._take_graphs())
        changes = self._changes()
        return _reply(self._told | changes)

    def _on_tensor(self, event: Message, data: bytes) -> bytes | None:
        job, writer = self._job, self._writer
        chunk, gate = events.tensor_chunk(event)
        self._tensor_chunks.check(chunk)
        if self._graphs:
            writer.add_graphs(self.run, self._take_graphs())
        is_waiting = self._told.get(gate) is State.BREAK or gate in self._owed
        # The same tensor may be gated in one graph and not in another.
        is_kept = job.is_wanted(gate) or (job.is_gated(gate) and not is_waiting)
        piece = data if chunk.total == 1 else events.values_of(event)
        file = writer.spool(len(piece), [piece]) if is_kept else None
        if not (pieces := self._tensor_chunks.add(chunk, file)):
            return None
        writer.add_tensor(
            self.run, chunk.device, self._join(event, pieces) if len(pieces) > 1 else file
        )
        if not is_waiting:
            return None
        self._owed.discard(gate)
        job.pause(gate, self.run.step, self._is_connected)
        return _reply(self._changes())

    def _join(self, event: Message, pieces: list[Scratch | None]) -> Scratch | None:
        files = [file for file in pieces if file is not None]
        if len(files) == len(pieces):
            return self._writer.join(events.head_of(event, sum(f.size for f in files)), files)
        for file in files:
            self._writer.discard(file)
        return None

    def _take_graphs(self) -> dict[str, bytes]:
        graphs, self._graphs, self._graph_bytes = self._graphs, {}, 0
        return graphs

    def _changes(self) -> dict[Gate, State]:
        """What brings the job's gates in line with the user's wishes."""
        job, asked = self._job, self._job.open_gates()
        if job.is_released and job.has_gated_watches:
            self._writer.lose("`listen` was left while the job was still running")
        if asked is self._last_asked:
            return {}
        wanted, self._last_asked = dict(asked), asked
        armed = {gate: state for gate, state in self._told.items() if state is State.BREAK}
        if job.is_released:
            self._owed |= armed.keys()
        else:
            # Another of the job's threads may be about to wait on a breakpoint that we take away.
            # So each stays until the run ends, and one that the user deleted is answered at once.
            wanted |= armed
        changes = {gate: State.OFF for gate in self._told if gate not in wanted}
        changes |= {gate: state for gate, state in wanted.items() if self._told.get(gate) != state}
        self._told = wanted
        return changes


def _reply(states: Mapping[Gate, State]) -> bytes:
    changes = [{**gate._asdict(), "state": state} for gate, state in states.items()]
    return serialize("EventReply", changes=changes)
