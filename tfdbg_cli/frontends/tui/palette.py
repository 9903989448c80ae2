"""Style names as terminal attributes.

Only the standard colours are used, on the terminal's own background, so the user's theme decides
whether they suit light or dark. Nothing is told by colour alone.
"""

from __future__ import annotations

from functools import lru_cache

from urwid import AttrSpec

# Each is a colour, settings, or both.
_STYLES = {
    "red": "dark red",
    "green": "dark green",
    "yellow": "brown",
    "blue": "light blue",
    "magenta": "dark magenta",
    "cyan": "dark cyan",
    "bold": "bold",
    "dim": "faint",
    "underline": "underline",
    "blink": "bold",
    "black_on_white": "standout",
    "bad": "light red,bold",
    "ok": "dark green",
    "unknown": "brown",
    "warning": "brown,bold",
    "link": "underline",
    "accent": "dark cyan",
    "key": "dark cyan,bold",
    "cursor": "standout",  # Where the keys act.
    "resting": "bold",  # Where they would, in a pane without the focus.
    "marked": "dark magenta,bold,underline",
    "match": "brown,standout,bold",
}
_SETTINGS = {"bold", "faint", "underline", "standout"}


@lru_cache(1024)
def attribute(style: str, has_color: bool) -> AttrSpec:
    """Settings add up, and the last colour wins."""
    words = [word for name in style.split() for word in _STYLES.get(name, "default").split(",")]
    settings = _SETTINGS.intersection(words)
    if settings & {"standout", "bold"}:
        settings.discard("faint")
    colors = [word for word in words if has_color and word not in (*_SETTINGS, "default")]
    return AttrSpec(",".join([*(colors[-1:] or ["default"]), *sorted(settings)]), "default", 16)
