"""The tracer's report, as text or a protocol buffer: the graph, and each tensor's fate."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.readers.tensorflow.graphs import attributes_in, split_tensor_name
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tracer import PROTO_REPORT
from tfdbg_cli.readers.tracer.lines import lines_of
from tfdbg_cli.store.listing import file_at
from tfdbg_cli.store.ranges import read_bytes

REPORT_FILE = "report file"  # The entry that names it, for `ni -a`.

_MARKER = b"[>>>TT>>>] "
_BOUNDARY = re.compile(r"!+ section-(begin|end): (\S+)")
_INDEX = "[0-9]{1,9}"
_LINES = {
    "configuration": re.compile(r"([\w-]+): (.*)"),
    "op-list": re.compile(rf'({_INDEX}) "(.+)" (\S+)(?: {_INDEX})*'),
    "tensor-list": re.compile(rf'({_INDEX}) "(.+)"((?: {_INDEX})*)'),
    "tensor_tracer_checkpoint": re.compile(r"(\S+) .*"),
    "cache-index-map": re.compile(rf"({_INDEX}) ({_INDEX})"),
    "reason": re.compile(rf'"(.+)" {_INDEX} (\S+)'),
}


class Node(NamedTuple):
    name: str
    op: str
    inputs: tuple[str, ...]  # "name", "name:slot", or "^name" for a control edge.


@dataclass
class Report:
    """Empty where there is none."""

    file: str | None = None
    mode: str | None = None
    device: str | None = None
    signatures: list[str] = field(default_factory=list)  # The numbers kept for each tensor.
    nodes: list[Node] = field(default_factory=list)  # Each after its inputs, but for loops.
    tensors: list[str] = field(default_factory=list)
    traced: dict[int, str] = field(default_factory=dict)  # By index into the tracer's cache.
    verdicts: dict[str, str] = field(default_factory=dict)  # By the name of a tensor or an op.
    has_trace_points: bool = False

    @property
    def is_proto(self) -> bool:
        return os.path.basename(self.file or "").startswith(PROTO_REPORT)

    @property
    def width(self) -> int:
        """How many tensors the tracer's cache holds."""
        return max(self.traced, default=-1) + 1

    def verdict(self, tensor: str) -> str | None:
        return self.verdicts.get(tensor) or self.verdicts.get(split_tensor_name(tensor)[0])


def read_report(path: str, name: str, problems: list[Problem]) -> Report:
    """Raises DamageError if nothing in it can be used."""
    report = Report(name)
    if report.is_proto:
        _fill_from_proto(report, _proto(path))
    else:
        _fill_from_text(report, _sections(path, name, problems))
    if not report.mode:
        raise DamageError("it names no trace mode")
    return report


def _proto(path: str) -> Message:
    return parse("TracerReport", read_bytes(path, 0, file_at(path).size))


def _fill_from_proto(report: Report, message: Message) -> None:
    config = message.config
    report.mode, report.device = config.mode, config.device
    report.signatures = [name.removeprefix("tensor_tracer_") for name in config.signatures]
    report.nodes = [Node(n.name, n.op, tuple(n.inputs)) for n in message.graph.nodes]
    for entry in sorted(message.tensors, key=lambda entry: entry.name):
        report.tensors.append(entry.name)
        if entry.tensor.is_traced:
            report.traced[entry.tensor.cache_index] = entry.name
        if entry.tensor.explanation:
            report.verdicts[entry.name] = entry.tensor.explanation.rpartition(" ")[2]
        else:  # Every op gets a verdict, unless the program chose what to trace.
            report.has_trace_points = True
    if len(report.tensors) == len(report.traced):  # A fingerprinted report lists no others.
        report.tensors += [f"{node.name}:0" for node in report.nodes if node.op != "NoOp"]


Sections = dict[str, list[Any]]


def _sections(path: str, name: str, problems: list[Problem]) -> Sections:
    """The fields of each line. A log may hold several reports, and then the last one counts."""
    sections: Sections = defaultdict(list)
    section, ended, unreadable = "", set[str](), list[int]()
    for offset, line in _report_lines(path):
        if boundary := _BOUNDARY.fullmatch(line):
            section = boundary[2] if boundary[1] == "begin" else ""
            if section == "configuration":
                sections, ended, unreadable = defaultdict(list), set(), []
            elif not section:
                ended.add(boundary[2])
        elif section in _LINES and not line.startswith("number-of-"):
            if match := _LINES[section].fullmatch(line):
                sections[section].append(match.groups())
            else:
                unreadable.append(offset)
    problems += [Problem(name, at, "a line cannot be read", False) for at in unreadable[:1]]
    if missing := [s for s in _LINES if s not in ended and not s.endswith("checkpoint")]:
        problems.append(Problem(name, None, f"it is cut short in or before {missing[0]}", False))
    return sections


def _report_lines(path: str) -> Iterator[tuple[int, str]]:
    """In a log, the marker follows the logger's own prefix."""
    for offset, line in lines_of(path):
        _, marker, text = line.partition(_MARKER)
        if marker and text.endswith(b"\n"):
            yield offset, text.decode(errors="backslashreplace").strip()


def _fill_from_text(report: Report, sections: Sections) -> None:
    config = dict(sections["configuration"])
    report.mode, report.device = config.get("trace-mode"), config.get("device")
    report.signatures = [report.mode or ""]
    tensors, inputs = {}, defaultdict(list)
    for index, name, consumers in sections["tensor-list"]:
        tensors[index] = name
        for consumer in consumers.split():
            inputs[consumer].append(name)
    report.nodes = [Node(name, op, tuple(inputs[i])) for i, name, op in sections["op-list"]]
    report.tensors = list(tensors.values())
    report.traced = {int(i): tensors[t] for i, t in sections["cache-index-map"] if t in tensors}
    report.verdicts = dict(sections["reason"])
    report.has_trace_points = bool(sections["tensor_tracer_checkpoint"])


def attributes(part: Part, op: int) -> dict[str, str]:
    """Only the protocol buffer has them."""
    if (file := part.entries[REPORT_FILE]) is None:
        return {}
    return attributes_in(_proto(part.backing.path(file)).graph, part.graph.op_names[op])
