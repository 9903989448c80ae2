"""Bar charts. NaN and Inf get bars of their own, with a fill that needs no colour."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tfdbg_cli.text.rich import RichLine

_EIGHTHS = " ▏▎▍▌▋▊▉"
_BAD_FILL = "!"
_SHORTEST, _LONGEST = 6, 60  # The longest bar, in columns.
_SHARE_WIDTH = 7
# Ways to write an edge, the most readable first. The last is always exact.
_FORMS = (*(f"{{:z.{n}f}}" for n in range(7)), "{:zg}", *(f"{{:z.{n}e}}" for n in range(17)))


class Bar(NamedTuple):
    label: str
    elements: int
    is_bad: bool = False


def bar_lines(bars: Sequence[Bar], width: int) -> list[RichLine]:
    """A line per bar. However small its share, a bar that is not empty can be seen."""
    counts = [f"{bar.elements:,}" for bar in bars]
    label_width, count_width = max(len(bar.label) for bar in bars), max(map(len, counts))
    room = width - label_width - count_width - 4
    has_shares = room >= 3 * _SHARE_WIDTH
    if has_shares:
        room -= _SHARE_WIDTH
    room = min(max(room, _SHORTEST), _LONGEST)
    total, tallest = sum(bar.elements for bar in bars), max(bar.elements for bar in bars)
    lines = []
    for bar, count in zip(bars, counts, strict=True):
        style = "bad" if bar.is_bad else None if bar.elements else "dim"
        line = RichLine(f"{bar.label:>{label_width}}  {count:>{count_width}}", style)
        if has_shares:
            line += RichLine(_share(bar.elements, total).rjust(_SHARE_WIDTH), "dim")
        line += RichLine(" │", "dim")
        if bar.elements:
            whole, part = divmod(max(round(8 * room * bar.elements / tallest), 1), 8)
            fill = _BAD_FILL * (whole or 1) if bar.is_bad else "█" * whole + _EIGHTHS[part].strip()
            line += RichLine(fill, style or "cyan")
        lines.append(line)
    return lines


def _share(elements: int, total: int) -> str:
    """Only all is 100%, and only none is nothing."""
    share = elements / (total or 1)
    if not elements or elements == total:
        return "100%" if elements else ""
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"


def range_labels(ranges: Sequence[tuple[float, float]]) -> list[str]:
    """Such as "0.5 .. 1.0", aligned, with as few digits as keep the edges in their places."""
    spans = [(low, high) for low, high in ranges if low != high]
    edges = [(edge, high / 2 - low / 2) for low, high in spans for edge in (low, high)]
    write = min(
        (form for form in _FORMS if all(_is_near(form, *edge) for edge in edges)),
        key=lambda form: max((len(form.format(edge)) for edge, _ in edges), default=0),
    ).format
    low_width = max((len(write(low)) for low, _ in spans), default=0)
    high_width = max((len(write(high)) for _, high in spans), default=0)
    return [
        _one_value(low)
        if low == high
        else f"{write(low):>{low_width}} .. {write(high):>{high_width}}"
        for low, high in ranges
    ]


def _is_near(form: str, edge: float, half_width: float) -> bool:
    error = abs(float(form.format(edge)) - edge)
    return error <= half_width / 50 and error <= abs(edge) / 20


def _one_value(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.7g}"
