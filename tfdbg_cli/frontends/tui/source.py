"""The line that made a row's op, among its neighbours, in syntax colours."""

from __future__ import annotations

from functools import lru_cache, partial

from pygments.lexers.python import PythonLexer
from pygments.token import Token

from tfdbg_cli.commands.frames import frame_link
from tfdbg_cli.commands.result import text_of
from tfdbg_cli.frontends.tui.reader import Content
from tfdbg_cli.frontends.tui.wrapping import wrapped
from tfdbg_cli.model import progress
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.rows import Row
from tfdbg_cli.text.document import Lazy, Stack
from tfdbg_cli.text.rich import RichLine, RichTextLines, linked

_STYLES = {
    Token.Comment: "dim",
    Token.Keyword: "magenta",
    Token.Operator.Word: "magenta",
    Token.Literal.String: "green",
    Token.Literal.Number: "yellow",
    Token.Name.Builtin: "cyan",
    Token.Name.Decorator: "cyan",
    Token.Name.Function: "blue",
    Token.Name.Class: "blue",
}
_LONGEST_COLOURED = 1 << 20  # Characters in a file.


def source_of(row: Row, width: int) -> Content:
    frame = row.source
    if frame is None:
        raise UserError("The dump does not say which line made this op.")
    lines = _coloured_lines(row.part, frame.file)
    if lines is None or not 0 < frame.line <= len(lines):
        raise UserError(f"Made at {frame.file}:{frame.line}, but the dump lacks that file's text.")
    margin = len(str(len(lines)))

    def numbered(begin: int, end: int, offset: int = 0) -> RichTextLines:
        chosen = enumerate(lines[offset + begin : offset + end], offset + begin + 1)
        return text_of([RichLine(f"{n:>{margin}} ", "dim") + line for n, line in chosen])

    stack = linked("stack", f"ni -t @{row.id}")
    if inner := row.library_source:
        stack = "via " + frame_link(inner) + "  " + stack
    own = RichLine(f"{frame.line:>{margin}} ", "key") + lines[frame.line - 1]
    document = Stack(
        text_of([frame_link(frame) + f" in {frame.function}  " + stack]),
        Lazy(frame.line - 1, numbered),
        text_of(wrapped(own, width)),  # This one is worth seeing whole.
        Lazy(len(lines) - frame.line, partial(numbered, offset=frame.line)),
    )
    return Content(document, anchor=frame.line, heading=1)


@lru_cache(4)
def _coloured_lines(part: Part, path: str) -> list[RichLine] | None:
    plain = part.source_lines(path)
    if plain is None:
        return None
    lines = [RichLine(line.expandtabs(4)) for line in plain]
    text = "".join(line.text.replace("\n", " ") + "\n" for line in lines)
    if len(text) > _LONGEST_COLOURED:
        return lines
    number = column = 0
    for _, token, piece in PythonLexer().get_tokens_unprocessed(text):
        progress.checkpoint()
        style = next((_STYLES[kind] for kind in token.split()[::-1] if kind in _STYLES), None)
        for breaks, stretch in enumerate(piece.split("\n")):
            if breaks:
                number, column = number + 1, 0
            if style and stretch:
                lines[number].font_attr_segs.append((column, column + len(stretch), style))
            column += len(stretch)
    return lines
