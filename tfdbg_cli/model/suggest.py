"""The right names nearest to a wrong one."""

from __future__ import annotations

from collections.abc import Iterable

_SUGGESTED = 3
_COMPARED = 300  # difflib is slow, so a cheap score picks the names that it sees.


def did_you_mean(wrong: str, names: Iterable[str]) -> str:
    """The end of an error message; empty if nothing is near."""
    import difflib
    import heapq

    wanted = wrong.lower()[:200]
    pieces = {wanted[start : start + 3] for start in range(max(len(wanted) - 2, 1))}

    def overlap(name: str) -> tuple[int, int]:
        return sum(map(name.lower().__contains__, pieces)), -abs(len(name) - len(wanted))

    def likeness(name: str) -> float:
        name = name.lower()[-200:]
        if ":" not in wanted:  # A slot may be left out.
            name = name.removesuffix(":0")
        whole, last = (
            difflib.SequenceMatcher(None, wanted, text).ratio()
            for text in (name, name.rpartition("/")[2])
        )
        return max(whole, 0.9 * last, 0.6 * (wanted in name))

    scored = [(likeness(name), name) for name in heapq.nlargest(_COMPARED, names, key=overlap)]
    near = [name for score, name in sorted(scored, key=lambda pair: -pair[0]) if score >= 0.55]
    return f"; did you mean {', '.join(near[:_SUGGESTED])}?" if near else ""
