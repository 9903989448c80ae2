"""What `tfdbg-cli listen` stores beside a v1 dump: op stacks, source files and notes.

Each sidecar is written once, and named `_tfdbg_listen_<kind>_<microseconds>`.
"""

from __future__ import annotations

import bisect
import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.model.source import Frame
from tfdbg_cli.readers.format import File, Origin
from tfdbg_cli.readers.tensorflow.schema import Message, parse
from tfdbg_cli.readers.tensorflow.source import decoded_lines
from tfdbg_cli.readers.v1 import SIDECAR_PREFIX
from tfdbg_cli.store.ranges import read_bytes

STACKS, SOURCE = "stacks", "source"  # These hold a message as the job sent it.
OPENED, CLOSED, DEVICE, LOSS = "opened", "closed", "device", "loss"  # These hold text.

_SIDECAR = re.compile(SIDECAR_PREFIX + r"([a-z]+)_(\d{1,18})")
_STAMP = re.compile(r"_(\d{1,18})(-\d+)?\Z")
_FED = re.compile(r"_arg_(.+)_\d+_\d+")


class Sidecars:
    def __init__(self, origin: Origin, builder: PartBuilder) -> None:
        self._origin, self._builder = origin, builder
        self._files = defaultdict[str, list[tuple[int, File]]](list)
        for file in origin.files:
            if file.name.startswith(SIDECAR_PREFIX) and (match := _SIDECAR.fullmatch(file.name)):
                bisect.insort(self._files[match[1]], (int(match[2]), file))
        self.devices = dict(text.partition(" ")[::2] for _, text in self._texts(DEVICE))
        builder.problems += [Problem(file.name, None, text) for file, text in self._texts(LOSS)]
        self.is_closed = bool(self._files[CLOSED])
        if self._files[OPENED] and not self.is_closed:
            message = "`listen` is still running or was killed, so the last step may be incomplete"
            name = self._files[OPENED][0][1].name
            builder.problems.append(Problem(name, None, message, may_heal=True))

    def check_count(self, tensor_files: int) -> None:
        """The closing note counts the files of tensors and of losses, so none goes unmissed."""
        found = f"{tensor_files + len(self._files[LOSS])} files"
        for file, text in self._texts(CLOSED):
            if text != found:
                message = f"`listen` stored {text[:30] or 'an unknown count'}, and {found} are here"
                self._builder.problems.append(Problem(file.name, None, message))

    def enter_source(self, graph_files: Mapping[int, str]) -> None:
        """Call it once the graphs are in. Each takes the stacks that were sent last before it."""
        if not self._files[STACKS]:
            return
        for _, file in self._files[SOURCE]:
            with self._skipping_damage(file):
                path = printable(parse("SentFile", self._read(file)).path)
                self._builder.texts[path] = (self._builder.files[file.name], 0, file.size)
        graph, times = self._builder.graph, [time for time, _ in self._files[STACKS]]
        stacks_in, by_scope = cache(self._stacks_in), {}
        for scope, name in graph_files.items():
            if (stamp := _STAMP.search(name)) and (earlier := bisect.bisect(times, int(stamp[1]))):
                by_scope[scope] = stacks_in(self._files[STACKS][earlier - 1][1])
        for op, (name, scope) in enumerate(zip(graph.names, graph.scopes, strict=True)):
            fed = _FED.fullmatch(name)
            if (stack := by_scope.get(scope, {}).get(fed[1] if fed else name)) is not None:
                graph.stacks[op] = stack

    def _stacks_in(self, file: File) -> dict[str, int]:
        """By the op's name."""
        builder = self._builder
        with self._skipping_damage(file):
            log = parse("Tracebacks", self._read(file)).ops
            words = defaultdict(str, {word.id: printable(word.text) for word in log.words})

            @cache  # Every op of one layer has the same stack.
            def number(code: bytes) -> int:
                places: list[Message] = parse("Code", code).places
                frames = [Frame(words[at.file], at.line, words[at.function]) for at in places]
                return builder.stacks[tuple([builder.frames[frame] for frame in frames])]

            return {op.name: number(op.code) for op in log.entries if op.code}
        return {}

    def _texts(self, kind: str) -> Iterator[tuple[File, str]]:
        for _, file in self._files[kind]:
            with self._skipping_damage(file, loses_tensors=kind == LOSS):
                yield file, self._read(file).decode(errors="replace")

    def _read(self, file: File) -> bytes:
        return read_bytes(self._origin.path(file.name), 0, file.size)

    @contextlib.contextmanager
    def _skipping_damage(self, file: File, loses_tensors: bool = False) -> Iterator[None]:
        try:
            yield
        except DamageError as error:
            message = f"{error}; it was skipped"
            self._builder.problems.append(Problem(file.name, 0, message, loses_tensors))


def sent_lines(path: str, length: int) -> list[str]:
    return decoded_lines(parse("SentFile", read_bytes(path, 0, length)).lines)
