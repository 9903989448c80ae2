"""Arrays that a live program records, and that a test can make again without TensorFlow."""

import ml_dtypes
import numpy as np

FIRST_NAN = (3, 70, 70, 5)


def large_arrays():
    """Each is too large for a reader to hold while it indexes."""
    rng = np.random.default_rng(0)
    activations = rng.random((8, 149, 149, 32), np.float32)
    activations[FIRST_NAN] = np.nan
    normal = rng.normal(size=(400, 400))
    normal[7, 9] = -np.inf
    return {
        "float32": activations,
        "bfloat16": normal.astype(ml_dtypes.bfloat16),
        "complex64": normal.astype(np.complex64),
        "int64": rng.integers(-(2**62), 2**62, (200, 200)),
        "uint16": rng.integers(0, 2**16, (400, 400), np.uint16),
        "bool": normal > 0,
        "string": np.array([b"word %d" % number for number in range(20_000)], object),
    }
