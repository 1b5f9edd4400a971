import json

import polars as pl
import pytest

from pyprof.analysis.keys import names_of
from pyprof.model.tables import WORK, conform


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        (lambda step, part: f"step {step}", {"step N"}),
        (lambda step, part: f"microbatch_{part}", {"microbatch_N"}),
        (lambda step, part: f"Compute {10 * step}", {"Compute N"}),
        (lambda step, part: f"attn {part}", {"attn 0", "attn 1", "attn 2"}),
        (lambda step, part: f"batchnorm{part}", {"batchnorm0", "batchnorm1", "batchnorm2"}),
    ],
)
def test_only_counters_are_folded(name, groups):
    rows = [
        {"step": step, "ranges": json.dumps([name(step, part)])} for step in range(4) for part in range(3)
    ]
    names, _ = names_of(conform(pl.DataFrame(rows), WORK), "layer", "")
    assert {name for name, _ in names} == groups
