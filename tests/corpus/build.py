"""Turn a recipe into a case folder: dump/ beside expected.json."""

import json
import shutil
import tempfile
from pathlib import Path

import tensorflow as tf

from . import archive
from .catalog import RECIPES
from .facts import Facts
from .forking import run_forked
from .scrub import scrub


def follow_recipe(name: str, dump: Path) -> Facts:
    recipe = RECIPES[name]
    recipe.prepare()
    facts = recipe.build(dump, *recipe.arguments)
    return {"case": name, "about": recipe.about, "tensorflow": tf.__version__, **facts}


def build_folder(name: str, out: Path) -> None:
    """Write OUT/NAME/, exactly as TensorFlow left it."""
    folder = out / name
    shutil.rmtree(folder, ignore_errors=True)
    dump = folder / RECIPES[name].dump
    dump.mkdir(parents=True)
    expected = run_forked(follow_recipe, name, dump)
    (folder / "expected.json").write_text(json.dumps(expected, indent=1, allow_nan=False) + "\n")


def build_archive(name: str, out: Path) -> None:
    """Write OUT/NAME.tar.xz, scrubbed so that it can be published."""
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        build_folder(name, scratch)
        scrub(scratch / name)
        archive.pack(scratch / name, out / f"{name}{archive.SUFFIX}")
