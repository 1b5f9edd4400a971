"""Texts of many lengths from a loader whose workers keep up."""

import torch
from torch import nn
from torch.utils.data import DataLoader


class Texts(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        return torch.arange(16 * (20 + index * 37 % 100)).reshape(16, -1) % 500


def main():
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Embedding(500, 128), nn.Linear(128, 256), nn.Linear(256, 8))
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    for tokens in DataLoader(Texts(), batch_size=None, num_workers=1, persistent_workers=True):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(tokens).float().square().mean()
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    main()
