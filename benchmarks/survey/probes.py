"""What is tried on each dump. A new probe is a new line."""

import os
import shlex
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pexpect

from tfdbg_cli import UserError, open_dump
from tfdbg_cli.frontends import shell

from .. import ui

# Commands whose output, and so whose job, is the same size whatever the dump's.
_BOUNDED = (
    "lt --limit 20",
    "pt {row}",
    "pt {row}[::-1]",
    "ni -a -t {row}",
    "li -r {row}",
    "lo -r {row}",
    "graph {row}",
)
_OF_EVERYTHING = (
    "info",
    "check",
    "check --dtype float16",
    "why",
    "why -a",
    "lt",
    "lt -f has_inf_or_nan",
    "lt -s tensor_name",
    "lt -s dump_size -r",
    "lt -n '.*9$'",
    "lt --where 'max > 3'",
    "pt {name}",
    "pt -s {row}",
    "pt -a {row}",
    "pt -r [0,1] {row}",
    "pt no/such/layer:0",
    "ni -d {row}",
    "history {row}",
    "hist {row}",
    "heatmap {row}",
    "eval '`{row}`.max()'",
    "diff {dump}",
    "skipped",
    "ls",
    "ps _dumps.py",
    "graph",
)
_UI_KEYS = (*"Ggn<>[]2345", "1", "T", "T", "B", "B", "R", "w", "\x1b", "\t", "G", "m")


class Probe(NamedTuple):
    name: str
    work: Callable[[], int | None]
    is_bounded: bool = False


def subject_of(dump: Path) -> dict[str, str]:
    """The last of the largest tensors, as the words that commands take."""
    rows = open_dump(dump).rows
    row = rows[len(rows) - 1 - int(np.nan_to_num(rows.numbers("size"))[::-1].argmax())]
    return {"row": f"@{row.id}", "name": shlex.quote(row.name), "dump": shlex.quote(str(dump))}


def probes(dump: Path, subject: dict[str, str], scratch: Path) -> Iterator[Probe]:
    """All but the first, and those on a terminal, find the dump indexed."""

    def command(line: str) -> Callable[[], int]:
        return partial(shell.run, [str(dump), *shlex.split(line.format(**subject))])

    yield Probe("first open", command("--no-cache lt --limit 1"))
    for line in _BOUNDED + _OF_EVERYTHING:
        for flag in ("", "--json "):
            is_bounded = line in _BOUNDED and not (flag and line.startswith("pt"))  # Not elided.
            yield Probe(flag + line, command(flag + line), is_bounded)
    lines = [line.format(**subject) for line in _BOUNDED]
    (scratch / "batch").write_text("\n".join(lines * 10))
    yield Probe("batch", command(f"--keep-going --batch {shlex.quote(str(scratch / 'batch'))}"))
    yield Probe("line prompt", partial(_at_the_prompt, dump, subject["name"], lines))
    yield Probe("UI", partial(_in_the_ui, dump))
    yield Probe("Python, by column", lambda: open_dump(dump).rows.records() and None)
    yield Probe("Python, by row", partial(_row_by_row, dump))


def _at_the_prompt(dump: Path, name: str, lines: list[str]) -> None:
    os.environ["PAGER"] = "cat"  # Any other would wait for a key.
    with ui.ui(dump, "--ui", "readline") as child:
        for line in [f"pt {name[:-1]}\t\x15", *lines, "exit"]:  # Tab completes; Ctrl-U clears.
            child.expect_exact("tfdbg>")
            child.sendline(line)
        child.expect(pexpect.EOF)


def _in_the_ui(dump: Path) -> None:
    with ui.ui(dump) as child:
        child.expect(ui.VERDICT)
        for key in _UI_KEYS:
            ui.frame_after(child, key + "\x0c")  # Ctrl-L draws, even if the key changes nothing.


def _row_by_row(dump: Path) -> None:
    with open(os.devnull, "w") as sink:
        for row in open_dump(dump):
            try:
                print(row.name, row.step, row.health, row.value().shape, file=sink)
            except UserError as error:
                print(error, file=sink)
