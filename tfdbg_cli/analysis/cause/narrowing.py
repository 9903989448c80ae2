"""Which tensors of a run would not fit in a narrower float type."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfdbg_cli.analysis.cause.findings import Diagnosis, Finding
from tfdbg_cli.model import fields
from tfdbg_cli.model.dtypes import is_float, numpy_dtype, widen
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.table import Depth, Stored

_MOSTLY = 0.5  # Of the nonzero elements. A few tiny ones among ordinary ones do no harm.


class Narrowing(NamedTuple):
    findings: list[Finding]  # Each tensor once, at its first misfit.
    unjudged: int  # Rows that may be floats, but whose magnitudes the dump does not hold.


def with_misfits(diagnosis: Diagnosis, dump: Dump, dtype: str) -> Diagnosis:
    """Adds a warning for each. Without magnitudes, the question stays open."""
    tried = [_try_narrowing(part, dtype) for part in dump.parts]
    warnings = [finding for one in tried for finding in one.findings] + diagnosis.warnings
    diagnosis = replace(diagnosis, warnings=warnings)
    if unjudged := sum(one.unjudged for one in tried):
        gap = f"no magnitudes were recorded: {unjudged:,} tensor(s) cannot be tried in {dtype}"
        summarised = dump.rows[dump.rows.column("stored") == Stored.SUMMARY]
        how = (summarised[0].reason or "") if len(summarised) else ""
        diagnosis.verdict = "fault" if diagnosis.causes else "unknown"
        diagnosis.blind_spots = [f"{gap}. {how}".strip(), *diagnosis.blind_spots]
    return diagnosis


def _try_narrowing(part: Part, dtype: str) -> Narrowing:
    import ml_dtypes

    limits = ml_dtypes.finfo(numpy_dtype(dtype))  # type: ignore[no-untyped-call]
    largest, tiny = float(limits.max), float(limits.smallest_subnormal) / 2
    # A number rounds down to the largest until it is halfway to where the next would be.
    overflows_from = largest + 2.0 ** (int(limits.maxexp) - 2) * float(limits.eps)
    table = part.table
    is_wider = [n is not None and is_float(n) and n != dtype for n in part.dtypes]
    is_measured = table["stored"] != Stored.NOTHING
    rows = np.flatnonzero(
        np.array([*is_wider, True])[table["dtype"]] & is_measured & (table["size"] != 0)
    )
    part.measure(rows, Depth.EXTREMES)
    sizes = fields.numbers(part, "max_abs", rows)

    def misfits() -> Iterator[Finding]:
        seen = set()
        has_value = table["stored"][rows] == Stored.VALUE
        suspect = (sizes >= overflows_from) | ((sizes > 0) & ((sizes <= tiny) | has_value))
        for index, size in zip(rows[suspect].tolist(), sizes[suspect].tolist(), strict=True):
            row = Row(part, index)
            if row.tensor in seen:
                continue
            if size >= overflows_from:
                reason = f"would overflow {dtype}: it reaches {size:.4g}, past {largest:,.6g}"
            elif size <= tiny:
                reason = f"would flush to zero in {dtype}: nothing in it exceeds {size:.4g}"
            elif (share := _flushed_share(row, tiny)) >= _MOSTLY:
                reason = f"would flush to zero in {dtype}: {share:.0%} of its nonzero elements"
            else:
                continue
            seen.add(row.tensor)
            yield Finding(row, reason, "Keep it in float32, or scale it.")

    is_all_bad = (
        fields.numbers(part, "nan", rows) + fields.numbers(part, "inf", rows) == table["size"][rows]
    )
    unjudged = int((np.isnan(sizes) & ~is_all_bad).sum()) if is_measured.any() else len(table)
    return Narrowing(list(misfits()), unjudged)


def _flushed_share(row: Row, tiny: float) -> float:
    flushed = nonzero = 0
    for block in row.view().in_storage_order().blocks():
        sizes = np.abs(widen(block))
        zeros = int(np.count_nonzero(sizes == 0))
        flushed += int(np.count_nonzero(sizes <= tiny)) - zeros
        nonzero += len(block) - zeros
    return flushed / max(nonzero, 1)
