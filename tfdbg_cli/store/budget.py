"""How much disk a dump may take, as `record` and `listen` are told."""

from __future__ import annotations

import re

from tfdbg_cli.model.errors import UserError

DEFAULT_BUDGET = "2GB"

_LEAST_KILOBYTES = 100
_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,15})?) ?(?:([kmgt])(i)?)?b?", re.IGNORECASE)


def parse_budget(budget: int | str) -> int:
    """In bytes."""
    match = _SIZE.fullmatch(str(budget))
    if not match:
        raise UserError(f"--budget: {budget!r} is not a size, such as 500MB or 2GB")
    power = " kmgt".index((match[2] or " ").lower())
    size = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
    if size < _LEAST_KILOBYTES * 1000:
        raise UserError(f"--budget must be at least {_LEAST_KILOBYTES}kB")
    return size
