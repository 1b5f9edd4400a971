"""What several of the fixes for single kernels need."""

import re

import polars as pl

from pyprof.analysis.findings.scope import Scope
from pyprof.analysis.rows import IS_COPY, TIME
from pyprof.model.signature import Tensor, decode_ops
from pyprof.model.tables import Gpu
from pyprof.prof.hardware.devices import find_device

# A finding must remove this share of the work. A smaller gain is lost in the noise of a step.
SAVING_SHARE = 0.01
LARGE_SAVING_SHARE = 0.03  # the same, where the remedy is costly or uncertain
SHORTEST_KERNEL_NS = 10_000  # a shorter kernel is bound by latency, whatever it computes
FIRST_WITH_TENSOR_CORES = 7  # Volta's compute capability

DURATION = pl.col("duration")
DOES_WORK = ~pl.col("helper").fill_null(False) & ~IS_COPY
HALF_TYPES = ("float16", "bfloat16")
NEVER_ON_TENSOR_CORES = re.compile("gemv|dot_kernel|depthwise|grouped_direct|c1_k1", re.IGNORECASE)


def removed_ns(scope: Scope, mask: pl.Expr, new_time: pl.Expr) -> int:
    """How much shorter those rows get if none takes longer than `new_time`."""
    saved = (DURATION - new_time).clip(lower_bound=0).cast(pl.Int64)
    return int(scope.rows.select(saved.filter(mask).sum()).item())


def basis_of(scope: Scope, mask: pl.Expr, modelled: pl.Series, by_model: str, by_factor: str) -> str:
    """Words for how most of the estimate was made. Rows with no price or no peaks get a fixed factor."""
    return by_model if scope.mostly(pl.lit(modelled.is_not_null()), among=mask) else by_factor


def costliest_values(scope: Scope, mask: pl.Expr, *columns: str) -> tuple[str, ...]:
    """The values of those columns that account for most time."""
    sums = scope.chosen(mask).group_by(columns, maintain_order=True).agg(TIME).collect()
    return sums.sort("duration", descending=True, maintain_order=True).row(0)[:-1]


def takes_channels_last(signature: str) -> bool:
    images = [
        arg for arg in decode_ops(signature)[0].args or () if isinstance(arg, Tensor) and len(arg.shape) > 3
    ]
    telling = [image.strides for image in images if image.strides and 1 not in image.shape[1:]]
    return bool(telling) and all(strides[1] == 1 for strides in telling)


def capability_of(gpu: str | None) -> int:
    major = (Gpu.decode(gpu).compute_capability or "").partition(".")[0]
    return int(major) if major.isdecimal() else 0


def has_tensor_cores(gpu: str, choice: str | None) -> bool | None:
    """None where neither the trace nor the table of devices says."""
    recorded = Gpu.decode(gpu)
    device = find_device(recorded, choice)
    if device and "float16" in device.matrix:
        return True
    if capability := capability_of(gpu):
        return capability >= FIRST_WITH_TENSOR_CORES and not re.search(
            r"GTX|MX\d|\bT(400|5[05]0|600|1[02]00|2000)\b|AMD|Radeon", recorded.name
        )
    return False if device and device.vector else None
