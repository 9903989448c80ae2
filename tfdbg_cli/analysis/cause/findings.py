"""The results of a diagnosis."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.source import Frame

Verdict = Literal["fault", "healthy", "unknown"]

MOST_FINDINGS = 200  # Of each severity, in one part.
IN_THE_BACKWARD = "in the backward of"


class Operand(NamedTuple):
    name: str
    row: Row | None  # None if it was not recorded.
    value: Any = None  # At the finding's index.


class Related(NamedTuple):
    role: str  # Such as "masked by".
    row: Row


@dataclass
class Finding:
    row: Row
    reason: str
    remedy: str | None = None
    is_certain: bool = True  # Whether the dump proves that this op is where it began.
    source: Frame | None = None  # For a gradient, the line of its forward op.
    index: tuple[int, ...] | None = None  # The first offending element.
    operands: list[Operand] = field(default_factory=list)
    related: list[Related] = field(default_factory=list)
    chain: list[Row] = field(default_factory=list)  # From here to the damage.
    has_inferred_links: bool = False
    damage: str | None = None  # What it reached.
    is_stored: bool = False  # Whether that is a variable.
    steps: int = 1  # In how many it occurs.
    growth_began: int | None = None
    ranks: list[int] = field(default_factory=list)  # Those on which its op does this.
    reached: list[int] = field(default_factory=list)  # Others, to which a collective carried it.
    unseen_senders: list[int] = field(default_factory=list)  # It came from one of these.

    def __post_init__(self) -> None:
        self.source = self.source or self.row.source

    @property
    def library_source(self) -> Frame | None:
        return self.row.library_source if self.source == self.row.source else None

    @property
    def gist(self) -> str:
        """The start of the reason."""
        clauses = self.reason.partition("; ")[0].split(": ")
        return ": ".join(clauses[: 1 + self.reason.startswith(IN_THE_BACKWARD)])


GRADES = ("harmless", "warnings", "causes")  # The lists of a Diagnosis, the gravest last.


class Graded(NamedTuple):
    grade: int  # Into GRADES.
    finding: Finding


class UnreadVariable(NamedTuple):
    name: str
    written_by: str
    source: Frame | None


@dataclass
class Diagnosis:
    verdict: Verdict
    causes: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    harmless: list[Finding] = field(default_factory=list)
    tensors: int = 0
    measured: int = 0  # Of those, how many are known to be finite or not.
    blind_spots: list[str] = field(default_factory=list)  # Each is enough to rule out "healthy".
    notes: list[str] = field(default_factory=list)  # What else was out of sight.
    unread_variables: list[UnreadVariable] = field(default_factory=list)
    is_so_far: bool = False  # The dump may still grow.
    advice: list[str] = field(default_factory=list)  # How to record a dump that can tell.
