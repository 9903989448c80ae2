"""Draw the UI's first screen as a picture: python docs/screenshot.py

It is the frame that a terminal gets, in the colours of a common dark theme.
"""

from pathlib import Path

import urwid

from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.tui.app import App
from tfdbg_cli.frontends.tui.console import Console
from tfdbg_cli.frontends.tui.jobs import Jobs
from tfdbg_cli.frontends.tui.surface import Surface
from tfdbg_cli.frontends.tui.terminal import canvas_of

DUMP, SIZE = "examples/nan-loss", (128, 31)
DARK = {
    "foreground": "#d4d7dc",
    "background": "#1b1e24",
    "light red": "#ff6b6b",
    "dark red": "#e06c75",
    "dark green": "#8fc46f",
    "brown": "#e5b567",
    "light blue": "#61afef",
    "dark magenta": "#c678dd",
    "dark cyan": "#56b6c2",
}


def picture(frame: Surface, theme: dict[str, str] = DARK, has_color: bool = True) -> str:
    urwid.set_encoding("utf-8")
    canvas = urwid.CompositeCanvas(canvas_of(frame, has_color))
    themed = {}
    for attribute in {attribute for row in canvas.content() for attribute, _, _ in row}:
        words = [theme.get(word, word) for word in attribute.foreground.split(",")]
        themed[attribute] = urwid.AttrSpec(",".join(words), "default", 1 << 24)
    canvas.fill_attr_apply(themed)
    canvas.pad_trim_left_right(1, 1)
    canvas.pad_trim_top_bottom(1, 1)
    colors = {name: theme[name] for name in ("foreground", "background")}
    return urwid.display.canvas_to_svg(
        canvas, colors=1 << 24, cell_width=9, cell_height=19, **colors
    )


if __name__ == "__main__":
    console = Console(App(Session(DUMP, cache=False), Jobs(patience=60)))
    Path(__file__).with_suffix(".svg").write_text(picture(console.frame(SIZE)), encoding="utf-8")
