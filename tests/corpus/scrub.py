"""Make a dump fit to publish: python -m tests.corpus.scrub FOLDER...

TensorFlow embeds the host name, absolute paths and every source file on any stack. This rewrites
them in place, with TensorFlow's own messages and record writer, so that the dump seems to come
from /project on a machine called "host". Only this project's files keep their text. Every record
keeps its place, and a file that was cut short stays cut short.
"""

import contextlib
import socket
import sys
import sysconfig
import tempfile
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf.debug_event_pb2 import DebugEvent
from tensorflow.core.util.event_pb2 import Event

from .archive import PROJECT

HOST = "host"
NEUTRAL_PROJECT = "/project"
# The first match wins, and a virtual environment often lies inside the project.
NEUTRAL_ROOTS = {
    sysconfig.get_path("purelib"): "/venv/lib/python3.11/site-packages",
    sysconfig.get_path("stdlib"): "/usr/lib/python3.11",
    str(PROJECT): NEUTRAL_PROJECT,
    tempfile.gettempdir(): "/tmp",  # AutoGraph's generated code.
}
RECORD_HEADER_BYTES = 12
RECORD_FOOTER_BYTES = 4
TEXT_FILES = ("expected.json", "report.txt")


def scrub(folder: Path) -> None:
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        if path.name.startswith("tfdbg_events."):
            scrub_debug_events(path)
        elif path.name.startswith("_tfdbg_graph_hash"):
            scrub_session_graph(path, folder)
        elif path.name in TEXT_FILES:
            path.write_text(neutral_text(path.read_text(), folder))
        path.rename(path.with_name(neutral_text(path.name, folder)))


def neutral_text(text: str, folder: Path) -> str:
    """Outside its own fields, the host is named only in file names, between dots."""
    for root in (PROJECT, folder):
        text = text.replace(f"{root}/", f"{NEUTRAL_PROJECT}/")
    return text.replace(f".{socket.gethostname()}.", f".{HOST}.")


def neutral_path(path: str) -> str:
    for root, neutral in NEUTRAL_ROOTS.items():
        if Path(path).is_relative_to(root):
            return f"{neutral}/{Path(path).relative_to(root).as_posix()}"
    if Path(path).is_absolute():
        raise ValueError(f"no neutral place is known for {path}")
    return path  # Such as "<frozen runpy>".


def scrub_debug_events(path: Path) -> None:
    records = []
    with contextlib.suppress(tf.errors.DataLossError):
        records.extend(tf.compat.v1.io.tf_record_iterator(str(path)))
    whole = sum(RECORD_HEADER_BYTES + len(record) + RECORD_FOOTER_BYTES for record in records)
    tail = path.read_bytes()[whole:]

    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(scrub_debug_event(record))
    # Half a record cannot be parsed, so all but its header is blanked.
    with path.open("ab") as file:
        file.write(tail[:RECORD_HEADER_BYTES].ljust(len(tail), b"\0"))


def scrub_debug_event(record: bytes) -> bytes:
    event = DebugEvent.FromString(record)
    match event.WhichOneof("what"):
        case "source_file":
            source = event.source_file
            source.host_name = HOST
            source.file_path = neutral_path(source.file_path)
            if not source.file_path.startswith(f"{NEUTRAL_PROJECT}/"):
                del source.lines[:]
        case "graph_op_creation" | "execution" as field:
            getattr(event, field).code_location.host_name = HOST
        case _:
            return record
    return event.SerializeToString()


def scrub_session_graph(path: Path, folder: Path) -> None:
    event = Event.FromString(path.read_bytes())
    graph = GraphDef.FromString(event.graph_def)
    for node in graph.node:
        for name in {"debug_urls", "debug_ops_spec"} & set(node.attr):
            urls = node.attr[name].list.s
            urls[:] = [neutral_text(url.decode(), folder).encode() for url in urls]
    event.graph_def = graph.SerializeToString(deterministic=True)
    path.write_bytes(event.SerializeToString())


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        scrub(Path(argument).resolve())
