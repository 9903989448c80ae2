"""What is known of a call while it is under way."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

if TYPE_CHECKING:
    from tfdbg_cli.capture.catalog import Op
    from tfdbg_cli.capture.journal import Arguments, Row
    from tfdbg_cli.capture.pytorch.memory import Spot


class Run:
    """An op, or its work on one element of its lists."""

    op: Op

    def __init__(
        self,
        reads: list[Tensor],
        targets: list[Tensor],
        arguments: Arguments = (),
        element: int | None = None,
    ) -> None:
        self.reads = reads
        self.targets = targets  # Changed in place.
        self.arguments = arguments
        self.element = element
        self.operands: list[Spot] = []  # Where the tensors that it reads lie,
        self.inputs: list[Row] = []  # and their rows.
        self.first_operand: Tensor | None = None  # A copy, if the op overwrites it.
        self.subject: str | None = None
        self.is_update = False  # An optimizer runs it.
        self.is_scaling = False  # A GradScaler runs it.
        self.is_scratch = False  # It allocates memory that PyTorch itself is about to fill.
