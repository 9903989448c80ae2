"""The one way in which a dump's files are found, on a disk or behind a URL."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Container, Hashable, Iterator
from typing import NamedTuple

from tfdbg_cli.model.urls import is_url

UNLISTED = -1  # As a file's size: this is a folder that could not be listed.


class File(NamedTuple):
    name: str  # Relative to some folder.
    size: int
    version: int  # Changes whenever the file does, even if its size and mtime are put back.


class Tree:
    """The local files. Whatever is not there raises OSError."""

    def is_folder(self, path: str) -> bool:
        return stat.S_ISDIR(os.stat(path).st_mode)

    def identity(self, folder: str) -> Hashable:
        """Equal for two paths to one folder."""
        status = os.stat(folder)
        return status.st_dev, status.st_ino

    def file(self, folder: str, name: str) -> File:
        return _file(name, os.stat(os.path.join(folder, name)))

    def expect_walk(self, folder: str) -> None:
        """Everything below this folder is about to be asked for."""

    def children(self, folder: str, passing: Container[str] = ()) -> tuple[list[str], list[str]]:
        """The names of its files and of its folders, except for the paths in `passing`."""
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if entry.path not in passing]
        # A link that leads nowhere, or back to itself, is neither a file nor a folder.
        entries = [entry for entry in entries if not entry.is_symlink() or os.path.exists(entry)]
        return [e.name for e in entries if e.is_file()], [e.name for e in entries if e.is_dir()]

    def files_below(self, root: str, top: str, passing: Container[str] = ()) -> Iterator[File]:
        """At any depth. `top`, the names in `passing` and those given are relative to `root`."""
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            prefix = folder + os.sep
            try:
                with _entries(os.path.join(root, folder)) as entries:
                    for entry in entries:
                        name = prefix + entry.name
                        if entry.is_file():
                            if name not in passing:
                                yield _file(name, entry.stat())
                        elif entry.is_dir(follow_symlinks=False):
                            waiting.append(name)
            except OSError:
                yield File(folder, UNLISTED, 0)


@contextlib.contextmanager
def _entries(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """Through a descriptor, so that `stat` does not walk the whole path again for each."""
    with contextlib.ExitStack() as stack:
        handle: int | str = folder
        if os.scandir in os.supports_fd:
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, handle)
        yield stack.enter_context(os.scandir(handle))


def _file(name: str, status: os.stat_result) -> File:
    version = hash(status.st_mtime_ns + status.st_ctime_ns)
    return tuple.__new__(File, (name, status.st_size, version))  # Twice as quick as File().


def tree_at(path: str) -> Tree:
    """The files as they are now. A tree may remember what it has seen, so keep none for long."""
    if not is_url(path):
        return Tree()
    from tfdbg_cli.store.remote_listing import RemoteTree

    return RemoteTree()


def file_at(path: str) -> File:
    return tree_at(path).file(*os.path.split(path))


def admitted(path: str | os.PathLike[str]) -> str:
    """What a user gave, as a path that may be kept and shown. A URL's login is set aside."""
    path = os.path.expanduser(path)
    if not is_url(path):
        return path
    from tfdbg_cli.store.remote import admit

    return admit(path)
