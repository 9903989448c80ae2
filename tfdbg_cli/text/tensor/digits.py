"""Decimal digits for a whole array at once, as a matrix of ASCII with one row per element.

NumPy finds a float's digits with big integers, one element at a time. Up to nine digits, float64
arithmetic gives the same answer unless the element is within a hair of a rounding boundary. Those
few are reported as doubtful, and left to NumPy.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.dtypes import Array

MAX_PLACES = 8
_HAIR = 1e-6  # In units of the last place: several times the error of scaling a nine-digit number.
_MAX_SHIFT = 300
_POWERS_OF_TEN = np.array([float(f"1e{n}") for n in range(-_MAX_SHIFT, _MAX_SHIFT + 1)])
_EXPONENT_BITS = 0x7FF << 52
_SPACE, _PLUS, _MINUS, _POINT, _ZERO, _E, _J = (np.uint8(code) for code in b" +-.0ej")


class FloatStyle(NamedTuple):
    """How many columns each part of a float takes."""

    whole: int  # With the sign.
    places: int
    exponent: int  # Its digits; 0 in positional notation.


class Decimal(NamedTuple):
    """Magnitudes as `whole.fraction` times ten to the `exponent`."""

    whole: Array
    fraction: Array
    exponent: Array
    spare: Array  # How many of the last places are not needed.
    doubtful: Array


def to_decimal(values: Array, places: int, *, scientific: bool, shortest: bool) -> Decimal:
    """Round to `places`, or if `shortest` to as few as tell each value from its neighbours."""
    finite = np.isfinite(values)
    bits = f"i{values.itemsize}"  # Multiplying them zeroes NaN and Inf with no branch.
    size = np.abs(values)
    size = (size.view(bits) * finite).view(size.dtype).astype(np.float64)
    if scientific:
        whole, exponent = np.zeros(1), np.floor(np.log10(size + (size == 0))).astype(np.intp)
    else:
        whole, exponent = np.floor(size), np.zeros(1, np.intp)
    shift = places - exponent
    scale = _power_of_ten(shift)
    scaled = (size - whole) * scale
    binade = (size.view(np.int64) & _EXPONENT_BITS).view(np.float64)
    doubtful = ~finite | (np.abs(shift) > _MAX_SHIFT)

    spare = np.zeros(len(values), np.uint8)
    if shortest:
        # A number closer than half the gap to the next float reads back as the same float.
        info = np.finfo(values.dtype)
        reach = np.maximum(np.maximum(binade, info.tiny) * scale * float(info.eps) / 2, 0.5)
        for dropped in range(1, places + 1):
            step = 10.0**dropped
            beyond = np.abs(np.rint(scaled / step) * step - scaled) - reach
            doubtful |= np.abs(beyond) < _HAIR
            spare += beyond < 0
            if spare.max() < dropped:
                break
    unit = _power_of_ten(spare.astype(np.intp)) if shortest else 1.0
    rounded = np.rint(scaled / unit) * unit

    exact = (values.itemsize <= 4) & (shift >= 0) & (shift <= 12)  # 24 bits times 5**12 fit in 53.
    error = np.abs(rounded - scaled)
    doubtful |= ~exact & (unit / 2 - error < _HAIR)
    doubtful |= (size == binade) & (error > 0)  # Below a power of two, floats are twice as dense.

    digits, one = rounded.astype(np.uint32), np.uint32(10**places)
    if scientific:
        carried = digits == 10 * one
        digits[carried] = one
        exponent += carried
    carry = digits // one
    return Decimal(whole.astype(np.uint32) + carry, digits - carry * one, exponent, spare, doubtful)


def write_floats(out: Array, values: Array, style: FloatStyle) -> Array:
    """Fill the rows of `out`, and return which of them are not to be trusted."""
    scientific = style.exponent > 0
    decimal = to_decimal(values, style.places, scientific=scientific, shortest=not scientific)
    point, end = style.whole, style.whole + 1 + style.places
    _write_signed(out[:, :point], decimal.whole, np.signbit(values))
    out[:, point] = _POINT
    _write_digits(out[:, point + 1 : end], decimal.fraction, decimal.spare)
    if scientific:
        out[:, end] = _E
        out[:, end + 1] = _PLUS + (decimal.exponent < 0) * (_MINUS - _PLUS)
        _write_digits(out[:, end + 2 :], np.abs(decimal.exponent).astype(np.uint16))
    return decimal.doubtful


def write_complex(out: Array, values: Array, real: FloatStyle, imag: FloatStyle) -> Array:
    """As `write_floats`. The imaginary part always has a sign, and a j before its padding."""
    split = real.whole + 1 + real.places + (real.exponent and real.exponent + 2)
    doubtful = write_floats(out[:, :split], values.real, real)
    tail, rows = out[:, split:], np.arange(len(out))
    doubtful |= write_floats(tail[:, :-1], -np.abs(values.imag), imag)
    tail[:, -1] = _SPACE
    is_written = tail != _SPACE
    tail[rows, is_written.argmax(axis=1)] = np.where(np.signbit(values.imag), _MINUS, _PLUS)
    tail[rows, -is_written[:, ::-1].argmax(axis=1)] = _J
    return doubtful


def write_integers(out: Array, values: Array) -> None:
    # The absolute value of the lowest integer overflows to itself, which is right once unsigned.
    _write_signed(out, np.abs(values).astype(f"u{values.itemsize}"), values < 0)


def _power_of_ten(exponents: Array) -> Array:
    return _POWERS_OF_TEN.take(exponents + _MAX_SHIFT, mode="clip")


# The writers choose characters by multiplying with masks, which is several times faster than
# np.where when the choice is unpredictable.


def _write_digits(out: Array, numbers: Array, blank: Array | int = 0) -> None:
    """With leading zeros, and with spaces in place of the last `blank` digits, which are zeros."""
    for place, column in enumerate(out.T[::-1]):
        rest = numbers // 10
        column[:] = (numbers - rest * 10).astype(np.uint8) + _digit_base(blank <= place)
        numbers = rest


def _write_signed(out: Array, numbers: Array, negative: Array) -> None:
    """Aligned to the right, with a minus sign just before the first digit."""
    before = shown = np.ones(len(numbers), bool)
    for column in out.T[::-1]:
        rest = numbers // 10
        sign = (negative & before & ~shown) * (_MINUS - _SPACE)
        column[:] = (numbers - rest * 10).astype(np.uint8) + _digit_base(shown) + sign
        numbers, before, shown = rest, shown, rest > 0


def _digit_base(shown: Array | bool) -> Array:
    return np.asarray(_SPACE + shown * (_ZERO - _SPACE))
