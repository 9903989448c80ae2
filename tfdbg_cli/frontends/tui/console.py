"""Keys and clicks in, frames out. It needs no terminal."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tfdbg_cli.frontends.completion import command_names
from tfdbg_cli.frontends.tui import chrome
from tfdbg_cli.frontends.tui.app import App
from tfdbg_cli.frontends.tui.keys import Binding, bindings_of
from tfdbg_cli.frontends.tui.pane import SEEK
from tfdbg_cli.frontends.tui.reader import display_for
from tfdbg_cli.frontends.tui.runner import COMMAND
from tfdbg_cli.frontends.tui.surface import Area, Surface
from tfdbg_cli.frontends.tui.trail import Trail
from tfdbg_cli.text.rich import RichLine

_PAUSE_SECONDS = 1  # Letters further apart are not taken for one word.
_WHEEL_LINES = 3
_COLUMNS_FOR_HINTS = 48
# The rows that a screen needs for each of these to be worth its line.
_ROWS_FOR_VERDICT, _ROWS_FOR_HINTS, _ROWS_FOR_HEADER, _ROWS_FOR_LONG_VERDICT = 6, 10, 12, 20


class _Letter(NamedTuple):
    """One that acted as a key, but may turn out to have begun a command."""

    key: str
    time: float
    before: Trail | None


class Console:
    def __init__(self, app: App) -> None:
        self.app = app
        self._size = (80, 24)
        self._frame: Surface | None = None  # None once it is out of date.
        self._letters: list[_Letter] = []

    def frame(self, size: tuple[int, int] | None = None) -> Surface:
        """Raises Quit, or whatever kept the dump from opening."""
        if self._frame is None or size not in (None, self._size):
            self._size = size or self._size
            frame = Surface(*self._size)
            with self.app.jobs.frame():
                self.app.take_finished_work()
                self._draw(frame.area)
            self._frame = frame
        return self._frame

    def invalidate(self) -> None:
        self._frame = None

    def press(self, key: str) -> None:
        app = self.app
        if app.prompt is None:
            self.frame()  # A key acts on what would have been drawn, however fast keys come.
        action = next((act for _, act in self._actions(key)), None)
        letters, self._letters = self._letters, []
        if app.prompt is not None:
            action = action or partial(app.prompt.edit, key)
        elif app.menu is None and len(key) == 1:
            may_be_text = key == " " or (key.islower() and action is None)
            if may_be_text and (typed := _command_begun(letters, key)):
                action = partial(self._start_typing, *typed)
            elif action is None:
                action = partial(
                    app.say, f"{key} is not a key; ? lists them, and : takes a command."
                )
            elif key.islower():
                letter = _Letter(key, time.monotonic(), app.trail and app.trail.snapshot())
                self._letters = [*letters[-2:], letter]
        if action is not None:
            self._act(action)

    def click(self, x: int, y: int) -> None:
        frame = self.frame()
        frame.pointer, self._letters = (x, y), []
        targets = [target for area, target in frame.targets if area.holds(x, y)]
        if targets and self.app.prompt is not None and y < frame.height - 2:
            self._act(self.app.prompt.click_away)
        for target in targets:
            self._act(partial(self.app.run, target) if isinstance(target, str) else target)

    def turn_wheel(self, x: int, y: int, direction: int) -> None:
        for area, scroll in self.frame().wheels:
            if area.holds(x, y):
                self._act(partial(scroll, direction * _WHEEL_LINES))

    def _act(self, action: Callable[[], object]) -> None:
        self.invalidate()
        self.app.message = ""
        if self.app.trail is not None:
            self.app.is_untouched = False
        self.app.attempt(action)

    def _actions(self, key: str) -> Iterator[tuple[Binding, Callable[[], object]]]:
        for context, responder in self.app.responders():
            for binding in bindings_of(context):
                if key in binding.keys:
                    argument = binding.keys[key]
                    method = getattr(responder, binding.action)
                    yield binding, method if argument is None else partial(method, argument)

    def _start_typing(self, text: str, before: Trail | None) -> None:
        """What its first letters did as keys is taken back."""
        app = self.app
        if before is not None:
            app.trail = before
            app.jobs.cancel(SEEK)
            if "w" in text:  # As a key, it has started `why`.
                app.jobs.cancel(COMMAND)
        app.open_prompt(text)

    def _draw(self, screen: Area) -> None:
        app, top, bottom = self.app, 0, screen.height - 1
        if screen.height >= _ROWS_FOR_HEADER:
            problems = sum(len(part.problems) for part in app.home.dump.parts) if app.trail else 0
            path = str(app.session.path)
            chrome.draw_header(
                screen.part(0, 0, height=1), path, app.facts, problems, app.show_keys
            )
            top += 1
        if app.updates is not None and app.updates.status is not None:
            screen.write(1, top, app.updates.status)
            top += 1
        if screen.height >= _ROWS_FOR_VERDICT and app.trail is not None:
            lines = 2 if screen.height >= _ROWS_FOR_LONG_VERDICT else 1
            top += chrome.draw_verdict(screen.part(0, top, height=lines), self._verdict())
        if screen.height >= _ROWS_FOR_HINTS:
            bottom -= 1
        page = screen.part(0, top, height=bottom - top)
        app.runner.display = display_for(page.part(1, 0, page.width - 2))
        if app.trail is not None:
            app.attempt(partial(app.page.draw, page, app.menu is None))
        if screen.height >= _ROWS_FOR_HINTS:
            chrome.draw_hints(
                screen.part(0, bottom, height=1), self._hints(for_anywhere=False), self.press
            )
        last = screen.part(0, screen.height - 1)
        if app.prompt is not None:
            app.prompt.draw(last, page)
        else:
            self._draw_last_line(last, page.height // 2)
        if app.menu is not None:
            app.menu.draw(page)

    def _draw_last_line(self, line: Area, most_lines: int) -> None:
        """The prompt, or a message; and beside it progress, or the keys that work anywhere."""
        app, end = self.app, line.width
        if running := app.jobs.running():
            end = chrome.draw_progress(line, running[0])
        elif not app.message and line.width >= _COLUMNS_FOR_HINTS:
            hints = self._hints(for_anywhere=True)
            end -= sum(len(binding.hint) + 2 for binding in hints)
            chrome.draw_hints(line.part(end, 0), hints, self.press)
        line.part(0, 0, end).on_click(partial(self.press, ":"))
        if app.message:
            chrome.draw_message(line, app.message, end, most_lines)
        else:
            chrome.draw_idle_prompt(line.part(0, 0, end))

    def _verdict(self) -> RichLine:
        if self.app.is_judging:
            return RichLine("Looking for what went wrong…", "dim")
        return self.app.verdict or RichLine("No verdict yet", "unknown") + ": w looks for one."

    def _hints(self, *, for_anywhere: bool) -> list[Binding]:
        """Those whose first key really does that here, the most useful first."""
        bindings = [
            binding
            for context, responder in self.app.responders()
            for binding in bindings_of(context)
            if binding.hint and (context == "anywhere") == for_anywhere
            if binding.action not in getattr(responder, "idle_actions", ())
        ]
        return [binding for binding in bindings if self._binding_of(binding.first_key) is binding]

    def _binding_of(self, key: str) -> Binding:
        return next(binding for binding, _ in self._actions(key))


def _command_begun(letters: list[_Letter], key: str) -> tuple[str, Trail | None] | None:
    """The command that a key starts or, as the t of `lt`, continues; and the state before it."""
    starts_one = bool(command_names(key))
    for first, letter in enumerate(letters):
        word = "".join(earlier.key for earlier in letters[first:])
        is_recent = time.monotonic() - letter.time < _PAUSE_SECONDS * len(word)
        if key == " ":
            is_meant = len(word) > 1 and is_recent and word in command_names(word)
        else:
            is_meant = bool(command_names(word + key)) and (is_recent or not starts_one)
        if is_meant:
            return word + key, letter.before
    return (key, None) if starts_one else None
