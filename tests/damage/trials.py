"""One trial: damage a file of a dump, use the dump, and judge what the debugger said."""

import contextlib
import json
import math
import random
import warnings
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.damage.forging import forge, is_record_file
from tests.readers.helpers import records_in
from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.interpreter import output, run_line
from tfdbg_cli.commands.result import FINE, FOUND, Display
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.table import Stored
from tfdbg_cli.text.ansi import link_of
from tfdbg_cli.text.document import pages

HARMS = {"cut": 20, "flip": 30, "zero": 5, "empty": 5, "delete": 5, "forge": 35}  # With shares.
ON_THE_DUMP = (
    *("why -a", "info", "check --strict --dtype float16", "graph", "ls -a", "skipped"),
    *(
        "lt -s std --limit 20",
        "lt -f has_inf_or_nan",
        "lt --where 'max > 0' -s dump_size --limit 5",
    ),
)
ON_A_ROW = (
    *("pt {id} -s", "pt {name} -n 0 -r [0,1]", "why {id}", "history {name}", "hist {id}"),
    *("heatmap {id}", "ni -a -d -t {id}", "li -r -c -t {id}", "lo -r -c {id}", "graph {id}"),
    *("eval np.sum(`{id}` * 2)", "skipped {name}", "diff {sound} {name} -a"),
)


class Broken(AssertionError):
    """A promise was not kept."""


class Harm(NamedTuple):
    kind: str
    file: Path
    content: bytes | None

    @classmethod
    def choose(cls, dump, rng):
        files = sorted(path for path in dump.rglob("*") if path.is_file() and path.stat().st_size)
        (file,) = rng.choices(files, [math.sqrt(path.stat().st_size) for path in files])
        (kind,) = rng.choices(list(HARMS), list(HARMS.values()))
        data = bytearray(file.read_bytes())
        at = rng.randrange(len(data))
        match kind:
            case "cut" if is_record_file(file.name) and rng.random() < 0.3:
                del data[rng.choice(records_in(data))[0] :]
                kind = "cut between records"
            case "cut":
                del data[at:]
            case "flip":
                data[at] ^= rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])
            case "zero":  # As a crash leaves a sector.
                data[at : at + 512] = bytes(len(data[at : at + 512]))
            case "empty":
                data.clear()
            case "forge":
                data = forge(file.name, bytes(data), rng)
        return cls(kind, file, None if kind == "delete" else bytes(data))

    @contextlib.contextmanager
    def done(self):
        sound = self.file.read_bytes()
        self.file.unlink() if self.content is None else self.file.write_bytes(self.content)
        try:
            yield
        finally:
            self.file.write_bytes(sound)

    @property
    def has_checksums(self):
        return is_record_file(self.file.name) or self.file.suffix in (".npz", ".rows", ".ledger")

    @property
    def leaves_a_trace(self):
        """Otherwise, a program that ran differently could have written these very files."""
        if self.kind == "delete":
            return self.file.suffix != ".npy"
        return self.kind in ("cut", "empty") or (self.has_checksums and self.kind != "forge")


class Sound(NamedTuple):
    """What a dump says before any damage."""

    rows: Counter
    problems: set
    is_faulty: bool


def signatures(dump):
    """What each row says of its tensor. Names and steps may go with the files that give them."""
    rows, values = dump.rows, [None] * len(dump)
    is_read = (rows.column("stored") == Stored.VALUE) & (rows.column("size") < 1000)
    for number in np.flatnonzero(is_read).tolist():
        with contextlib.suppress(UserError):
            value = rows[number].value()
            values[number] = repr(value.tolist()) if value.dtype.hasobject else value.tobytes()
    return list(
        zip(*map(rows.values, ("health", "nan", "neg_inf", "pos_inf")), values, strict=True)
    )


def count_bad(rows):
    return sum(count for (health, *_), count in rows.items() if health == "bad")


def complaints(dump):
    return {(Path(problem.file).name, *problem[1:]) for problem in dump.problems}


@cache
def sound_facts(path):
    session = Session(str(path))
    is_faulty = run_line(session, "check").result.exit_code == FOUND
    return Sound(Counter(signatures(session.dump)), complaints(session.dump), is_faulty)


def run_trial(sound_path, copy, harm, rng, log):
    """`copy` is the dump that `harm` is for. `log` is told of each command before it runs."""
    sound = sound_facts(sound_path)
    with harm.done(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        session = Session(str(copy), cache=rng.random() < 0.2, follow=rng.random() < 0.1, timeout=0)
        try:
            if session.follow:
                session.conclude()
            session.open_dump()
        except UserError:
            return "refused"
        outcome = _use(session, sound, lexer.quote(str(sound_path)), harm, rng, log)
    for warning in caught:
        raise Broken(f"a warning at {warning.filename}:{warning.lineno}: {warning.message}")
    return outcome


def _use(session, sound, other, harm, rng, log):
    def answer(line):
        log(line)
        return attempt(session, line, rng, log)

    verdict, dump = answer("check"), session.dump
    found = signatures(dump)
    rows = Counter(found)
    is_reported = bool(complaints(dump) - sound.problems)
    if harm.leaves_a_trace and sound.is_faulty and verdict == FINE:
        if harm.kind == "cut between records" and not is_reported:
            return "taken for a shorter, healthy run"  # TensorFlow marks no end of a file.
        raise Broken("healthy, though the fault was lost")
    if (
        harm.has_checksums
        and harm.kind in ("flip", "zero")
        and rows != sound.rows
        and not is_reported
    ):
        raise Broken("tensors were lost or changed in silence")
    is_same = rng.random() < 0.5 and answer(f"diff {other}") == FINE
    if is_same and rows.total() < sound.rows.total() and harm.kind != "forge":
        raise Broken("the same as the sound dump, though tensors were lost")
    if is_same and count_bad(rows) < count_bad(sound.rows) and harm.leaves_a_trace:
        raise Broken("the same as the sound dump, though NaN or Inf was lost")
    for line in rng.sample(ON_THE_DUMP, 2):
        answer(line)
    changed = [number for number, says in enumerate(found) if says not in sound.rows]
    bad = [number for number, (health, *_) in enumerate(found) if health == "bad"]
    for line in rng.sample(ON_A_ROW, 4) if len(dump) else ():
        row = dump.rows[rng.choice(rng.choice([changed, changed, bad, []]) or range(len(dump)))]
        answer(line.format(id=f"@{row.id}", name=lexer.quote(row.name), sound=other))
    return "reported" if is_reported else "harmless" if rows == sound.rows else "unseen"


def attempt(session, line, rng, log):
    """The exit code, or None if the command was refused. One of its links may be followed."""
    try:
        result = run_line(session, line).result
        json.loads("".join(output(result, as_json=True)), parse_constant=_not_json)
        shown = list(pages(result.document(Display(rng.choice([40, 100])))))
    except UserError:
        return None
    segments = [span for page in shown for spans in page.font_attr_segs.values() for span in spans]
    links = [link.content for *_, attr in segments if (link := link_of(attr))]
    if links and rng.random() < 0.25:
        log(link := rng.choice(links))
        if any(word.is_arrow for word in lexer.split(link).words):
            raise Broken("a link is a redirect")
        attempt(session, link, rng, log)
    return result.exit_code


def _not_json(word):
    raise Broken(f"{word} is not JSON")


def random_for(seed, number):
    return random.Random(f"{seed} {number}")
