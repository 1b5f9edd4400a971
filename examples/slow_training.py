"""A small training script with three common faults, for `pyprof try examples/slow_training.py` to find."""

import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

torch.autograd.set_detect_anomaly(True)  # left on since the last bug


class RemoteSamples(Dataset):
    def __len__(self):
        return 20_000

    def __getitem__(self, index):
        time.sleep(0.001)  # stands for a read from a network drive
        features = torch.sin(torch.arange(256) * (index + 1) / 100)
        return features, int(features[7] > 0)


def main():
    torch.manual_seed(0)
    blocks = [nn.Sequential(nn.Linear(256, 256), nn.LayerNorm(256), nn.ReLU()) for _ in range(24)]
    model = nn.Sequential(*blocks, nn.Linear(256, 2))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    loader = DataLoader(RemoteSamples(), batch_size=16, shuffle=True)
    for step, (features, labels) in enumerate(loader):
        loss = nn.functional.cross_entropy(model(features), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
