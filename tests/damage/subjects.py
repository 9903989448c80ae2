"""The sound dumps that get damaged, by format."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from tests.corpus.archive import PROJECT, case_names, unpack
from tests.live import peer
from tfdbg_cli.readers.tensorflow.schema import serialize

RECORDINGS = Path(__file__).with_name("recordings.tar.xz")
_LARGEST, _MOST_FILES = 450_000, 120  # Larger dumps take longer, and show nothing more.


def make_subjects(folder):
    """Fill the folder, and give the dumps of each format."""
    dumps = [
        dump
        for name in case_names()
        for dump in sorted(unpack(name, folder / name).folder.iterdir())
        if dump.is_dir() and _is_small(dump)
    ]
    return {
        "v1": [dump for dump in dumps if any(dump.rglob("_tfdbg_device_*"))],
        "v2": [dump for dump in dumps if any(dump.rglob("tfdbg_events.*"))],
        "tracer": [dump for dump in dumps if dump.parent.name.startswith("tt_")],
        "arrays": list(_arrays(folder / "arrays")),
        "torch": list(_torch_files(folder / "torch")),
        "listen": [_listened(folder / "listen")],
        "recording": unpack_recordings(folder / "recordings"),
    }


def unpack_recordings(folder):
    with tarfile.open(RECORDINGS) as archive:
        archive.extractall(folder, filter="data")
    return sorted(folder.iterdir())


def _is_small(dump):
    sizes = [path.stat().st_size for path in dump.rglob("*") if path.is_file()]
    return sum(sizes) <= _LARGEST and len(sizes) <= _MOST_FILES


def _arrays(folder):
    numbers = {
        "weights": np.linspace(-1, 1, 24, dtype=np.float32).reshape(4, 6),
        "loss": np.array([0.5, np.nan], np.float16),
        "counts": np.arange(6).reshape(2, 3),
    }
    others = {
        "labels": np.array(["cat", "dog"]),
        "tilted": np.asfortranarray(np.eye(3, dtype=">f8")),
    }
    for name in ("npy", "npz", "compressed", "safetensors"):
        (folder / name).mkdir(parents=True)
        yield folder / name
    for name, array in (numbers | others).items():
        np.save(folder / "npy" / name, array)
    np.savez(folder / "npz" / "all", **numbers, **others)
    np.savez_compressed(folder / "compressed" / "all", **numbers, **others)
    save_file(numbers, folder / "safetensors" / "all.safetensors")


def _torch_files(folder):
    for path in sorted((PROJECT / "tests" / "readers" / "torch_files").iterdir()):
        if path.suffix != ".npz":
            (folder / path.stem).mkdir(parents=True)
            yield Path(shutil.copy(path, folder / path.stem)).parent


def _listened(folder):
    """Two steps, of which the second takes the log of 0."""
    words = [{"id": 1, "text": "/project/train.py"}, {"id": 2, "text": "main"}]
    code = serialize("Code", places=[{"file": 1, "line": 1, "function": 2}])
    stacks = serialize("Tracebacks", ops={"entries": [{"name": "a", "code": code}], "words": words})
    source = serialize("SentFile", path="/project/train.py", lines=[b"a = log(x)"])
    with peer.listening(folder) as job:
        peer.call(job.url, "SendTracebacks", stacks)
        peer.call(job.url, "SendSourceFiles", serialize("SentFiles", files=[source]))
        for graphs, values in (([peer.graph("a", "b")], [1, 2]), ([], [1, -np.inf])):
            run = peer.Run(job.url).begin(*graphs)
            run.send(peer.tensor("a", values), peer.tensor("b", [3, 4])).finish()
    return folder
