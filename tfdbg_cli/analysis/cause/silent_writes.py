"""Arithmetic inside a function that goes only into a variable, and that left no row.

A writer passes over integers, and over the floats that a dtype filter excludes, and says neither
which nor that there was a filter. So such arithmetic must show by its form that it only counts.
"""

from __future__ import annotations

from collections.abc import Iterator

from tfdbg_cli.analysis.cause.unmeasured import Type, Unmeasured
from tfdbg_cli.analysis.dataflow import Dataflow
from tfdbg_cli.analysis.op_kinds import INNOCENT, SOURCES, WRITES, Kind, is_for_integers
from tfdbg_cli.model.part import Part

_ADDS = frozenset({Kind.ADD, Kind.SUBTRACT})
_KEEPS_COUNTS = (INNOCENT - SOURCES) | _ADDS | {Kind.SUM, Kind.MULTIPLY, Kind.CAST}


def silent_writes(part: Part) -> Iterator[int]:
    """The tensors where such arithmetic begins, if it may be on floats."""
    unmeasured, flow = part.derived(Unmeasured), part.derived(Dataflow)
    if not (flow.has_functions and any(flow.kind(n) in WRITES for n in unmeasured.nodes.values())):
        return
    counts = set[int]()  # Integers, constants, and their sums and products.
    begun_at: dict[int, int] = {}
    for tensor, own in unmeasured.proven_types.items():
        node = unmeasured.nodes[tensor]
        kind, sources = flow.kind(node), unmeasured.sources(node)
        others = [s for s in sources if not (s.tensor in counts or unmeasured.is_exact(s))]
        held = [begun_at[source.tensor] for source in others if source.tensor in begun_at]
        is_integer = own is Type.EXACT or is_for_integers(flow.op_type(node))
        if kind in WRITES:  # An operand that was measured shows that the dtype is not excluded.
            yield from held if all(source.tensor in unmeasured.nodes for source in others) else ()
        elif is_integer or kind is Kind.CONSTANT or (kind in _KEEPS_COUNTS and not others):
            counts.add(tensor)
        elif held:
            begun_at[tensor] = held[0]
        elif not (node.is_recorded or kind in INNOCENT or (kind in _ADDS and len(others) == 1)):
            begun_at[tensor] = tensor
