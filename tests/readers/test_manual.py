"""The examples and figures in the docs of the readers and the Python API."""

import doctest
import importlib
import re

import pytest

import tfdbg_cli
from tests.corpus.archive import PROJECT

LIMITS = {
    "Folders searched": "readers.search.MOST_FOLDERS",
    "Axes of a tensor": "readers.limits.MOST_AXES",
    "Elements of a tensor": "readers.limits.MOST_ELEMENTS",
    "by repeating its last value": "readers.tensorflow.tensors.MOST_REPEATED",
    "`.safetensors` header": "readers.arrays.safetensors._LONGEST_HEADER",
    "member to its archive": "readers.arrays.npz._MOST_INFLATION",
    "Nesting in a `torch.save` file": "readers.arrays.torch_objects.MOST_NESTING",
    "Objects in a `torch.save` file": "readers.arrays.torch_objects.MOST_OBJECTS",
    "measures unasked": "commands.values.MOST_READ_UNASKED",
    "Elements in `pt --json`": "commands.values.MOST_IN_JSON",
    "Characters in a command": "commands.interpreter.LONGEST_LINE",
    "`--where` condition": "analysis.query.LONGEST",
    "Bytes in the index cache": "store.cache.LIMIT_BYTES",
}


def test_the_python_examples_run(monkeypatch):
    monkeypatch.chdir(PROJECT)
    results = doctest.testfile("docs/python.md", False, optionflags=doctest.ELLIPSIS)
    assert (results.failed, results.attempted > 0) == (0, True)


def test_the_members_of_a_row_exist():
    table = (PROJECT / "docs/python.md").read_text().split("### Row")[1].split("\n## ")[0]
    names = re.findall(r"`(\w+)", " ".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE)))
    assert names and all(name in dir(tfdbg_cli.Row) for name in names)


@pytest.mark.parametrize("what", LIMITS)
def test_a_stated_limit_is_the_one_in_the_code(what):
    module, _, name = f"tfdbg_cli.{LIMITS[what]}".rpartition(".")
    limit = getattr(importlib.import_module(module), name)
    assert f"{what} | {limit:,} |" in (PROJECT / "docs/formats.md").read_text()
