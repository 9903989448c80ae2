"""A grid of numbers as shades. NaN and Inf are letters, which arrows point to from the edges."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.statistics import BAD_COUNTS
from tfdbg_cli.text import phrases
from tfdbg_cli.text.captions import flowed
from tfdbg_cli.text.rich import FontAttr, RichLine

_SHADES = "·░▒▓█"
_MARKS = {"N": "nan", "-": "-inf", "+": "+inf", "!": "mixed"}  # The first three as in BAD_COUNTS.
_MARK_STYLE = ("bad", "black_on_white")
_WIDEST_CELL = 4
FRAME = 5  # Columns around the grid, besides its labels.


def heatmap_lines(
    values: Array, bad: Mapping[str, Array], labels: Sequence[str], cell_width: int, width: int
) -> list[RichLine]:
    """`labels` name the rows, and each column stands for `cell_width` indices."""
    margin, columns = max(map(len, labels)), values.shape[1]
    repeat = min(max((width - margin - FRAME) // columns, 1), _WIDEST_CELL)
    kinds = np.stack([bad[name] > 0 for name in BAD_COUNTS])
    is_bad = kinds.sum(axis=0) > 0
    marks = np.array(list(_MARKS))[np.where(kinds.sum(axis=0) > 1, -1, kinds.argmax(axis=0))]
    glyphs = np.where(is_bad, marks, _shades(values))
    indent, edge = " " * margin, "─" * (columns * repeat)
    lines = [
        RichLine(f"{indent}  {_ruler(columns, repeat, cell_width)}", "dim"),
        RichLine(f"{indent} ┌{edge}┐", "dim"),
    ]
    for row, label in enumerate(labels):
        line = RichLine(f"{label:>{margin}} │", "dim")
        cells = zip(glyphs[row].tolist(), (values[row] < 0).tolist(), strict=True)
        for (glyph, is_negative), run in itertools.groupby(cells):
            line += RichLine(glyph * repeat * len(list(run)), _style(glyph, is_negative))
        line += RichLine("│", "dim")
        if is_bad[row].any():
            counts = (int(bad[name][row].sum()) for name in BAD_COUNTS)
            note = f" < {phrases.health_text('bad', *counts)}"
            line += RichLine(note if len(line) + len(note) <= width else " <", "bad")
        lines.append(line)
    lines.append(RichLine(f"{indent} └{edge}┘", "dim"))
    if is_bad.any():
        arrows = "".join(("^" if hit else " ") * repeat for hit in is_bad.any(axis=0))
        lines.append(f"{indent}  " + RichLine(arrows.rstrip(), "bad"))
    return lines + flowed(_legend(values, set(glyphs.flat)), width, "  ")


def _shades(values: Array) -> Array:
    """Blank where a cell has no finite element."""
    known = ~np.isnan(values)
    levels = np.full(values.shape, -1)
    if known.any():
        unit = values[known] / (np.abs(values[known]).max() or 1)  # So that no span overflows.
        position = (unit - unit.min()) / np.ptp(unit) if np.ptp(unit) else np.zeros_like(unit)
        levels[known] = np.minimum(position * len(_SHADES), len(_SHADES) - 1)
    return np.asarray(np.array([*_SHADES, " "])[levels])


def _style(glyph: str, is_negative: bool) -> FontAttr:
    return _MARK_STYLE if glyph in _MARKS else "blue" if is_negative else "cyan"


def _ruler(columns: int, repeat: int, cell_width: int) -> str:
    needed = len(str((columns - 1) * cell_width)) + 1
    every = next(2**power for power in itertools.count() if 2**power * repeat >= max(needed, 4))
    ticks = (str(column * cell_width).ljust(every * repeat) for column in range(0, columns, every))
    ruler = "".join(ticks).rstrip()
    return ruler if len(ruler) <= columns * repeat + 3 else ruler.rpartition(" ")[0].rstrip()


def _legend(values: Array, glyphs: set[str]) -> list[RichLine]:
    legend = []
    if not np.isnan(values).all():
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        digits = next((n for n in range(4, 18) if f"{low:.{n}g}" != f"{high:.{n}g}"), 4)
        scale = RichLine(f"{low:.{digits}g} ")
        for level, shade in enumerate(_SHADES if low < high else _SHADES[0]):
            share = (level + 0.5) / len(_SHADES)
            scale += RichLine(shade * 2, _style(shade, low * (1 - share) + high * share < 0))
        legend.append(scale + f" {high:.{digits}g}" if low < high else scale)
    marks = (mark for mark in _MARKS if mark in glyphs)
    return legend + [RichLine(mark, _MARK_STYLE) + f" {_MARKS[mark]}" for mark in marks]
