"""Write dumps: python -m benchmarks.survey.dumps FOLDER SHAPE:SIZE...

A framework is imported once, and each dump is written in a fork.
"""

import importlib
import multiprocessing
import shutil
import sys
from pathlib import Path

# The largest size of each. A function of the same name writes it, and says what the size counts.
_SIZES = {
    "array_dumps": {
        "npy-strings": 300,
        "npy-complex": 100,
        "npy-fortran": 4000,
        "npz-compressed": 4000,
        "npz-names": 20_000,
    },
    "tensorflow_dumps": {
        "v1-names": 20_000,
        "v1-loop": 2000,
        "v1-float16": 4000,
        "v1-strings": 300,
        "v2-keras": 500,
        "v2-loop": 20_000,
        "v2-all-nan": 1000,
        "v2-eager": 200,
        "v2-names": 100_000,
        "tracer-norm": 2000,
        "tracer-full": 1000,
    },
    "torch_dumps": {
        "torch-save": 10_000,
        "recorded-transformer": 100,
        "recorded-all-nan": 100,
        "recorded-one-step": 30_000,
    },
}
LARGEST = {shape: size for sizes in _SIZES.values() for shape, size in sizes.items()}


def path_of(folder: Path, shape: str, size: int) -> Path:
    return folder / f"{shape}-{size}"


def write(folder: Path, shape: str, size: int) -> None:
    """The dump gets its name last, so that half of one is never measured."""
    module = next(name for name, sizes in _SIZES.items() if shape in sizes)
    writer = getattr(importlib.import_module(f"{__package__}.{module}"), shape.replace("-", "_"))
    dump = path_of(folder, shape, size).resolve()
    partial = dump.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    child = multiprocessing.get_context("fork").Process(target=writer, args=(partial, size))
    child.start()
    child.join()
    if child.exitcode:
        sys.exit(f"{dump} could not be written")
    partial.rename(dump)


if __name__ == "__main__":
    for wanted in sys.argv[2:]:
        name, _, number = wanted.partition(":")
        write(Path(sys.argv[1]), name, int(number))
