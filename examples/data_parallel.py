"""Train with DistributedDataParallel, where the last rank has a larger batch and holds up the others.

torchrun --standalone --nproc-per-node 2 -m pyprof run --skip 5 --steps 4 examples/data_parallel.py
pyprof summary data_parallel.rank*.trace.json.gz
"""

import os

import torch
import torch.distributed as dist
from torch import nn

WIDTH, BATCH, STEPS = 512, 256, 10


def main():
    rank, ranks = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
    has_gpus = torch.cuda.device_count() >= ranks
    device = f"cuda:{rank}" if has_gpus else "cpu"
    layers = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)).to(device)
    # The first optimizer imports parts of torch that would keep an existing process group alive, so it comes first.
    optimizer = torch.optim.SGD(layers.parameters(), lr=0.01)

    dist.init_process_group("nccl" if has_gpus else "gloo")
    model = nn.parallel.DistributedDataParallel(layers)
    x = torch.randn(BATCH * (8 if rank == ranks - 1 else 1), WIDTH, device=device)
    for _ in range(STEPS):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    del model  # It holds the group too. If Gloo's threads still run when Python exits, the process can abort.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
