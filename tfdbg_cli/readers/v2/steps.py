"""Finds the steps of a v2 run, which records none.

A run is a series of events: eager ops and calls of functions. Each has a site, which is its type
and its line. Steps are the turns of the main loop, so they show as a site that recurs with
most of the program's work in between.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array

_MOST_CANDIDATES = 48
_SITES_PER_COUNT = 3
_LEAST_COVERAGE = 0.5
_NEARLY_BEST = 0.8


class Rhythm(NamedTuple):
    """How a run divides into steps. The anchor is a site that occurs once in each."""

    anchor: int
    opener: int  # The site that a step begins with.
    lead: int  # How often the opener occurs up to the anchor.
    first_step: int = 0  # Any other says that the events begin just where this step does.

    def turns(self, sites: Array) -> Array:
        """The step of each event, or -1 before the first."""
        anchors = np.flatnonzero(sites == self.anchor)
        openers = np.flatnonzero(sites == self.opener)
        reached = np.searchsorted(openers, anchors, "right")
        starts = np.append(0, openers)[np.maximum(reached - self.lead + 1, 0)]
        starts[1:] = np.maximum(starts[1:], anchors[:-1] + 1)
        turns = np.searchsorted(starts, np.arange(len(sites)), "right").astype(np.int32) - 1
        return np.maximum(turns, 0) + self.first_step if self.first_step else turns


def find_rhythm(
    sites: Array, traced: Array, is_inner_loop: Callable[[Array], bool]
) -> Rhythm | None:
    """`traced` counts the rows that each event left as a call, and is 0 for an op.

    `is_inner_loop` may veto a division, given each event's turn.
    """
    if not len(sites):
        return None
    run = _Run(sites, traced)
    if (anchor := run.dominant_function()) is not None:
        return run.rhythm(anchor)
    coverage = {site: run.coverage(site) for site in run.candidates()}
    best = max(coverage.values(), default=0.0)
    for site, covered in coverage.items():  # The finest division comes first.
        if covered >= max(_LEAST_COVERAGE, _NEARLY_BEST * best):
            rhythm = run.rhythm(site)
            if not is_inner_loop(rhythm.turns(sites)):
                return rhythm
    return None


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

    def rhythm(self, anchor: int) -> Rhythm:
        """The anchor may lie anywhere in the loop. A turn begins where the first one did."""
        sites, is_regular = self._sites, self._recurrence(anchor) > _NEARLY_BEST
        opener = int(sites[is_regular[sites].argmax()])
        lead = np.count_nonzero(sites[: (sites == anchor).argmax() + 1] == opener)
        return Rhythm(anchor, opener, int(lead))
