"""`compact_trace.N`: a number per tensor and step, in a vector or, if inspected, in words."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np

from tfdbg_cli.model.builder import Interned
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import Stored
from tfdbg_cli.readers.tensorflow.graphs import split_tensor_name
from tfdbg_cli.readers.tracer import reasons
from tfdbg_cli.readers.tracer.lines import lines_of, numbers
from tfdbg_cli.readers.tracer.signatures import FLAG, UNWRITTEN, signature_rows
from tfdbg_cli.readers.tracer.trace import Trace, step_numbers

_MODES = (FLAG, "norm", "max-abs")
_HEADING = re.compile(rb"(?:core: \d+ , )?step: (\d{1,18}) --> .* for mode:([\w-]+)\.\.\.")
_FINDING = re.compile(rb"(?:core: \d+ , )?step: \d+ , (\S+) --> (.+)")
_FLAGS = {b'"has NaNs/Infs!"': 1.0, b'"has no NaNs or Infs."': 0.0}
_AMBIGUOUS = (
    "--inspect_trace calls a tensor clean even if nothing was written for it, as may be the case "
    "in a branch or for a tensor that no op uses. Trace without that flag to tell."
)


@dataclass
class _Step:
    offset: int
    number: int
    vector: Array | None = None
    findings: dict[str, float] = field(default_factory=dict)


def read(trace: Trace) -> Columns:
    steps, stated_mode = _read_steps(trace)
    if trace.report.mode not in ((stated_mode,) if stated_mode else _MODES):
        trace.set_report_aside(f"its mode is {trace.report.mode}")
    if stated_mode:
        return _from_findings(trace, steps, stated_mode)
    return _from_vectors(trace, steps)


def _read_steps(trace: Trace) -> tuple[list[_Step], str | None]:
    steps: list[_Step] = []
    mode, is_in_damage = None, False
    for offset, raw in lines_of(trace.path):
        line = raw.strip()
        try:
            if line.startswith(b"#replica-id:"):
                steps.append(_Step(offset, len(steps)))
            elif heading := _HEADING.fullmatch(line):
                steps.append(_Step(offset, int(heading[1])))
                mode = heading[2].decode()
            elif steps and line.startswith(b"[") and line.endswith(b"]"):
                if steps[-1].vector is not None:  # Its own heading was lost.
                    steps.append(_Step(offset, len(steps)))
                steps[-1].vector = numbers(line).astype(np.float32)
            elif steps and raw.endswith(b"\n") and (finding := _FINDING.fullmatch(line)):
                value = _FLAGS[finding[2]] if finding[2] in _FLAGS else numbers(finding[2]).item()
                steps[-1].findings[finding[1].decode(errors="backslashreplace")] = value
            elif line:
                raise DamageError
            is_in_damage &= not line
        except (DamageError, ValueError):
            if not is_in_damage:
                message = "a line is damaged or cut short, and was skipped"
                trace.complain(offset, message, may_heal=not raw.endswith(b"\n"))
            is_in_damage = True
    if steps and not is_in_damage and steps[-1].vector is None and not steps[-1].findings:
        trace.complain(steps[-1].offset, "the last step is cut short", may_heal=True)
    return steps, mode


def _from_vectors(trace: Trace, steps: list[_Step]) -> Columns:
    vectors = {step.number: step.vector for step in steps if step.vector is not None}
    if not vectors:
        return {}
    widths = list(map(len, vectors.values()))
    if trace.report.width not in widths:
        trace.set_report_aside(f"it lists {trace.report.width} tensors, and the trace {widths[-1]}")
    width = trace.report.width or widths[-1]
    if misfits := [s for s in steps if s.vector is not None and len(s.vector) != width]:
        # The tracer appends to the file, but overwrites the report.
        message = f"{len(misfits):,} step(s) of another run, without {width} numbers, were skipped"
        trace.complain(misfits[0].offset, message)
    vectors = {number: vector for number, vector in vectors.items() if len(vector) == width}
    cache = np.stack(list(vectors.values()))[..., np.newaxis]
    mode = trace.report.mode or (FLAG if np.isin(cache, (UNWRITTEN, 0, 1)).all() else "norm")
    trace.builder.facts["mode"] = trace.report.mode or f"{mode} (assumed)"
    names = list(map(trace.name_at, range(width)))
    return signature_rows(trace, names, [mode], cache, np.array(list(vectors)), is_cleared=True)


def _from_findings(trace: Trace, steps: list[_Step], mode: str) -> Columns:
    columns = Interned[str]()
    places = [[columns[name] for name in step.findings] for step in steps]
    if not columns.keys() <= set(trace.report.traced.values()):
        trace.set_report_aside("it lists other tensors")
    cache = np.full((len(steps), len(columns), 1), UNWRITTEN, np.float32)
    for row, step, place in zip(cache, steps, places, strict=True):
        row[place, 0] = list(step.findings.values())
    is_doubtful = np.zeros(cache.shape[:2], bool)
    if mode == FLAG:
        used = _used_tensors(trace)
        doubts = [
            trace.around(n).is_conditional or split_tensor_name(n) not in used for n in columns
        ]
        is_doubtful = (cache[..., 0] == 0) & np.array(doubts, bool)
        cache[is_doubtful] = UNWRITTEN
    trace.builder.facts["mode"] = mode
    numbered = step_numbers([step.number for step in steps])
    rows = signature_rows(trace, list(columns), [mode], cache, numbered, is_cleared=True)
    for name, value in (("reason", trace.builder.reasons[_AMBIGUOUS]), ("stored", Stored.SUMMARY)):
        rows[name] = np.where(is_doubtful.reshape(-1), value, rows[name])
    return rows


def _used_tensors(trace: Trace) -> set[tuple[str, int]]:
    """The inputs of the ops that run."""
    report = trace.report
    running = (node for node in report.nodes if report.verdicts.get(node.name) != reasons.NOT_RUN)
    return {split_tensor_name(name) for node in running for name in node.inputs}
