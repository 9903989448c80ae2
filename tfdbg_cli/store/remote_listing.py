"""Lists the files behind a URL. One request gives a thousand names at any depth."""

from __future__ import annotations

import contextlib
import os
import zlib
from collections import defaultdict
from collections.abc import Container, Hashable, Iterator
from typing import Any

from tfdbg_cli.model.urls import normalized
from tfdbg_cli.store.listing import File, Tree
from tfdbg_cli.store.remote import requesting

# What filesystems call the things that change when a file does.
_VERSIONS = ("ETag", "etag", "generation", "LastModified", "last_modified", "mtime", "created")


class RemoteTree(Tree):
    def __init__(self) -> None:
        # By folder.
        self._files = defaultdict[str, dict[str, File]](dict)
        self._folders = defaultdict[str, set[str]](set)
        self._walked: set[str] = set()

    def is_folder(self, path: str) -> bool:
        with requesting(path) as (filesystem, key):
            return bool(filesystem.info(key)["type"] != "file")

    def identity(self, folder: str) -> Hashable:
        return folder

    def file(self, folder: str, name: str) -> File:
        path = normalized(f"{folder}/{name}")
        home, _, own = path.rpartition("/")
        if own in self._files[home]:
            return self._files[home][own]._replace(name=name)
        with requesting(path) as (filesystem, key):
            return _file(name, filesystem.info(key))

    def expect_walk(self, folder: str) -> None:
        if folder in self._walked:
            return
        with requesting(folder) as (filesystem, key):
            found = filesystem.find(key, detail=True)
        self._walked.add(folder)
        for name, facts in found.items():
            *steps, own = name.removeprefix(key.rstrip("/")).split("/")[1:] or [""]
            # Any text can be a key. No path leads to these, or it leads somewhere else.
            if facts["type"] == "file" and not {"", ".", ".."} & {*steps, own}:
                home = folder
                for step in steps:
                    self._folders[home].add(step)
                    self._walked.add(home := f"{home}/{step}")
                self._files[home][own] = _file(own, facts)

    def children(self, folder: str, passing: Container[str] = ()) -> tuple[list[str], list[str]]:
        if folder not in self._walked:
            with requesting(folder) as (filesystem, key):
                listed = filesystem.ls(key, detail=True)
            for facts in listed:
                own = facts["name"].rpartition("/")[2]
                if own and facts["type"] == "file":
                    self._files[folder][own] = _file(own, facts)
                elif own:
                    self._folders[folder].add(own)
        folders = [name for name in self._folders[folder] if f"{folder}/{name}" not in passing]
        return list(self._files[folder]), folders

    def files_below(self, root: str, top: str, passing: Container[str] = ()) -> Iterator[File]:
        with contextlib.suppress(FileNotFoundError):
            self.expect_walk(f"{root}/{top}")
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            waiting += [f"{folder}/{name}" for name in sorted(self._folders[f"{root}/{folder}"])]
            for file in self._files[f"{root}/{folder}"].values():
                if (name := f"{folder}/{file.name}") not in passing:
                    yield file._replace(name=name)


def _file(name: str, facts: dict[str, Any]) -> File:
    """Where a server gives no sign of change, the file counts as changed every time."""
    signs = [str(facts[key]) for key in _VERSIONS if facts.get(key)]
    return File(name, facts["size"], zlib.crc32(" ".join(signs).encode() or os.urandom(8)))
