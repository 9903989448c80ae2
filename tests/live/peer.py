"""A server in this process, and a plain grpcio client that plays a job's part against it."""

import contextlib
import json
import queue
import time

import grpc
import numpy as np

from tfdbg_cli.live.job import LiveJob
from tfdbg_cli.live.server import SERVICE, Server
from tfdbg_cli.live.writer import DumpWriter
from tfdbg_cli.readers.tensorflow.schema import parse, serialize

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
OFF, WATCH, BREAK = 1, 2, 3
PATIENCE = 30  # Seconds. Only a test that is failing waits so long.


@contextlib.contextmanager
def listening(folder, budget=1 << 30):
    server = Server("127.0.0.1", 0)
    job = LiveJob(server.url, DumpWriter(str(folder), budget))
    with server.serving(job):
        yield job


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def connect(url):
    assert url.startswith("grpc://127.0.0.1:")
    return grpc.insecure_channel(url.removeprefix("grpc://"), [("grpc.enable_http_proxy", 0)])


def call(url, method, data):
    with connect(url) as channel:
        return channel.unary_unary(f"/{SERVICE}/{method}")(data, timeout=PATIENCE)


class Run:
    """One stream. `gates` is the state that the replies so far have left, by node."""

    def __init__(self, url):
        self.gates = {}
        self._channel, self._events = connect(url), queue.SimpleQueue()
        send_events = self._channel.stream_stream(f"/{SERVICE}/SendEvents")
        self._replies = send_events(iter(self._events.get, None), timeout=PATIENCE)

    def send(self, *events):
        for event in events:
            self._events.put(event)
        return self

    def begin(self, *graphs, fetch="out"):
        for event in (*graphs, metadata(fetch)):
            self.send(event).await_reply()
        return self

    def await_reply(self):
        self._apply(next(self._replies))

    def finish(self):
        """The number of replies that were still unread."""
        self._events.put(None)
        with self._channel:
            return len([self._apply(reply) for reply in self._replies])

    def drop(self):
        self._replies.cancel()
        self._events.put(None)
        self._channel.close()

    def _apply(self, reply):
        for change in parse("EventReply", reply).changes:
            if change.state == OFF:
                del self.gates[change.node]  # TensorFlow logs an error if it is not open.
            else:
                self.gates[change.node] = change.state


def metadata(fetch="out"):
    facts = {"input_names": [], "output_names": [fetch], "target_nodes": []}
    return serialize("Event", log={"message": json.dumps(facts)})


def graph_def(*names, gated=True, op="Log"):
    gate = serialize("Attribute", name="gated_grpc", value={"bool": gated})
    nodes = []
    for name in names:
        nodes += [
            {"name": name, "op": op},
            {"name": f"__copy_{name}_0", "op": "Copy", "inputs": [name]},
            {"name": f"__dbg_{name}:0_0_DebugIdentity", "attributes": [gate]},
        ]
    return serialize("GraphDef", nodes=nodes)


def graph_chunk(data, number=0, total=1, device=CPU):
    return serialize("Event", graph_def=f"7,{device},1|{number}|{total}|".encode() + data)


def graph(*names, device=CPU, **how):
    return graph_chunk(graph_def(*names, **how), device=device)


def event(name, tensor, *, device=CPU, number=0, total=1):
    facts = {"device": device, "numChunks": total, "chunkIndex": number}
    value = {"node_name": f"{name}:0:DebugIdentity", "tensor": tensor}
    value["metadata"] = {"plugin": {"name": "debugger", "content": json.dumps(facts).encode()}}
    return serialize("Event", wall_time=1, summary={"values": [value]})


def chunks(name, values, size, **where):
    values = np.asarray(values, np.float32)
    data, shape = values.tobytes(), {"dim": [{"size": length} for length in values.shape]}
    pieces = [data[start : start + size] for start in range(0, len(data), size)]
    return [
        event(
            name,
            {"dtype": 1, "shape": shape, "content": piece},
            number=n,
            total=len(pieces),
            **where,
        )
        for n, piece in enumerate(pieces)
    ]


def tensor(name, values=1.0, **where):
    return chunks(name, values, 1 << 30, **where)[0]
