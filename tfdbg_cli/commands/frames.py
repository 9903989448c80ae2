"""Places in the source, and the writers of a dump, as links and as JSON."""

from __future__ import annotations

from collections.abc import Iterator

from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.result import Json
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.source import Frame, Owner, own_frames
from tfdbg_cli.text import phrases
from tfdbg_cli.text.rich import RichLine, linked


def writer_options(part: Part) -> str:
    """The options that keep a link within a part."""
    return "".join(f" --{name} {lexer.quote(value)}" for name, value in _writer(part).items())


def writer_text(part: Part) -> str:
    return " ".join(f"{name} {value}" for name, value in _writer(part).items())


def _writer(part: Part) -> dict[str, str]:
    known = {"run": part.label or None, "rank": part.rank}
    return {name: str(value) for name, value in known.items() if value is not None}


def ps_line(path: str, line: int, options: str = "") -> str:
    return lexer.join("ps", lexer.path_word(path), "-b", max(line, 1)) + options


def frame_json(frame: Frame | None) -> Json | None:
    return frame._asdict() if frame else None


def frame_link(frame: Frame, options: str = "") -> RichLine:
    if not frame.file:
        return RichLine(f"line {frame.line} of an unknown file", "unknown")
    return linked(str(frame), ps_line(frame.file, frame.line, options))


def frame_line(part: Part, frame: Frame) -> RichLine:
    """The place as a link, and the text that stood there."""
    lines = part.source_lines(frame.file) or []
    text = lines[frame.line - 1].strip().expandtabs(1) if 0 < frame.line <= len(lines) else ""
    return frame_link(frame, writer_options(part) if part.number else "") + f"  {text}".rstrip()


def stack_lines(part: Part, stack: list[Frame]) -> Iterator[RichLine]:
    """The user's frames, innermost first; then the others, folded by whose they are."""
    if not stack:
        yield RichLine("  The dump holds no source for this op.", "unknown")
    own = own_frames(stack)
    for frame in reversed(own):
        yield "  " + frame_line(part, frame) + RichLine(f"  (in {frame.function})", "dim")
    for owner in (Owner.LIBRARY, Owner.FRAMEWORK):
        if folded := [frame for frame in stack if frame.owner == owner and frame not in own]:
            count = phrases.plural(len(folded), f"{owner.name.lower()} frame")
            yield RichLine(f"  and {count}, innermost ", "dim") + frame_link(folded[-1])
