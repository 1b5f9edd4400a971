"""Matrix products and convolutions leave the GPU's tensor cores unused."""

import polars as pl

from pyprof.analysis.findings.attainable import USUAL, attainable, device_of
from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.fixes.kernels.common import (
    DOES_WORK,
    DURATION,
    HALF_TYPES,
    LARGE_SAVING_SHARE,
    NEVER_ON_TENSOR_CORES,
    SHORTEST_KERNEL_NS,
    basis_of,
    capability_of,
    costliest_values,
    has_tensor_cores,
    removed_ns,
)
from pyprof.prof.hardware.constants import maker_of
from pyprof.prof.kernels.names import describe

TENSOR_CORE_SPEED_UP = (
    3  # assumed where the GPU's peaks are unknown; well under the ratio of any card's peaks
)
BEST_BANDWIDTH_SHARE = 0.75  # about what a kernel reaches of the memory's peak rate
FIRST_WITH_TF32 = 8  # Ampere's compute capability

_MEMORY_NS = (pl.col("bytes") / pl.col("peak_bytes") * 1e9).fill_null(0)


def detect(scope: Scope) -> Finding | None:
    def could_use_them(name: str) -> bool:
        return describe(name).vector_units and not NEVER_ON_TENSOR_CORES.search(name)

    if scope.on_cpu:
        return None
    capable = scope.where("gpu", lambda gpu: has_tensor_cores(gpu, scope.device)) | (
        scope.where("kernel", lambda name: name.startswith(("volta_", "ampere_")))
        & ~scope.where("gpu", lambda gpu: has_tensor_cores(gpu, scope.device) is False)
    )
    products = pl.col("category").is_in(["gemm", "conv", "attention"]).fill_null(False) & DOES_WORK
    plain = (
        products
        & pl.col("dtype").is_in(["float32", *HALF_TYPES]).fill_null(True)
        & scope.where("kernel", could_use_them)
        & capable
        & ~pl.col("explained")
        & (DURATION >= SHORTEST_KERNEL_NS)
    )
    if not scope.has(plain):
        return None
    device = device_of(scope)
    narrow = "tf32" if device and "tf32" in device.matrix and maker_of(device) == "NVIDIA" else "float16"
    is_half = pl.col("dtype").is_in(HALF_TYPES)
    modelled = attainable(
        scope,
        plain & bool(device and narrow in device.matrix),
        dtype=pl.when(is_half).then(pl.lit("float16")).otherwise(pl.lit(narrow)),
        bytes=pl.when(~is_half & (narrow == "float16")).then(pl.col("bytes") // 2).otherwise("bytes"),
    )
    assumed = pl.max_horizontal(
        DURATION / TENSOR_CORE_SPEED_UP, _MEMORY_NS / BEST_BANDWIDTH_SHARE, SHORTEST_KERNEL_NS / 2
    )
    new_time = pl.coalesce(modelled, assumed)
    saving = removed_ns(scope, plain, new_time)
    if not scope.is_worth(saving, LARGE_SAVING_SHARE):
        return None
    count, time = scope.measure(plain)
    dtype, gpu, kernel, category = costliest_values(scope, plain, "dtype", "gpu", "short_name", "category")
    remedy = "Run the model under torch.autocast, in float16 or bfloat16."
    if dtype in HALF_TYPES:
        remedy = "These are already 16-bit: make their sizes and channel counts multiples of 8."
    elif scope.mostly(pl.col("dtype").is_in(HALF_TYPES), among=products & ~plain):
        remedy = "The other products run in 16 bits: bring these under autocast too, or drop their cast to float32."
    elif scope.has(pl.col("dtype").eq_missing("tf32") & pl.col("category").eq_missing(category)):
        remedy = "TF32 is on, but these don't use it: make their sizes multiples of 8, or use torch.autocast."
    elif capability_of(gpu) >= FIRST_WITH_TF32 and "AMD" not in gpu and category == "conv":
        remedy = "Allow TF32 with torch.backends.cudnn.allow_tf32 = True, or use torch.autocast."
    elif capability_of(gpu) >= FIRST_WITH_TF32 and "AMD" not in gpu:
        remedy = 'Allow TF32 with torch.set_float32_matmul_precision("high"), or use torch.autocast.'
    return Finding(
        title="Matrix work runs without tensor cores",
        evidence=f"{scope.spent(time, count, f'{dtype} kernel' if dtype else 'kernel')}, such as {kernel}.",
        remedy=f"{remedy} Check the accuracy afterwards.",
        basis=basis_of(
            scope,
            plain,
            modelled,
            f"They reach {USUAL} on tensor cores, in {narrow}.",
            f"{TENSOR_CORE_SPEED_UP} times as fast on tensor cores, but no faster than memory allows.",
        ),
        effect=Effect(plain, keep=new_time / DURATION),
        saving_ns=saving,
        concerns_ns=time,
        where=scope.place(plain),
        explains=plain,
    )


FIX = Fix("no-tensor-cores", detect)
