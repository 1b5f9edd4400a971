"""Scores documents with no optimizer, reads each from slow storage, and collects garbage after every batch.

Needs: workers, no-gc-collect
"""

import gc
import time

import torch
from stopwatch import tick
from torch import nn
from torch.utils import data


class Documents(data.Dataset):
    def __len__(self):
        return 500_000

    def __getitem__(self, index):
        time.sleep(0.004)
        return {"id": index, "tokens": (torch.arange(48) * index) % 1000}


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.reader, self.score = nn.Embedding(1000, 64), nn.GRU(64, 128), nn.Linear(128, 1)

    def forward(self, tokens):
        return self.score(self.reader(self.words(tokens.T))[1][0])


if __name__ == "__main__":
    scorer, scores = Scorer().eval(), {}
    for batch in data.DataLoader(Documents(), batch_size=12, num_workers=0):
        scores.update(zip(batch["id"].tolist(), scorer(batch["tokens"]).detach().numpy(), strict=True))
        gc.collect()
        tick()
