"""What the few numbers that the tracer keeps of a tensor prove, and what they do not."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.statistics import BAD_COUNTS, Columns
from tfdbg_cli.model.table import UNKNOWN, Health, Stored
from tfdbg_cli.readers.tensorflow.graphs import split_tensor_name
from tfdbg_cli.readers.tracer import reasons
from tfdbg_cli.readers.tracer.trace import Trace

UNWRITTEN = -1.0  # What the tracer's cache starts out as.
FLAG = "nan-inf"

_MAGNITUDES = ("max-abs", "norm", "min", "max", "mean", "var")
_COLUMNS = {"max-abs": "max_abs", "var": "std"} | {
    n: n for n in ("norm", "min", "max", "mean", "sparsity")
}
_LARGEST_EXACT = 1 << 24  # The cache is float32, even for a size.
_NEAR_OVERFLOW = 1e9  # A product of two such numbers has a square that float32 can barely hold.

_IN_LOOP = (
    "It is inside a loop, and the tracer keeps the numbers of one iteration only, which say "
    "nothing of the others. --trace_mode=full-tensor keeps them all."
)
_COMPLEX = "It is complex, and the tracer does not examine imaginary parts."
_OVERFLOW = (
    "Its norm is inf, but it or its inputs had grown so large that the norm alone may have "
    "overflowed. --trace_mode=nan-inf or max-abs would tell."
)


def signature_rows(
    trace: Trace,
    names: Sequence[str],
    signatures: Sequence[str],
    cache: Array,
    steps: Array,
    *,
    is_cleared: bool,
) -> Columns:
    """`cache` is [step, tensor, signature]. Unless `is_cleared`, old numbers linger in it."""
    by_name = {name: cache[:, :, number] for number, name in enumerate(signatures)}
    around = [trace.around(name) for name in names]
    unwritten = (cache == UNWRITTEN).all(axis=2)
    stale = np.zeros_like(unwritten)
    if not is_cleared:
        may_skip = np.array([one.is_conditional or not trace.report.nodes for one in around], bool)
        stale[1:] = (cache[1:].view("u4") == cache[:-1].view("u4")).all(axis=2) & may_skip
    is_held = ~(unwritten | stale)
    fine, bad = _judge(by_name, cache)
    overflow = bad & _may_have_overflowed(trace, names, by_name)
    in_loop = fine & np.array([one.loops > 0 for one in around], bool)
    is_complex = fine & np.array([one.is_complex for one in around], bool)

    kept = (
        "a flag for NaN or Inf" if FLAG in by_name else ", ".join(signatures) or "unnamed numbers"
    )
    usual = f"The tracer kept only: {kept}. {reasons.FOR_VALUES}"
    cases = {
        reasons.NOT_WRITTEN: unwritten,
        reasons.STALE: stale,
        _OVERFLOW: overflow,
        _IN_LOOP: in_loop,
        _COMPLEX: is_complex,
        **{f"Its {n} is nan. {usual}": bad & np.isnan(by_name[n]) for n in _magnitudes(by_name)},
    }
    codes = [np.int16(trace.builder.reasons[reason]) for reason in (*cases, usual)]
    counts = np.where(is_held & fine & ~in_loop & ~is_complex, np.int8(0), np.int8(UNKNOWN))
    columns = {
        "tensor": np.array([trace.tensor(name) for name in names], np.int32),
        "step": steps[:, np.newaxis],
        "iteration": np.zeros(1, np.int8),
        "stored": np.where(is_held, np.int8(Stored.SUMMARY), np.int8(Stored.NOTHING)),
        "reason": np.select(list(cases.values()), codes[:-1], codes[-1]),
        "health": np.where(is_held & bad & ~overflow, np.int8(Health.BAD), np.int8(Health.UNKNOWN)),
        **dict.fromkeys(BAD_COUNTS, counts),
        **_figures(by_name, is_held, fine),
    }
    return {name: np.broadcast_to(c, unwritten.shape).reshape(-1) for name, c in columns.items()}


def _magnitudes(by_name: dict[str, Array]) -> list[str]:
    return [name for name in _MAGNITUDES if name in by_name]


def _judge(by_name: dict[str, Array], cache: Array) -> tuple[Array, Array]:
    """Where every element is finite, and where some element is not."""
    nowhere = np.zeros(cache.shape[:2], bool)
    if FLAG in by_name:
        return by_name[FLAG] == 0, by_name[FLAG] > 0
    if not by_name:
        return nowhere, np.asarray(~np.isfinite(cache).all(axis=2))
    finite = {name: np.isfinite(by_name[name]) for name in _magnitudes(by_name)}
    # One NaN or Inf spoils each of these, so one that is finite outweighs another that overflowed.
    proofs = [finite[name] for name in finite if name not in ("min", "max")]
    proofs.append(finite.get("min", nowhere) & finite.get("max", nowhere))
    # Of no elements at all, the greatest is -inf and the least is +inf.
    low, high = by_name.get("min"), by_name.get("max")
    proofs += [
        by_name[n] == empty for n, empty in (("size", 0), ("max-abs", -np.inf)) if n in by_name
    ]
    if low is not None and high is not None:
        proofs.append(low > high)
    fine = reduce(np.logical_or, proofs)
    for name, empty in (("min", np.inf), ("max", -np.inf)):
        if name in finite:
            finite[name] |= by_name[name] == empty
    return fine, ~fine & ~reduce(np.logical_and, finite.values(), ~nowhere)


def _may_have_overflowed(trace: Trace, names: Sequence[str], by_name: dict[str, Array]) -> Array:
    """Where an infinite norm is all the evidence, and huge finite elements would explain it."""
    if _magnitudes(by_name) != ["norm"]:
        return np.zeros(1, bool)
    norms = by_name["norm"]
    is_finite, doubted = np.isfinite(norms), np.zeros(norms.shape, bool)
    is_huge = is_finite & (norms > _NEAR_OVERFLOW)
    columns = {split_tensor_name(name): number for number, name in enumerate(names)}
    inputs = {node.name: node.inputs for node in trace.report.nodes}
    for number in np.flatnonzero((norms == np.inf).any(axis=0)).tolist():  # Inputs come first.
        last_finite = np.maximum.accumulate(np.arange(len(norms)) * is_finite[:, number])
        feeds = map(split_tensor_name, inputs.get(split_tensor_name(names[number])[0], ()))
        is_fed_huge = is_huge[:, [columns[feed] for feed in feeds if feed in columns]].any(axis=1)
        doubted[:, number] = (norms[:, number] == np.inf) & (
            is_huge[last_finite, number] | is_fed_huge
        )
        is_huge[:, number] |= doubted[:, number]
    return doubted


def _figures(by_name: dict[str, Array], is_held: Array, fine: Array) -> Columns:
    """The model's moments are those of the finite elements, so one that is not finite is lost."""
    columns = {}
    for name in by_name.keys() & _COLUMNS.keys():
        values = by_name[name]
        is_usable = np.isfinite(values) | (~fine & (name in ("norm", "max-abs")))
        values = np.where(is_held & is_usable, values, np.nan)
        columns[_COLUMNS[name]] = np.sqrt(np.abs(values)) if name == "var" else values
    if (sizes := by_name.get("size")) is not None:
        is_exact = is_held & (sizes >= 0) & (sizes < _LARGEST_EXACT)
        columns["size"] = np.where(is_exact, sizes, UNKNOWN).astype(np.int32)
    return columns
