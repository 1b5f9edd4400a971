"""Ops on meta or fake tensors compute nothing, so they add no FLOPs to a recording."""

import pytest
import torch
from torch._subclasses import FakeTensorMode

import pyprof


@pytest.mark.parametrize("shapes_only", [FakeTensorMode, lambda: torch.device("meta")], ids=["fake", "meta"])
@pytest.mark.parametrize("skip", [0, 5])
def test_only_the_real_product_counts(shapes_only, skip, tmp_path):
    real, steps = torch.ones(8, 8), 4
    with pyprof.profile(tmp_path / "trace.json", skip=skip, steps=steps) as recording:
        for _ in range(skip + steps):
            with shapes_only():
                torch.nn.Linear(64, 64)(torch.ones(4, 16, 64)).relu().sum().backward()
            real @ real
            recording.step()
    assert recording.result.rows["flops"].sum() == steps * 2 * 8**3
