"""Puts a Console on the real terminal, through urwid."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import warnings
from typing import Any

import urwid

from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.signals import handling
from tfdbg_cli.frontends.tui.app import App
from tfdbg_cli.frontends.tui.console import Console
from tfdbg_cli.frontends.tui.jobs import Jobs
from tfdbg_cli.frontends.tui.palette import attribute
from tfdbg_cli.frontends.tui.surface import Surface
from tfdbg_cli.text.ascii import MARKS

_LEFT_BUTTON, _WHEEL = 1, {4: -1, 5: 1}
_WAKE, _INTERRUPT = b"w", b"i"


def run_tui(session: Session, has_color: bool) -> None:
    """Ends by raising Quit, or whatever else ended it, with the terminal as it was."""
    sys.setswitchinterval(0.001)  # A busy job then delays a frame by little.
    # A library's warning would be printed across the screen.
    with contextlib.closing(Jobs()) as jobs, warnings.catch_warnings(action="ignore"):
        console = Console(App(session, jobs))
        screen = urwid.display.raw.Screen(bracketed_paste_mode=False, focus_reporting=False)
        widget = _Widget(console, screen, has_color)
        console.frame(screen.get_cols_rows())  # A wrong path fails before the screen is taken.
        loop = urwid.MainLoop(widget, screen=screen, handle_mouse=False)
        pipe = loop.watch_pipe(widget.receive)
        jobs.wake = lambda: os.write(pipe, _WAKE)
        jobs.wake()
        with (
            handling("SIGINT", by=lambda *_: os.write(pipe, _INTERRUPT)),  # Ctrl-C becomes a key.
            handling("SIGTERM", by=lambda number, _: sys.exit(128 + number)),  # An orderly exit.
        ):
            loop.run()


class _Widget(urwid.Widget):
    _sizing = frozenset([urwid.BOX])
    _selectable = True

    def __init__(self, console: Console, screen: urwid.BaseScreen, has_color: bool) -> None:
        super().__init__()
        self._console, self._screen, self._has_color = console, screen, has_color

    def render(self, size: tuple[int, int], focus: bool = False) -> urwid.Canvas:  # type: ignore[override]
        frame = self._console.frame(size)
        self._screen.set_mouse_tracking(self._console.app.has_mouse)
        return canvas_of(frame, self._has_color)

    def keypress(self, size: object, key: str) -> str | None:
        self._console.press(key)
        self._invalidate()
        return key if key == "ctrl l" else None  # urwid then repaints everything.

    def mouse_event(
        self, size: object, event: str, button: int, col: int, row: int, focus: bool
    ) -> bool:
        if event == "mouse press" and button == _LEFT_BUTTON:
            self._console.click(col, row)
        elif event == "mouse press" and button in _WHEEL:
            self._console.turn_wheel(col, row, _WHEEL[button])
        self._invalidate()
        return True

    def receive(self, news: bytes) -> None:
        self._console.invalidate()
        if _INTERRUPT in news:
            self._console.press("ctrl c")
        self._invalidate()


def canvas_of(frame: Surface, has_color: bool) -> urwid.TextCanvas:
    encode = _as_utf8 if urwid.get_encoding_mode() == "utf8" else _as_legacy
    texts, character_sets = [], []
    attributes: list[list[Any]] = []
    for characters, styles in zip(frame.characters, frame.styles, strict=True):
        pieces, runs, sets, start = [], [], [], 0
        for style, cells in itertools.groupby(styles):
            end = start + len(list(cells))
            piece, piece_sets = encode("".join(characters[start:end]))
            if piece:
                pieces.append(piece)
                runs.append((attribute(style, has_color), len(piece)))
                sets += piece_sets
            start = end
        texts.append(b"".join(pieces))
        attributes.append(runs)
        character_sets.append(sets)
    return urwid.TextCanvas(texts, attributes, character_sets, frame.cursor, frame.width, False)


def _as_utf8(text: str) -> tuple[bytes, list[Any]]:
    encoded = text.encode()
    return encoded, [(None, len(encoded))]


def _as_legacy(text: str) -> tuple[bytes, list[Any]]:
    """The bytes, and the character set of each run of them."""
    return urwid.apply_target_encoding(text.translate(MARKS))  # urwid sees to the lines.
