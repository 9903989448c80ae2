"""Which of the NaN and Inf in a row were inherited, and which were born there."""

from __future__ import annotations

import math
from collections.abc import Callable

from tfdbg_cli.analysis.calls import Calls
from tfdbg_cli.analysis.cause.elements import Elements
from tfdbg_cli.analysis.cause.taints import (
    NAN,
    NEG_INF,
    POS_INF,
    VAGUE,
    Feed,
    Feeds,
    Origins,
    Taint,
    Trust,
    at_most,
    merged,
)
from tfdbg_cli.analysis.dataflow import Node
from tfdbg_cli.analysis.op_kinds import (
    CHOOSES,
    ELEMENTWISE,
    INNOCENT,
    MOVES,
    PARTIAL,
    SCALES,
    SELECTS,
    SHIFTS,
    TAKES_MASKS,
    Kind,
    is_log_softmax,
)
from tfdbg_cli.model.part import Part
from tfdbg_cli.model.statistics import BAD_COUNTS
from tfdbg_cli.model.table import UNKNOWN

Offers = dict[Taint, Feed]  # The taints of the rows that feed an op.


class Lineage:
    def __init__(self, part: Part, taints_of: Callable[[int], list[Taint]]) -> None:
        """`taints_of` gives those of a bad row that has been traced already."""
        self._taints_of, self._elements = taints_of, part.derived(Elements)
        self._calls = part.derived(Calls)
        self._flow = self._calls.flow

    def taints(self, node: Node, feeds: Feeds) -> list[Taint]:
        flavours = [name for name in BAD_COUNTS if self._flow.fact(name, node) > 0] or [VAGUE]
        kind = self._calls.kind(node)
        if kind in MOVES and any(self._flow.kind(source) is Kind.LOAD for source in feeds.unseen):
            kind, feeds.unseen = Kind.LOAD, []  # It unwraps a batch.
        best_last = sorted(feeds.bad, key=lambda feed: (not feed.is_guess, -feed.operand))
        offers = {taint: feed for feed in best_last for taint in self._taints_of(feed.row)}
        offers = dict(sorted(offers.items(), key=lambda offer: offer[1].row))
        return [self._trace(Taint(node, flavour, kind, feeds), offers) for flavour in flavours]

    def _trace(self, taint: Taint, offers: Offers) -> Taint:
        known = {parent: feed for parent, feed in offers.items() if not feed.is_guess}
        self._inherit(taint, known)
        is_explained = any(p.flavour == taint.flavour and not p.is_mask_like for p in taint.parents)
        if len(known) < len(offers) and (taint.is_born or not is_explained or _may_drop(taint)):
            self._guess(taint, known, offers)
        taint.is_given = taint.is_born and not taint.masks and self._is_given(taint)
        taint.origins = self._origins(taint)
        taint.is_mask_like = self._is_mask_like(taint)
        return taint

    def _inherit(self, taint: Taint, offers: Offers) -> None:
        parents = {p: feed for p, feed in offers.items() if _passes(taint, p, feed)}
        if taint.kind is Kind.SQRT_GRADIENT:  # Where no gradient arrives, it ignores the root.
            parents = {p: feed for p, feed in parents.items() if feed.operand} or parents
        taint.parents, taint.masks, taint.is_fallback = parents, [], False
        taint.is_born = not parents or self._has_more_than(taint, parents)
        if taint.flavour == NAN:
            _inherit_infinities(taint, offers)
        elif taint.flavour == VAGUE and self._is_plain_softmax(taint):
            _suspect_masked_row(taint)

    def _is_plain_softmax(self, taint: Taint) -> bool:
        return taint.kind is Kind.SOFTMAX and not is_log_softmax(self._flow.op_type(taint.node))

    def _guess(self, taint: Taint, known: Offers, offers: Offers) -> None:
        """Take guessed parents too, but keep in mind that it may have been born here after all."""
        was_born = taint.is_born
        self._inherit(taint, {p: feed for p, feed in offers.items() if self._fits(taint, p, feed)})
        may_add_a_mask = taint.flavour == NEG_INF and taint.kind not in PARTIAL
        if taint.is_born and not (taint.masks or may_add_a_mask):  # The guesses do not explain it.
            self._inherit(taint, known)
        elif was_born and not taint.is_born:
            could_fail_alone = taint.kind in PARTIAL or taint.kind is Kind.EXP
            is_only_a_mask = all(parent.is_mask_like for parent in taint.parents)
            is_as_likely = taint.flavour == VAGUE and (could_fail_alone or is_only_a_mask)
            taint.is_born, taint.is_fallback = True, taint.kind in INNOCENT or not is_as_likely

    def _fits(self, taint: Taint, parent: Taint, feed: Feed) -> bool:
        """Whether nothing rules a guess out. Every NaN of an operand would show in the result."""
        if not feed.is_guess:
            return True
        if parent.is_mask_like and taint.flavour == NAN:
            return taint.kind is Kind.SOFTMAX
        keeps_elements = taint.kind in ELEMENTWISE - SELECTS or taint.kind is Kind.INPUT
        if not (keeps_elements and feed.is_direct and parent.flavour == NAN):
            return True
        share = self._share(parent, taint)
        is_too_many = share is not None and share > self._flow.fact(NAN, taint.node)
        return not is_too_many and self._elements.may_contain(taint, parent)

    def _origins(self, taint: Taint) -> Origins:
        has_rival = taint.flavour == VAGUE and any(f.is_guess for f in taint.parents.values())
        own = {taint: Trust.POSSIBLE if has_rival else Trust.SURE} if taint.is_born else {}
        inherited = merged(
            at_most(parent.origins, Trust.GUESSED) if feed.is_guess else parent.origins
            for parent, feed in taint.parents.items()
        )
        taint.origins = own | inherited
        is_contested = len(taint.roots) > 1 and _may_drop(taint)
        may_be_fed = taint.kind in SELECTS and taint.parents and taint.feeds.unseen
        if (is_contested or may_be_fed) and (settled := self._elements.origins(taint)):
            return settled
        return own | at_most(inherited, Trust.POSSIBLE) if is_contested else taint.origins

    def _has_more_than(self, taint: Taint, parents: Offers) -> bool:
        """Whether the counts prove that an elementwise op made bad elements of its own."""
        is_direct = all(feed.is_direct for feed in taint.feeds.bad)
        if taint.flavour == VAGUE or taint.kind not in ELEMENTWISE or not is_direct:
            return False
        shares = [self._share(parent, taint) for parent in parents]
        own = self._flow.fact(taint.flavour, taint.node)
        return None not in shares and own > sum(filter(None, shares))

    def _share(self, parent: Taint, taint: Taint) -> float | None:
        """How many elements of an elementwise result the parent accounts for, if that is known."""
        size, parent_size = (self._flow.fact("size", one.node) for one in (taint, parent))
        # The taint of a row that was not traced is that of a look-alike, with other counts.
        is_itself = any(feed.row == parent.node.row for feed in taint.feeds.bad)
        if parent.flavour == VAGUE or UNKNOWN in (size, parent_size) or not is_itself:
            return None
        if parent_size > size:
            return math.inf
        return self._flow.fact(parent.flavour, parent.node) * size / max(parent_size, 1)

    def _is_given(self, taint: Taint) -> bool:
        if taint.flavour == NAN or taint.kind in PARTIAL:
            return False
        if taint.kind in MOVES:
            return True
        arguments = self._flow.row(taint.node).arguments.values()
        if any(str(argument) in (str(math.inf), str(-math.inf)) for argument in arguments):
            return True
        if taint.flavour == POS_INF:  # A mask for a minimum. Only float16 overflows by adding.
            may_apply_a_mask = (
                taint.kind is Kind.ADD and self._flow.row(taint.node).dtype != "float16"
            )
        else:
            may_apply_a_mask = taint.kind in SHIFTS or taint.kind is Kind.MULTIPLY
        return may_apply_a_mask and bool(taint.feeds.unseen)

    def _is_mask_like(self, taint: Taint) -> bool:
        if taint.flavour == NAN or self._is_plain_softmax(taint):
            return False
        if not all(parent.is_mask_like for parent in taint.parents):
            return False
        if taint.is_born and not taint.is_fallback:
            return taint.is_given or (taint.kind is Kind.LOG and not taint.parents)
        if taint.kind in MOVES or taint.kind is Kind.CAST:
            return True
        if taint.flavour == POS_INF:
            return taint.is_only_given and taint.kind in (Kind.CLAMP, Kind.EXTREME)
        if taint.kind in SCALES:  # By a temperature, and not by data.
            sizes = (self._flow.fact("size", node) for node in self._flow.operands(taint.node))
            return taint.is_only_given or sum(size > 1 for size in sizes) < 2
        return taint.kind in SHIFTS or taint.kind in (Kind.SOFTMAX, Kind.CLAMP, Kind.EXTREME)


def _passes(taint: Taint, parent: Taint, feed: Feed) -> bool:
    """Whether an op can hand the parent's flavour on as the taint's own."""
    kind, flavour = taint.kind, taint.flavour
    if VAGUE in (flavour, parent.flavour):
        return True
    if NAN in (flavour, parent.flavour):
        return flavour == parent.flavour
    if not feed.is_direct:
        return True
    if kind in MOVES or kind in (Kind.CLAMP, Kind.EXTREME, Kind.CAST, Kind.ADD, Kind.SOFTMAX):
        return flavour == parent.flavour
    if kind in (Kind.LOG, Kind.LOG1P, Kind.SQRT):
        return flavour == parent.flavour == POS_INF
    if kind is Kind.DIVIDE:
        return feed.operand == 0
    return kind not in (Kind.RECIPROCAL, Kind.RSQRT)


def _inherit_infinities(nan: Taint, offers: Offers) -> None:
    """Inf turns into NaN, as in 0 * inf. The op is to blame only if that Inf was a mask."""
    infinities = {p: feed for p, feed in offers.items() if p.flavour in (NEG_INF, POS_INF)}
    if not _can_make_nan(nan, infinities):
        return
    spoilers = {p: feed for p, feed in infinities.items() if not _is_meant(p, nan, infinities)}
    if nan.is_born and spoilers:
        nan.parents, nan.is_born = nan.parents | spoilers, False
    elif nan.is_born:
        nan.masks = list(infinities)
    elif nan.kind not in TAKES_MASKS:
        nan.parents |= {p: feed for p, feed in spoilers.items() if not p.is_mask_like}


def _can_make_nan(nan: Taint, infinities: Offers) -> bool:
    if not all(feed.is_direct for feed in infinities.values()):
        return True
    if nan.kind is Kind.ADD:  # A lone Inf that is no mask still counts, beside another's NaN.
        return len({p.flavour for p in infinities}) > 1 or not nan.is_born
    if nan.kind is Kind.SUBTRACT:
        return len({feed.operand for feed in nan.feeds.bad}) > 1
    return nan.kind not in MOVES


def _suspect_masked_row(softmax: Taint) -> None:
    """A flag does not say whether a softmax was given NaN, or only a mask that fills a row."""
    if softmax.parents and all(parent.is_mask_like for parent in softmax.parents):
        softmax.masks, softmax.is_born = list(softmax.parents), True
        softmax.is_fallback = not all(mask.is_literal for mask in softmax.masks)
        softmax.parents = softmax.parents if softmax.is_fallback else {}


def _may_drop(taint: Taint) -> bool:
    """Whether only some of what its parents held need have come through."""
    if taint.kind in CHOOSES:
        return True
    if taint.flavour != NAN and (taint.kind in TAKES_MASKS or taint.kind is Kind.CLAMP):
        return True
    places = [feed.operand for feed in set(taint.parents.values()) if feed.is_inferred]
    return len(set(places)) < len(places)


def _is_meant(infinity: Taint, nan: Taint, infinities: Offers) -> bool:
    """Whether an Inf is a mask, so that something else is to blame for the NaN that it became."""
    if not infinity.is_mask_like:
        return False
    meets_another = any(not other.is_mask_like for other in infinities)
    return meets_another or infinity.is_literal or nan.kind in (Kind.SOFTMAX, Kind.CROSS_ENTROPY)
