"""DDP on Gloo, with a loader that waits for its files and a collection of garbage in every step.

Needs: workers, no-gc-collect
Ranks: 2
"""

import gc
import time

import torch
import torch.distributed as dist
from stopwatch import tick
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler


class Files(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.003)
        return torch.cos(torch.arange(256) * index / 50)


def main():
    dist.init_process_group("gloo")
    layers = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 256))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    files = Files()
    for batch in DataLoader(files, batch_size=16, sampler=DistributedSampler(files)):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(batch), batch).backward()
        optimizer.step()
        gc.collect()
        tick()


if __name__ == "__main__":
    main()
