"""Indexes one replica's share of a trace, with the graph and the reasons from its report."""

from __future__ import annotations

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import Entries, count_of
from tfdbg_cli.readers.format import Origin
from tfdbg_cli.readers.tracer import COMPACT, EVENTS, compact, events, is_trace, printed, reasons
from tfdbg_cli.readers.tracer.report import REPORT_FILE, Report, read_report
from tfdbg_cli.readers.tracer.trace import Trace

_FLAGS = 'TENSOR_TRACER_FLAGS="--enable=1 --trace_dir=DIR --report_file=DIR/report.txt {}"'
_NO_ROWS = (
    "The tracer chose it, but the trace holds nothing for it: it never ran, no op uses it, or the "
    "trace is incomplete."
)
_NO_TRACE = "The tracer chose it, but there is no trace here. Put the report in --trace_dir."


def scan(origin: Origin) -> Entries:
    builder = PartBuilder()
    trace = Trace(origin, _report(origin, builder.problems), builder)
    columns = _rows(trace)
    report = trace.report
    _enter_graph(trace)
    if columns and not report.file:
        cause = trace.mismatch or "its report is missing"
        remedy = "put the report that was written with it beside it"
        trace.complain(None, f"{cause}, so the graph and any missing names are unknown; {remedy}")
    builder.unreadable = not (report.file or columns)
    if report.file:
        builder.facts |= {"mode": report.mode, "report": report.file}
        if report.is_proto and report.signatures:
            builder.facts["signatures"] = ", ".join(report.signatures)
    if "not-traced-scalar" in report.verdicts.values() or not report.file:
        mode = f"--trace_mode={report.mode} " * bool(report.mode)
        builder.advice.append(_FLAGS.format(f"{mode}--trace_scalar=1"))
    return {**builder.finish(columns), REPORT_FILE: report.file if report.is_proto else None}


def _report(origin: Origin, problems: list[Problem]) -> Report:
    reports = []
    for file in origin.files:
        try:
            if not is_trace(file.name):
                reports.append(read_report(origin.path(file.name), file.name, problems))
        except DamageError as error:
            problems.append(Problem(file.name, None, f"the report cannot be read: {error}", False))
    for other in reports[1:]:
        if other.traced != reports[0].traced:
            message = (
                f"it disagrees with {reports[0].file}, which was used; keep only the right one"
            )
            problems.append(Problem(str(other.file), None, message))
    return reports[0] if reports else Report()


def _rows(trace: Trace) -> Columns:
    name, known_problems = trace.file.name, len(trace.builder.problems)
    if not is_trace(name):
        trace.complain(
            None, "no trace lies beside this report, so there are no values", may_heal=True
        )
        return {}
    reader = events if EVENTS.fullmatch(name) else compact if COMPACT.fullmatch(name) else printed
    try:
        columns: Columns = reader.read(trace)
    except DamageError as error:
        trace.complain(None, str(error))
        return {}
    if not count_of(columns) and len(trace.builder.problems) == known_problems:
        trace.complain(None, "the trace holds no step", may_heal=True)
    return columns if count_of(columns) else {}


def _enter_graph(trace: Trace) -> None:
    report, graph, ops = trace.report, trace.builder.graph, trace.ops
    for name in report.tensors:
        trace.tensor(name)
    for node in report.nodes:
        controls = [name[1:] for name in node.inputs if name.startswith("^")]
        graph.controls[ops[node.name]] = [ops[name] for name in controls if name in ops]
        graph.inputs[ops[node.name]] = [
            trace.tensor(n) for n in node.inputs if not n.startswith("^")
        ]
    traced = set(report.traced.values())
    for (op, slot), tensor in graph.tensors.items() if report.file else ():
        name = f"{graph.names[op]}:{slot}"
        if name in traced:
            reason = _NO_ROWS if is_trace(trace.file.name) else _NO_TRACE
        else:
            reason = reasons.why_untraced(report, name, graph.types[op])
        graph.reasons[tensor] = trace.builder.reasons[reason]
