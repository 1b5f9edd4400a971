"""Decode steps launch their kernels one by one, where a CUDA graph would launch them all at once."""

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import END
from pyprof.analysis.units import counted, percent, share_of
from pyprof.fixes.serving.common import IS_DECODE, IS_PRODUCT, IS_REPLAYED, SHORTEST_KERNEL_NS

LEAST_SHARE = 0.1  # of the decode steps' time; the recording itself may cause less idle time than this


def detect(scope: Scope) -> Finding | None:
    if scope.on_cpu or not scope.gaps or not scope.has(IS_DECODE) or scope.mostly(IS_REPLAYED, IS_DECODE):
        return None
    steps = scope.named_steps.filter(kind="decode")
    is_layer = IS_DECODE & (IS_PRODUCT.cum_sum().over("step") > 0)
    is_layer &= IS_PRODUCT.cum_sum(reverse=True).over("step") > 0
    gap = (pl.col("start") - END.cum_max().shift()).over("step", "device")
    # A kernel that was launched before the GPU ran dry did not wait for the host.
    was_late = pl.col("launch_end") > pl.col("start") - gap - SHORTEST_KERNEL_NS
    idle = int(scope.chosen(is_layer).select(gap.clip(0).filter(was_late).sum()).collect().item())
    time, (count, _) = int(steps["time"].sum()), scope.measure(IS_DECODE)
    if not idle or idle < LEAST_SHARE * time:
        return None
    return Finding(
        title="Decode steps launch their kernels one by one",
        evidence=f"A decode step launches {counted(round(count / len(steps)), 'kernel')} without a graph, and the "
        f"GPU waits for them for {percent(share_of(idle, time))} of its time.",
        remedy="Replay decode from graphs: drop vLLM's --enforce-eager or SGLang's --disable-cuda-graph, and "
        'capture sizes up to this batch. For generate(), use cache_implementation="static" and '
        'torch.compile(mode="reduce-overhead").',
        basis="Launching a decode step's layers takes the host no time.",
        effect=Effect(is_layer, launching=0.0),
        saving_ns=idle,
        concerns_ns=idle,
        where=scope.place(is_layer),
    )


FIX = Fix("decode-without-graphs", detect, needs_step_kinds=True, explains_idle=("launch_ns",))
