"""A taint is the non-finite elements of one flavour in one row, with where they came from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import MOVES, SELECTS, Kind
from tfdbg_cli.model.statistics import BAD_COUNTS

# The flavours go by their columns. A flag does not say which it saw.
NAN, NEG_INF, POS_INF = BAD_COUNTS
VAGUE = "vague"

MOST_ORIGINS = 32  # Per taint. Past that, the earliest tell the story.


class Trust(IntEnum):
    """How well the dump shows that one taint led to another."""

    GUESSED = 0  # A link on the way is not recorded.
    POSSIBLE = 1  # An op on the way may have left it out, and let another through.
    SURE = 2


class Feed(NamedTuple):
    """A bad row that reaches an op."""

    row: int
    operand: int  # Its place among the op's data operands.
    is_direct: bool = True  # Nothing was computed between it and the op.
    is_inferred: bool = False
    is_guess: bool = False


@dataclass
class Feeds:
    bad: list[Feed] = field(default_factory=list)
    unseen: list[Node] = field(default_factory=list)  # Unmeasured values that may have been bad.


@dataclass(eq=False)
class Taint:
    node: Node
    flavour: str
    kind: Kind
    feeds: Feeds
    parents: dict[Taint, Feed] = field(default_factory=dict)
    masks: list[Taint] = field(default_factory=list)  # Those that this op made into NaN.
    origins: Origins = field(default_factory=dict)  # The born taints that may have led here.
    is_born: bool = False  # Some of it began here, or in an operand that was not recorded.
    is_given: bool = False  # Born as an Inf that the program supplied, as it does for a mask.
    is_fallback: bool = False  # Born here only if the guess at its parents is wrong.
    is_crowded_out: bool = False  # It is missing from the origins of a taint that it led to.
    is_mask_like: bool = False  # An Inf that may be meant, and has only been moved or rescaled.

    @property
    def roots(self) -> list[Taint]:
        """Its origins, if every guess is right."""
        return [origin for origin in self.origins if not origin.is_fallback]

    @property
    def is_only_given(self) -> bool:
        return all(root.is_given for root in self.roots)

    @property
    def is_raw(self) -> bool:
        """Whether it came from outside as it is, and no op computed it."""
        return all(root.kind in MOVES for root in self.roots)

    @property
    def is_literal(self) -> bool:
        """Whether its Inf was written in the program, as opposed to computed or read as data."""
        written = (Kind.CONSTANT, Kind.JOIN, *SELECTS)
        return all(root.is_given and root.kind in written for root in self.roots)


Origins = dict[Taint, Trust]


def at_most(origins: Origins, trust: Trust) -> Origins:
    return {origin: min(own, trust) for origin, own in origins.items()}


def merged(sets: Iterable[Origins]) -> Origins:
    """Each origin with the best of its paths. If there are too many, masks make way first."""
    origins: Origins = {}
    for one in sets:
        for origin, trust in one.items():
            origins[origin] = max(trust, origins.get(origin, trust))
    if len(origins) > MOST_ORIGINS:
        for origin in sorted(origins, key=lambda origin: origin.is_given)[MOST_ORIGINS:]:
            origin.is_crowded_out = True
            del origins[origin]
    return origins
