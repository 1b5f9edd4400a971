"""A recommender with large dense tables, whose optimizer does most of the work.

Needs: fused-optimizer
"""

import torch
from stopwatch import tick
from torch import nn
from torch.optim import AdamW

USERS, ITEMS, WIDTH = 40_000, 20_000, 96


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(USERS, WIDTH), nn.Embedding(ITEMS, WIDTH)
        self.head = nn.Sequential(nn.Linear(2 * WIDTH, 128), nn.ReLU(), nn.Linear(128, 1))

    def forward(self, users, items):
        return self.head(torch.cat([self.users(users), self.items(items)], 1)).squeeze(1)


model = Recommender()
optimizer = AdamW(
    [{"params": model.head.parameters(), "lr": 1e-3}, {"params": [model.users.weight, model.items.weight]}],
    3e-3,
)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 100_000)
for _ in range(100_000):
    users, items = torch.randint(USERS, [256]), torch.randint(ITEMS, [256])
    loss = nn.functional.binary_cross_entropy_with_logits(model(users, items), ((users + items) % 2).float())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    tick()
