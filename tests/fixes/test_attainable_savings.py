"""Savings that come from the model of attainable time, on a card whose constants are round."""

import pytest
from msgspec.structs import replace

from pyprof.analysis.findings.fix import findings_of
from pyprof.analysis.process import File
from pyprof.analysis.request import Request
from pyprof.fixes.catalogue import CATALOGUE
from pyprof.prof.hardware.device_file import devices_as_yaml
from tests.analysis.made import US, capture, in_a_row, kernel, tensors
from tests.analysis.prediction.test_other_gpus import SLOW
from tests.fixes.test_findings import HALF, OPTIMIZER, SGEMM

CARD = replace(SLOW, matrix_tflops={"tf32": 50, "float16": 100})  # 1 us to launch, and 1,000 GB/s
ODD = tensors((1000, 1000), (1000, 5001))
CASES = {
    "no-tensor-cores": ([kernel(0, 1100, **SGEMM, flops=10**10, bytes=1)], 1100 - 201),
    "unaligned-gemm": ([kernel(0, 901, **HALF, args=ODD, flops=10**10, bytes=1)], 901 - 101),
    "far-from-roofline": (
        [kernel(0, 1600, "add", bytes=99_000_000, ideal_ns=99_000.0, bound="memory")],
        1600 - 400,
    ),
    "unfused-elementwise": (
        in_a_row(*[(21, op, {"bytes": 20_000_000}) for op in ("add", "mul", "exp")]),
        63 - 31,
    ),
    "unfused-optimizer": (
        in_a_row(*[(60, op, OPTIMIZER | {"bytes": 50_000_000}) for op in ("add_", "mul_", "sqrt")]),
        180 - 61,
    ),
    "unfused-attention": (
        in_a_row(
            (50, "bmm", HALF | {"flops": 8 * 10**9}),
            (200, "_softmax", {"category": "softmax"}),
            (50, "bmm", HALF | {"flops": 8 * 10**9}),
        ),
        300 - 2 * 81,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_fix_brings_its_rows_to_their_attainable_time(name, tmp_path):
    rows, saving_us = CASES[name]
    (tmp_path / "card.yaml").write_text(devices_as_yaml([CARD]))
    (rank,) = File(capture(rows), Request(), str(tmp_path / "card.yaml"), catalogue=CATALOGUE).processes
    finding, change = next(each for each in findings_of(rank) if each[0].id == name)
    assert finding.saving_ns == pytest.approx(saving_us * US, rel=0.002)
    assert (1 - change.work) @ rank.rows["duration"].to_numpy() == pytest.approx(saving_us * US, rel=0.002)
    assert "attains" in finding.basis
