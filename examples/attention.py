"""A PyTorch model whose loss turns NaN. It knows nothing of the debugger:

    tfdbg-cli record -o dumps/ -- python examples/attention.py

The first tensor that holds an Inf is the causal mask, in step 0, and it is harmless. The cause
comes many steps later, when the model has grown so sure of itself that a probability is 0.
"""

import torch
from torch import nn

WORDS, LENGTH, WIDTH = 8, 6, 16


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, x):
        query, key, value = self.project(x).chunk(3, dim=-1)
        is_future = torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(1)
        scores = (query @ key.mT / WIDTH**0.5).masked_fill(is_future, -torch.inf)
        return x + scores.softmax(-1) @ value


torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(WORDS, WIDTH), Attention(), nn.Linear(WIDTH, WORDS))
optimizer = torch.optim.Adam(model.parameters(), lr=0.3)

for step in range(30):
    words = torch.randint(WORDS, (4, LENGTH))
    logits = model(words)
    probabilities = logits.softmax(-1)
    entropy = -(probabilities * probabilities.log()).sum(-1).mean()
    loss = nn.functional.cross_entropy(logits.mT, (words + 1) % WORDS) - 0.01 * entropy
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: loss {loss.item():.4f}")
