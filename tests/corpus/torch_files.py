"""Files that torch.save writes, and the values that PyTorch reads back from them.

python -m tests.corpus.torch_files tests/readers/torch_files
"""

import argparse
import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch


class Payload:
    """Unpickling this makes a folder."""

    def __reduce__(self):
        return eval, ("__import__('os').mkdir('the-pickle-ran')",)


def checkpoint():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(5, 3)).square().sum().backward()
    optimizer.step()
    return {"epoch": 3, "model": model.state_dict(), "optimizer": optimizer.state_dict()}


def layouts():
    base = torch.arange(24.0).reshape(2, 3, 4)
    wave = torch.tensor([1 + 2j, -3j])
    dtypes = ("float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool")
    return OrderedDict(
        base=base,
        permuted=base.permute(2, 0, 1),
        sliced=base[1, ::2, 1:],
        row=base[1, 2],
        expanded=base[0, 0].expand(3, 4),
        scalar=base[1, 1, 1],
        empty=torch.zeros(0, 3),
        parameter=torch.nn.Parameter(torch.ones(2)),
        conjugated=wave.conj(),
        negated=wave.clone().conj().imag,
        brain=(base[0] / 7).bfloat16().T,
        nested=[(base[0, 1], {7: torch.tensor([0.0, float("nan"), float("-inf")])})],
        dtypes={name: base[0].to(getattr(torch, name)) for name in dtypes},
    )


def newer_dtypes():
    names = ("float8_e4m3fn", "float8_e5m2", "uint16", "uint64")
    return {name: torch.arange(6.0).to(getattr(torch, name)) for name in names}


def named_tensors(tree, name=""):
    if isinstance(tree, torch.Tensor):
        yield name, tree
    elif isinstance(tree, dict | list | tuple):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from named_tensors(child, f"{name}.{key}".removeprefix("."))


def save(tree, path, tensors=None, **options):
    """Beside the file goes one that holds each value, with its dtype in its name."""
    torch.save(tree, path, **options)
    wide = {
        f"{name} {str(tensor.dtype).removeprefix('torch.')}": tensor.detach()
        .to(torch.complex128 if tensor.is_complex() else torch.float64)
        .numpy(force=True)
        for name, tensor in named_tensors(tensors or tree)
    }
    np.savez_compressed(path.with_suffix(".npz"), **wide)


def write(out):
    save(checkpoint(), out / "checkpoint.pt")
    save(layouts(), out / "layouts.pth")
    save(layouts(), out / "legacy.bin", _use_new_zipfile_serialization=False)
    save(newer_dtypes(), out / "newer.pt", pickle_protocol=5)
    save(torch.eye(2), out / "alone.pt", {"alone": torch.eye(2)})
    torch.serialization.set_crc32_options(False)
    save({"eye": torch.eye(2)}, out / "no_checksums.pt")
    torch.serialization.set_crc32_options(True)
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU(), torch.nn.BatchNorm1d(2))
    objects = {
        "options": argparse.Namespace(rate=0.1),
        "payload": Payload(),
        "history": np.arange(3.0),
        "order": np.arange(3),
        "best": np.float64(0.5),
        "model": model,
    }
    save(objects, out / "objects.pt", {"model": model.state_dict()})


if __name__ == "__main__":
    write(Path(sys.argv[1]))
