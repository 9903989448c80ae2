"""The bottom line, where commands and filters are typed."""

from __future__ import annotations

import os
from collections.abc import Callable

import urwid

from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.completion import Completions, complete
from tfdbg_cli.frontends.history import PROMPT, History
from tfdbg_cli.frontends.tui.pane import clamp
from tfdbg_cli.frontends.tui.surface import Area
from tfdbg_cli.text.width import shortened, width_of

_CANDIDATE_LINES = 6
_FILTER_HINT = "words in a name or op type, or a condition such as max > 10"
_ARROWS = {"ctrl b": "left", "ctrl f": "right", "ctrl h": "backspace"}


class _Editor(urwid.Edit):
    _command_map = urwid.command_map.copy()
    _command_map.bind_readline()


class Prompt:
    """One line being typed. `on_close` gets the text, or None if it was abandoned."""

    context = "prompt"
    label = PROMPT

    def __init__(self, text: str, on_close: Callable[[str | None], object]) -> None:
        self._editor, self._on_close = _Editor(edit_text=text, kill_buffer=[]), on_close
        self.remark = ""  # What is wrong with the text so far.

    @property
    def text(self) -> str:
        return str(self._editor.edit_text)

    def edit(self, key: str) -> None:
        if key in ("backspace", "ctrl d") and not self.text:
            self.abandon()
        else:
            self._editor.keypress((len(self.text) * 2 + 8,), _ARROWS.get(key, key))

    def submit(self) -> None:
        self._on_close(self.text)

    def abandon(self) -> None:
        self._on_close(None)

    def click_away(self) -> None:
        self.abandon()

    def complete(self, direction: int) -> None:
        """Only commands have completions."""

    def recall(self, direction: int) -> None:
        """Only commands have a history."""

    def draw(self, line: Area, above: Area) -> None:
        field = line.part(line.write(0, 0, self.label, "key"), 0)
        column = width_of(self.text[: self._editor.edit_pos])
        shift = max(column + 1 - field.width, 0)
        end = field.write(-shift, 0, self.text) + 3
        field.write(end, 0, shortened(self.remark, field.width - end), "dim")
        if field.width and field.height:
            line.surface.cursor = field.left + column - shift, field.top


class FilterPrompt(Prompt):
    label = "filter> "
    idle_actions = ("complete", "recall")

    def __init__(
        self,
        text: str,
        on_close: Callable[[str | None], object],
        on_change: Callable[[str], object],
        on_move: Callable[[int], object],
    ) -> None:
        super().__init__(text, on_close)
        self._on_change, self._on_move = on_change, on_move
        self.remark = "" if text else _FILTER_HINT

    def edit(self, key: str) -> None:
        before = self.text
        super().edit(key)
        if self.text != before:
            self.remark = "" if self.text else _FILTER_HINT
            self._on_change(self.text)

    def click_away(self) -> None:
        self.submit()

    def recall(self, direction: int) -> None:
        self._on_move(direction)


class CommandPrompt(Prompt):
    def __init__(
        self,
        text: str,
        on_close: Callable[[str | None], object],
        session: Session,
        history: History,
    ) -> None:
        super().__init__(text, on_close)
        self._session, self._history = session, history
        self._recalled: list[str] = []  # What was typed, and then the entries that start with it.
        self._age = 0
        self._offer: Completions | None = None
        self._picked: int | None = None

    def edit(self, key: str) -> None:
        self._recalled, self._offer = [], None
        super().edit(key)

    def recall(self, direction: int) -> None:
        if not self._recalled:
            self._recalled, self._age = [self.text, *self._history.starting_with(self.text)], 0
        self._age = clamp(self._age - direction, len(self._recalled) - 1)
        self._offer = None
        self._replace(0, len(self.text), self._recalled[self._age])

    def complete(self, direction: int) -> None:
        """First as far as the candidates agree, and then each of them in turn."""
        self._recalled, end = [], self._editor.edit_pos
        if (offer := self._offer) is not None:
            if self._picked is None:
                self._picked = -1 if direction > 0 else 0
            self._picked = (self._picked + direction) % len(offer.words)
            return self._replace(offer.start, end, offer.words[self._picked])
        offer = complete(self._session, self.text[:end])
        if len(offer.words) == 1:
            return self._replace(
                offer.start, end, offer.words[0] + (" " if offer.ends_word else "")
            )
        if offer.words:
            self._offer, self._picked = offer, None
            shared = os.path.commonprefix(offer.words)  # noqa: RUF071 - These are not paths.
            if offer.is_whole and len(shared) > end - offer.start:
                self._replace(offer.start, end, shared)
        return None

    def _replace(self, start: int, end: int, text: str) -> None:
        self._editor.set_edit_text(self.text[:start] + text + self.text[end:])
        self._editor.set_edit_pos(start + len(text))

    def draw(self, line: Area, above: Area) -> None:
        super().draw(line, above)
        if self._offer is None:
            return
        words = self._offer.words
        width = min(max(map(width_of, words)) + 2, max(above.width - 2, 1))
        across = max((above.width - 2) // width, 1)
        height = min(-(-len(words) // across), _CANDIDATE_LINES) + 2
        frame = above.part(0, above.height - height)
        frame.clear()
        inside = frame.box("accent", least_height=3)
        if inside != frame:
            count = f"{len(words)}{'' if self._offer.is_whole else '+'}"
            frame.write(2, 0, f" {count} candidates ", "bold")
        page = max(across * inside.height, 1)
        first = (self._picked or 0) // page * page
        for number, word in enumerate(words[first : first + page]):
            y, x = divmod(number, across)
            style = "cursor" if first + number == self._picked else ""
            inside.write(1 + x * width, y, shortened(word, width - 2, keep_end=True), style)
