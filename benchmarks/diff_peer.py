"""What people write when they have no diff: python diff_peer.py FOLDER, with a/ and b/ in it."""

import sys
from pathlib import Path

import numpy as np

folder = Path(sys.argv[1])
for path in sorted((folder / "a").glob("*.npy")):
    if not np.allclose(np.load(path), np.load(folder / "b" / path.name), rtol=1e-5, atol=1e-6):
        print(path.stem)
