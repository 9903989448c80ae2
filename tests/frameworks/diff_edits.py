"""A small transformer block, and the edits that people make to one."""

import copy

import torch
from torch import nn
from torch.nn import functional as F


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def heads(self, x):
        return self.qkv(x).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)

    def mix(self, q, k, v):
        scores = q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5
        future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        return scores.masked_fill(future, -torch.inf).softmax(-1) @ v

    def forward(self, x):
        return self.out(self.mix(*self.heads(x)).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.attention = nn.LayerNorm(width), Attention(width)
        self.norm2, self.up = nn.LayerNorm(width), nn.Linear(width, 2 * width)
        self.act, self.down, self.drop = nn.GELU(), nn.Linear(2 * width, width), nn.Dropout(0)

    def forward(self, x):
        x = x + self.attention(self.norm1(x))
        return x + self.drop(self.down(self.act(self.up(self.norm2(x)))))


class Model(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, width), nn.Linear(width, 50)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(3)))

    def forward(self, tokens):
        return self.head(self.blocks(self.embed(tokens)))


def replacing(path, method, function):
    """An edit that gives one module another method. The function takes the module first."""

    def edit(model):
        module = model.get_submodule(path)
        setattr(module, method, function.__get__(module))

    return edit


def setting(path, name, value):
    return lambda model: setattr(model.get_submodule(path), name, value)


def then(path, change):
    return replacing(path, "forward", lambda self, x: change(type(self).forward(self, x)))


def scaling(path, factor):
    return lambda model: model.get_parameter(path).data.mul_(factor)


def transposing(path):
    def edit(model):
        weight = model.get_parameter(path)
        weight.data = weight.data.T.contiguous()

    return edit


def norm_by_hand(axis=-1, correction=0):
    def forward(self, x):
        spread = (x.var(axis, keepdim=True, correction=correction) + self.eps).sqrt()
        return (x - x.mean(axis, keepdim=True)) / spread * self.weight + self.bias

    return forward


def fused(is_causal):
    return lambda self, q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)


def scaled_early(self, q, k, v):
    scores = (q * q.shape[-1] ** -0.5) @ k.transpose(-1, -2)
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return scores.masked_fill(future, -torch.inf).softmax(-1) @ v


def softmax_over_queries(self, q, k, v):
    scores = q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return scores.masked_fill(future, -torch.inf).softmax(-2) @ v


def gelu_by_hand(self, x):
    return 0.5 * x * (1 + torch.erf(x * 0.5**0.5))


def wrong_residual(self, x):
    y = x + self.attention(self.norm1(x))
    return x + self.drop(self.down(self.act(self.up(self.norm2(y)))))


def rename_blocks(model):
    model.layers = copy.copy(model.blocks)
    del model.blocks
    model.forward = lambda tokens: model.head(model.layers(model.embed(tokens)))


EXTRA_CLONE = then("blocks.0.norm1", torch.clone)

HARMLESS = {
    "nothing": lambda model: None,
    "extra clone": EXTRA_CLONE,
    "times one": then("blocks.0.up", lambda y: y * 1),
    "a side computation": then("blocks.0.up", lambda y: (y.norm(), y)[1]),
    "norm by hand": replacing("blocks.1.norm1", "forward", norm_by_hand()),
    "gelu by hand": replacing("blocks.1.act", "forward", gelu_by_hand),
    "fused attention": replacing("blocks.1.attention", "mix", fused(is_causal=True)),
    "scaled early": replacing("blocks.1.attention", "mix", scaled_early),
    "renamed": rename_blocks,
}

# Each with the module to blame, and the cause.
FAULTS = {
    "epsilon": (setting("blocks.1.norm2", "eps", 1e-6), "blocks.1.norm2", "argument"),
    "norm axis": (
        replacing("blocks.1.norm1", "forward", norm_by_hand(axis=1)),
        "blocks.1.norm1",
        "computation",
    ),
    "softmax axis": (
        replacing("blocks.2.attention", "mix", softmax_over_queries),
        "blocks.2.attention",
        "argument",
    ),
    "no mask": (
        replacing("blocks.1.attention", "mix", fused(is_causal=False)),
        "blocks.1.attention",
        "computation",
    ),
    "weights": (scaling("blocks.2.up.weight", 1.02), "blocks.2.up", "weights"),
    "extra scale": (then("blocks.1.down", lambda y: y * 1.2), "blocks.1.down", "computation"),
    "last scale": (then("head", lambda y: y * 1.2), "head", "computation"),
    "activation": (setting("blocks.0", "act", nn.SiLU()), "blocks.0.act", "computation"),
    "permuted": (then("blocks.1.up", lambda y: y.flip(1)), "blocks.1.up", "computation"),
    "residual": (replacing("blocks.1", "forward", wrong_residual), "blocks.1", "computation"),
    "dropout": (setting("blocks.2.drop", "p", 0.5), "blocks.2.drop", "random"),
}
