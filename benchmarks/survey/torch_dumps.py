"""What PyTorch saves, and recordings of it."""

import math
from pathlib import Path

import torch

from tfdbg_cli import record


def torch_save(out: Path, tensors: int) -> None:
    state = {f"layers.{index}.weight": torch.randn(4, 4).half() for index in range(tensors)}
    torch.save(state, out / "model.pt")


def _transformer(out: Path, steps: int, first_bad: int) -> None:
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    optimizer = torch.optim.AdamW(model.parameters())
    with record(out, quiet=True):
        for step in range(steps):
            optimizer.zero_grad()
            model(torch.randn(2, 4, 8) * (1 if step < first_bad else math.nan)).mean().backward()
            optimizer.step()


def recorded_transformer(out: Path, steps: int) -> None:
    _transformer(out, steps, first_bad=steps - 1)


def recorded_all_nan(out: Path, steps: int) -> None:
    _transformer(out, steps, first_bad=0)


def recorded_one_step(out: Path, ops: int) -> None:
    with record(out, quiet=True):
        x = torch.randn(8)
        for _ in range(ops):
            x = x.sin()
        x.log().sum().item()
