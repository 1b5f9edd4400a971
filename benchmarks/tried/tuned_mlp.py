"""Small products on batches that are in memory already, with a fused optimizer."""

import torch
from torch import nn

model = nn.Sequential(*(nn.Linear(48, 48) for _ in range(6)))
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
for batch in torch.randn(20_000, 4, 48):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
