"""How numbers, shapes and health are put into words, the same everywhere."""

from __future__ import annotations

from collections.abc import Sequence

UNKNOWN = "?"
HEALTH_STYLES = {"ok": "ok", "bad": "bad", None: "unknown"}


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number_text(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return str(value) if isinstance(value, int) else f"{value:.4g}"


def shape_text(shape: Sequence[int | None] | None) -> str:
    return UNKNOWN if shape is None else str(tuple(shape)).replace("None", UNKNOWN)


def index_text(index: Sequence[int]) -> str:
    return str(list(index))


def size_text(size: int | None) -> str:
    """Bytes, as tfdbg abbreviates them."""
    if size is None or size < 1 << 10:
        return number_text(size)
    power = min((size.bit_length() - 1) // 10, 4)
    return f"{size / (1 << 10 * power):.2f}{' kMGT'[power]}"


def health_text(
    health: str | None, nan: int | None, neg_inf: int | None, pos_inf: int | None
) -> str:
    if health != "bad":
        return health or UNKNOWN
    counts = zip((nan, neg_inf, pos_inf), ("nan", "-inf", "+inf"), strict=True)
    return ", ".join(f"{count} {kind}" for count, kind in counts if count) or "nan or inf"
