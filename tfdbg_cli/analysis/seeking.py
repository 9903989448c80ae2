"""Looking for the next element or row of some kind, either way, reading no further than it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from tfdbg_cli.model import progress
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.statistics import as_real
from tfdbg_cli.model.view import BLOCK_ELEMENTS, TensorView


def stretches(count: int, start: int, direction: int, longest: int) -> Iterator[tuple[int, int]]:
    """Ranges that cover `count` places once, from `start` and round the end. They start short."""
    length, left = 1, count
    while left:
        start %= count
        length = min(length, left, count - start if direction > 0 else start + 1)
        yield (start, start + length) if direction > 0 else (start + 1 - length, start + 1)
        start, left, length = start + direction * length, left - length, min(4 * length, longest)


def seek(count: int, start: int, direction: int, hits: Callable[[int, int], Array]) -> int | None:
    """The nearest place from `start` on that is marked. `hits` gives the marks of a range."""
    with progress.task("Searching", count, "") as advance:
        for begin, end in stretches(count, start, direction, BLOCK_ELEMENTS):
            if len(found := np.flatnonzero(hits(begin, end))):
                return begin + int(found[0 if direction > 0 else -1])
            advance(end - begin)
    return None


def extreme(view: TensorView, sign: int) -> int | None:
    """The flat position of the first largest finite element, or with -1 of the smallest."""
    best: tuple[int, float] | None = None
    with progress.task("Searching", view.size, "") as advance, np.errstate(all="ignore"):
        for number, block in enumerate(view.blocks()):
            values = as_real(block)
            places = np.flatnonzero(np.isfinite(values))
            if len(places):
                finite = values[places]
                at = finite.argmax() if sign > 0 else finite.argmin()
                if best is None or sign * finite.item(at) > best[1]:
                    best = number * BLOCK_ELEMENTS + int(places[at]), sign * finite.item(at)
            advance(block.size)
    return None if best is None else best[0]
