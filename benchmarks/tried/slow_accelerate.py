"""Accelerate with accumulated gradients, whose batches wait for a slow tokenizer.

Needs: workers
"""

import time

import torch
from accelerate import Accelerator
from stopwatch import tick
from torch import nn


def collate(numbers):
    time.sleep(0.025)
    return (torch.tensor(numbers)[:, None] * torch.arange(1, 33)) % 500


def main():
    accelerator = Accelerator(gradient_accumulation_steps=2)
    model = nn.Sequential(
        nn.Embedding(500, 64),
        nn.TransformerEncoderLayer(64, 4, 128, 0.0, batch_first=True),
        nn.Linear(64, 500),
    )
    optimizer = torch.optim.Adam(model.parameters())
    loader = torch.utils.data.DataLoader(range(200_000), 8, True, collate_fn=collate)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    for tokens in loader:
        with accelerator.accumulate(model):
            logits = model(tokens[:, :-1])
            accelerator.backward(nn.functional.cross_entropy(logits.transpose(1, 2), tokens[:, 1:]))
            optimizer.step()
            optimizer.zero_grad()
        if accelerator.sync_gradients:
            tick()


if __name__ == "__main__":
    main()
