"""Batches are padded up to the next size for which a graph was captured."""

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.units import counted, percent
from pyprof.fixes.serving.common import share_kept

LEAST_SHARE = 0.2  # of the graphs' tokens; some padding is the usual price of capturing few sizes


def detect(scope: Scope) -> Finding | None:
    sized = (pl.col("graph_size") >= pl.col("tokens")).fill_null(False)
    steps = scope.chosen(sized).group_by("step").agg(pl.col("tokens", "graph_size").max()).collect()
    tokens, slots = int(steps["tokens"].sum()), int(steps["graph_size"].sum())
    if not slots or slots - tokens < LEAST_SHARE * slots:
        return None
    # Attention knows the true lengths.
    padded = sized & (pl.col("graph_size") > pl.col("tokens")) & pl.col("category").ne_missing("attention")
    effect = Effect(padded, keep=share_kept(scope, pl.col("tokens") / pl.col("graph_size")))
    common = steps.filter(pl.col("graph_size") > pl.col("tokens")).group_by("tokens", "graph_size").len()
    usual, size, _ = common.sort("len", "tokens").row(-1)
    return Finding(
        title="Batches are padded up to a captured size",
        evidence=f"{percent(1 - tokens / slots)} of the graphs' tokens are padding; most often, "
        f"{counted(usual, 'token')} run in the graph for {size:,}.",
        remedy=f"Capture a size nearer to {usual:,}: vLLM's cudagraph_capture_sizes, or SGLang's --cuda-graph-bs.",
        basis="The kernels handle only the true tokens, and still read all their weights.",
        effect=effect,
        saving_ns=scope.removed_ns(effect),
        concerns_ns=scope.measure(padded)[1],
        where=scope.place(padded),
    )


FIX = Fix("graph-padding", detect, needs_step_kinds=True)
