"""A convolutional net that classifies in 16 bits, with the channels last and no gradients."""

import torch
from torch import nn

model = nn.Sequential(nn.Conv2d(32, 64, 3), nn.Conv2d(64, 64, 3), nn.Conv2d(64, 10, 3))
model = model.to(torch.bfloat16, memory_format=torch.channels_last).eval()
images = torch.randn(8, 32, 48, 48).to(torch.bfloat16, memory_format=torch.channels_last)
with torch.inference_mode():
    for _ in range(100_000):
        model(images)
