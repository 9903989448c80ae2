"""The one table of keys. Dispatch, the footer, the help page and the manual all read it.

No key is a letter that continues a command's name, such as the t of `lt`. That is what lets a
command be typed at any time, without a key to reach the prompt first.
"""

# ruff: noqa: E501 - The table reads best at a line per key.

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tfdbg_cli.text.rich import RichLine, linked

_NAMES = {
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "page up": "PgUp",
    "page down": "PgDn",
    " ": "Space",
}


class Binding(NamedTuple):
    action: str  # A method of whatever its section is about.
    keys: dict[str, object]  # Each with the method's argument, or None.
    help: str
    hint: str = ""  # For the footer, after the keys to show there.

    @property
    def first_key(self) -> str:
        return next(iter(self.keys))

    @property
    def label(self) -> str:
        return " ".join(map(key_name, self.keys))


class Section(NamedTuple):
    title: str
    bindings: list[Binding]


def key_name(key: str) -> str:
    name = _NAMES.get(key, key)
    if len(name) == 1 or key in _NAMES:
        return name
    return "-".join(_NAMES.get(word, word.title()) for word in name.split()).replace("Meta", "Alt")


def _any(*keys: str) -> dict[str, object]:
    return dict.fromkeys(keys)


_UP_AND_DOWN: dict[str, object] = {"up": -1, "down": 1, "k": -1, "j": 1}

# A key is looked up in this order: the search, the pane, the page, moving, anywhere.
SECTIONS = {
    "browser": Section("Tensors", [
        Binding("next_bad", {"n": 1, "N": -1}, "Next and previous tensor with NaN or Inf", "n next bad"),
        Binding("follow_edge", {"<": -1, ">": 1}, "To an input, to a consumer", "<> in/out"),
        Binding("step", {"[": -1, "]": 1}, "The same tensor in the previous or next step", "[] step"),
        Binding("iterate", {"{": -1, "}": 1}, "Its previous or next execution, as in a loop"),
        Binding("switch_side", _any("tab", "shift tab"), "Between the list and the tabs", "Tab switch"),
        Binding("enter", _any("enter"), "Into the tabs, or open and close a scope"),
        Binding("turn_to", {str(n + 1): n for n in range(5)}, "Value, Summary, History, Graph, Source", "1-5 tabs"),
        Binding("open_filter", _any("f"), "Filter by words, or by a condition such as max > 10", "f filter"),
        Binding("toggle_only_bad", _any("B"), "Only tensors with NaN or Inf", "B only bad"),
        Binding("toggle_tree", _any("T"), "Timeline, or tree of scopes", "T tree"),
        Binding("choose_order", _any("S"), "Sort by any field", "S sort"),
        Binding("sort_by", {"R": ""}, "Reverse the order"),
        Binding("zoom", _any("z"), "Zoom the list or the tabs to the whole screen", "z zoom"),
    ]),
    "grid": Section("In a value", [
        Binding("next_bad", {"n": 1, "N": -1}, "Next and previous NaN or Inf", "n next NaN"),
        Binding("go_to_extreme", {"m": -1, "M": 1}, "Finite minimum, maximum", "mM min/max"),
        Binding("go_to_side", {"0": -1, "$": 1}, "First and last column"),
        Binding("step", {",": -1, ".": 1}, "Previous and next slice, along a hidden axis", ",. slice"),
        Binding("choose_stepped_axis", _any("A"), "Choose which hidden axis that is"),
        Binding("turn_axis", {"Y": 0, "X": 1}, "Change the axis of the rows, of the columns", "YX axes"),
        Binding("change_precision", {"-": -1, "+": 1, "=": 1}, "Fewer and more digits", "-+ digits"),
        Binding("open_prompt", {"H": "highlight "}, "Highlight a range"),
        Binding("next_marked", {"*": 1, "#": -1}, "Next and previous highlighted element"),
        Binding("open_prompt", {"W": "save "}, "Save the slice on show as .npy"),
    ]),
    "anywhere": Section("Anywhere", [
        Binding("open_prompt", {":": ""}, "Type a command. Or just start typing it"),
        Binding("run", {"w": "why"}, "Why: what went wrong, and where", "w why"),
        Binding("go_to_cause", _any("!"), "Select the cause"),
        Binding("open_prompt", {"/": "/"}, "Search the pane with a regex", "/ search"),
        Binding("open_prompt", {"@": "@"}, "Go to an element or, from the list, to a row"),
        Binding("travel", {"backspace": -1, "meta left": -1, "ctrl o": -1}, "Back"),
        Binding("travel", {"meta right": 1, "ctrl r": 1}, "Forward"),
        Binding("escape", _any("esc"), "Cancel work; leave a search, page, pane or filter"),
        Binding("interrupt", _any("ctrl c"), "Cancel work, or quit if there is none"),
        Binding("recall_command", _any("ctrl p"), "The last command"),
        Binding("retry", _any("ctrl l"), "Redraw, and try cancelled panes again"),
        Binding("run", {"f2": "mouse"}, "Mouse on or off. Off lets the terminal select text"),
        Binding("show_keys", _any("?", "f1"), "These keys"),
        Binding("quit", _any("q"), "Quit", "q quit"),
    ]),
    "moving": Section("Moving", [
        Binding("move", _UP_AND_DOWN, "Up and down. In text, from link to link"),
        Binding("go_sideways", {"left": -1, "right": 1, "h": -1, "l": 1}, "Sideways, and between the list and the tabs"),
        Binding("turn_page", {"page up": -1, "page down": 1, " ": 1}, "A page"),
        Binding("turn_page", {"ctrl u": -0.5, "ctrl d": 0.5}, "Half a page"),
        Binding("go_to_end", {"home": -1, "end": 1, "g": -1, "G": 1}, "Top and bottom"),
    ]),
    "text": Section("In text", [
        Binding("follow", _any("enter"), "Follow the link", "Enter follow"),
    ]),
    "output": Section("In a command's output", [
        Binding("next_tab", {"tab": 1, "shift tab": -1}, "A value as text, or as a grid", "Tab text/grid"),
        Binding("turn_to", {"1": 0, "2": 1}, "Text, Grid"),
        Binding("leave", _any("q"), "Back", "q back"),
    ]),
    "comparison": Section("After diff", [
        Binding("next_tab", {"tab": 1, "shift tab": -1}, "The report, the pairs, or their values side by side", "Tab report/pairs/values"),
        Binding("turn_to", {"1": 0, "2": 1, "3": 2}, "Report, Pairs, Values"),
        Binding("step", {"[": -1, "]": 1}, "The pair before or after", "[] pair"),
        Binding("leave", _any("q"), "Back", "q back"),
    ]),
    "pairs": Section("Among the pairs, or in their values", [
        Binding("next_difference", {"n": 1, "N": -1}, "Next and previous pair, or element, that differs", "n next difference"),
    ]),
    "search": Section("After a search", [
        Binding("search_on", {"n": 1, "N": -1}, "Next and previous match", "nN next/previous match"),
    ]),
    "menu": Section("In a menu", [
        Binding("move", _UP_AND_DOWN, "Up and down", "↑↓ move"),
        Binding("choose", _any("enter"), "Choose", "Enter choose"),
        Binding("close", _any("esc", "q", "ctrl c"), "Close", "Esc close"),
    ]),
    "prompt": Section("At the prompt, beside Emacs's editing keys", [
        Binding("submit", _any("enter"), "Run the command, or keep the filter", "Enter done"),
        Binding("complete", {"tab": 1, "shift tab": -1}, "Complete a command, option or name", "Tab complete"),
        Binding("recall", {"up": -1, "down": 1, "ctrl p": -1, "ctrl n": 1}, "Earlier commands that start with the typed text", "↑↓ history"),
        Binding("abandon", _any("esc", "ctrl c", "ctrl g"), "Leave the prompt", "Esc cancel"),
    ]),
}  # fmt: skip


def bindings_of(context: str) -> list[Binding]:
    return SECTIONS[context].bindings


def help_lines() -> Iterator[str | RichLine]:
    yield ("Commands can be typed at any time: " + linked("help", "help") + " lists them.")
    for section in SECTIONS.values():
        width = max(len(binding.label) for binding in section.bindings)
        yield ""
        yield RichLine(section.title, "bold")
        for binding in section.bindings:
            yield RichLine(f"{binding.label:>{width}}", "key") + f"  {binding.help}"
