"""The commands typed so far, a line each in ~/.tfdbg_history, where tfdbg keeps them."""

from __future__ import annotations

import contextlib
import os
from functools import cached_property

from tfdbg_cli.model.urls import without_credentials
from tfdbg_cli.store.atomic import replacing

PROMPT = "tfdbg> "
MOST_KEPT = 1000


class History:
    """If the file cannot be used, the history lasts until the program ends."""

    def __init__(self) -> None:
        self._path = os.path.expanduser("~/.tfdbg_history")

    @cached_property
    def lines(self) -> list[str]:
        """The oldest first."""
        lines = []
        with contextlib.suppress(OSError):
            with open(self._path, encoding="utf-8", errors="replace") as file:
                lines = [line.strip() for line in file if line.strip()]
            if len(lines) > 2 * MOST_KEPT:
                with replacing(self._path) as shorter:
                    shorter.write("".join(f"{line}\n" for line in lines[-MOST_KEPT:]).encode())
        return lines[-MOST_KEPT:]

    def add(self, line: str) -> None:
        line = without_credentials(" ".join(line.strip().splitlines()))
        if line and [line] != self.lines[-1:]:
            self.lines.append(line)
            # Appending lets several debuggers share the file.
            with contextlib.suppress(OSError), open(self._path, "ab") as file:
                file.write(f"{line}\n".encode(errors="replace"))

    def starting_with(self, prefix: str) -> list[str]:
        """The newest first, each once."""
        return list(dict.fromkeys(line for line in self.lines[::-1] if line.startswith(prefix)))
