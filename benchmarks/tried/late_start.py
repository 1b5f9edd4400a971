"""It starts in 5 s and steps in about 100 ms, and several fixes gain.

Needs: workers
"""

import time

import psutil
import torch
from stopwatch import tick
from torch import nn
from torch.utils.data import DataLoader


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.007)
        return torch.sin(torch.arange(3 * 16 * 16) * index / 9).reshape(3, 16, 16)


def main():
    layers = (nn.Sequential(nn.Linear(392, 392), nn.LayerNorm(392), nn.GELU()) for _ in range(16))
    model = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten(), *layers)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    torch.autograd.set_detect_anomaly(True)
    time.sleep(max(5 - (time.time() - psutil.Process().create_time()), 0))
    for images in DataLoader(Images(), batch_size=8):
        optimizer.zero_grad()
        (model(images) - 1).square().mean().backward()
        optimizer.step()
        tick()


if __name__ == "__main__":
    main()
