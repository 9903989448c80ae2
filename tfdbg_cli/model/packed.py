"""Long lists, kept as a few arrays, so that a question about one op makes no object for the rest.

Each answers its first few questions from the arrays. Asked many, it unpacks itself for good.
"""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.table import Entries, narrowed

Item = TypeVar("Item")

_PATIENCE = 16  # Unpacking pays once one item in so many has been asked for.
_MOST_SEARCHES = 500  # About as slow as unpacking, whatever the length.


class Packed(Sequence[Item]):
    def __init__(self, count: int) -> None:
        self._count, self._patience = count, count // _PATIENCE

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Item:  # type: ignore[override]
        if self._patience <= 0:
            return self._items[index]
        self._patience -= 1
        return self._item(range(self._count)[index])

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)

    @cached_property
    def _items(self) -> list[Item]:
        self._patience = 0
        return self._unpack()

    @abstractmethod
    def _item(self, index: int) -> Item: ...

    @abstractmethod
    def _unpack(self) -> list[Item]: ...


class Names(Packed[str]):
    """Printable texts, as the lines of one."""

    def __init__(self, entries: Entries, key: str) -> None:
        self._text: str = entries[key]
        self._starts: Array = entries[f"{key}.start"]
        super().__init__(len(self._starts) - 1)

    @staticmethod
    def pack(key: str, names: list[str]) -> dict[str, Any]:
        lengths = np.fromiter(map(len, names), np.int64, len(names)) + 1
        return {key: "\n".join([*names, ""]), f"{key}.start": _starts(lengths)}

    def ending_in(self, end: str) -> list[int]:
        places, line_end = [-1], f"{end}\n"
        while (place := self._text.find(line_end, places[-1] + 1)) >= 0:
            places.append(place)
        found = np.array(places[1:], self._starts.dtype)
        return list((self._starts.searchsorted(found, "right") - 1).tolist())

    def _item(self, index: int) -> str:
        return self._text[self._starts[index] : self._starts[index + 1] - 1]

    def _unpack(self) -> list[str]:
        return self._text.split("\n")[:-1]


class Labels(Packed[Item]):
    """Items that often repeat, as a code for each."""

    def __init__(self, entries: Entries, key: str) -> None:
        self.codes: Array = entries[key]
        self.distinct: list[Item] = entries[f"{key}.distinct"]
        super().__init__(len(self.codes))

    @staticmethod
    def pack(key: str, items: list[Any]) -> dict[str, Any]:
        numbers = {item: code for code, item in enumerate(dict.fromkeys(items))}
        codes = np.zeros(len(items), np.int32)
        if len(numbers) > 1:
            codes = np.fromiter(map(numbers.__getitem__, items), np.int32, len(items))
        return {key: narrowed(codes), f"{key}.distinct": list(numbers)}

    def _item(self, index: int) -> Item:
        return self.distinct[int(self.codes[index])]

    def _unpack(self) -> list[Item]:
        return list(map(self.distinct.__getitem__, self.codes.tolist()))


class Numbers(Packed[int]):
    def __init__(self, entries: Entries, key: str) -> None:
        self.array: Array = entries[key]
        super().__init__(len(self.array))

    def __array__(self, *args: Any, **options: Any) -> Array:
        return self.array.astype(np.int64)

    def _item(self, index: int) -> int:
        return int(self.array[index])

    def _unpack(self) -> list[int]:
        return list(self.array.tolist())


class Lists(Packed[list[int]]):
    """Lists of numbers, end to end."""

    def __init__(self, entries: Entries, key: str) -> None:
        self._members: Array = entries[key]
        self._starts: Array = entries[f"{key}.start"]
        super().__init__(len(self._starts) - 1)

    @staticmethod
    def pack(key: str, lists: dict[int, list[int]], count: int) -> dict[str, Any]:
        """`lists` goes by index, and may leave out the empty ones."""
        indices, lengths = sorted(lists), np.zeros(count, np.int64)
        ordered = list(map(lists.__getitem__, indices))
        lengths[np.array(indices, np.intp)] = np.fromiter(map(len, ordered), np.int64, len(ordered))
        members = np.fromiter(chain.from_iterable(ordered), np.int32)
        return {key: members, f"{key}.start": _starts(lengths)}

    def filled(self) -> dict[int, list[int]]:
        """Those that are not empty, by index."""
        indices = np.flatnonzero(self._starts[1:] != self._starts[:-1])
        return {index: self[index] for index in indices.tolist()}

    @cached_property
    def holders(self) -> Groups:
        """For each number, the lists that hold it, once for each time that they do."""
        return Groups(self._members, np.repeat(np.arange(len(self)), np.diff(self._starts)))

    def _item(self, index: int) -> list[int]:
        return list(self._members[self._starts[index] : self._starts[index + 1]].tolist())

    def _unpack(self) -> list[list[int]]:
        members = self._members.tolist()
        return [members[start:stop] for start, stop in pairwise(self._starts.tolist())]


class Groups(Mapping[int, list[int]]):
    """The members that have each key. Both come in the order of the arrays."""

    def __init__(self, keys: Array, members: Array) -> None:
        self._keys, self._members = keys, members
        self._patience = min(len(keys) // _PATIENCE, _MOST_SEARCHES)
        self._found: dict[int, list[int]] = {}

    def __getitem__(self, key: int) -> list[int]:
        if self._patience <= 0:
            return self._groups[key]
        if key not in self._found:
            self._patience -= 1
            self._found[key] = self._members[self._keys == key].tolist()
        if not self._found[key]:
            raise KeyError(key)
        return self._found[key]

    def __iter__(self) -> Iterator[int]:
        return iter(self._groups)

    def __len__(self) -> int:
        return len(self._groups)

    @cached_property
    def _groups(self) -> dict[int, list[int]]:
        self._patience, groups = 0, defaultdict(list)
        for key, member in zip(self._keys.tolist(), self._members.tolist(), strict=True):
            groups[key].append(member)
        return dict(groups)


def _starts(lengths: Array) -> Array:
    return narrowed(np.append(0, lengths.cumsum()))
