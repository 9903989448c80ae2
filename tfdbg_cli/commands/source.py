"""`ls` and `ps`: which line made it? They read the source that the dump holds, never the disk."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import click

from tfdbg_cli.analysis.rollup import Stretch
from tfdbg_cli.analysis.selection import name_matches
from tfdbg_cli.analysis.source_map import Lines, Made, made_by_file, source_paths, total_of
from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.arguments import Name, Pick, Regex, as_typed, rank_option, run_option
from tfdbg_cli.commands.frames import ps_line, writer_options, writer_text
from tfdbg_cli.commands.op_lookup import stretches
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Display, Json, Message, Result, text_of
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.source import Owner, owner_of
from tfdbg_cli.model.suggest import did_you_mean
from tfdbg_cli.text import phrases
from tfdbg_cli.text.document import Document, Stack
from tfdbg_cli.text.rich import Line, RichLine, linked
from tfdbg_cli.text.table import Table

_SEVERITY = {"bad": 0, None: 1, "ok": 2}
_MOST_NAMED = 6
_POSITIVE = click.IntRange(min=1)


@command("ls", "list_source")
@click.option("-p", "--path_filter", type=Regex(), help="Files whose paths hold a match.")
@click.option("-n", "--node_name_filter", type=Regex(), help="Count only ops whose names match.")
@click.option("-a", "--all", "show_all", is_flag=True, help="Unfold the framework's files.")
@rank_option
def list_source(
    session: Session,
    path_filter: re.Pattern[str] | None,
    node_name_filter: re.Pattern[str] | None,
    show_all: bool,
    rank: int | None,
) -> Result:
    """List the source files that made ops, and their worst health."""
    dump = session.dump.on_rank(rank)
    paths = source_paths(dump.parts)
    if not paths:
        return _no_source(dump, "files")
    made = made_by_file(map(Stretch.whole, dump.parts))
    files = {}
    for path in filter(path_filter.search if path_filter else None, paths):
        lines = _matching(made[path], node_name_filter) if node_name_filter else made[path]
        if lines:
            files[path] = lines
    unfold = lexer.join("ls", "-a", *as_typed({"-n": node_name_filter, "--rank": rank}))
    return SourceFiles(files, None if show_all or path_filter else unfold)


def _matching(lines: Lines, pattern: re.Pattern[str]) -> Lines:
    kept = {n: [op for op in ops if name_matches(pattern, op.name)] for n, ops in lines.items()}
    return {number: ops for number, ops in kept.items() if ops}


@dataclass
class SourceFiles(Result):
    files: dict[str, Lines]
    unfold: str | None  # The command that shows the framework's files, if they are folded.

    def json(self) -> Json:
        return {"files": [self._record(path) for path in self.files]}

    def _record(self, path: str) -> Json:
        lines = self.files[path]
        ops = [op for line in lines.values() for op in line]
        total = total_of(ops)
        return {
            "file": path,
            "owner": owner_of(path).name.lower(),
            "ops": len(ops),
            "tensors": total.rows,
            "health": total.health,
            "line": min(lines, key=lambda number: (not total_of(lines[number]).bad, number)),
        }

    def document(self, display: Display) -> Document:
        shown = [path for path in self.files if not self.unfold or owner_of(path) > Owner.FRAMEWORK]
        rows: list[list[Line]] = []
        for file in map(self._record, shown):
            path = linked(file["file"], ps_line(file["file"], file["line"]))
            rows.append([path, str(file["ops"]), str(file["tensors"]), _health(file["health"])])
        foot = []
        if self.unfold and len(shown) < len(self.files):
            folded = phrases.plural(len(self.files) - len(shown), "framework file")
            foot = [linked(f"and {folded} (ls -a)", self.unfold, "dim")]
        head = text_of([f"{len(self.files)} source file(s) made ops:", ""])
        table = Table.of(["Source file", ">ops", ">tensors", "health"], rows)
        return Stack(head, table, text_of(foot))


def _file_names(dump: Dump) -> list[str]:
    """The user's own files by their names, and then every path."""
    paths = source_paths(dump.parts)
    own = (re.split(r"[/\\]", path)[-1] for path in paths if owner_of(path) > Owner.LIBRARY)
    return list(dict.fromkeys([*own, *paths]))


@command("ps", "print_source")
@click.argument("file", type=Name("file", _file_names))
@click.option("-t", "--tensors", is_flag=True, help="Name tensors, not ops.")
@click.option("-b", "--line_begin", type=_POSITIVE, default=1, metavar="N", help="Start at line N.")
@click.option(
    "-m",
    "--max_elements_per_line",
    "most",
    type=click.IntRange(min=0),
    default=10,
    metavar="N",
    help="Name at most N ops under a line.",
)
@click.option("--step", type=int, help="Health in this step only; -1 is the last.")
@run_option
@rank_option
def print_source(
    session: Session,
    file: str,
    tensors: bool,
    line_begin: int,
    most: int,
    step: int | None,
    run: str | None,
    rank: int | None,
) -> Result:
    """Print a source file, with each line's ops and their health.

    FILE is a path from `ls`, or the end of one. FILE:LINE starts at that line.
    """
    dump = session.dump
    chosen = stretches(dump, Pick(step=step, run=run, rank=rank))
    paths = source_paths(part for part, _ in chosen)
    if not paths:
        return _no_source(dump, "lines")
    if file not in paths and (place := re.fullmatch(r"(.+):(\d{1,9})", file)):
        file, line_begin = place[1], max(int(place[2]), 1)
    path = _resolve(paths, file)
    texts = {part: part.source_lines(path) for part, _ in chosen}
    text = next(filter(None, texts.values()), [])
    # The line numbers of a run that had another text would point at the wrong lines.
    others = [part for part, own in texts.items() if own and own != text]
    chosen = [stretch for stretch in chosen if stretch.part not in others]
    made = made_by_file(chosen, only=path, as_tensors=tensors)[path]
    known = (line for part in texts for name, line, _ in part.source.frames if name == path)
    if text and line_begin > max(len(text), *known):
        raise UserError(f"{path} has only {phrases.plural(len(text), 'line')}")
    steps = {} if step is None else {p: int(p.table.at("step", rows.start)) for p, rows in chosen}
    return SourceText(
        path, text, made, line_begin, most, tensors, steps, others, len(dump.parts) > 1
    )


@dataclass
class SourceText(Result):
    path: str
    text: list[str]
    made: Lines
    first_line: int
    most_per_line: int
    names_tensors: bool
    steps: dict[Part, int]  # The one that was picked, if one was.
    left_out: list[Part]  # Those in which the file was different.
    has_parts: bool

    def _numbered(self) -> Iterator[tuple[int, str | None, list[Made]]]:
        texts = dict(enumerate(self.text, 1))
        for number in sorted({*texts, *self.made}):
            if number >= self.first_line:
                yield number, texts.get(number), self.made.get(number, [])

    def json(self) -> Json:
        key = "tensors" if self.names_tensors else "ops"
        lines = [
            {"line": n, "text": text, "health": total_of(made).health, key: list(map(_json, made))}
            for n, text, made in self._numbered()
        ]
        return {"file": self.path, "lines": lines, "left_out": [p.label for p in self.left_out]}

    def document(self, display: Display) -> Document:
        lines: list[Line] = [RichLine(self.path, "bold")]
        if not self.text:
            lines.append(RichLine("The dump lacks this file's text.", "unknown"))
        for part in self.left_out:
            link = linked(part.label, ps_line(self.path, 1, writer_options(part)))
            lines.append("Left out, as its file differs: run " + link)
        width = len(f"L{max([len(self.text), *self.made])}")
        for number, text, made in self._numbered():
            style = phrases.HEALTH_STYLES[total_of(made).health] if made else "dim"
            margin = RichLine(f"L{number}".rjust(width) + ("!" if style == "bad" else " "), style)
            lines.append(margin + f" {(text or '').expandtabs(4)}".rstrip())
            lines += [" " * (width + 4) + entry for entry in self._entries(made)]
        return text_of(lines)

    def _entries(self, made: list[Made]) -> Iterator[RichLine]:
        """The worst first, since a line may have made thousands."""
        made = sorted(made, key=lambda each: (not each.tally.rows, _SEVERITY[each.tally.health]))
        for part, name, _, tally in made[: self.most_per_line]:
            writer = writer_options(part) if self.has_parts else ""
            verb = "pt" if self.names_tensors and tally.rows else "ni"
            step = f" --step {self.steps[part]}" if self.steps else ""
            entry = RichLine("- ", "dim") + linked(name, lexer.join(verb, name) + writer + step)
            entry += "  " + _health(tally.health) if tally.rows else ""
            if self.has_parts:
                entry += RichLine(f"  {writer_text(part)}".rstrip(), "dim")
            yield entry
        if (omitted := len(made) - self.most_per_line) > 0:
            yield RichLine(f"(... {omitted} of {len(made)} omitted; -m shows more)", "dim")


def _json(made: Made) -> Json:
    return {
        "name": made.name,
        "op_type": made.op_type,
        "rows": made.tally.rows,
        "health": made.tally.health,
        "run": made.part.label or None,
        "rank": made.part.rank,
    }


def _health(health: str | None) -> RichLine:
    return RichLine(health or phrases.UNKNOWN, phrases.HEALTH_STYLES[health])


def _resolve(paths: list[str], wanted: str) -> str:
    """A path by its end. The user's own file wins over a library's of the same name."""
    if wanted in paths:
        return wanted
    end = "/" + wanted.replace("\\", "/").removeprefix("./")
    found = [path for path in paths if ("/" + path.replace("\\", "/")).endswith(end)]
    found = [path for path in found if owner_of(path) == owner_of(found[0])]
    if len(found) > 1:
        raise UserError(f"{wanted} could be any of {', '.join(found[:_MOST_NAMED])}")
    if not found:
        hint = did_you_mean(wanted, paths) or "; see `ls`"
        raise UserError(f"the dump has no source file {wanted}{hint}")
    return found[0]


def _no_source(dump: Dump, key: str) -> Result:
    reason = f"This {dump.format} dump holds no source lines."
    return Message([reason], {key: [], "reason": reason})
