"""Imports run only in the directions that docs/architecture.md allows."""

import ast
import re

import pytest

from tests.corpus.archive import PROJECT

SOURCE = PROJECT / "tfdbg_cli"
FRAMEWORKS = {"tensorflow", "torch", "keras", "jax"}
TABLE = (PROJECT / "docs/architecture.md").read_text().split("\n## ")[0]
ALLOWED = {
    package: set(re.findall(r"`(\w+)`", others))
    for package, others in re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", TABLE, re.MULTILINE)
}


def imports_of(package):
    for path in (SOURCE / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)


def test_every_package_is_in_the_table():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} == set(ALLOWED)


@pytest.mark.parametrize("package", ALLOWED)
def test_imports_point_towards_the_model(package):
    forbidden = {f"tfdbg_cli.{other}" for other in set(ALLOWED) - ALLOWED[package] - {package}}
    forbidden |= set() if package == "capture" else FRAMEWORKS
    found = [
        (file, name)
        for file, name in imports_of(package)
        if any(f"{name}.".startswith(f"{banned}.") for banned in forbidden)
    ]
    assert found == []
