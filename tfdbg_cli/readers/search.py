"""Finds the dumps at or below a path."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

from tfdbg_cli.model import progress
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.names import natural_key
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.urls import absolute
from tfdbg_cli.readers.arrays import Arrays
from tfdbg_cli.readers.format import Folder, Format, Origin
from tfdbg_cli.readers.recording import Recordings
from tfdbg_cli.readers.tracer import TensorTracer
from tfdbg_cli.readers.v1 import SessionDumps
from tfdbg_cli.readers.v2 import DebugEvents
from tfdbg_cli.store.listing import Tree, tree_at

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
        tree = tree_at(path)
        is_folder = tree.is_folder(path)
        if (outside := _outside_owned_folders(path)) != path:
            path, is_folder = outside, True
        found = _in_folder(tree, path, problems, passing) if is_folder else _around_file(tree, path)
    except OSError as error:
        failure = NoDump if isinstance(error, FileNotFoundError) else UserError
        raise failure(f"cannot open {error.filename or path}: {error.strerror}") from error
    if not found:
        wanted = "; ".join(format.looks_for for format in FORMATS)
        unread = f" Also, {problems[0]}." if problems else ""
        raise NoDump(f"no dump in {path}. Looked for {wanted}.{unread}")
    return found


def _in_folder(
    tree: Tree, path: str, problems: list[Problem], passing: Collection[str] | None
) -> Found:
    tree.expect_walk(path)
    folders = list(_walk(tree, path, problems, passing or ()))
    found: Found = []
    for format in FORMATS:
        if not (found and format.is_last_resort):
            origins = format.find(folders) if passing is None else format.glance(folders)
            found += [(format, origin) for origin in origins]
    return found


def _around_file(tree: Tree, path: str) -> Found:
    """The parts that a file belongs to."""
    parent, name = os.path.split(path)
    siblings = _list(tree, parent or os.curdir, "")
    alone = siblings._replace(files=[name] if name in siblings.files else [], folders=[])
    return [
        (format, origin)
        for format in FORMATS
        for origin in format.find([alone if format.is_last_resort else siblings])
        if any(file.name == name for file in origin.files)
    ]


def _outside_owned_folders(path: str) -> str:
    """For a path that points into the innards of a dump, that dump."""
    head = absolute(path)
    while (parent := os.path.dirname(head)) != head:
        if _is_owned(os.path.basename(head)):
            return parent
        head = parent
    return path


def _is_owned(name: str) -> bool:
    return any(format.owns_folder(name) for format in FORMATS)


def _walk(
    tree: Tree, top: str, problems: list[Problem], passing: Collection[str]
) -> Iterator[Folder]:
    waiting, seen = [(top, "")], set()
    while waiting:
        progress.checkpoint()
        path, relative = waiting.pop()
        try:
            if (identity := tree.identity(path)) in seen:  # A link has led back.
                continue
            seen.add(identity)
            folder = _list(tree, path, relative, passing)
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


def _list(tree: Tree, path: str, relative: str, passing: Collection[str] = ()) -> Folder:
    files, folders = (sorted(names, key=natural_key) for names in tree.children(path, passing))
    return Folder(path, relative, [n for n in files if not n.startswith("._")], folders, tree)
