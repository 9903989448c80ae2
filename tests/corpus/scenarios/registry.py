"""How a scenario is declared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..facts import Facts, origin

Step = Callable[..., Any]
Batch = Sequence[np.ndarray]


@dataclass(frozen=True)
class Finding:
    """Where non-finite values first appear: on the line marked `# origin: OP_TYPE`."""

    op_type: str
    reason: str
    index: tuple[int, ...]
    """The first non-finite element of the op's result."""
    step: int = 0
    iteration: int | None = None
    fed_index: tuple[int, ...] | None = None
    """The data is to blame, at this element, and the op is only the first to read it."""
    related: str | None = None
    """Another marked op to name: the forward op of a gradient, or the op that masked a row."""
    parameter: str | None = None
    """The variable that the bad values end up in."""
    growth_step: int | None = None
    """The step of the first update that was too large; the loss grows from the next."""

    def facts(self, program: Callable[[], Step]) -> Facts:
        facts = {**vars(self), **origin(program, self.op_type)}
        return {**facts, "related": self.related and origin(program, self.related)}


@dataclass(frozen=True)
class Scenario:
    """`program()` makes the variables and returns the step, which runs once for each batch."""

    program: Callable[[], Step]
    batches: Sequence[Batch]
    causes: Sequence[Finding] = ()
    warnings: Sequence[Finding] = ()
    harmless: Sequence[Finding] = ()
    needs_keras: bool = False

    @property
    def about(self) -> str:
        return str(self.program.__doc__)

    def facts(self) -> Facts:
        findings = {"causes": self.causes, "warnings": self.warnings, "harmless": self.harmless}
        return {
            "verdict": "fault" if self.causes else "healthy",
            "steps": len(self.batches),
            **{kind: [f.facts(self.program) for f in each] for kind, each in findings.items()},
        }


SCENARIOS: dict[str, Scenario] = {}


def scenario(batches: Sequence[Batch], **answer: Any) -> Callable[[Any], Any]:
    def register(program: Callable[[], Step]) -> Callable[[], Step]:
        SCENARIOS[program.__name__] = Scenario(program, batches, **answer)
        return program

    return register
