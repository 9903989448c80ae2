"""Programs for three ranks: torchrun ... ranks_job.py FOLDER [CASE...]

Each case is recorded into FOLDER/CASE. With "-" for FOLDER, the program records nothing itself.
"""

import atexit
import contextlib
import math
import os
import sys
import time

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

import tfdbg_cli

BAD_RANK, BAD_STEP = 1, 2


class Model(nn.Module):
    """Its buffers, a mask among them, are broadcast before each step."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(4, 8), nn.Linear(8, 3)
        self.register_buffer("mask", torch.tensor([0.0, 0.0, -math.inf]))

    def forward(self, x):
        return torch.softmax(self.last(torch.tanh(self.first(x))) + self.mask, -1)[:, 0]


def train(spoil=lambda batch, weights: None, bad_ranks=(BAD_RANK,), hook=None, **options):
    model = DistributedDataParallel(Model(), **options)
    if hook:
        model.register_comm_hook(None, hook)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        batch, weights = torch.randn(5, 4), torch.ones(5)
        if step == BAD_STEP and dist.get_rank() in bad_ranks:
            spoil(batch.numpy(), weights.numpy())
        optimizer.zero_grad()
        loss = -torch.log(model(batch.clone()) * weights).mean()
        loss.backward()
        optimizer.step()
    return model.module.first.weight


def spoil_batch(batch, weights):
    batch[3, 1] = math.nan


def spoil_weights(batch, weights):
    weights[2] = 0


def scaled():
    """The scaled gradients overflow on one rank only, and every rank skips that update."""
    model, scaler = DistributedDataParallel(nn.Linear(4, 1)), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        is_large = (step, dist.get_rank()) == (BAD_STEP, BAD_RANK)
        optimizer.zero_grad()
        scaler.scale(model(torch.full((2, 4), 1e35 if is_large else 1.0)).mean()).backward()
        scaler.step(optimizer)
        scaler.update()


def sharded():
    """FSDP frees and regrows its buffers. In deterministic mode, blank memory is all NaN."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (3,))
    model = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 5))
    for module in (model[0], model):
        fully_shard(module, mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.use_deterministic_algorithms(True)
    for step in range(4):
        batch = torch.randn(5, 4).numpy()
        if (step, dist.get_rank()) == (BAD_STEP, BAD_RANK):
            spoil_batch(batch, None)
        optimizer.zero_grad()
        model(torch.tensor(batch)).square().mean().backward()
        optimizer.step()
    torch.use_deterministic_algorithms(False)


def made_on(rank):
    return torch.sqrt(torch.tensor([4.0, -1.0 if dist.get_rank() == rank else 1.0]))


def pipeline():
    """It passes through rank 1, and only rank 2 is left holding it."""
    rank, x = dist.get_rank(), torch.zeros(2)
    if rank:
        dist.recv(x, rank - 1)
    x = x * 2 if rank else made_on(0)
    if rank < 2:
        dist.send(x, rank + 1)


def gathered():
    pieces = [torch.empty(2) for _ in range(3)]
    dist.all_gather(pieces, made_on(2))
    return torch.stack(pieces).sum()


def functional_sum():
    return functional.all_reduce(made_on(2), "sum", dist.group.WORLD).sum()


def subgroups():
    """The first collective of each group has the same number."""
    pair, others = dist.new_group([0, 2]), dist.new_group([0, 1])
    rank, healthy = dist.get_rank(), torch.ones(2)
    if rank != 2:
        dist.all_reduce(healthy, group=others)
    if rank != 1:
        dist.all_reduce(made_on(2), group=pair)


def overflow():
    dist.all_reduce(torch.full((2,), 3e38))


def late():
    """Rank 1 joins only once rank 0 has gone on, so a recorder that waited would deadlock."""
    rank, x = dist.get_rank(), torch.full((4,), float(dist.get_rank() + 1))
    if rank == 1:
        dist.recv(torch.zeros(1), 0)
        time.sleep(0.1)
    work = dist.all_reduce(x, async_op=True)
    half = x[:2]
    if rank == 0:
        dist.send(torch.ones(1), 1)
    work.wait()
    return half + 1


CASES = {
    "unrecorded": train,
    "healthy": train,
    "sharded": sharded,
    "bad_batch": lambda: train(spoil_batch),
    "log_of_zero": lambda: train(spoil_weights, bucket_cap_mb=1e-5),
    "everywhere": lambda: train(spoil_weights, range(3)),
    "bucket_views": lambda: train(spoil_batch, gradient_as_bucket_view=True),
    "compressed": lambda: train(spoil_batch, hook=fp16_compress_hook),
    **{
        case.__name__: case
        for case in (scaled, pipeline, gathered, functional_sum, subgroups, overflow, late)
    },
}

if __name__ == "__main__":
    folder, *names = sys.argv[1:]
    dist.init_process_group("gloo")
    for name in names or CASES:
        torch.manual_seed(dist.get_rank())
        recording = tfdbg_cli.record(f"{folder}/{name}", quiet=True)
        with contextlib.nullcontext() if folder == "-" or name == "unrecorded" else recording:
            result = CASES[name]()
        if dist.get_rank() == 0:
            print(name, None if result is None else result.tolist(), flush=True)
        dist.barrier()
    dist.destroy_process_group()
    # Gloo's threads may outlive that, and abort a process if they free a tensor as Python ends.
    atexit._run_exitfuncs()
    os._exit(0)
