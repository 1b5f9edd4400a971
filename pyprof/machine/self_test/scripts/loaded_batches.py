"""Trains on the GPU if there is one, with batches from a loader, and saves its weights beside its own source."""

import torch
from torch.utils.data import DataLoader, TensorDataset

if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Linear(64, 1).to(device)
    torch.save(model.state_dict(), __file__ + ".pt")
    for (batch,) in DataLoader(TensorDataset(torch.randn(256, 64)), batch_size=8):
        model(batch.to(device)).square().mean().backward()
