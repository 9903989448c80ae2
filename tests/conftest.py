"""Fixtures for every test: real dumps, a private home, and the command line run in process."""

import functools
import io
import json
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from tests.corpus.archive import Case, unpack

settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.register_profile("thorough", max_examples=2000, deadline=None)
settings.load_profile("quick")  # Override with --hypothesis-profile=thorough.

# Other tools find their files through HOME, so they are told where those really are.
REAL_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
REAL_LOCATIONS = {
    "HF_HOME": REAL_CACHE / "huggingface",
    "PIP_CACHE_DIR": REAL_CACHE / "pip",
    "PYENV_ROOT": Path.home() / ".pyenv",
}
for variable, location in REAL_LOCATIONS.items():
    os.environ.setdefault(variable, str(location))
# Once a test has loaded gRPC, its fork handlers can abort a child that was only about to exec.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")


def move_home(monkeypatch, home):
    monkeypatch.setenv("HOME", str(home))
    for kind in ("cache", "config", "data", "state"):
        monkeypatch.setenv(f"XDG_{kind.upper()}_HOME", str(home / kind))


@pytest.fixture(scope="session", autouse=True)
def real_environment(tmp_path_factory):
    """The environment that pytest started in, for pip. Shared fixtures get a home of their own."""
    environment = dict(os.environ)
    with pytest.MonkeyPatch.context() as monkeypatch:
        move_home(monkeypatch, tmp_path_factory.mktemp("shared-home"))
        yield environment


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """An empty home for each test: no index cache, settings or history."""
    with tempfile.TemporaryDirectory(prefix="home-") as folder:
        move_home(monkeypatch, Path(folder))
        yield Path(folder)


@pytest.fixture(scope="session")
def case(tmp_path_factory):
    """`case(name)` is a committed case. All tests share it, so none may change it."""
    cases = tmp_path_factory.mktemp("cases")
    return functools.cache(lambda name: unpack(name, cases / name))


@pytest.fixture
def case_copy(case, tmp_path):
    """`case_copy(name)` is a new copy of a case, free to be damaged."""

    def copy(name):
        folder = Path(tempfile.mkdtemp(dir=tmp_path)) / name
        return Case(shutil.copytree(case(name).folder, folder))

    return copy


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        """Standard output as strict JSON."""
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.fixture
def cli(capsys, monkeypatch):
    """`cli(*arguments, stdin="")` runs tfdbg-cli in this process and gives its Outcome."""
    from tfdbg_cli.frontends import shell

    def run(*arguments, stdin=""):
        piped = io.BytesIO(stdin.encode() if isinstance(stdin, str) else stdin)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped, encoding="utf-8"))
        capsys.readouterr()
        code = shell.run([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return run
