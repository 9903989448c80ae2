"""One small network written twice, in float32 and in float16. The second has a bug.

    python examples/port.py FOLDER

Each version saves its activations, as FOLDER/reference.npz and FOLDER/port.npz.
"""

import sys
from pathlib import Path

import numpy as np

random = np.random.default_rng(0)
batch, first, second = (random.normal(size=[16, 16]) for _ in range(3))


def run(dtype, axis):
    x, w1, w2 = (array.astype(dtype) for array in (batch, first, second))
    saved = {"input": x}
    saved["dense_1"] = x = x @ w1
    saved["relu"] = x = np.maximum(x, 0)
    saved["norm"] = x = (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)
    saved["dense_2"] = x = x @ w2
    saved["output"] = np.tanh(x)
    return saved


folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
np.savez(folder / "reference.npz", **run(np.float32, axis=1))
np.savez(folder / "port.npz", **run(np.float16, axis=0))  # The wrong axis.
