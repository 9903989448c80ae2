"""The lines around the page: what is open, the verdict, the keys that apply, and progress."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from tfdbg_cli.frontends.history import PROMPT
from tfdbg_cli.frontends.tui.jobs import Job
from tfdbg_cli.frontends.tui.keys import Binding
from tfdbg_cli.frontends.tui.surface import Area, Text
from tfdbg_cli.frontends.tui.wrapping import wrapped
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.text.phrases import plural
from tfdbg_cli.text.rich import RichLine, linked
from tfdbg_cli.text.width import shortened, width_of

_BAR = 16


def describe(dump: Dump) -> str:
    steps = f", {plural(dump.step_count, 'step')}" if dump.step_count else ""
    runs = f", {plural(len(dump.runs), 'run')}" if dump.has_several_runs else ""
    return f"{dump.format}, {plural(len(dump.rows), 'tensor')}{steps}{runs}"


def draw_header(
    line: Area, path: str, facts: str, problems: int, on_help: Callable[[], object]
) -> None:
    end = line.write_right(0, RichLine("?", "key") + " help ")
    line.part(end, 0).on_click(on_help)
    if problems:
        warning = linked(plural(problems, "problem"), "info", "warning")
        end = line.part(0, 0, end - 2).write_right(0, warning)
    line = line.part(0, 0, end - 2)
    x = line.write(0, 0, " tfdbg-cli ", "key cursor") + 1
    room = max(line.width - x - len(facts) - 2, min(16, line.width - x))
    x = line.write(x, 0, shortened(path, room, keep_end=True), "bold") + 2
    line.write(x, 0, shortened(facts, line.width - x), "dim")


def draw_verdict(area: Area, verdict: RichLine) -> int:
    """As much as fits. Returns the number of lines taken."""
    lines = wrapped(verdict, area.width - 3)
    if len(lines) > area.height:
        lines[area.height - 1] += "…"
    for y, line in enumerate(lines[: area.height]):
        area.write(1, y, line)
    return min(len(lines), area.height)


def draw_hints(line: Area, bindings: Iterable[Binding], press: Callable[[str], object]) -> None:
    """As many as fit. A click presses the key."""
    x = 1
    for binding in bindings:
        keys, _, words = binding.hint.partition(" ")
        if x + len(binding.hint) > line.width:
            break
        start, x = x, line.write(x, 0, RichLine(keys, "key") + f" {words}")
        line.part(start, 0, x - start).on_click(partial(press, binding.first_key))
        x += 2


def draw_progress(line: Area, job: Job[Any]) -> int:
    """At the right. Returns the column where it starts."""
    progress = RichLine(f" {job.title}…")
    if (fraction := job.fraction) is not None:
        done = round(fraction * _BAR)
        bar = RichLine("━" * done, "key") + RichLine("─" * (_BAR - done), "dim")
        progress = f" {job.title} " + bar + f" {fraction:4.0%}"
    return line.write_right(0, progress + "  " + RichLine("Esc", "key") + " cancels ")


def draw_idle_prompt(line: Area) -> None:
    x = line.write(0, 0, PROMPT, "key")
    hints = ("type a command, such as lt or help", "type a command", "")
    line.write(x, 0, next((hint for hint in hints if x + len(hint) < line.width), ""), "dim")


def draw_message(line: Area, message: Text, room: int, most_lines: int) -> None:
    """One that needs more than `room` covers the whole line, and those above it if it must."""
    pieces = wrapped(RichLine() + message, line.width)[: max(most_lines, 1)]
    area = line._replace(top=line.top + 1 - len(pieces), height=len(pieces))
    if width_of(message) > room:
        area.clear()
    for y, piece in enumerate(pieces):
        area.write(0, y, piece)
