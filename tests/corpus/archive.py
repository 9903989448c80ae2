"""The committed cases, one archive each. Nothing here needs TensorFlow."""

import json
import tarfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parents[2]
FIXTURES = PROJECT / "tests" / "fixtures"
SUFFIX = ".tar.xz"


@dataclass(frozen=True)
class Case:
    """A folder that holds dump/, and in expected.json what TensorFlow says is in it."""

    folder: Path

    @property
    def dump(self) -> Path:
        return self.folder / "dump"

    @cached_property
    def expected(self) -> dict[str, Any]:
        return json.loads((self.folder / "expected.json").read_text())


def case_names(pattern: str = "*") -> list[str]:
    """The committed cases that match a glob. None is an error: it would skip tests silently."""
    names = sorted(path.name.removesuffix(SUFFIX) for path in FIXTURES.glob(pattern + SUFFIX))
    if not names:
        raise LookupError(f"no fixture matches {pattern!r}")
    return names


def unpack(name: str, folder: Path) -> Case:
    with tarfile.open(FIXTURES / f"{name}{SUFFIX}") as archive:
        archive.extractall(folder, filter="data")
    return Case(folder)


def pack(folder: Path, destination: Path) -> None:
    """Equal folders give equal bytes: members are sorted, and have no owner or time."""
    with tarfile.open(destination, "w:xz") as archive:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            member = tarfile.TarInfo(path.relative_to(folder).as_posix())
            member.size = path.stat().st_size
            with path.open("rb") as content:
                archive.addfile(member, content)
