"""A Lightning module with anomaly detection left on, short epochs and a validation after each.

Needs: no-anomaly-detection
"""

import lightning
import torch
from stopwatch import tick
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

EPOCH_STEPS = 16


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Sequential(nn.Linear(192, 192), nn.GELU()) for _ in range(16)))

    def forward(self, features):
        return self.layers(features)

    def training_step(self, batch, index):
        tick(EPOCH_STEPS)
        return nn.functional.mse_loss(self(batch[0]), batch[1])

    def validation_step(self, batch, index):
        self.log("error", nn.functional.mse_loss(self(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-4)


def main():
    training = DataLoader(TensorDataset(*torch.randn(2, 16 * EPOCH_STEPS, 192)), batch_size=16, shuffle=True)
    validation = DataLoader(TensorDataset(*torch.randn(2, 64, 192)), batch_size=16)
    trainer = lightning.Trainer(max_epochs=1000, detect_anomaly=True, enable_progress_bar=False)
    trainer.fit(Regressor(), training, validation)


if __name__ == "__main__":
    main()
