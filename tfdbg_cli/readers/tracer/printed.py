"""`trace.all`: tensors as `tf.print` writes them, whole or with only the ends of each axis."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Location
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import EXCERPT_EDGE, Health, Stored, from_records
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.readers.limits import checked_size
from tfdbg_cli.readers.tracer import reasons
from tfdbg_cli.readers.tracer.lines import lines_of, numbers, words
from tfdbg_cli.readers.tracer.trace import Trace
from tfdbg_cli.store.ranges import read_array

_WHOLE, _ENDS = 0, 1  # As a location's piece.
_MODES = ("full-tensor", "part-tensor")
_HEADING = re.compile(rb'(?:"(.+)"|([0-9]{1,9})) \[([0-9. ]{0,999})\] @ ([0-9]{1,4}) \r?\n')
_ARRAY_CHARACTERS = b"0123456789+-.einfa[]? \r\n"
_ONLY_ENDS = (
    f"part-tensor keeps only the first and last {EXCERPT_EDGE} elements along each axis, "
    f"which say nothing of the rest. {reasons.FOR_VALUES}"
)
_UNPRINTABLE = "TensorFlow prints ? for the elements of its dtype, as it does for complex numbers."


class _Printed(NamedTuple):
    offset: int
    heading: re.Match[bytes] | None  # None for stray text.
    body: bytes


def read(trace: Trace) -> Columns:
    keys, records = list[str | int](), []
    for offset, heading, body in _printed(trace.path):
        try:
            if heading is None:
                raise DamageError("some text belongs to no tensor")
            if trace.origin.rank in (None, int(heading[4])):
                records.append(
                    _describe(trace, heading[3], body) | {"offset": offset + heading.end()}
                )
                keys.append(
                    heading[1].decode(errors="backslashreplace") if heading[1] else int(heading[2])
                )
        except DamageError as error:
            is_last = offset + len(heading[0] if heading else b"") + len(body) >= trace.file.size
            trace.complain(offset, f"{error}; it was skipped", may_heal=is_last)
    traced = trace.report.traced
    if trace.report.mode not in _MODES:
        trace.set_report_aside(f"its mode is {trace.report.mode}")
    elif not set(keys) <= {*traced, *traced.values()}:
        trace.set_report_aside("it lists other tensors")
    if not records:
        return {}
    names = [key if isinstance(key, str) else trace.name_at(key) for key in keys]
    columns = from_records(records)
    columns["step"] = np.array(list(_steps(trace, names)))
    return trace.in_graph_order(columns, names)


def _printed(path: str) -> Iterator[_Printed]:
    start, heading, lines = 0, None, list[bytes]()
    for offset, line in lines_of(path):
        if b"@" in line and (match := _HEADING.fullmatch(line)):
            if heading or lines:
                yield _Printed(start, heading, b"".join(lines))
            start, heading, lines = offset, match, []
        elif heading or line.strip():
            lines.append(line)
            if line.endswith((b" \n", b" \r\n")) and heading:  # Only an array's last line does.
                yield _Printed(start, heading, b"".join(lines))
                start, heading, lines = offset + len(line), None, []
    if heading or lines:
        yield _Printed(start, heading, b"".join(lines))


def _describe(trace: Trace, lengths: bytes, body: bytes) -> dict[str, Any]:
    """The words nan and inf can be counted without reading any number."""
    builder = trace.builder
    if body.translate(None, _ARRAY_CHARACTERS) or not body.endswith((b" \n", b" \r\n")):
        raise DamageError("a tensor is damaged or cut short")
    nan, neg_inf, inf = body.count(b"nan"), body.count(b"-inf"), body.count(b"inf")
    record: dict[str, Any] = {"length": len(body), "bytes": len(body)}
    record["health"] = Health.BAD if nan or inf else Health.UNKNOWN
    if b"." in lengths:  # Past six axes, part-tensor elides even the shape.
        return record | {"stored": Stored.SUMMARY, "reason": builder.reasons[_ONLY_ENDS]}
    shape = tuple(map(int, lengths.split()))
    size = checked_size(shape)
    piece = _ENDS if size and b"..." in body else _WHOLE
    if sum(map(len, words(body))) != math.prod(_printed_shape(shape, piece)):
        raise DamageError(f"a tensor's numbers do not fill its shape {shape}")
    record |= {"shape": builder.shapes[shape], "ndim": len(shape), "size": size, "piece": piece}
    record["dtype"] = builder.dtypes[None]
    if b"?" in body:
        return record | {"reason": builder.reasons[_UNPRINTABLE]}
    if piece == _ENDS:
        return record | {"stored": Stored.EXCERPT, "reason": builder.reasons[_ONLY_ENDS]}
    return record | {
        "stored": Stored.VALUE,
        "nan": nan,
        "neg_inf": neg_inf,
        "pos_inf": inf - neg_inf,
    }


def _printed_shape(shape: tuple[int, ...], piece: int) -> tuple[int, ...]:
    return shape if piece == _WHOLE else tuple(min(n, 2 * EXCERPT_EDGE) for n in shape)


def _steps(trace: Trace, names: list[str]) -> Iterator[int]:
    """Nothing in the file parts steps. One ends when a tensor that is in no loop comes again."""
    counts = Counter(names)
    if trace.report.file:
        once = {name for name in counts if not trace.around(name).loops}
    else:  # Most tensors are in no loop, and those that are come more often.
        usual = Counter(counts.values()).most_common(1)[0][0]
        once = {name for name, count in counts.items() if count <= usual}
    step, seen = 0, set[str]()
    for name in names:
        if name in seen:
            step, seen = step + 1, set()
        if name in once:
            seen.add(name)
        yield step


def decode(path: str, location: Location) -> TensorView:
    """The text does not say the dtype, so numbers are float64, unless that would round integers."""
    text = read_array(path, location.offset, location.length, np.dtype(np.uint8)).tobytes()
    values = numbers(text)
    if 2**53 <= abs(values).max(initial=0) < 2**63 and not re.search(rb"[0-9][.e]", text):
        values = numbers(text, int)
    shape = _printed_shape(location.shape, location.piece)
    if len(values) != math.prod(shape):
        raise DamageError(f"{path} has changed since it was indexed")
    return TensorView.of(values.reshape(shape))
