"""GraphDef messages, as the user built them: without the debugger's nodes or device transfers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.tensors import decode, dtype_name, spec_of

_COPY_PREFIX, _AWAITED_WATCH = "__copy_", "^__dbg_"
_DEBUGGERS = (_COPY_PREFIX, "__dbg_")  # No name of the user's may start with an underscore.
_TRANSFERS = {"_Send", "_Recv", "_HostSend", "_HostRecv"}
_MOST_SHOWN = 16  # Elements of a constant among the attributes.


class Node(NamedTuple):
    name: str
    op: str
    inputs: tuple[str, ...]  # "name", "name:slot", or "^name" for a control edge.
    transfer: str | None  # What a _Send shares with its _Recv.


class Watches(Mapping[str, Message]):
    """The debugger's nodes, by name. They outnumber the user's, and few are ever looked at."""

    def __init__(self, graph: Message, places: dict[str, int]) -> None:
        self._nodes, self._places = graph.nodes, places

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __getitem__(self, name: str) -> Message:
        return self._nodes[self._places[name]]


class Partition(NamedTuple):
    nodes: tuple[Node, ...]
    watches: Watches


def read_partition(graph: Message) -> Partition:
    messages = graph.nodes
    places = {node.name: place for place, node in enumerate(messages)}
    nodes = []
    for name in [name for name in places if not name.startswith(_DEBUGGERS)]:
        node = messages[places.pop(name)]
        inputs = [_original(one) for one in node.inputs[:] if not one.startswith(_AWAITED_WATCH)]
        op = node.op
        transfer = attributes_of(node).get("tensor_name") if op in _TRANSFERS else None
        nodes.append(Node._make((name, op, tuple(inputs), transfer)))
    return Partition(tuple(nodes), Watches(graph, places))


def _original(input: str) -> str:
    """A watched tensor reaches its consumers through `__copy_NODE_SLOT`."""
    if not input.startswith(_COPY_PREFIX):
        return input
    node, _, slot = input.removeprefix(_COPY_PREFIX).rpartition("_")
    return node if slot == "0" else f"{node}:{slot}"


def split_tensor_name(name: str) -> tuple[str, int]:
    node, colon, slot = name.rpartition(":")
    return (node, int(slot)) if colon and slot.isdecimal() and len(slot) < 10 else (name, 0)


def attributes_of(node: Message) -> dict[str, str]:
    attributes = (parse("Attribute", data) for data in node.attributes)
    return dict(sorted((attribute.name, _show(attribute.value)) for attribute in attributes))


def _show(value: Message) -> str:
    if value.HasField("list"):
        items = [(f.name, item) for f, items in value.list.ListFields() for item in items]
        return f"[{', '.join(_show_item(*item) for item in items)}]"
    return "".join(_show_item(field.name, item) for field, item in value.ListFields())


def _show_item(kind: str, item: Message) -> str:
    match kind:
        case "text":
            return str(item.decode(errors="backslashreplace"))
        case "type":
            return dtype_name(item) or "?"
        case "float":
            return f"{item:.9g}"
        case "function":
            return str(item.name)
        case "shape":
            lengths = ("?" if dim.size < 0 else str(dim.size) for dim in item.dim)
            return "?" if item.unknown_rank else f"({', '.join(lengths)})"
        case "tensor":
            return _show_constant(item)
    return str(item)


def _show_constant(tensor: Message) -> str:
    try:
        spec = spec_of(tensor)
        if spec.size > _MOST_SHOWN:
            return f"{spec.dtype} {spec.shape}"
        has_values = len(tensor.ListFields()) > 2
        return f"{spec.dtype} {spec.shape} {decode(tensor).tolist() if has_values else 'zeros'}"
    except DamageError as error:
        return f"? ({error})"
