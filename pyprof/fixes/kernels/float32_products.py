"""A CPU that has bfloat16 units multiplies in float32. On a GPU, `no-tensor-cores` covers this."""

import polars as pl

from pyprof.analysis.findings.at_stake import only_at_stake_on_a_cpu
from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.prof.hardware.devices import find_device

LEAST_SHARE = 0.1  # of the work; less is not worth a change of precision
SHORTEST_PRODUCT_NS = 50_000  # a shorter product is mostly overhead, which a narrower type does not cut
LEAST_RATE = 1.3  # of bfloat16 over float32; a smaller lead is no sign of units for it


@only_at_stake_on_a_cpu
def detect(scope: Scope) -> Finding | None:
    if not scope.on_cpu or _bfloat16_rate(scope) < LEAST_RATE:
        return None
    products = pl.col("category").is_in(["gemm", "conv"]) & pl.col("dtype").eq_missing("float32")
    products &= pl.col("duration") >= SHORTEST_PRODUCT_NS
    count, time = scope.measure(products)
    if not scope.is_worth(time, LEAST_SHARE):
        return None
    return Finding(
        title="Products run in float32 on a CPU that has bfloat16 units",
        evidence=f"{scope.spent(time, count, 'float32 product')}.",
        remedy='Run the model under torch.autocast("cpu", torch.bfloat16), and check the accuracy. It can backfire on '
        "small batches, where casting the weights costs more than it gains, and in fused attention.",
        basis="",
        saving_ns=time,
        concerns_ns=time,
        where=scope.place(products),
        effect=Effect(products),
    )


def _bfloat16_rate(scope: Scope) -> float:
    """How many times as fast as in float32 the CPU multiplies, by calibration or by its kind."""
    device = find_device(None, scope.device)
    if device and {"bfloat16", "float32"} <= device.matrix.keys():
        return device.matrix["bfloat16"] / device.matrix["float32"]
    return scope.facts.cpu_bfloat16_rate


FIX = Fix("float32-products", detect, patches=("autocast",))
