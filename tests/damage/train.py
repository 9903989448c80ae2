"""The program behind recordings.tar.xz. With an argument, its third step takes the log of 0."""

import sys

import torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Sigmoid())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    scale = 0.0 if sys.argv[1:] and step == 2 else 1.0
    loss = -(model(torch.randn(2, 4)) * scale).log().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
