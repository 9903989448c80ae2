"""What a call of torch.distributed moves between which ranks, and its number in the series."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tfdbg_cli.capture.journal import Arguments, Row
from tfdbg_cli.capture.pytorch.schemas import tensors_in
from tfdbg_cli.model.ranks import ranks_text
from tfdbg_cli.model.table import UNKNOWN

_ONE_TENSOR_PER_RANK = ("allgather_", "gather_", "alltoall_")

_text = lru_cache(maxsize=256)(ranks_text)


class Transfer(NamedTuple):
    """Every rank that takes part gives it the same `channel` and `sequence`."""

    channel: str
    sequence: int
    sent: list[Tensor]
    received: list[Tensor] | None  # None if they are what the op returns.
    senders: tuple[int, ...]  # Empty if that is not known.
    place: int = 0  # This rank's, in the group.
    is_by_rank: bool = False  # Each tensor that is received comes from one sender, in order.

    def arguments(self, slot: int | None = None) -> Arguments:
        """Of the row of a received tensor or, with no slot, of one that is sent."""
        if slot is None:
            return (("channel", self.channel),)
        senders = self.senders[slot : slot + 1] if self.is_by_rank else self.senders
        return (("channel", self.channel), ("senders", _text(senders)))

    def own_share(self, sent: list[Row], slot: int, count: int) -> list[Row]:
        """Of what this rank sent, whatever went into one of the `count` tensors that it got."""
        if self.is_by_rank and slot != self.place:
            return []
        if len(sent) == count:
            return [sent[slot]]
        return sent[self.place :][:1] if count == 1 else list(sent)


class Transfers:
    """Ranks must issue a group's collectives in one order, so counting them pairs them."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._muddled: set[tuple[str, int]] = set()  # Groups and tags.

    def of(self, name: str, given: Mapping[str, Any]) -> Transfer | None:
        """Call once for each op, recorded or not. None for one that moves no known tensors."""
        group = _group(given)
        if group is None or "barrier" in name or name == "batch_p2p_ops":
            return None
        ranks = _ranks_of(group)
        if not ranks:
            return None
        if "tag" in given:
            return self._between_two(group, ranks, given)
        channel = f"group {group.group_name}"
        sent = _tensors(given, ("input", "tensors"))
        received = _tensors(given, ("output", "tensors")) if "process_group" in given else None
        root = given.get("root_rank", given.get("src"))
        if name.startswith(("broadcast", "scatter")) and root in range(len(ranks)):
            ranks = ranks[root : root + 1]
            if group.rank() != root:
                sent = []
            elif "tensors" in given:
                received = []
        is_by_rank = name in _ONE_TENSOR_PER_RANK and len(received or ()) == len(ranks)
        sequence = self._count(channel)
        return Transfer(channel, sequence, sent, received, ranks, group.rank(), is_by_rank)

    def _between_two(
        self, group: Any, ranks: tuple[int, ...], given: Mapping[str, Any]
    ) -> Transfer | None:
        own, tag, tensors = ranks[group.rank()], given["tag"], _tensors(given, ("tensor",))
        prefix, peer = f"group {group.group_name}, tag {tag}", given.get("dst", given.get("src"))
        if peer is None:  # From whichever rank sends first, so the counts no longer agree.
            self._muddled.add((group.group_name, tag))
            return Transfer(prefix, UNKNOWN, [], tensors, ())
        if peer not in range(len(ranks)):
            return None
        if "dst" in given:
            channel = f"{prefix}, {own} to {ranks[peer]}"
            return Transfer(channel, self._count(channel), tensors, [], (own,))
        channel = f"{prefix}, {ranks[peer]} to {own}"
        sequence = UNKNOWN if (group.group_name, tag) in self._muddled else self._count(channel)
        return Transfer(channel, sequence, [], tensors, (ranks[peer],))

    def _count(self, channel: str) -> int:
        self._counts[channel] += 1
        return self._counts[channel] - 1


def _tensors(given: Mapping[str, Any], names: tuple[str, ...]) -> list[Tensor]:
    return list(tensors_in([value for name, value in given.items() if name.startswith(names)]))


def _group(given: Mapping[str, Any]) -> Any:
    group = given.get("process_group", given.get("group_name"))
    if isinstance(group, torch.ScriptObject):
        return torch.distributed.ProcessGroup.unbox(group)
    if isinstance(group, str):
        try:
            return torch._C._distributed_c10d._resolve_process_group(group)  # type: ignore[arg-type]
        except RuntimeError:  # The op is about to say so itself.
            return None
    return group


def _ranks_of(group: Any) -> tuple[int, ...]:
    """Its members' ranks in the job. None are known for a group that was put together by hand."""
    try:
        return tuple(torch.distributed.get_process_group_ranks(group))
    except (KeyError, ValueError):
        return ()
