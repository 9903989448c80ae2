"""What is damaged or missing in a dump."""

from __future__ import annotations

from typing import NamedTuple

from tfdbg_cli.model.names import printable


class Problem(NamedTuple):
    file: str
    offset: int | None
    message: str
    loses_tensors: bool = True  # If so, finding no fault in the rest proves nothing.
    may_heal: bool = False  # A writer that is still at work may just not have got this far.
    loses_edges: bool = False  # If so, NaN or Inf may have gone further than the graph shows.

    def __str__(self) -> str:
        place = self.file if self.offset is None else f"{self.file} at byte {self.offset}"
        return printable(f"{place}: {self.message}")
