"""Which two axes of a tensor are on show, and where the cursor is. All of it is arithmetic."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, SupportsInt

from tfdbg_cli.analysis.elements import Position
from tfdbg_cli.frontends.tui.pane import clamp
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text.rich import RichLine

_FOLDS = (20, 10, 5, 4, 2, 1)  # Lengths of a row that keep indices easy to add up.


@dataclass(frozen=True)
class Plane:
    shape: tuple[int, ...]
    index: Position  # Of the cursor.
    axes: tuple[int, ...]  # Down, then across. A vector has only the first, and a scalar neither.
    stepped_axis: int | None  # Of the others, the one that keys step along.
    fold: int = 1  # A vector is laid out in rows of this length.

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> Plane:
        """Shows the last two axes, passing over those of length 1 where it can."""
        by_interest = sorted(range(len(shape)), key=lambda axis: (shape[axis] > 1, axis))
        stepped = by_interest[-3] if len(shape) > 2 else None
        return cls(shape, (0,) * len(shape), tuple(sorted(by_interest[-2:])), stepped)

    @property
    def extent(self) -> tuple[int, int]:
        """Rows and columns."""
        if len(self.shape) < 2:
            return -(-sum(self.shape or [1]) // self.fold), self.fold
        return self.shape[self.axes[0]], self.shape[self.axes[1]]

    @property
    def cursor(self) -> tuple[int, int]:
        if len(self.shape) < 2:
            return divmod(sum(self.index), self.fold)
        return self.index[self.axes[0]], self.index[self.axes[1]]

    def at(self, row: int, column: int) -> Plane:
        rows, columns = self.extent
        row, column = clamp(row, rows - 1), clamp(column, columns - 1)
        if len(self.shape) < 2:
            return self.at_index(clamp(row * self.fold + column, n - 1) for n in self.shape)
        return self._moved({self.axes[0]: row, self.axes[1]: column})

    def at_index(self, index: Iterable[SupportsInt]) -> Plane:
        return replace(self, index=tuple(map(int, index)))

    def _moved(self, changes: dict[int, int]) -> Plane:
        return self.at_index(changes.get(axis, i) for axis, i in enumerate(self.index))

    def folded(self, most_columns: int) -> Plane:
        if len(self.shape) != 1:
            return self
        folds = (self.shape[0], *_FOLDS)
        return replace(self, fold=next(fold for fold in folds if fold <= most_columns))

    def column_label(self, column: int) -> str:
        return f"+{column}" if len(self.shape) == 1 and self.fold < self.shape[0] else str(column)

    def with_next_axis(self, which: int) -> Plane:
        """Another axis down (0) or across (1). A matrix is transposed."""
        if len(self.shape) < 2:
            raise UserError("this tensor has no other axis")
        axes, rank = list(self.axes), len(self.shape)
        axes[which] = (axes[which] + 1) % rank
        if axes[0] == axes[1]:
            axes[which if rank > 2 else 1 - which] = (axes[which] + 1) % rank
        stepped = self.axes[which] if self.stepped_axis in axes else self.stepped_axis
        return replace(self, axes=tuple(axes), stepped_axis=stepped)

    def with_next_stepped_axis(self) -> Plane:
        others = [axis for axis in range(len(self.shape)) if axis not in self.axes]
        return replace(self, stepped_axis=others[others.index(self._stepped) - 1])

    def stepped(self, by: int) -> Plane:
        axis = self._stepped
        return self._moved({axis: clamp(self.index[axis] + by, self.shape[axis] - 1)})

    @property
    def _stepped(self) -> int:
        if self.stepped_axis is None:
            raise UserError("every axis of this tensor is on show")
        return self.stepped_axis

    def caption(self) -> RichLine:
        """Such as [2, 0, ↓, →]."""
        line = RichLine("[")
        for axis, i in enumerate(self.index):
            if axis in self.axes:
                line += "↓→"[self.axes.index(axis)]
            else:
                line += RichLine(str(i), "key" if axis == self.stepped_axis else None)
            line += ", " if axis + 1 < len(self.shape) else "]"
        last = self.shape[self._stepped] - 1
        return line + RichLine(f"  axis {self._stepped}: 0 to {last}", "dim")

    def of_view(self, view: TensorView) -> TensorView:
        """The part of the tensor that is on show, turned as it is shown."""
        view = view[tuple(slice(None) if a in self.axes else i for a, i in enumerate(self.index))]
        return view if list(self.axes) == sorted(self.axes) else view.transpose((1, 0))

    def window(self, top: int, left: int, height: int, width: int) -> Window:
        rows, columns = self.extent
        spans = range(rows)[top : top + height], range(columns)[left : left + width]
        return Window(self.at(0, 0), *spans)


class Window(NamedTuple):
    plane: Plane  # With its cursor in the corner, so that moving the cursor reads nothing anew.
    rows: range
    columns: range

    def read(self, view: TensorView) -> Array:
        """The elements, flat."""
        plane, rows, columns = self
        if view.ndim < 2:
            return view.stretch(rows.start * plane.fold, rows.stop * plane.fold)
        return (
            plane.of_view(view)[rows.start : rows.stop, columns.start : columns.stop].read().ravel()
        )

    def place_of(self, plane: Plane) -> int | None:
        """Where the plane's cursor is among the elements."""
        row, column = plane.cursor
        if plane.at(0, 0) != self.plane or row not in self.rows or column not in self.columns:
            return None
        return self.rows.index(row) * len(self.columns) + self.columns.index(column)
