"""The file that is never dropped: the program's ops and source, and what became of each step."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.source import Frame
from tfdbg_cli.model.table import UNKNOWN
from tfdbg_cli.store.blocks import Block
from tfdbg_cli.store.recording import VERSION, StepHealth


class Ledger:
    """Definitions carry their numbers, so a damaged block shifts none of the others."""

    def __init__(self, name: str, builder: PartBuilder) -> None:
        self.name, self._builder = name, builder
        self.header: dict[str, Any] = {}
        self.ending: str | None = None
        self.notices: list[tuple[str, bool, str | None]] = []
        self.steps: dict[int, list[StepHealth]] = {}  # By segment.
        self.sizes: dict[tuple[int, str], int] = {}  # Of sealed files, by segment and kind.
        self.dropped: set[tuple[int, str]] = set()
        self.unfit_values = 0
        self.lacks_definitions = False
        self._frames: dict[int, int] = {}
        self._stacks: dict[int, int] = {}
        self._reasons: dict[int, int] = {}
        self._definitions: dict[int, tuple[str, str, str | None, int]] = {}
        self._ops: dict[int, int] = {}
        self._tensors: dict[int, int] = {}
        self._scope = builder.graph.add_scope("")

    def take(self, block: Block, offset: int) -> None:
        if "source" in block and block["text"]:  # Read now, so that any damage is reported.
            place = (self._builder.files[self.name], offset, block.end - offset)
            self._builder.texts[str(block["source"])] = place
        # In this order, each kind of definition refers only to earlier ones.
        for key in ("frames", "stacks", "reasons", "ops", "tensors", "variables"):
            for definition in block.get(key, ()):
                getattr(self, f"_define_{key}")(*definition)
        for key in ("header", "notice", "sealed", "dropped", "closed"):
            if key in block:
                getattr(self, f"_take_{key}")(block[key])

    def tensors(self, numbers: Array) -> Array:
        """The graph's tensors for the recorder's numbers."""
        distinct, places = np.unique(numbers, return_inverse=True)
        return np.array(list(map(self._tensor, distinct.tolist())), np.int32)[places]

    def reasons(self, numbers: Array) -> Array:
        distinct, places = np.unique(numbers, return_inverse=True)
        return np.array([self._reasons.get(n, UNKNOWN) for n in distinct.tolist()], int)[places]

    def _tensor(self, number: int) -> int:
        if number not in self._tensors:  # Its definition was lost.
            self.lacks_definitions = True
            op = self._builder.graph.add_op(f"tensor_{number}", "", self._scope)
            self._tensors[number] = self._builder.graph.tensors[op, 0]
        return self._tensors[number]

    def _define_frames(self, number: int, frame: list[Any]) -> None:
        file, line, function = frame
        self._frames[number] = self._builder.frames[Frame(str(file), int(line), str(function))]

    def _define_stacks(self, number: int, frames: list[int]) -> None:
        known = tuple(self._frames[frame] for frame in frames if frame in self._frames)
        self._stacks[number] = self._builder.stacks[known]

    def _define_reasons(self, number: int, text: str) -> None:
        self._reasons[number] = self._builder.reasons[printable(text)]

    def _define_ops(
        self, number: int, name: str, type: str, module: str | None, stack: int
    ) -> None:
        known_stack = self._stacks.get(stack, UNKNOWN)
        self._definitions[number] = (
            str(name),
            str(type),
            module and printable(module),
            known_stack,
        )

    def _define_tensors(self, number: int, op: int, slot: int, inputs: list[int]) -> None:
        """An op enters the graph with its first output."""
        graph = self._builder.graph
        if op not in self._definitions or not 0 <= slot < 1 << 31:
            return
        if op not in self._ops:
            name, type, module, stack = self._definitions[op]
            self._ops[op] = new = graph.add_op(name or "unnamed", type, self._scope)
            graph.stacks[new] = stack
            graph.inputs[new] = [self._tensors[n] for n in inputs if n in self._tensors]
            if module:
                graph.modules[new] = module
        self._tensors[number] = graph.tensors[self._ops[op], int(slot)]

    def _define_variables(self, tensor: int, name: str) -> None:
        self._builder.graph.variables[self._tensor(tensor)] = printable(name)

    def _take_header(self, header: dict[str, Any]) -> None:
        if header["version"] > VERSION:
            raise UserError(
                f"{self.name} has version {header['version']} of the recording format, "
                f"and this tfdbg-cli reads up to {VERSION}; upgrade it"
            )
        self.header = header

    def _take_notice(self, notice: dict[str, Any]) -> None:
        flags = notice["flags"] and printable(notice["flags"])
        self.notices.append((str(notice["message"]), bool(notice["loses"]), flags))

    def _take_sealed(self, sealed: dict[str, Any]) -> None:
        segment = int(sealed["segment"])
        self.steps[segment] = [StepHealth(*map(int, line)) for line in sealed["steps"]]  # type: ignore[arg-type]
        self.sizes |= {(segment, kind): int(size) for kind, size in sealed["sizes"].items()}
        self.unfit_values += int(sealed["unfit_values"])

    def _take_dropped(self, files: list[Any]) -> None:
        self.dropped |= {(int(segment), str(kind)) for segment, kind in files}

    def _take_closed(self, ending: str) -> None:
        self.ending = printable(ending)
