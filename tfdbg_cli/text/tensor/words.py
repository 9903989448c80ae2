"""Each element's text, exactly as NumPy's `repr` of the whole tensor would have it.

NumPy picks one notation and one padding for an array, and only a few extreme elements sway its
choice. We find those witnesses in a streaming pass and let NumPy format them. Any block can then be
spelled alone: quickly, by copying the witnesses' style, or slowly, by NumPy with them alongside.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.statistics import is_measurable
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text.tensor import digits

SEPARATOR = ", "
BLOCK_WORDS = 1 << 14  # The temporary arrays of this many floats stay in a core's cache.

PrintOptions = dict[str, Any]  # As np.get_printoptions() gives them.
Blocks = Callable[[], Iterable[Array]]

_FLOAT = re.compile(r"( *[-+]?\d+)\.(\d* *)(?:e[-+](\d+))?")
_UNESCAPED = bytes(range(ord(" "), ord("~") + 1)).translate(None, b"\\'")
_PLAIN = {"formatter": None, "floatmode": "maxprec", "sign": "-", "nanstr": "nan", "infstr": "inf"}
NUMPY_DEFAULTS = {**_PLAIN, "precision": 8, "suppress": False, "edgeitems": 3, "legacy": False}


@dataclass(frozen=True)
class Words:
    """Words in one string, each followed by a separator. Word i starts at `offsets[i]`."""

    text: str
    offsets: Array  # One more than there are words.

    @classmethod
    def of(cls, words: list[str]) -> Words:
        lengths = np.fromiter(map(len, words), np.int64, len(words)) + len(SEPARATOR)
        return cls(SEPARATOR.join(words) + SEPARATOR, np.append(0, lengths.cumsum()))

    def __iter__(self) -> Iterator[str]:
        return (self.text[a : b - len(SEPARATOR)] for a, b in pairwise(self.offsets.tolist()))

    def spans(self, chosen: Array) -> tuple[Array, Array]:
        """Where the chosen words start and end in the text, less their padding."""
        starts, ends = self.offsets[chosen], self.offsets[chosen + 1] - len(SEPARATOR)
        blank = np.frombuffer(self.text.encode("ascii", "replace"), np.uint8) == ord(" ")
        while (padded := blank[starts] & (starts < ends)).any():
            starts += padded
        while (padded := blank[ends - 1] & (starts < ends)).any():
            ends -= padded
        return starts, ends


class Speller(NamedTuple):
    spell: Callable[[Array], Words]  # For any flat array of the tensor's elements.
    width: int | None  # Of every word, or None if they differ.


def printing(options: Mapping[str, Any], **changes: Any) -> AbstractContextManager[Any]:
    """NumPy prints with these options inside the context, and as before outside it."""
    return np.printoptions(**{**options, **changes})


def speller_for(view: TensorView, options: PrintOptions) -> Speller:
    """Study a tensor that is not empty, in bounded memory."""
    if view.ndim == 0:
        with printing(options):
            word = _one_line(np.array2string(view.read()))
        return Speller(lambda _: Words.of([word]), len(word))
    blocks = partial(view.in_storage_order().blocks, BLOCK_WORDS)
    if view.dtype.itemsize <= 2 and is_measurable(view.dtype) and _is_plain(options):
        return _table_speller(blocks, view.dtype, options)
    return _witness_speller(blocks, view.dtype, options)


def _is_plain(options: PrintOptions) -> bool:
    usual = all(options[key] == value for key, value in _PLAIN.items())
    return usual and 1 <= options["precision"] <= digits.MAX_PLACES


def _table_speller(blocks: Blocks, dtype: np.dtype[Any], options: PrintOptions) -> Speller:
    """A small type has few values, so each one that occurs is spelled once."""
    bits = np.dtype(f"u{dtype.itemsize}")
    occurs = np.zeros(256**dtype.itemsize, bool)
    for block in blocks():
        occurs[block.view(bits).astype(np.intp)] = True
    distinct = np.flatnonzero(occurs).astype(bits).view(dtype)
    spelled = _witness_speller(lambda: [distinct], dtype, options).spell(distinct)
    table = np.array([word + SEPARATOR for word in spelled], "S")
    lengths, entry_of = np.strings.str_len(table), np.cumsum(occurs) - 1

    def spell(values: Array) -> Words:
        entries = entry_of.take(values.view(bits))
        text = table.take(entries).tobytes().translate(None, b"\0").decode()
        return Words(text, np.append(0, lengths.take(entries).cumsum()))

    even = lengths.min() == table.itemsize
    return Speller(spell, table.itemsize - len(SEPARATOR) if even else None)


def _witness_speller(blocks: Blocks, dtype: np.dtype[Any], options: PrintOptions) -> Speller:
    # The types of ml_dtypes are not NumPy numbers. It prints them unpadded, as it does strings.
    if options["formatter"] or not np.issubdtype(dtype, np.number) or dtype.kind == "m":
        return Speller(partial(_unpadded, options=options), None)
    witnesses = _witnesses(blocks, dtype, options)
    samples = _ask_numpy(witnesses, options)
    width = len(samples[0])

    def slowly(values: Array) -> list[str]:
        return _ask_numpy(np.concatenate([values, witnesses]), options)[: len(values)]

    even = all(len(sample) == width for sample in samples)
    if not (even and _is_plain(options)) or witnesses.real.itemsize > 8:
        return Speller(lambda values: Words.of(slowly(values)), width if even else None)
    styles = [_style_of(samples)]
    if dtype.kind == "c":
        split = len(_ask_numpy(witnesses.real, options)[0])
        parts = [(one[:split], one[split:].replace("j", "")) for one in samples]
        styles = [_style_of(list(part)) for part in zip(*parts, strict=True)]
    return Speller(_digit_spelling(width, styles, slowly), width)


def _digit_spelling(
    width: int, styles: list[digits.FloatStyle], slowly: Callable[[Array], list[str]]
) -> Callable[[Array], Words]:
    """Numbers in the usual style, a whole block at a time. A complex one has two styles."""

    def correct(cells: Array, values: Array, doubtful: Array) -> None:
        if values.dtype.kind == "f":
            is_nan = np.isnan(values)  # Often half of a broken tensor, so worth a short cut.
            cells[np.flatnonzero(is_nan)] = "nan".rjust(width) + SEPARATOR
            doubtful = doubtful & ~is_nan
        if len(others := np.flatnonzero(doubtful)):
            # By their bits, since all complex NaNs count as equal, and so do 0.0 and -0.0.
            bits = f"{'u' if values.itemsize <= 8 else 'V'}{values.itemsize}"
            distinct, entries = np.unique(values[others].view(bits), return_inverse=True)
            words = slowly(distinct.view(values.dtype))
            cells[others] = np.array([word + SEPARATOR for word in words], "S")[entries]

    def quickly(values: Array) -> Words:
        out = np.empty((len(values), width + len(SEPARATOR)), np.uint8)
        out[:, width], out[:, width + 1] = SEPARATOR.encode()
        if values.dtype.kind in "fc":
            write: Any = digits.write_floats if values.dtype.kind == "f" else digits.write_complex
            doubtful = write(out[:, :width], values, *styles)
            correct(out.view(f"S{out.shape[1]}")[:, 0], values, doubtful)
        else:
            digits.write_integers(out[:, :width], values)
        return Words(str(out.data, "ascii"), np.arange(0, out.size + 1, out.shape[1]))

    return quickly


def _unpadded(values: Array, options: PrintOptions) -> Words:
    if values.dtype.kind in "SUO" and not options["formatter"]:
        items = values.tolist()
        types = set(map(type, items))
        if types == {bytes} and (words := _quoted(items)):
            return words
        if types <= {bytes, str}:  # NumPy would only hand each to `repr`.
            return Words.of(list(map(repr, items)))
    return Words.of(_ask_numpy(values, options))


def _quoted(items: list[bytes]) -> Words | None:
    """Their `repr`, all at once, unless one of them needs an escape."""
    ending = f"'{SEPARATOR}".encode()
    text = b"b'" + (ending + b"b'").join(items) + ending
    if len(text.translate(None, _UNESCAPED)) > 2 * len(items):
        return None
    quotes = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("'"))
    return Words(text.decode(), np.append(0, quotes[1::2] + len(ending)))


def _ask_numpy(values: Array, options: PrintOptions) -> list[str]:
    # As a column, because NumPy takes quadratic time over one long row.
    with printing(options, threshold=sys.maxsize):
        text = np.array2string(values[:, np.newaxis], separator="\0")
    return [_one_line(word) for word in text[2:-2].split("]\0\n [")]


def _one_line(word: str) -> str:
    return " ".join(line.strip() for line in word.split("\n")) if "\n" in word else word


def _style_of(samples: list[str]) -> digits.FloatStyle:
    for sample in samples:
        if match := _FLOAT.fullmatch(sample):
            return digits.FloatStyle(*map(len, match.groups("")))
    return digits.FloatStyle(len(samples[0]) - 1, 0, 0)  # Nothing is finite, so any will do.


def _witnesses(blocks: Blocks, dtype: np.dtype[Any], options: PrintOptions) -> Array:
    """A few elements that NumPy formats in the same style as all of them."""
    if dtype.kind == "c":  # Each part has its own style.
        part = np.finfo(dtype).dtype
        real = _witnesses(lambda: (block.real for block in blocks()), part, options)
        imag = _witnesses(lambda: (block.imag for block in blocks()), part, options)
        paired = np.empty(max(len(real), len(imag)), dtype)
        paired.real, paired.imag = np.resize(real, len(paired)), np.resize(imag, len(paired))
        return paired
    found = np.empty(0, dtype)
    for block in blocks():
        found = _extremes(np.concatenate([found, block]))
    if dtype.kind != "f":
        return found
    scientific = _style_of(_ask_numpy(found, options)).exponent > 0
    return np.append(found, _most_precise(blocks(), found[0], scientific, options))


def _extremes(values: Array) -> Array:
    if values.dtype.kind != "f":
        return values[[values.argmin(), values.argmax()]]
    finite = values.compress(np.isfinite(values))
    nonzero = finite.compress(finite != 0)
    contests = [
        *((finite, score) for score in (finite, -finite, np.signbit(finite))),
        (nonzero, -np.abs(nonzero)),
        *((values, score) for score in (np.isnan(values), values == np.inf, values == -np.inf)),
    ]
    # Where no element is of some kind, argmax picks the first, and a spare witness does no harm.
    return np.array([group[score.argmax()] for group, score in contests if len(group)])


def _most_precise(
    blocks: Iterable[Array], best: Any, scientific: bool, options: PrintOptions
) -> Any:
    """The element that needs the most places after the point."""
    limit = None if options["floatmode"] == "unique" else options["precision"]
    to_text = np.format_float_scientific if scientific else np.format_float_positional

    def places(value: Any) -> int:
        return len(to_text(value, limit, trim=".").partition("e")[0].partition(".")[2])

    for block in blocks:
        if limit is not None and limit <= digits.MAX_PLACES and block.itemsize <= 8:
            decimal = digits.to_decimal(block, limit, scientific=scientific, shortest=True)
            candidates = decimal.doubtful & np.isfinite(block)
            candidates[np.where(decimal.doubtful, limit + 1, decimal.spare).argmin()] = True
            block = block[candidates]
        best = max(best, *dict.fromkeys(block), key=places)
        if places(best) == limit:
            break
    return best
