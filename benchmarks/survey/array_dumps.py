"""Files that NumPy writes. A tensor's size is its rows, each of 1,000 elements."""

from pathlib import Path

import numpy as np


def _noise(rows: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, 1000), np.float32)


def npy_strings(out: Path, rows: int) -> None:
    np.save(out / "value", (_noise(rows) * 1e4).astype(np.int32).astype("U8"))


def npy_complex(out: Path, rows: int) -> None:
    np.save(out / "value", _noise(2 * rows).view(np.complex64))


def npy_fortran(out: Path, rows: int) -> None:
    np.save(out / "value", np.asfortranarray(_noise(rows)))


def npz_compressed(out: Path, rows: int) -> None:
    np.savez_compressed(out / "arrays", value=_noise(rows))


def npz_names(out: Path, arrays: int) -> None:
    np.savez(out / "arrays", **{f"layer{index}": np.ones(4) for index in range(arrays)})
