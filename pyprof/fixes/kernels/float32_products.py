"""A CPU that has bfloat16 units multiplies in float32. On a GPU, `no-tensor-cores` covers this."""

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import IS_BACKWARD
from pyprof.model.signature import Tensor, decode_ops
from pyprof.model.tables import map_distinct
from pyprof.prof.hardware.devices import find_device

SAVING_SHARE = 0.05  # of the work; a smaller gain is not worth a change of precision
SHORTEST_PRODUCT_NS = 50_000  # a shorter product is mostly overhead, which a narrower type does not cut
LEAST_RATE = 1.3  # of bfloat16 over float32; below this the casts cost what the products gain
CAST_BYTES_PER_NS = 13  # read and written, on one core
CAST_TRAFFIC = 1.5  # a cast reads four bytes and writes two
CAST_INPUTS = 1 / 3  # the share of inputs that need a cast; the others are in bfloat16 already, or share one
# CPUs with bfloat16 vectors and no AMX are nearly all AMD's. There a matrix product also moves from MKL to oneDNN.
VECTOR_RATE, LEAVING_MKL = 2, 1.2


def detect(scope: Scope) -> Finding | None:
    if not scope.on_cpu:
        return None
    rate, gemm_rate = _bfloat16_rates(scope)
    if rate < LEAST_RATE:
        return None
    duration = pl.col("duration")
    products = pl.col("category").is_in(["gemm", "conv"]) & pl.col("dtype").eq_missing("float32")
    products &= duration >= SHORTEST_PRODUCT_NS
    # Autocast changes every product, also those whose casts cost more than they gain.
    is_gemm = pl.col("category") == "gemm"
    new_time = duration / pl.when(is_gemm).then(gemm_rate).otherwise(rate)
    count, time = scope.measure(products)
    saving = time - int(scope.chosen(products).select(new_time.sum()).collect().item())
    saving -= _casting_ns(scope, products)
    if not scope.is_worth(saving, SAVING_SHARE):
        return None
    usual_rate = gemm_rate if scope.mostly(is_gemm, among=products) else rate
    return Finding(
        title="Products run in float32 on a CPU that has bfloat16 units",
        evidence=f"{scope.spent(time, count, 'float32 product')}.",
        remedy='Run the model under torch.autocast("cpu", torch.bfloat16), and check the accuracy. It can backfire on '
        "small batches, where casting the weights costs more than it gains, and in fused attention.",
        basis=f"{usual_rate:.2g} times as fast, plus casting their operands.",
        saving_ns=saving,
        concerns_ns=time,
        where=scope.place(products),
        effect=Effect(products, keep=1 - saving / time),
    )


def _casting_ns(scope: Scope, products: pl.Expr) -> int:
    """Forward products have their operands cast, and in training the gradients are cast back."""
    forward = scope.chosen(products & ~IS_BACKWARD).select("signature", "bytes").collect()
    sizes = map_distinct(forward["signature"], _cast_bytes, pl.Float64).fill_null(forward["bytes"] / 2)
    casts = 2 if scope.has(products & IS_BACKWARD) else 1
    return int(float(sizes.sum()) * CAST_TRAFFIC * casts / CAST_BYTES_PER_NS)


def _cast_bytes(signature: str | None) -> float | None:
    """The float32 bytes that a product needs cast. The last matrix is the weight, unless both have a batch."""
    call = decode_ops(signature)[0] if signature else None
    sizes = [
        4 * arg.numel for arg in (call and call.args) or () if isinstance(arg, Tensor) and len(arg.shape) > 1
    ]
    if not call or len(sizes) < 2:
        return None
    return sizes[-2] * CAST_INPUTS + sizes[-1] * (CAST_INPUTS if call.op.endswith("bmm") else 1)


def _bfloat16_rates(scope: Scope) -> tuple[float, float]:
    """How many times faster convolutions and matrix products are in bfloat16, by calibration or by the CPU's kind."""
    device = find_device(None, scope.device)
    if device and {"bfloat16", "float32"} <= device.matrix.keys():
        return (measured := device.matrix["bfloat16"] / device.matrix["float32"]), measured
    rate = scope.facts.cpu_bfloat16_rate
    return rate, rate * (LEAVING_MKL if rate == VECTOR_RATE else 1)


FIX = Fix("float32-products", detect)
