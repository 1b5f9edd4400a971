"""Compare our counts for one 224x224 image with the figures that torchvision publishes.

Run from the checkout, with torchvision installed: `python -m benchmarks.torchvision_flops`. Each model
runs under torch.profiler, and its trace is read and priced as any other. Exits 1 beyond 1.5%.
"""

import sys
import tempfile
from pathlib import Path

import polars as pl
import torch
from torchvision import models

from pyprof.parse.reading import read
from pyprof.prof.pricing import price

TOLERANCE = 0.015  # torchvision's figures are rounded, and ours include the biases.


def multiply_adds(name: str) -> float:
    """Half the FLOPs of the model's GEMMs, convolutions and attention, in billions."""
    model, image = models.get_model(name).eval(), torch.randn(1, 3, 224, 224)
    cpu = [torch.profiler.ProfilerActivity.CPU]
    with torch.no_grad(), torch.profiler.profile(activities=cpu, record_shapes=True) as profiler:
        model(image)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(trace))
        work = price(read(trace)).work
    return work.filter(pl.col("category").is_in(["gemm", "conv", "attention"]))["flops"].sum() / 2e9


def main() -> int:
    errors = []
    for name in ("resnet50", "mobilenet_v2", "vit_b_16"):
        ours, published = multiply_adds(name), models.get_model_weights(name).IMAGENET1K_V1.meta["_ops"]
        errors.append(ours / published - 1)
        print(f"{name:<13} {ours:7.3f} G, published {published:7.3f} G, {errors[-1]:+.2%}")
    return int(max(map(abs, errors)) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
