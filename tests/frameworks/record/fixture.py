"""Record a fixture for a new version of the format: python -m tests.frameworks.record.fixture OUT

The fixtures of earlier versions are never made again. They prove that old recordings still open.
"""

import json
import sys
import sysconfig
from pathlib import Path

import torch

import tfdbg_cli
from tests.corpus.archive import PROJECT
from tfdbg_cli.store import blocks

NEUTRAL = {sysconfig.get_path("purelib"): "/venv/site-packages", str(PROJECT): "/project"}


def train():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(3):
        weights = model(torch.randn(3, 2)).masked_fill(torch.eye(3, 2) > 0, -torch.inf).softmax(0)
        penalty = torch.tensor([1.0, 2.0 - step], dtype=torch.bfloat16).log()
        loss = weights.square().sum() + penalty.sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(loss.item())


def scrub(ledger):
    """Make it seem to come from /project."""
    offset, size, pieces = 0, ledger.stat().st_size, []
    while offset < size:
        block = blocks.Block(str(ledger), offset, size)
        text = json.dumps(dict(block))
        for real, neutral in NEUTRAL.items():
            text = text.replace(real, neutral)
        pieces += blocks.encode(json.loads(text))
        offset = block.end
    ledger.write_bytes(b"".join(pieces))


if __name__ == "__main__":
    with tfdbg_cli.record(sys.argv[1], exclude_type=["eye"]):
        train()
    scrub(Path(sys.argv[1], "tfdbg.main.ledger"))
