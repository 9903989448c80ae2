"""The blocks of one file, past any damage."""

from __future__ import annotations

from collections.abc import Callable

from tfdbg_cli.model import progress
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.readers.format import File, Origin
from tfdbg_cli.store.blocks import MAGIC, Block
from tfdbg_cli.store.ranges import FileBytes

_WINDOW = 1 << 22
# What a block that passes its checksums, but that no recorder wrote, may raise as it is used.
_MALFORMED = (AttributeError, LookupError, OverflowError, TypeError, ValueError)


def walk(
    origin: Origin,
    file: File,
    take: Callable[[Block, int], None],
    problems: list[Problem],
    start: int = 0,
) -> int:
    """Give `take` each block and its offset. Damage costs only the block that it is in.

    Returns where to go on from, once the file has grown.
    """
    path, offset = origin.path(file.name), start
    content = FileBytes(path, 0, file.size, page=_WINDOW)
    while offset < file.size:
        progress.checkpoint()
        try:
            block = Block(path, offset, file.size, content)
            try:
                take(block, offset)
            except _MALFORMED as error:
                raise DamageError("the block is malformed") from error
            offset = block.end
        except DamageError as error:
            following = _next_block(content, offset + 1)
            is_tail = following == file.size and "cut short" in str(error)
            problems.append(Problem(file.name, offset, str(error), may_heal=is_tail))
            if is_tail:
                break
            offset = following
    return offset


def _next_block(content: FileBytes, offset: int) -> int:
    try:
        while offset < len(content):
            window = content[offset : offset + (1 << 16)]
            if MAGIC in window:
                return offset + window.index(MAGIC)
            offset += (1 << 16) - len(MAGIC)
    except DamageError:
        pass  # The file has gone.
    return len(content)
