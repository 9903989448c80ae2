"""The manual says what the product does."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.corpus.archive import PROJECT

PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("docs/*.md"))]
# A command on one of the examples, and the output shown below it.
SESSION = re.compile(r"^\$ (.*tfdbg-cli .*examples/.*)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)
SHOWN = [found for page in PAGES for found in SESSION.findall(page.read_text(encoding="utf-8"))]


def test_the_manual_shows_commands():
    assert len(SHOWN) > 10


@pytest.mark.parametrize(("line", "shown"), SHOWN, ids=[line[-60:] for line, _ in SHOWN])
def test_a_command_prints_what_is_shown(line, shown, tmp_path):
    (tmp_path / "examples").symlink_to(PROJECT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    run = subprocess.run(
        line,
        shell=True,
        cwd=tmp_path,
        env={**os.environ, "PATH": path, "PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        encoding="utf-8",
    )
    assert bool(run.stderr) == shown.startswith("ERROR"), run.stderr
    pieces = re.split(r"\n?\.\.\.\n?", shown.strip())
    output = (run.stderr + run.stdout).strip()
    assert re.fullmatch(".*".join(map(re.escape, pieces)), output, re.DOTALL), output


def test_the_command_reference_is_current():
    reference = runpy.run_path(str(PROJECT / "docs/reference.py"))
    assert reference["PAGE"].read_text(encoding="utf-8") == reference["page"](), (
        "run python docs/reference.py"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = (PROJECT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []
