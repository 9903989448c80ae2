"""Sets of ranks as short text, such as "0-3,8", in recordings and on the screen."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable

MOST_RANKS = 1 << 20
_MOST_STRETCHES = 6  # In a phrase.
_STRETCH = re.compile(r"([0-9]{1,7})(?:-([0-9]{1,7}))?")


def ranks_text(ranks: Iterable[int]) -> str:
    return ",".join(_stretches(ranks))


def ranks_in(text: object) -> list[int]:
    """The reverse of `ranks_text`. Anything that it would not have written holds no ranks."""
    ranks: list[int] = []
    for match in map(_STRETCH.fullmatch, str(text).split(",")):
        if not match:
            return []
        first, last = int(match[1]), int(match[2] or match[1])
        if last >= MOST_RANKS or (ranks and first <= ranks[-1]):
            return []
        ranks += range(first, last + 1)
    return ranks


def ranks_phrase(ranks: Iterable[int]) -> str:
    """Such as "rank 3" or "ranks 0-2, 4-63"."""
    distinct = set(ranks)
    stretches = _stretches(distinct)
    if len(stretches) > _MOST_STRETCHES:
        stretches[_MOST_STRETCHES - 1 :] = [f"... ({len(distinct):,} in all)"]
    return f"rank{'s' * (len(distinct) > 1)} {', '.join(stretches)}"


def _stretches(ranks: Iterable[int]) -> list[str]:
    runs = itertools.groupby(enumerate(sorted(ranks)), lambda pair: pair[1] - pair[0])
    stretches = ([rank for _, rank in run] for _, run in runs)
    return [f"{one[0]}-{one[-1]}" if one[1:] else str(one[0]) for one in stretches]
