"""Long ops run far below the roofline, for a reason that no more specific fix names."""

import re
from typing import Any

import polars as pl

from pyprof.analysis.findings.at_stake import only_at_stake_on_a_cpu
from pyprof.analysis.findings.attainable import USUAL, attainable
from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import IS_COPY, IS_PRICED, TIME
from pyprof.analysis.units import percent
from pyprof.fixes.kernels.common import (
    DURATION,
    LARGE_SAVING_SHARE,
    basis_of,
    removed_ns,
    takes_channels_last,
)

FAR_EFFICIENCY = 0.15  # of the roofline; ordinary kernels stay well above this
# An op that takes this much of the work is worth tuning sooner: well-tuned kernels reach half of the roofline.
DOMINANT_SHARE, DOMINANT_EFFICIENCY = 0.2, 1 / 3
# On a GPU, and on a CPU. In a shorter call the fixed overhead explains the low rate.
FAR_SHORTEST_CALL_NS = {False: 50_000, True: 500_000}

# Sorts, scans, gathers and recurrences have limits that the roofline doesn't model.
_ON_THE_ROOFLINE = ("gemm", "conv", "attention", "norm", "softmax", "elementwise", "reduction")
_EXPERTS = re.compile("moe|expert|matmul_ogs", re.IGNORECASE)


@only_at_stake_on_a_cpu
def detect(scope: Scope) -> Finding | None:
    rated = (
        pl.col("ideal_ns").is_not_null()
        & pl.col("category").is_in(_ON_THE_ROOFLINE)
        & IS_PRICED
        & ~pl.col("explained")
        & ~IS_COPY
    )
    ideal = pl.col("ideal_ns").cast(pl.Int64, strict=False).sum()
    of_longest = pl.col("op", "shape", "bound", "category", "short_name").get(DURATION.arg_max())
    dominates = TIME.over("op") >= DOMINANT_SHARE * scope.work_ns
    limit = pl.when(dominates & (not scope.on_cpu)).then(DOMINANT_EFFICIENCY).otherwise(FAR_EFFICIENCY)
    far = (
        scope.chosen(rated)
        .group_by("signature", maintain_order=True)
        .agg(TIME, ideal, of_longest, count=pl.len())
        .filter(pl.col("count") * FAR_SHORTEST_CALL_NS[scope.on_cpu] <= DURATION)
        .filter(pl.col("ideal_ns") < DOMINANT_EFFICIENCY * DURATION)
        .filter(pl.col("ideal_ns") < limit * DURATION)
        .sort("duration", descending=True, maintain_order=True)
        .collect()
    )
    count, time = int(far["count"].sum()), int(far["duration"].sum())
    if not scope.is_worth(time, LARGE_SAVING_SHARE):
        return None
    slow = rated & pl.col("signature").is_in(far["signature"].implode())
    modelled = attainable(scope, slow)
    # These shapes are slow for a reason that the model doesn't know, and the remedy may not wholly end it.
    new_time = pl.coalesce((DURATION * modelled).sqrt(), DURATION / 2)
    saving = removed_ns(scope, slow, new_time)
    if not scope.is_worth(saving, LARGE_SAVING_SHARE):
        return None
    worst = far.row(0, named=True)
    reached = percent(int(far["ideal_ns"].sum()) / time)
    costliest = rated & (pl.col("signature") == worst["signature"])
    return Finding(
        title="Long ops run far below what the device can do",
        evidence=f"{scope.spent(time, count, scope.noun)} at {reached} of the roofline. The "
        f"costliest, {worst['op']} {worst['shape'] or ''}, reaches "
        f"{percent(worst['ideal_ns'] / worst['duration'])} of its {worst['bound']} limit.",
        remedy=_roofline_remedy(scope, costliest, worst),
        patches=_fitting_patches(scope, costliest, worst),
        basis=basis_of(
            scope,
            slow,
            modelled,
            f"They get halfway, as a ratio, to {USUAL}.",
            "Twice as fast, which is still under half of the roofline.",
        ),
        effect=Effect(slow, keep=new_time / DURATION),
        saving_ns=saving,
        concerns_ns=time,
        where=scope.place(costliest, time),
    )


def _roofline_remedy(scope: Scope, rows: pl.Expr, worst: dict[str, Any]) -> str:
    category, signature = worst["category"], worst["signature"]
    if scope.on_cpu:
        return "Look for strided operands, narrow sizes, and too few or too many threads."
    if "fused_moe_kernel" in (worst["short_name"] or ""):  # Triton's, which reads a file of tuned tile sizes
        return (
            "Tune the experts' kernel for this GPU and these sizes (vLLM's benchmark_moe.py, SGLang's "
            "tuning_fused_moe_triton.py), or try another backend or weight format for them."
        )
    if _EXPERTS.search(f"{worst['op']} {worst['short_name']}"):
        batching = ", or give each more tokens with a larger batch" if worst["bound"] == "memory" else ""
        return f"Try another kernel backend or weight format for the experts{batching}."
    if scope.in_engine:
        backend = "attention backend" if category == "attention" else "kernel backend or quantisation"
        return f"Try the engine's other choices of {backend}, and a release that is tuned for this GPU."
    compiled = scope.mostly(scope.compiled, among=rows)
    if category == "gemm":
        tuning = 'mode="max-autotune"' if compiled else 'torch.compile(mode="max-autotune")'
        return f"Look for narrow or odd sizes and batch small products; try {tuning}."
    if category == "conv":
        layout = "" if signature and takes_channels_last(signature) else ", use channels_last"
        return f"Avoid narrow or odd channel counts{layout}, and check that torch.backends.cudnn.benchmark is on."
    if category == "attention":
        if "::" in (worst["op"] or ""):
            return "Try the library's newest kernels for this GPU, or scaled_dot_product_attention."
        return "Try the other backends with torch.nn.attention.sdpa_kernel."
    compiling = "" if compiled else "torch.compile or "
    return f"Try {compiling}another memory format; look for strided operands and little parallel work."


def _fitting_patches(scope: Scope, rows: pl.Expr, worst: dict[str, Any]) -> tuple[str, ...]:
    if worst["category"] == "conv":
        is_converted = worst["signature"] and takes_channels_last(worst["signature"])
        layout = () if is_converted else ("channels-last",)
        return layout if scope.on_cpu else (*layout, "cudnn-benchmark")
    if worst["category"] in ("gemm", "attention") or scope.mostly(scope.compiled, among=rows):
        return ()
    return ("compile",)


FIX = Fix("far-from-roofline", detect, patches=("channels-last", "cudnn-benchmark", "compile"))
