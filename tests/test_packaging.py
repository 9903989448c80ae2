"""The package works when installed as users install it, far from the checkout.

These tests make virtual environments and reach the package index: `make test-packaging`.
"""

import json
import shutil
import subprocess
import sys

import pytest

from tests.corpus.archive import PROJECT

IMPORT_EVERYTHING = """
import importlib.util, pkgutil, sys, tfdbg_cli
assert tfdbg_cli.__file__.startswith(sys.prefix), tfdbg_cli.__file__
assert not importlib.util.find_spec("tensorflow") and not importlib.util.find_spec("torch")
for module in pkgutil.walk_packages(tfdbg_cli.__path__, "tfdbg_cli."):
    if not module.name.startswith("tfdbg_cli.capture."):  # Only recorders may need a framework.
        importlib.import_module(module.name)
"""


def run(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """A new repository of all that git would take from the checkout, uncommitted edits included."""
    folder = tmp_path / "repository"
    listing = run("git", "ls-files", "-z", "-c", "-o", "--exclude-standard", cwd=PROJECT)
    for name in listing.split("\0"):
        if (PROJECT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    run("git", *author, "commit", "-m", "Snapshot", cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_finds_the_nan(source, repository, tmp_path, real_environment):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    scripts = tmp_path / "venv" / "bin"

    def pip(*arguments):
        run(scripts / "pip", *arguments, cwd=tmp_path, env=real_environment)

    if source == "wheel":
        pip("wheel", "--no-deps", repository)
        pip("install", *tmp_path.glob("tfdbg_cli-*-py3-none-any.whl"))
    else:
        pip("install", f"git+{repository.as_uri()}")
    shutil.move(repository / "examples" / "nan-loss", tmp_path / "dump")
    shutil.rmtree(repository)

    run(scripts / "python", "-c", IMPORT_EVERYTHING, cwd=tmp_path)
    search = ("--json", "dump", "lt", "-f", "has_inf_or_nan", "-t", "Log$")
    found = json.loads(run(scripts / "tfdbg-cli", *search, cwd=tmp_path))["tensors"]
    assert found[0]["name"] == "loss/log:0"
    assert found[0]["neg_inf"] > 0
