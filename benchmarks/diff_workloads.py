"""Write two runs that part near their end: python diff_workloads.py WORKLOAD FOLDER"""

import sys
from pathlib import Path

import numpy as np

import tfdbg_cli


def arrays(out: Path) -> None:
    """Two folders of 1 GB. Every file differs by rounding, and the last one by more."""
    random = np.random.default_rng(0)
    for side in "ab":
        (out / side).mkdir()
    for layer in range(64):
        values = random.standard_normal((2048, 2048), np.float32)
        np.save(out / "a" / f"layer_{layer:02}", values)
        values *= 1 + 2e-7 * random.standard_normal(values.shape, np.float32)
        values[1000, 1000] += layer == 63
        np.save(out / "b" / f"layer_{layer:02}", values)


def chains(out: Path) -> None:
    """Recordings of one long step. B has an extra op in every 1,000, so no count lines up."""
    import torch

    def run(length: int, is_edited: bool) -> None:
        x = torch.linspace(1, 2, 8)
        for number in range(length // 2):
            for _ in range(1 + (is_edited and number % 500 == 7)):
                x = x.abs()
            x = x.flip(0)
        x.mul(0.75 if is_edited else 0.5).sum()

    for length in (100_000, 1_000_000):
        for side in "ab":
            with tfdbg_cli.record(out / str(length) / side, quiet=True):
                run(length, side == "b")


if __name__ == "__main__":
    workload, folder = sys.argv[1:]
    {"diff-arrays": arrays, "diff-chains": chains}[workload](Path(folder))
