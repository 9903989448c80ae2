"""What each tensor debug mode stores for a tensor, as columns of the table."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.dtypes import Array, numpy_dtype
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Location
from tfdbg_cli.model.statistics import BAD_COUNTS, Columns, measure
from tfdbg_cli.model.table import RAW, UNKNOWN, Depth, Health, Stored, as_stored
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.readers.limits import MOST_AXES
from tfdbg_cli.readers.tensorflow import tensors
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.tensors import VALUES_CUT
from tfdbg_cli.readers.tensorflow.wire import Cut, Plan, Rule
from tfdbg_cli.readers.v2.templates import Group
from tfdbg_cli.store.ranges import read_bytes


class Mode(IntEnum):
    NO_TENSOR = 1
    CURT_HEALTH = 2
    CONCISE_HEALTH = 3
    FULL_HEALTH = 4
    SHAPE = 5
    FULL_TENSOR = 7


def recording_call(mode: Mode) -> str:
    return (
        "tf.debugging.experimental.enable_dump_debug_info("
        f'"dumps", tensor_debug_mode="{mode.name}", circular_buffer_size=-1)'
    )


# The column that each slot of a summary vector fills. SHAPE ends in its last six dimensions.
_SLOTS: dict[int, tuple[str | None, ...]] = {
    Mode.CURT_HEALTH: (None, "health"),
    Mode.CONCISE_HEALTH: (None, "size", "neg_inf", "pos_inf", "nan"),
    Mode.FULL_HEALTH: (
        *(None, None, "dtype", "ndim", "size", "neg_inf", "pos_inf", "nan"),
        *("negative", "zero", "positive"),
    ),
    Mode.SHAPE: (None, "dtype", "ndim", "size", *[None] * 6),
}
_KEPT_DIMENSIONS = 6

# What differs between the records of one op: the time, the ids and the values.
PLAN: Plan = {
    1: Rule.CUT,
    9: {2: Rule.PIN, 4: Rule.CUT, 5: Rule.CUT, 6: Rule.PIN, 7: VALUES_CUT},
    10: {4: Rule.PIN, 5: VALUES_CUT},
}

Measure = Callable[[Cut], Columns]  # Empty if the record has not been read.


def tensors_in(event: Message) -> list[Message]:
    return [event.trace.tensor] if event.HasField("trace") else list(event.execution.tensors)


def mode_of(event: Message) -> int:
    return int(event.trace.mode or event.execution.mode)


def value_cuts(cuts: list[Cut], piece: int) -> list[Cut]:
    return [cut for cut in cuts if len(cut.path) == 3 and cut.owner == piece]


def describe(
    group: Group, event: Message, piece: int, builder: PartBuilder, measured: Measure | None
) -> Columns:
    """One tensor of each record of a group. A column may be a single value for them all.

    `measured` serves records that were too bulky to be held.
    """
    mode, tensor, cuts = mode_of(event), tensors_in(event)[piece], value_cuts(group.cuts, piece)
    if mode == Mode.NO_TENSOR or not tensor.dtype:
        return {}
    spec = tensors.spec_of(tensor)
    cut = tensors.raw_cut(spec, cuts)
    if mode == Mode.FULL_TENSOR:
        return _full_value(group, spec, cut, piece, builder, measured)
    if mode not in _SLOTS:
        raise DamageError(f"tensor debug mode {mode} is not one that TensorFlow writes")
    if (
        cut is None
        or spec.shape != (len(_SLOTS[mode]),)
        or spec.dtype not in ("float32", "float64")
    ):
        raise DamageError(f"not a {Mode(mode).name} summary")
    return _summary(Mode(mode), _elements(group, cut, spec), builder)


def _elements(group: Group, cut: Cut, spec: tensors.Spec) -> Array:
    return np.array(group.field(cut)).view(numpy_dtype(spec.dtype))


def _summary(mode: Mode, vectors: Array, builder: PartBuilder) -> Columns:
    vectors[:, 0] = 0  # The id of the tensor, which would only widen the columns.
    low, high = vectors.min(), vectors.max()
    if not -1 <= low <= high < 2**62:
        raise DamageError("a summary holds impossible counts")
    slots = vectors.T.astype(np.min_scalar_type(-int(high) - 2), order="C")
    columns = {name: slot for name, slot in zip(_SLOTS[mode], slots, strict=True) if name}
    if "dtype" in columns and (
        columns["dtype"].max() >= len(tensors.DTYPES) or columns["ndim"].max() > MOST_AXES
    ):
        raise DamageError("a summary holds an impossible dtype or rank")
    if mode == Mode.CURT_HEALTH:
        is_bad = columns["health"] != 0
        columns = dict.fromkeys(BAD_COUNTS, np.where(is_bad, UNKNOWN, 0))
        columns["health"] = np.where(is_bad, Health.BAD, Health.OK)
    elif mode == Mode.SHAPE:
        distinct, codes = np.unique(slots[2:].T, axis=0, return_inverse=True)
        shapes = [builder.shapes[_shape(*numbers)] for numbers in distinct.tolist()]
        columns["shape"] = np.array(shapes)[codes.reshape(-1)]
    return {**columns, "stored": np.array(Stored.SUMMARY, np.int8)}


def _shape(ndim: int, size: int, *last: int) -> tuple[int | None, ...]:
    if ndim <= _KEPT_DIMENSIONS:
        return last[:ndim]
    kept, missing = int(np.prod(last)), ndim - _KEPT_DIMENSIONS
    if kept and (missing == 1 or size == kept):  # The size settles the dimensions that were cut.
        return (size // kept,) * missing + last
    return (None,) * missing + last


def _full_value(
    group: Group,
    spec: tensors.Spec,
    cut: Cut | None,
    piece: int,
    builder: PartBuilder,
    measured: Measure | None,
) -> Columns:
    same = {"dtype": spec.code, "shape": builder.shapes[spec.shape], "ndim": len(spec.shape)}
    same |= {"size": spec.size, "stored": Stored.VALUE, "piece": piece, "length": group.length}
    columns = {name: np.array(value) for name, value in same.items()}
    columns["offset"] = group.offsets
    if cut is None or not spec.size:
        return columns
    if measured is None:
        known = as_stored(measure(_elements(group, cut, spec)), Depth.THOROUGH)
    elif not (known := measured(cut)):
        return columns
    columns |= {"piece": np.array(RAW), "length": np.array(cut.stop - cut.start)}
    columns["offset"] = group.offsets + cut.start
    return columns | known


def decode(path: str, location: Location) -> TensorView:
    return decode_record(path, read_bytes(path, location.offset, location.length), location.piece)


def decode_record(path: str, payload: bytes, piece: int) -> TensorView:
    stored = tensors_in(parse("DebugEvent", payload))
    if piece >= len(stored):
        raise DamageError(f"{path} has changed since it was indexed")
    return tensors.view_of(stored[piece])
