"""Two ways to drive the UI: in this process, and through a real pseudo-terminal."""

import os
import re
import sys
import time

import pexpect
import pyte

from tests.corpus.archive import PROJECT
from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.tui.app import App
from tfdbg_cli.frontends.tui.console import Console
from tfdbg_cli.frontends.tui.jobs import Jobs

NAN_LOSS, LOOP = PROJECT / "examples" / "nan-loss", PROJECT / "examples" / "session"
PATIENCE = 60


class Screen:
    """By default each frame waits for its jobs, so that nothing depends on timing."""

    def __init__(self, dump, size=(100, 24), patience=PATIENCE, follow=False):
        self.console = Console(App(Session(str(dump), follow=follow), Jobs(patience)))
        self.app = self.console.app
        self.resize(*size)

    def resize(self, width, height):
        self.console.frame((width, height))
        return self._checked()

    def press(self, *keys):
        for key in keys:
            self.console.press(key)
            self._checked()
        return self

    def run(self, line):
        return self.press(":", *line, "enter")

    def click(self, text, nth=0):
        self.console.click(*self.places(text)[nth])
        return self._checked()

    def until(self, is_so):
        """Draws again and again, as the terminal does when a job wakes it."""
        deadline = time.monotonic() + PATIENCE
        while not is_so(self):
            assert time.monotonic() < deadline, self.text
            time.sleep(0.005)
            self.console.invalidate()
        return self

    def _checked(self):
        assert "internal error" not in self.text + repr(self.app.message), self.text
        return self

    @property
    def lines(self):
        return self.console.frame().lines()

    @property
    def text(self):
        return "\n".join(self.lines)

    def __contains__(self, text):
        return text in self.text

    def __repr__(self):
        return self.text

    def places(self, text):
        found = (re.finditer(re.escape(text), line) for line in self.lines)
        return [(match.start(), y) for y, matches in enumerate(found) for match in matches]

    def styled(self, style):
        """Each stretch of text that has the style."""
        frame, stretches = self.console.frame(), []
        for characters, styles in zip(frame.characters, frame.styles, strict=True):
            cells = zip(characters, styles, strict=True)
            line = "".join(character if style in own.split() else "\0" for character, own in cells)
            stretches += [piece.strip() for piece in line.split("\0") if piece]
        return stretches

    @property
    def row(self):
        return self.app.home.list.row

    @property
    def selected(self):
        return self.row.name, self.row.step

    @property
    def status(self):
        """What the bottom edge of the rightmost box says."""
        return self.lines[-3].rpartition("└")[2].strip("─┘ ")

    @property
    def message(self):
        return self.lines[-1].strip()


class Terminal:
    """The real program, with what it prints played onto an emulated screen."""

    def __init__(self, *arguments, size=(100, 24), **variables):
        self.screen = pyte.Screen(*size)
        self._stream, self.output = pyte.ByteStream(self.screen), b""
        usual = {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "NO_COLOR": ""}
        self.child = pexpect.spawn(
            sys.executable,
            ["-m", "tfdbg_cli", *map(str, arguments)],
            cwd=PROJECT,
            env={**os.environ, **usual, "PROMPT_TOOLKIT_NO_CPR": "1", **variables},
            dimensions=size[::-1],
        )

    @property
    def text(self):
        return "\n".join(self.screen.display)

    def send(self, keys, then_see):
        self.child.send(keys)
        return self.see(then_see)

    def see(self, text):
        deadline = time.monotonic() + PATIENCE
        while text not in self.text:
            assert time.monotonic() < deadline and self._read(), f"no {text!r} in\n{self.text}"
        return self

    def resize(self, width, height):
        self.screen.resize(height, width)
        self.screen.reset()
        self.child.setwinsize(height, width)
        return self

    def exit_code(self):
        deadline = time.monotonic() + PATIENCE
        while self._read():
            assert time.monotonic() < deadline, self.text
        return self.child.wait()

    def _read(self):
        """Whether the program is still there."""
        try:
            data = self.child.read_nonblocking(1 << 16, 0.1)
        except pexpect.TIMEOUT:
            return True
        except pexpect.EOF:
            return False
        self.output += data
        self._stream.feed(data)
        return True
