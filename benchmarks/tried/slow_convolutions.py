"""A convolutional net whose images are decoded in the training process.

Needs: workers
"""

import torch
from stopwatch import tick
from torch import nn
from torch.utils.data import DataLoader


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        pixels = [(index * place + place * place) % 251 / 251 for place in range(3 * 48 * 48)]
        return torch.tensor(pixels).reshape(3, 48, 48), index % 10


def block(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)
    )


def main():
    torch.set_num_threads(1)
    model = nn.Sequential(block(3, 16), block(16, 32), block(32, 32), nn.Flatten(), nn.Linear(32 * 36, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    loader = DataLoader(Images(), batch_size=32, shuffle=True)
    for images, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        tick()


if __name__ == "__main__":
    main()
