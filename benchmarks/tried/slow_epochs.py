"""Short epochs, each with an evaluation and a checkpoint, and loaders of the program's own class.

Needs: workers
"""

import time

import torch
from stopwatch import tick
from torch import nn
from torch.utils.data import DataLoader

STEPS_IN_AN_EPOCH, BATCH = 12, 8


class Signals(torch.utils.data.Dataset):
    def __init__(self, batches):
        self.size = batches * BATCH

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        time.sleep(0.005)
        return torch.sin(torch.arange(512) * (1 + index) / 200)[None], index % 4


class SignalLoader(DataLoader):
    def __init__(self, batches, **options):
        super().__init__(Signals(batches), batch_size=BATCH, **options)


def main():
    model = nn.Sequential(
        nn.Conv1d(1, 32, 9), nn.ReLU(), nn.Conv1d(32, 4, 9), nn.AdaptiveAvgPool1d(1), nn.Flatten()
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
    training = SignalLoader(STEPS_IN_AN_EPOCH, shuffle=True)
    validation = SignalLoader(3)
    for epoch in range(10_000):
        for signals, labels in training:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(signals), labels).backward()
            optimizer.step()
            tick(whole=STEPS_IN_AN_EPOCH)
        with torch.no_grad():
            right = sum(int((model(signals).argmax(1) == labels).sum()) for signals, labels in validation)
        torch.save({"epoch": epoch, "right": right, "model": model.state_dict()}, "last.pt")


if __name__ == "__main__":
    main()
