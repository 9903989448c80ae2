"""The three kinds of Event that a job sends, taken apart and checked."""

from __future__ import annotations

import json
import re
from typing import Generic, NamedTuple, TypeVar

from tfdbg_cli.live.job import Gate
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.readers.tensorflow.graphs import attributes_of, read_partition
from tfdbg_cli.readers.tensorflow.schema import Message, serialize
from tfdbg_cli.readers.tensorflow.wire import field_head

LONGEST_NAME = 4096
MOST_CHUNKS = 8192  # Of one tensor or graph. TensorFlow fills each with 4 MB.
MOST_UNFINISHED = 1024

_GRAPH_HEADER = re.compile(rb"\d{1,20},([^|]{0,4096}),\d{1,20}\|(\d{1,9})\|(\d{1,9})\|")
_DEBUG_NODE = re.compile(r"__dbg_(.+):(\d{1,9})_\d+_([A-Za-z0-9]+)")
_WATCH_KEY = re.compile(r"(.+):(\d{1,9}):([^:]*)", re.DOTALL)
_SUMMARY, _VALUE, _TENSOR, _CONTENT = 5, 1, 8, 4

Piece = TypeVar("Piece")


class Chunk(NamedTuple):
    whole: tuple[object, ...]  # Tells apart what is in transit at once. A name comes first.
    device: str
    number: int
    total: int


class Assembly(Generic[Piece]):
    """Collects chunks. Those of tensors that are computed in parallel arrive interleaved."""

    def __init__(self) -> None:
        self.unfinished: dict[tuple[object, ...], dict[int, Piece]] = {}

    def check(self, chunk: Chunk) -> None:
        if not 0 <= chunk.number < chunk.total <= MOST_CHUNKS:
            claim = f"chunk {chunk.number} of {chunk.total}"
            raise DamageError(f"it claims to be {claim}, and the limit is {MOST_CHUNKS:,}")
        if chunk.number in self.unfinished.get(chunk.whole, ()):
            raise DamageError(f"chunk {chunk.number} came twice")
        if chunk.whole not in self.unfinished and len(self.unfinished) == MOST_UNFINISHED:
            raise DamageError(f"{MOST_UNFINISHED:,} others are still unfinished")

    def add(self, chunk: Chunk, piece: Piece) -> list[Piece]:
        """All the pieces in order if this was the last, and otherwise none. `check` it first."""
        pieces = self.unfinished.setdefault(chunk.whole, {})
        pieces[chunk.number] = piece
        if len(pieces) < chunk.total:
            return []
        del self.unfinished[chunk.whole]
        return [pieces[number] for number in range(chunk.total)]


def graph_chunk(event: Message) -> tuple[Chunk, bytes]:
    data = event.graph_def
    header = _GRAPH_HEADER.match(data)
    if header is None:
        raise DamageError("a graph lacks its header")
    device, total = header[1].decode(errors="replace"), int(header[3])
    whole = ("a graph", data[: header.start(2)], total)
    return Chunk(whole, device, int(header[2]), total), data[header.end() :]


def gates_in(graph_def: bytes) -> dict[Gate, bool]:
    """Each debug op, and whether it is gated."""
    return {
        Gate(match[1], int(match[2]), match[3]): attributes_of(node).get("gated_grpc") == "True"
        for name, node in read_partition(graph_def).watches.items()
        if len(name) <= LONGEST_NAME and (match := _DEBUG_NODE.fullmatch(name))
    }


def signature_of(event: Message) -> str:
    """The feeds and fetches of the run that this event begins."""
    facts = _json_object(event.log.message, "a run's metadata")
    return ascii([facts.get(key) for key in ("input_names", "output_names", "target_nodes")])


def tensor_chunk(event: Message) -> tuple[Chunk, Gate]:
    value = event.summary.values[0]
    name = value.node_name
    facts = _json_object(value.metadata.plugin.content or "{}", "a tensor's metadata")
    match facts.get("device", ""), facts.get("chunkIndex", 0), facts.get("numChunks", 1):
        case str(device), int(number), int(total):
            pass
        case _:
            raise DamageError("a tensor's metadata has the wrong types")
    if max(len(name), len(device)) > LONGEST_NAME:
        raise DamageError(f"a name is over {LONGEST_NAME:,} characters long")
    key = _WATCH_KEY.fullmatch(name)
    if key is None:
        raise DamageError("a tensor is not named NODE:SLOT:DEBUG_OP")
    gate = Gate(key[1], int(key[2]), key[3])
    whole = (gate.tensor, name, device, event.wall_time.hex(), total)
    return Chunk(whole, device, number, total or 1), gate


def values_of(event: Message) -> bytes:
    """A chunk's values, in a form that can be laid end to end with those of the others."""
    tensor = event.summary.values[0].tensor
    return tensor.content or serialize("Tensor", strings=tensor.strings)


def head_of(event: Message, length: int) -> bytes:
    """What turns the `length` bytes of values of all of a tensor's chunks into one Event."""
    value = event.summary.values[0]
    head = serialize("Tensor", dtype=value.tensor.dtype, shape=value.tensor.shape)
    if value.tensor.content:
        head += field_head(_CONTENT, length)
    names = serialize("SummaryValue", tag=value.tag, node_name=value.node_name)
    time = serialize("Event", wall_time=event.wall_time)
    for before, number in ((names, _TENSOR), (b"", _VALUE), (time, _SUMMARY)):
        head = before + field_head(number, len(head) + length) + head
    return head


def _json_object(text: str | bytes, what: str) -> dict[str, object]:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise DamageError(f"{what} is not a JSON object")
    return found
