"""`ls` and `ps`: which line made it? They read the source that the dump holds, never the disk."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from typing import NamedTuple

import click

from tfdbg_cli.analysis.rollup import Rollup, step_span, worst
from tfdbg_cli.analysis.selection import name_matches
from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.arguments import Name, Regex
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Message, Result, text_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.source import Frame, Owner, own_frames, owner_of
from tfdbg_cli.model.suggest import did_you_mean
from tfdbg_cli.text import phrases
from tfdbg_cli.text.document import Document, Stack
from tfdbg_cli.text.rich import MenuItem, RichLine
from tfdbg_cli.text.table import Table

_SEVERITY = {"bad": 0, None: 1, "ok": 2}


class Made(NamedTuple):
    """An op, as a line of source sees it."""

    name: str
    op_type: str
    tensors: list[str]
    rows: int
    health: str | None


def _paths(dump: Dump) -> list[str]:
    """The user's own first."""
    paths = {file for part in dump.parts for file, _, _ in part.source.frames if file}
    return sorted(paths, key=lambda path: (-owner_of(path), path))


@command("ls", "list_source")
@click.option("-p", "--path_filter", type=Regex(), help="Files whose paths hold a match.")
@click.option("-n", "--node_name_filter", type=Regex(), help="Count only ops whose names match.")
@click.option("-a", "--all", "show_all", is_flag=True, help="Unfold the framework's files.")
def list_source(
    session: Session,
    path_filter: re.Pattern[str] | None,
    node_name_filter: re.Pattern[str] | None,
    show_all: bool,
) -> Result:
    """List the source files that made ops, with the worst health in each."""
    dump = session.dump
    if not _paths(dump):
        return _no_source(dump, "files")
    files = []
    made = _ops_by_line(dump, None, None)
    for path in _paths(dump):
        lines = {
            line: [
                op for op in ops if not node_name_filter or name_matches(node_name_filter, op.name)
            ]
            for line, ops in made[path].items()
        }
        ops = [op for line in lines.values() for op in line]
        if ops and (not path_filter or path_filter.search(path)):
            first = min(lines, key=lambda n: (not lines[n], _line_health(lines[n]) != "bad", n))
            counts = {"ops": len(ops), "tensors": sum(op.rows for op in ops)}
            facts = {
                "owner": owner_of(path).name.lower(),
                "line": first,
                "health": _line_health(ops),
            }
            files.append({"file": path, **counts, **facts})
    return SourceFiles(files, show_all or path_filter is not None)


class SourceFiles(Result):
    def __init__(self, files: list[Json], is_unfolded: bool) -> None:
        self._files, self._is_unfolded = files, is_unfolded

    def json(self) -> Json:
        return {"files": self._files}

    def document(self, display: Display) -> Document:
        shown = [file for file in self._files if self._is_unfolded or file["owner"] != "framework"]
        rows = [
            [
                RichLine(
                    file["file"], MenuItem(None, lexer.join("ps", file["file"], "-b", file["line"]))
                ),
                *(str(file[key]) for key in ("ops", "tensors")),
                _health(file["health"]),
            ]
            for file in shown
        ]
        folded = len(self._files) - len(shown)
        foot = [
            RichLine(
                f"and {phrases.plural(folded, 'framework file')} (ls -a)",
                ["dim", MenuItem(None, "ls -a")],
            )
        ]
        head = text_of([f"{len(self._files)} source file(s) made ops:", ""])
        return Stack(
            head,
            Table.of(["Source file", ">ops", ">tensors", "health"], rows),
            text_of(foot * bool(folded)),
        )


@command("ps", "print_source")
@click.argument("file", type=Name("file", _paths))
@click.option("-t", "--tensors", is_flag=True, help="Name tensors, not ops.")
@click.option(
    "-b", "--line_begin", type=click.IntRange(min=1), default=1, help="Start at this line."
)
@click.option(
    "-m",
    "--max_elements_per_line",
    type=click.IntRange(min=0),
    default=10,
    help="Name at most this many under a line.",
)
@click.option("--step", type=int, help="Health in this step only; -1 is the last.")
def print_source(
    session: Session,
    file: str,
    tensors: bool,
    line_begin: int,
    max_elements_per_line: int,
    step: int | None,
) -> Result:
    """Print a source file, with the ops that each line made and their health.

    FILE is a path from `ls`, or the end of one. FILE:LINE starts at that line.
    """
    dump = session.dump
    if not _paths(dump):
        return _no_source(dump, "lines")
    if place := re.fullmatch(r"(.+):(\d{1,9})", file):
        file, line_begin = place[1], max(int(place[2]), 1)
    path = _resolve(_paths(dump), file)
    text = next(filter(None, (part.source_lines(path) for part in dump.parts)), [])
    made = _ops_by_line(dump, path, step)[path]
    if line_begin > (length := max([len(text), 1, *made])):
        raise UserError(f"{path} has only {phrases.plural(length, 'line')}")
    return SourceText(path, text, made, line_begin, max_elements_per_line, tensors)


class SourceText(Result):
    def __init__(
        self,
        path: str,
        text: list[str],
        made: dict[int, list[Made]],
        first: int,
        most: int,
        names_tensors: bool,
    ) -> None:
        self._path, self._text, self._made = path, dict(enumerate(text, 1)), made
        self._most, self._names_tensors = most, names_tensors
        self._numbers = [number for number in sorted({*self._text, *made}) if number >= first]

    def json(self) -> Json:
        lines = [
            {
                "line": number,
                "text": self._text.get(number),
                "health": _line_health(self._made.get(number, [])),
                "ops": [op._asdict() for op in self._made.get(number, [])],
            }
            for number in self._numbers
        ]
        return {"file": self._path, "lines": lines}

    def document(self, display: Display) -> Document:
        lines: list[str | RichLine] = [
            RichLine(self._path, ["bold", MenuItem(None, lexer.join("ps", self._path))])
        ]
        if not self._text:
            lines.append(
                RichLine(
                    "The dump does not hold this file's text, only its line numbers.", "unknown"
                )
            )
        width = len(str(max(self._numbers, default=0))) + 1
        for number in self._numbers:
            ops = self._made.get(number, [])
            style = phrases.HEALTH_STYLES[_line_health(ops)] if ops else "dim"
            mark = "!" if style == "bad" else " "
            text = self._text.get(number, "").expandtabs(4)
            lines.append(RichLine(f"{f'L{number}':>{width}}{mark}", style) + f" {text}".rstrip())
            lines += [" " * width + "    " + entry for entry in self._entries(ops)]
        return text_of(lines)

    def _entries(self, ops: list[Made]) -> list[RichLine]:
        """The worst first, since a line may have made thousands."""
        verb = "pt" if self._names_tensors else "ni"
        named = [
            (name, op)
            for op in sorted(ops, key=lambda op: (not op.rows, _SEVERITY[op.health]))
            for name in (op.tensors if self._names_tensors else [op.name])
        ]
        entries = [
            RichLine("- ", "dim")
            + RichLine(name, MenuItem(None, lexer.join(verb, name)))
            + ("  " + _health(op.health) if op.rows else "")
            for name, op in named[: self._most]
        ]
        omitted = len(named) - len(entries)
        return entries + [
            RichLine(f"(... {omitted} of {len(named)} omitted; -m shows more)", "dim")
        ] * bool(omitted)


def _ops_by_line(
    dump: Dump, path: str | None, step: int | None
) -> dict[str, dict[int, list[Made]]]:
    """In each file on its stack, an op belongs to the innermost line."""
    made = defaultdict[str, dict[int, list[Made]]](dict)
    for part in dump.parts:
        graph, rollup = part.graph, Rollup.of(part, step_span(part, step))
        places = {
            stack: {f.file: f.line for f in part.source.stack(stack) if path in (None, f.file)}
            for stack in set(graph.op_stacks)
        }
        for op, stack in enumerate(graph.op_stacks):
            if places[stack]:
                outputs = [t for t in graph.outputs(op) if graph.tensor_slots[t] != NO_OUTPUT]
                tensors = [graph.tensor_names[tensor] for tensor in outputs]
                entry = Made(
                    graph.op_names[op],
                    graph.op_types[op],
                    tensors,
                    int(rollup.rows[op]),
                    rollup.health(op),
                )
                for file, line in places[stack].items():
                    made[file].setdefault(line, []).append(entry)
    return made


def _line_health(ops: list[Made]) -> str | None:
    return worst(op.health for op in ops if op.rows)


def _health(health: str | None) -> RichLine:
    return RichLine(health or phrases.UNKNOWN, phrases.HEALTH_STYLES[health])


def _resolve(paths: list[str], wanted: str) -> str:
    ends = [path for path in paths if f"/{path}".endswith(f"/{wanted.removeprefix('./')}")]
    ends = [path for path in ends if owner_of(path) == owner_of(ends[0])]
    if wanted in paths or len(ends) == 1:
        return wanted if wanted in paths else ends[0]
    if ends:
        raise UserError(f"{wanted} could be any of {', '.join(ends[:6])}")
    raise UserError(
        f"the dump has no source file {wanted}{did_you_mean(wanted, paths) or '; see `ls`'}"
    )


def _no_source(dump: Dump, key: str) -> Result:
    reason = f"This dump holds no source: {dump.format} records none, or its files are missing."
    return Message([reason], {key: [], "reason": reason})


def frame_json(frame: Frame | None) -> Json | None:
    return frame and frame._asdict()


def frame_link(frame: Frame) -> RichLine:
    return RichLine(str(frame), MenuItem(None, lexer.join("ps", frame.file, "-b", frame.line)))


def frame_line(part: Part, frame: Frame) -> RichLine:
    """The place as a link, and the text that stood there."""
    lines = part.source_lines(frame.file) or []
    text = lines[frame.line - 1].strip().expandtabs(1) if 0 < frame.line <= len(lines) else ""
    return frame_link(frame) + f"  {text}".rstrip()


def stack_lines(part: Part, stack: list[Frame]) -> list[str | RichLine]:
    """The user's frames, innermost first; then the others, folded by package."""
    if not stack:
        return [RichLine("  The dump holds no source for this op.", "unknown")]
    own = own_frames(stack)
    lines: list[str | RichLine] = [
        "  " + frame_line(part, frame) + RichLine(f"  (in {frame.function})", "dim")
        for frame in reversed(own)
    ]
    others = [frame for frame in reversed(stack) if frame not in own]
    for owner, frames in itertools.groupby(
        sorted(others, key=lambda f: -f.owner), lambda f: f.owner
    ):
        folded = list(frames)
        count = phrases.plural(len(folded), f"{Owner(owner).name.lower()} frame")
        lines.append(RichLine(f"  and {count}, innermost ", "dim") + frame_link(folded[0]))
    return lines
