"""Finds the dumps at or below a path."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

from tfdbg_cli.model import progress
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.names import natural_key
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.readers.arrays import Arrays
from tfdbg_cli.readers.format import Folder, Format, Origin
from tfdbg_cli.readers.recording import Recordings
from tfdbg_cli.readers.tracer import TensorTracer
from tfdbg_cli.readers.v1 import SessionDumps
from tfdbg_cli.readers.v2 import DebugEvents

FORMATS: tuple[Format, ...] = (
    DebugEvents(),
    Recordings(),
    SessionDumps(),
    TensorTracer(),
    Arrays(),
)

MOST_FOLDERS = 200_000
_NEVER_DUMPS = frozenset({"__pycache__", "__MACOSX", "node_modules", "site-packages"})

Found = list[tuple[Format, Origin]]


class NoDump(UserError):
    """There is none at that path, though one may come."""


def search(path: str, problems: list[Problem], passing: Collection[str] | None = None) -> Found:
    """Folders that cannot be read go to `problems`.

    Whoever follows a dump gives the folders to pass by, and gets only a glance at the others.
    """
    try:
        path = _outside_owned_folders(path)
        found = _in_folder(path, problems, passing) if os.path.isdir(path) else _around_file(path)
    except OSError as error:
        failure = NoDump if isinstance(error, FileNotFoundError) else UserError
        raise failure(f"cannot open {error.filename or path}: {error.strerror}") from error
    if not found:
        wanted = "; ".join(format.looks_for for format in FORMATS)
        unread = f" Also, {problems[0]}." if problems else ""
        raise NoDump(f"no dump in {path}. Looked for {wanted}.{unread}")
    return found


def _in_folder(path: str, problems: list[Problem], passing: Collection[str] | None) -> Found:
    folders = list(_walk(path, problems, passing or ()))
    found: Found = []
    for format in FORMATS:
        if not (found and format.is_last_resort):
            origins = format.find(folders) if passing is None else format.glance(folders)
            found += [(format, origin) for origin in origins]
    return found


def _around_file(path: str) -> Found:
    """The parts that a file belongs to."""
    os.stat(path)
    parent, name = os.path.split(path)
    siblings = _list(parent or os.curdir, "")
    alone = siblings._replace(files=[name] if name in siblings.files else [], folders=[])
    return [
        (format, origin)
        for format in FORMATS
        for origin in format.find([alone if format.is_last_resort else siblings])
        if any(file.name == name for file in origin.files)
    ]


def _outside_owned_folders(path: str) -> str:
    """For a path that points into the innards of a dump, that dump."""
    os.stat(path)
    head = os.path.abspath(path)
    while (parent := os.path.dirname(head)) != head:
        if _is_owned(os.path.basename(head)):
            return parent
        head = parent
    return path


def _is_owned(name: str) -> bool:
    return any(format.owns_folder(name) for format in FORMATS)


def _walk(top: str, problems: list[Problem], passing: Collection[str]) -> Iterator[Folder]:
    waiting, seen = [(top, "")], set()
    while waiting:
        progress.checkpoint()
        path, relative = waiting.pop()
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in seen:  # A link has led back.
                continue
            seen.add((status.st_dev, status.st_ino))
            folder = _list(path, relative, passing)
        except OSError as error:
            if not relative:
                raise
            problems.append(Problem(path, None, f"cannot be listed: {error.strerror}"))
            continue
        if len(seen) > MOST_FOLDERS:
            raise UserError(f"{top} holds over {MOST_FOLDERS:,} folders; name one nearer the dump")
        yield folder
        waiting += [
            (os.path.join(path, name), f"{relative}/{name}" if relative else name)
            for name in reversed(folder.folders)
            if not (name.startswith(".") or name in _NEVER_DUMPS or _is_owned(name))
        ]


def _list(path: str, relative: str, passing: Collection[str] = ()) -> Folder:
    with os.scandir(path) as scan:
        entries = [entry for entry in scan if entry.path not in passing]
    entries.sort(key=lambda entry: natural_key(entry.name))
    # A link that leads nowhere, or back to itself, is neither a file nor a folder.
    entries = [entry for entry in entries if not entry.is_symlink() or os.path.exists(entry)]
    files = [e.name for e in entries if e.is_file() and not e.name.startswith("._")]
    return Folder(path, relative, files, [entry.name for entry in entries if entry.is_dir()])
