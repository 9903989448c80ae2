"""Which tensors and steps are measured, and the reason for each one that is not."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from tfdbg_cli.capture.options import FILTERS, Options, flag


class Candidate(NamedTuple):
    name: str  # Of the op.
    type: str
    module: str | None
    position: int  # How many ops ran earlier in the step.
    is_scalar: bool
    obstacle: str | None = None  # Why it cannot be measured.


class Rule(NamedTuple):
    applies: Callable[[Candidate], object]
    reason: str | None  # None: measure it.


class Selection:
    """One ordered list of rules. The first that applies decides."""

    def __init__(self, options: Options) -> None:
        self._steps, self._every = options.span("steps"), options.every
        rules = [_filter(name, pattern) for name in FILTERS for pattern in options.patterns(name)]
        if options.ops is not None:
            ops = options.span("ops")
            reason = f"Its op lies outside --ops {options.ops}."
            rules.append(Rule(lambda tensor: tensor.position not in ops, reason))
        if not options.scalars:
            reason = "It is a scalar, and --no-scalars was given."
            rules.append(Rule(lambda tensor: tensor.is_scalar, reason))
        if rules and not any(rule.reason for rule in rules):  # Or the includes would be idle.
            rules.append(Rule(lambda tensor: True, "No --include option matches it."))
        self.rules = rules

    def reason_to_skip(self, tensor: Candidate) -> str | None:
        if tensor.obstacle:
            return tensor.obstacle
        return next((rule.reason for rule in self.rules if rule.applies(tensor)), None)

    def wants_step(self, step: int) -> bool:
        return step in self._steps and (step - self._steps.start) % self._every == 0


def _filter(option: str, pattern: re.Pattern[str]) -> Rule:
    verb, _, field = option.partition("_")

    def applies(tensor: Candidate) -> object:
        text = getattr(tensor, field or "name")
        return text is not None and pattern.search(text)

    reason = f"It matches {flag(option)} {pattern.pattern}."
    return Rule(applies, reason if verb == "exclude" else None)
