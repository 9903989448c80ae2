"""Hypothesis strategies for arrays and print options."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

FLOATS = [np.float16, np.float32, np.float64]
INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64]
OTHER_NUMBERS = [bool, np.complex64, np.complex128, np.longdouble, ">f4", ">i2", ">c8"]
ML_TYPES = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.int4]
STRINGS = [object, "S", "U"]
EVERY_DTYPE = FLOATS + INTEGERS + OTHER_NUMBERS + ML_TYPES + STRINGS

_TEXTS = ["", "a", "two  words ", "], [", "...", "\x1b[2J", "line\nbreak", "nul\0.", "long" * 30]


def _numbers(rng, size):
    """Each style of number that sways NumPy's notation or padding."""
    noise, scale = rng.standard_normal(size), 10.0 ** rng.integers(-6, 10)
    styles = [
        noise,
        noise * scale,
        rng.uniform(1, 900, size) * scale,
        np.round(noise * 30, rng.integers(4)),
        np.round(noise, 2) * scale,
        rng.integers(1, 900, size) * 2.0 ** rng.integers(-20, 20),
        noise * 10.0 ** rng.integers(-320, 308, size),
    ]
    values = styles[rng.integers(len(styles))]
    for special in (np.nan, np.inf, -np.inf, 0.0, -0.0):
        values[rng.random(size) < rng.choice([0, 0, 0, 0, 0.1, 0.9])] = special
    return values


def make_array(dtype, shape, seed):
    rng, size = np.random.default_rng(seed), int(np.prod(shape))
    with np.errstate(all="ignore"):
        if dtype in STRINGS:
            texts = [_TEXTS[n] for n in rng.integers(len(_TEXTS), size=size)]
            values = [text + "é" if dtype == "U" else text.encode() for text in texts]
        elif dtype is bool:
            values = rng.random(size) < rng.choice([0, 0.5, 1])
        elif dtype in INTEGERS:
            values = np.frombuffer(rng.bytes(8 * size), dtype)[:size] >> int(rng.integers(8) ** 2)
        elif np.dtype(dtype).kind == "c":
            values = np.stack([_numbers(rng, size), _numbers(rng, size)], 1).view(complex)
        else:
            values = _numbers(rng, size)
        return np.array(values).astype(dtype).reshape(shape)


def shapes(min_side=0, min_rank=0):
    side = st.integers(min_side, 9)
    return st.one_of(
        st.lists(side, min_size=min_rank, max_size=3),
        st.lists(st.sampled_from([1, 2, 3, 7]), min_size=4, max_size=4),
        st.tuples(st.integers(1, 300)),
        st.tuples(st.integers(1, 9), st.integers(1, 60)),
    ).map(tuple)


def arrays(dtypes=EVERY_DTYPE, shape=None):
    shape = shapes() if shape is None else shape
    return st.builds(make_array, st.sampled_from(dtypes), shape, st.integers(0, 2**32))


LAYOUT_OPTIONS = {
    "linewidth": st.integers(1, 130),
    "threshold": st.sampled_from([0, 10, 1000]),
    "edgeitems": st.integers(1, 4),
}
NUMBER_OPTIONS = {
    "precision": st.integers(0, 12),
    "suppress": st.booleans(),
    "sign": st.sampled_from("-+ "),
    "floatmode": st.sampled_from(["maxprec", "fixed", "unique", "maxprec_equal"]),
    "nanstr": st.just("not a number"),
    "infstr": st.just("∞"),
    "legacy": st.sampled_from(["1.13", "1.25"]),
    "formatter": st.just({"float_kind": "{:.2f}".format}),
}


def print_options(choices):
    """A few of the choices at a time, since any one of the rarer ones leaves the fast path."""
    keys = st.lists(st.sampled_from(sorted(choices)), max_size=3, unique=True)
    return keys.flatmap(lambda keys: st.fixed_dictionaries({key: choices[key] for key in keys}))
