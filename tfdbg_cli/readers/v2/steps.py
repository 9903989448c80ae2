"""Finds the steps of a v2 run, which records none.

A run is a series of events: eager ops and calls of functions. Each has a site, which is its type
and its line. Steps are the turns of the main loop, so they show as a site that recurs with
most of the program's work in between.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tfdbg_cli.model.dtypes import Array

_MOST_CANDIDATES = 48
_SITES_PER_COUNT = 3
_LEAST_COVERAGE = 0.5
_NEARLY_BEST = 0.8


def infer_steps(sites: Array, traced: Array, is_inner_loop: Callable[[Array], bool]) -> Array:
    """The step of each event. `traced` counts the rows that a call left, and is 0 for an op.

    `is_inner_loop` may veto a division, given each event's turn, or -1 before the first.
    """
    if not len(sites):
        return np.empty(0, np.int32)
    run = _Run(sites, traced)
    if (anchor := run.dominant_function()) is not None:
        return np.maximum(run.turns(anchor), 0)
    coverage = {site: run.coverage(site) for site in run.candidates()}
    best = max(coverage.values(), default=0.0)
    for site, covered in coverage.items():  # The finest division comes first.
        if covered >= max(_LEAST_COVERAGE, _NEARLY_BEST * best):
            turns = run.turns(site)
            if not is_inner_loop(turns):
                return np.maximum(turns, 0)
    return np.zeros(len(sites), np.int32)


class _Run:
    def __init__(self, sites: Array, traced: Array) -> None:
        self._sites = sites
        self._counts = np.bincount(sites)
        self._traced = np.bincount(sites, traced)
        self._by_site = np.argsort(sites, kind="stable")
        self._sorted_sites = sites[self._by_site]

    def dominant_function(self) -> int | None:
        """The repeated function that left most rows, in a program that runs mostly in functions."""
        repeated = self._counts > 1
        traced = self._traced * repeated
        eager = self._counts[repeated & (self._traced == 0)].sum()
        return int(traced.argmax()) if traced.sum() > eager else None

    def candidates(self) -> list[int]:
        """A few sites for each number of repeats. Those seen last are the least likely setup."""
        last_seen = self._by_site[np.cumsum(self._counts) - 1]
        by_count: dict[int, list[int]] = {}
        for site in np.argsort(-last_seen).tolist():
            if self._counts[site] > 1:
                by_count.setdefault(int(self._counts[site]), []).append(site)
        commonest = sorted(by_count, key=lambda count: -len(by_count[count]))
        counts = sorted(commonest[: _MOST_CANDIDATES // _SITES_PER_COUNT], reverse=True)
        return [site for count in counts for site in by_count[count][:_SITES_PER_COUNT]]

    def coverage(self, anchor: int) -> float:
        """The share of all work that recurs between each two occurrences of a site."""
        return float(np.average(self._recurrence(anchor), weights=self._counts + self._traced))

    def _recurrence(self, anchor: int) -> Array:
        """For each site, from 0 to 1: how regularly it comes back with the anchor."""
        turns = np.cumsum(self._sites == anchor, dtype=np.int32)[self._by_site]
        comes_back = (turns[1:] != turns[:-1]) & (self._sorted_sites[1:] == self._sorted_sites[:-1])
        returns = np.bincount(self._sorted_sites[1:][comes_back], minlength=len(self._counts))
        return np.asarray(np.minimum(returns / (self._counts[anchor] - 1), 1))

    def turns(self, anchor: int) -> Array:
        """The anchor may lie anywhere in the loop. A turn begins where the first one did."""
        anchors = np.flatnonzero(self._sites == anchor)
        is_regular = self._recurrence(anchor) > _NEARLY_BEST
        first = int(is_regular[self._sites].argmax())
        openers = np.flatnonzero(self._sites == self._sites[first])
        reached = np.searchsorted(openers, anchors, "right")
        starts = openers[reached - reached[0]]
        starts[1:] = np.maximum(starts[1:], anchors[:-1] + 1)
        return np.searchsorted(starts, np.arange(len(self._sites)), "right").astype(np.int32) - 1
