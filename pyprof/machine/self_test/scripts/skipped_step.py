"""Trains with a GradScaler, which skips the optimizer in one of the recorded steps."""

import math

import torch

from pyprof.machine.self_test.claims import SIDE, SKIPPED, STEPS

if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    net, x = torch.nn.Linear(SIDE, SIDE, bias=False, device=device), torch.ones(SIDE, SIDE, device=device)
    optimizer, scaler = torch.optim.SGD(net.parameters(), lr=1e-5), torch.amp.GradScaler(device)
    for step in range(SKIPPED + STEPS + 2):
        optimizer.zero_grad()
        scaler.scale(net(x).sum() * (math.inf if step == SKIPPED + 1 else 1.0)).backward()
        scaler.step(optimizer)
        scaler.update()
