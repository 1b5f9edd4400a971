"""Decode steps read all the weights for only a few tokens."""

import polars as pl

from pyprof.analysis.findings.at_stake import only_at_stake_on_a_cpu
from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.units import amount, counted, percent, share_of
from pyprof.fixes.serving.common import IS_DECODE

WEIGHTS_SHARE = 0.4  # of the decode steps' work; below this, something other than the weights limits them
RIDGE_SHARE = 0.25  # this far below the roofline's ridge point, twice the batch takes hardly longer
ASSUMED_RIDGE = {False: 150, True: 10}  # FLOPs a byte where the peaks are unknown, on a GPU and on a CPU


@only_at_stake_on_a_cpu
def detect(scope: Scope) -> Finding | None:
    reads = IS_DECODE & (pl.col("weight_bytes") > 0) & (pl.col("repeated_tokens").fill_null(0) == 0)
    ridge = (pl.col("peak_flops") / pl.col("peak_bytes")).median().fill_null(ASSUMED_RIDGE[scope.on_cpu])
    sums = pl.col("duration", "flops", "weight_bytes").sum()
    time, flops, weights, needed = scope.chosen(reads).select(sums, ridge).collect().row(0)
    if (
        not weights
        or time < WEIGHTS_SHARE * scope.measure(IS_DECODE)[1]
        or flops >= RIDGE_SHARE * needed * weights
    ):
        return None
    steps = scope.named_steps.filter(kind="decode")
    requests = steps["requests"].drop_nulls()
    for_whom = f" for {counted(int(requests.sum()) / len(requests), 'request')}" if len(requests) else ""
    effect = Effect(reads, keep=1 - pl.col("weight_bytes") / pl.col("bytes") / 2)
    return Finding(
        title="The batch is too small for the weights that it reads",
        evidence=f"A decode step reads {amount(weights / len(steps), 'B')} of weights{for_whom}, "
        f"and does {counted(flops / weights, 'FLOP')} "
        f"with each byte; that takes {percent(share_of(time, scope.measure(IS_DECODE)[1]))} of its work.",
        remedy="Serve more requests at once (vLLM's --max-num-seqs, SGLang's --max-running-requests), or decode "
        "speculatively. For one request's latency, store the weights in fewer bits.",
        basis="Twice the batch, or half the bits, halves the weights' part of these products for each token.",
        effect=effect,
        saving_ns=scope.removed_ns(effect),
        concerns_ns=time,
        where=scope.place(reads),
    )


FIX = Fix("small-batch", detect, needs_step_kinds=True)
