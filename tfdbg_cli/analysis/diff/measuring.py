"""The gaps of pairs, each from the most that both dumps hold."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tfdbg_cli.analysis.diff import elements, recorded
from tfdbg_cli.analysis.diff.gaps import GAP, Bounds, unmeasured
from tfdbg_cli.model import progress
from tfdbg_cli.model.builder import Interned
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Shape
from tfdbg_cli.model.rows import Row, Rows
from tfdbg_cli.model.statistics import is_measurable
from tfdbg_cli.model.table import RAW, UNKNOWN, Stored
from tfdbg_cli.model.view import BLOCK_ELEMENTS
from tfdbg_cli.model.workers import Load

PAIRS_AT_ONCE = 1 << 14
_WORTH_A_THREAD = 1 << 16  # Elements per value.
_SECONDS_PER_ELEMENT = 5e-9
_CHEAP_GAP, _LONGEST_READ = 1 << 15, 1 << 22  # Bytes.


def measure(a: Rows, b: Rows, bounds: Bounds | None, advance: progress.Advance) -> Array:
    """A GAP for each pair. Each side's rows are of one part."""
    gaps = np.empty(len(a), GAP)
    for start in range(0, len(a), PAIRS_AT_ONCE):
        some = slice(start, start + PAIRS_AT_ONCE)
        gaps[some] = _measure(a[some], b[some], bounds, advance)
    return gaps


def _measure(a: Rows, b: Rows, bounds: Bounds | None, advance: progress.Advance) -> Array:
    gaps, is_resized = unmeasured(len(a)), _differ(a.column("size"), b.column("size"))
    has_values = (a.column("stored") == Stored.VALUE) & (b.column("stored") == Stored.VALUE)
    if len(some := np.flatnonzero(~has_values & ~is_resized)):
        gaps[some] = recorded.measure(a[some], b[some], bounds)
        advance(len(some))
    if len(some := np.flatnonzero(has_values & ~is_resized)):
        for batch, found in _measure_values(a[some], b[some], bounds):
            gaps[some[batch]] = found
            advance(len(batch))
    shapes = Interned[Shape]()
    gaps["reshaped"] = (
        is_resized
        | _differ(a.column("ndim"), b.column("ndim"))
        | _differ(_shape_codes(a, shapes), _shape_codes(b, shapes))
    )
    return gaps


def _measure_values(a: Rows, b: Rows, bounds: Bounds | None) -> Iterator[tuple[Array, Array]]:
    """Batches of pairs, with their gaps."""
    sizes, workers, batches = a.column("size"), a.parts[0].workers.local(), list(_batches(a, b))
    workers = workers if sizes.mean() > _WORTH_A_THREAD else workers._replace(jobs=1)
    seconds = [sizes[batch].sum() * _SECONDS_PER_ELEMENT for batch in batches]
    with workers.map(partial(_measure_batch, a, b, bounds), batches, seconds, Load.ARRAYS) as gaps:
        yield from zip(batches, gaps, strict=True)


def _batches(a: Rows, b: Rows) -> Iterator[Array]:
    """Pairs of one size and the same dtypes, as many as make up a block."""
    traits = np.stack([a.column("size"), a.column("dtype"), b.column("dtype")])
    order = np.lexsort(traits)
    for alike in np.split(order, np.flatnonzero(np.diff(traits[:, order]).any(axis=0)) + 1):
        size = int(traits[0, alike[0]])
        most = BLOCK_ELEMENTS // size if 0 < size < BLOCK_ELEMENTS else 1
        yield from (alike[start : start + most] for start in range(0, len(alike), most))


def _measure_batch(a: Rows, b: Rows, bounds: Bounds | None, batch: Array) -> Array:
    own, theirs = a[batch], b[batch]
    if len(batch) > 1:
        with suppress(DamageError):  # It is met again below, and costs only its own pair.
            if (x := _stacked(own)) is not None and (y := _stacked(theirs)) is not None:
                return elements.measure_stacks(x, y, bounds)
    return np.concatenate([_measure_pair(*pair, bounds) for pair in zip(own, theirs, strict=True)])


def _measure_pair(a: Row, b: Row, bounds: Bounds | None) -> Array:
    try:
        return elements.measure(a.view(), b.view(), bounds)
    except DamageError:
        for row in (a, b):
            row.summary()  # This reports the damage among the problems of the right dump.
        return unmeasured(1)


def _stacked(rows: Rows) -> Array | None:
    """Values of one size as the rows of a matrix, if they are numbers of one dtype."""
    part, size = rows.parts[0], rows[0].size or 0
    order = np.lexsort((rows.column("offset"), rows.column("file")))
    indices, pieces = rows.positions[order], list[Array]()
    files, offsets = (part.table.take(name, indices) for name in ("file", "offset"))
    is_raw = part.table["piece"][indices] == RAW
    # Neighbours in a file take one read.
    is_near = is_raw[1:] & is_raw[:-1] & (np.diff(files) == 0) & (np.diff(offsets) < _CHEAP_GAP)
    starts = np.flatnonzero(~is_near | (np.diff(offsets // _LONGEST_READ) != 0)) + 1
    for start, stop in pairwise([0, *starts.tolist(), len(rows)]):
        location = part.location(indices.item(start))
        view = part.backing.value(location)
        is_alike = view.size == size and (not pieces or view.dtype == pieces[0].dtype)
        if not (is_alike and is_measurable(view.dtype)):
            return None
        if stop - start == 1:
            pieces.append(view.read().reshape(1, size))
        else:
            places, length = offsets[start:stop] - location.offset, size * view.dtype.itemsize
            whole = location._replace(dtype="uint8", shape=(int(places[-1]) + length,))
            content = part.backing.value(whole).read()
            pieces.append(sliding_window_view(content, length)[places].view(view.dtype))
    return np.asarray(np.concatenate(pieces)[np.argsort(order)])


def _differ(own: Array, theirs: Array) -> Array:
    return np.asarray((own != theirs) & (own != UNKNOWN) & (theirs != UNKNOWN))


def _shape_codes(rows: Rows, codes: Interned[Shape]) -> Array:
    """A shape that is only partly known contradicts none."""
    used, which = np.unique(rows.column("shape"), return_inverse=True)
    shapes = [(None,) if code == UNKNOWN else rows.parts[0].shapes[code] for code in used]
    return np.array([UNKNOWN if None in shape else codes[shape] for shape in shapes])[which]
