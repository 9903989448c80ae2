"""Data-parallel training on two ranks: torchrun ... ranks_job.py STEPS

Rank 1 is given a NaN in the last step but one.
"""

import gc
import math
import sys

import torch
import torch._dynamo  # If it came later, it would hold on to the process group.
import torch.distributed as dist
from torch import nn

DEPTH, WIDTH = 24, 8

steps = int(sys.argv[1])
dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
layers = [layer for _ in range(DEPTH) for layer in (nn.Linear(WIDTH, WIDTH), nn.Tanh())]
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
for step in range(steps):
    batch = torch.randn(WIDTH, WIDTH).numpy()
    if (dist.get_rank(), step) == (1, steps - 2):
        batch[0, 0] = math.nan
    optimizer.zero_grad()
    model(torch.tensor(batch)).square().mean().backward()
    optimizer.step()
del model  # Gloo's threads must end before Python shuts down, or they may abort the process.
gc.collect()
dist.destroy_process_group()
