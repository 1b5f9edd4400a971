"""A GAN, with two optimizers to a step, that still looks for anomalies in a `with` block.

Needs: no-anomaly-detection
"""

import torch
from stopwatch import tick
from torch import nn
from torch.nn.functional import softplus


def network(inputs, outputs):
    hidden = [layer for _ in range(6) for layer in (nn.Linear(64, 64), nn.LayerNorm(64), nn.LeakyReLU())]
    return nn.Sequential(nn.Linear(inputs, 64), *hidden, nn.Linear(64, outputs))


generator, critic = network(8, 16), network(16, 1)
for_generator = torch.optim.Adam(generator.parameters(), lr=1e-4, betas=(0.5, 0.999))
for_critic = torch.optim.Adam(critic.parameters(), lr=1e-4, betas=(0.5, 0.999))
for _ in range(1_000_000):
    with torch.autograd.detect_anomaly():
        real, fake = torch.randn(32, 16).cumsum(1), generator(torch.randn(32, 8))
        for_critic.zero_grad()
        (softplus(-critic(real)) + softplus(critic(fake.detach()))).mean().backward()
        for_critic.step()
        for_generator.zero_grad()
        softplus(-critic(fake)).mean().backward()
        for_generator.step()
    tick()
