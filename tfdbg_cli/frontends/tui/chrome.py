"""The lines around the page: what is open, the verdict, the keys that apply, and progress."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from tfdbg_cli.frontends.history import PROMPT
from tfdbg_cli.frontends.tui.jobs import Job
from tfdbg_cli.frontends.tui.keys import Binding
from tfdbg_cli.frontends.tui.surface import Area, Text, shortened, width_of
from tfdbg_cli.model.dump import Dump
from tfdbg_cli.text.phrases import plural
from tfdbg_cli.text.rich import MenuItem, RichLine

_BAR = 16


def describe(dump: Dump) -> str:
    steps = f", {plural(dump.step_count, 'step')}" if dump.step_count else ""
    runs = f", {plural(len(dump.runs), 'run')}" if len(dump.runs) > 1 else ""
    return f"{dump.format}, {plural(len(dump.rows), 'tensor')}{steps}{runs}"


def draw_header(
    line: Area, path: str, facts: str, problems: int, on_help: Callable[[], object]
) -> None:
    end = line.write_right(0, RichLine("?", "key") + " help ")
    line.part(end, 0).on_click(on_help)
    if problems:
        warning = RichLine(plural(problems, "problem"), ["warning", MenuItem(None, "info")])
        end = line.part(0, 0, end - 2).write_right(0, warning)
    line = line.part(0, 0, end - 2)
    x = line.write(0, 0, " tfdbg-cli ", "key cursor") + 1
    room = max(line.width - x - len(facts) - 2, min(16, line.width - x))
    x = line.write(x, 0, shortened(path, room, keep_end=True), "bold") + 2
    line.write(x, 0, shortened(facts, line.width - x), "dim")


def draw_wrapped(area: Area, text: RichLine) -> int:
    """As much as fits, broken at spaces. Returns the number of lines taken."""
    start, room = 0, area.width - 2
    for y in range(area.height):
        end = len(text)
        if is_cut := width_of(text.text[start:]) > room:
            end = start + len(shortened(text.text[start:], room))
            end = max(text.text.rfind(" ", start, end), start + room // 2, start + 1)
        x = area.write(1, y, _piece(text, start, end))
        if not is_cut:
            return y + 1
        if y + 1 == area.height:
            area.write(x, y, "…")
        start = end + text.text.startswith(" ", end)
    return area.height


def _piece(text: RichLine, start: int, end: int) -> RichLine:
    piece = RichLine(text.text[start:end])
    piece.font_attr_segs = [
        (max(left, start) - start, min(right, end) - start, attr)
        for left, right, attr in text.font_attr_segs
        if left < end and right > start
    ]
    return piece


def draw_hints(line: Area, bindings: Iterable[Binding], press: Callable[[str], object]) -> None:
    """As many as fit. A click presses the key."""
    x = 1
    for binding in bindings:
        keys, _, words = binding.hint.partition(" ")
        if x + len(binding.hint) > line.width:
            break
        start, x = x, line.write(x, 0, RichLine(keys, "key") + f" {words}")
        line.part(start, 0, x - start).on_click(partial(press, next(iter(binding.keys))))
        x += 2


def draw_idle_prompt(line: Area, message: Text, job: Job[Any] | None) -> None:
    if job is not None:
        progress = RichLine(f"{job.title}…" if job.fraction is None else f"{job.title} ")
        if (fraction := job.fraction) is not None:
            done = round(fraction * _BAR)
            progress += RichLine("━" * done, "key") + RichLine("─" * (_BAR - done), "dim")
            progress += f" {fraction:4.0%}"
        progress += "  " + RichLine("Esc", "key") + " cancels "
        if width_of(message) + width_of(progress) < line.width or not message:
            line = line.part(0, 0, line.write_right(0, progress) - 1)
    if message:
        line.write(0, 0, message)
    else:
        x = line.write(0, 0, PROMPT, "key")
        if x + len(hint := "type a command, such as lt or help") <= line.width:
            line.write(x, 0, hint, "dim")
