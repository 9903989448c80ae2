"""Whatever the graph, history and source commands print as a link, runs."""

import contextlib
import re
import shutil

import numpy as np
import pytest

from tests.corpus.archive import case_names
from tests.readers.helpers import cut, only
from tests.readers.test_recording import FIXTURE, ROWS, blocks_of
from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.interpreter import output, run_line
from tfdbg_cli.commands.result import Display
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.text.ansi import link_of

OPS_TRIED = 12  # Spread over a dump's graph.
LINKS_FOLLOWED = 6  # Of each form.


def links_in(session, line):
    return links_of(run_line(session, line).result)


def links_of(result):
    assert "".join(output(result, as_json=True))
    document = result.document(Display())
    segments = document.slice(0, document.num_lines()).font_attr_segs.values()
    return [link.content for spans in segments for *_, attr in spans if (link := link_of(attr))]


def spread(items, count):
    return items[:: -(-len(items) // count) or 1]


def walk(path, ops=OPS_TRIED, followed=LINKS_FOLLOWED):
    session, found = Session(str(path)), []
    names = [name for part in session.dump.parts for name in part.graph.op_names]
    starts = ["ls", "graph", *(f"history @{row.id}" for row in spread(session.dump.rows, ops))]
    for name in spread(list(dict.fromkeys(names)), ops):
        verbs = ("ni -a -d -t", "li -r -c -t", "lo -r -c", "graph")
        starts += [f"{verb} {lexer.quote(name)}" for verb in verbs]
    for file in run_line(session, "ls").result.json()["files"][:3]:
        starts.append(lexer.join("ps", file["file"], "-t"))
        with contextlib.suppress(UserError):  # The last step may not have used the file.
            found += links_in(session, lexer.join("ps", file["file"], "-t", "--step", -1))
    found += [link for line in starts for link in links_in(session, line)]
    assert found
    for _ in range(2):
        by_form = {}
        for link in dict.fromkeys(found):
            by_form.setdefault(tuple(re.findall(r"^\w+| -[-\w]+| @", link)), []).append(link)
        chosen = [link for links in by_form.values() for link in spread(links, followed)]
        found = [onward for link in chosen for onward in links_in(session, link)]


@pytest.mark.parametrize("name", [*case_names("v[12]_*"), *case_names("tt_*")])
def test_in_every_dump(case, name):
    walk(case(name).dump)


@pytest.mark.parametrize("file", ["graphs", "stack_frames", "source_files", "execution"])
def test_with_half_a_file_lost(case_copy, file):
    dump = case_copy("v2_control_flow").dump
    path = only(f"*.{file}", dump)
    cut(path, path.stat().st_size // 2)
    walk(dump)


def test_with_names_that_look_like_commands(tmp_path):
    names = ["a b", 'q"uote', "x > y", "-n", "@3", "w[0]", "#", "a:0", "a", "a::b"]
    np.savez(path := tmp_path / "names.npz", **dict.fromkeys(names, np.nan))
    walk(path)


def test_a_link_to_more_keeps_the_filters(case):
    session = Session(str(case("tt_norm").dump))
    more = {link for link in links_in(session, "skipped -n [a-z]") if link.startswith("skipped")}
    assert more == {'skipped -a -n "[a-z]"'}


def test_a_link_to_more_findings_keeps_the_tensor(case):
    session = Session(str(case("v1_nan_identity").dump))
    report = run_line(session, "why loss:0").result
    report.diagnosis.causes.extend(report.diagnosis.causes * 9)  # More than a screen lists.
    assert f"why -a @{session.dump['loss:0'].id}" in links_of(report)


def test_a_link_counts_back_through_the_steps_that_are_there(tmp_path):
    rows = shutil.copytree(FIXTURE, tmp_path / "dump") / ROWS
    content, (_, second) = bytearray(rows.read_bytes()), list(blocks_of(rows))[1]
    content[second.end - 100] ^= 1  # Step 1 is lost.
    rows.write_bytes(content)
    links = links_in(Session(str(rows.parent)), "ps fixture.py --step -2")
    assert {link.partition("--step ")[2] for link in links} == {"0"}


def test_a_run_keeps_the_dashes_in_its_label(case, cli, tmp_path):
    for label in ("lr--1", "lr--2"):
        shutil.copytree(case("v2_control_flow").dump, tmp_path / label)
    file = cli(tmp_path, "ls", "--json").json["files"][0]["file"]
    assert "run lr--1" in cli(tmp_path, "ps", file).out
