"""GraphDef messages: the nodes that the user built, apart from the debugger's own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import filterfalse
from typing import NamedTuple

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.names import typeable
from tfdbg_cli.readers.tensorflow.merging import Column, columns_of
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.tensors import decode, dtype_name, spec_of

CONTROL = -1  # As the slot of an edge: it carries no value.

_COPY_PREFIX, _AWAITED_WATCH = "__copy_", "^__dbg_"
# A node starts with its name, and no name of the user's may start with an underscore.
_is_debuggers = re.compile(rb"\n[\x80-\xff]*[\0-\x7f]__(?:copy|dbg)_").match
_SENDS, _RECEIVES = {"_Send", "_HostSend"}, {"_Recv", "_HostRecv"}
_MUTING = b"mute_if_healthy"
_MOST_SHOWN = 16  # Elements of a constant among the attributes.

Edge = tuple[str, str, int]  # The consumer, the producer and its slot.


class Wiring(NamedTuple):
    """The user's nodes on one device. It is the same however they are watched."""

    names: tuple[str, ...]
    op_types: tuple[str, ...]
    edges: tuple[Edge, ...]
    sent: tuple[Edge, ...] = ()  # These go to another device, with a key in place of a consumer.
    received: tuple[tuple[str, str], ...] = ()  # A node, and the key of what it receives.


class Watches(Mapping[str, Message]):
    """The debugger's nodes, by name. They outnumber the user's, and few are ever parsed.

    One that is damaged raises DamageError only then.
    """

    def __init__(self, nodes: Sequence[bytes]) -> None:
        self._nodes = nodes

    def __len__(self) -> int:
        return len(self._by_name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __getitem__(self, name: str) -> Message:
        return parse("Node", self._by_name[name])

    @cached_property
    def _by_name(self) -> dict[str, bytes]:
        nodes = list(filter(_is_debuggers, self._nodes))
        return dict(zip(_columns(nodes)["name"].single(""), nodes, strict=True))


class Partition(NamedTuple):
    wiring: Wiring
    watches: Watches
    muted: set[str]  # Tensors, as `node:slot`, that leave no file while they are healthy.


def read_partition(graph_def: bytes) -> Partition:
    try:
        nodes = parse("UnparsedGraph", graph_def).nodes
    except DamageError as error:
        raise DamageError("not a valid GraphDef message") from error
    wiring = _wiring_of(list(filterfalse(_is_debuggers, nodes)))
    watches = Watches(nodes)
    return Partition(wiring, watches, _muted(watches) if _MUTING in graph_def else set())


def _muted(watches: Watches) -> set[str]:
    return {
        name.removeprefix("__dbg_").rsplit("_", 2)[0]
        for name in watches
        if name.endswith("_DebugNumericSummary")
        and any(
            _MUTING in data and parse("Attribute", data).value.bool
            for data in watches[name].attributes
        )
    }


def _wiring_of(nodes: list[bytes]) -> Wiring:
    columns = _columns(nodes)
    names, op_types = columns["name"].single(""), columns["op"].single("")
    edges = [
        _edge(name, source)
        for name, inputs in zip(names, columns["inputs"].repeated(), strict=True)
        for source in inputs
        if not source.startswith(_AWAITED_WATCH)
    ]
    shown = dict(zip(names, op_types, strict=True))
    if (_SENDS | _RECEIVES).isdisjoint(op_types):
        return Wiring(tuple(shown), tuple(shown.values()), tuple(edges))

    def keys_of(transfers: set[str]) -> dict[str, str]:
        places = [at for at, op_type in enumerate(op_types) if op_type in transfers]
        keys = (attributes_of(parse("Node", nodes[at])).get("tensor_name") for at in places)
        return {names[at]: key for at, key in zip(places, keys, strict=True) if key}

    sends, receives = keys_of(_SENDS), keys_of(_RECEIVES)
    for name in sends:
        del shown[name]
    return Wiring(
        tuple(shown),
        tuple(shown.values()),
        tuple(edge for edge in edges if edge[0] in shown),
        tuple((sends[name], producer, slot) for name, producer, slot in edges if name in sends),
        tuple((name, key) for name, key in receives.items() if name in shown),
    )


def _columns(nodes: list[bytes]) -> dict[str, Column]:
    columns, invalid = columns_of("Nodes", nodes)
    if invalid:
        raise DamageError("a node is damaged")
    return columns


def _edge(consumer: str, source: str) -> Edge:
    """A watched tensor reaches its consumers through `__copy_NODE_SLOT`."""
    if source.startswith(_COPY_PREFIX):
        node, _, slot = source.removeprefix(_COPY_PREFIX).rpartition("_")
        if slot == "0":
            return consumer, node, 0
        source = f"{node}:{slot}"
    if source.startswith("^"):
        return consumer, source[1:], CONTROL
    return consumer, *split_tensor_name(source)


def split_tensor_name(name: str) -> tuple[str, int]:
    node, colon, slot = name.rpartition(":")
    return (node, int(slot)) if colon and slot.isdecimal() and len(slot) < 10 else (name, 0)


def attributes_of(node: Message) -> dict[str, str]:
    attributes = (parse("Attribute", data) for data in node.attributes)
    return dict(sorted((attribute.name, _show(attribute.value)) for attribute in attributes))


def attributes_in(graph: Message, op_name: str) -> dict[str, str]:
    """Those of one node of a GraphDef, which goes by its name in the model."""
    return next((attributes_of(n) for n in graph.nodes if typeable(n.name) == op_name), {})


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
