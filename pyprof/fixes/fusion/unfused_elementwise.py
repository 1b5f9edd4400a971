"""Consecutive elementwise ops each pass through memory, where one kernel could do them all."""

import re

import polars as pl

from pyprof.analysis.findings.at_stake import only_at_stake_on_a_cpu
from pyprof.analysis.findings.attainable import USUAL, streaming_ns
from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import TIME
from pyprof.fixes.fusion.common import in_order, mask_of

SAVING_SHARE = 0.05  # of the work; it is high because no trace says whether each op really feeds the next
SHORTEST_CHAIN = 3  # two neighbouring ops are too often unrelated
OPS_NAMED = 6  # of the longest chain; enough to find it in the code

# Where no op was recorded, only torch's own kernels are known to be ops that a compiler can fuse.
_OF_TORCH = re.compile("at::native|2at6native")
_DURATION = pl.col("duration")


@only_at_stake_on_a_cpu
def detect(scope: Scope) -> Finding | None:
    fusible = (
        pl.col("category").is_in(["elementwise", "copy", "reduction"])
        & pl.col("op").is_not_null()
        & ~scope.where("op", re.compile("foreach|fill|zero|::").search)
        & (pl.col("ops").is_not_null() | scope.where("kernel", _OF_TORCH.search))
        & ~pl.col("phase").is_in(["optimizer", "data"]).fill_null(False)
        & ~scope.where("node", lambda node: "AccumulateGrad" in node)
        & ~pl.col("helper").fill_null(False)
        & ~scope.compiled
        & ~pl.col("explained")
    ).fill_null(False)
    starts = ~pl.col("fusible") | pl.any_horizontal(
        pl.col(column).ne_missing(pl.col(column).shift()) for column in ("fusible", "phase", "queue", "step")
    )
    rows = (
        in_order(
            scope,
            "duration",
            "bytes",
            "phase",
            "step",
            "op",
            fusible.alias("fusible"),
            pl.col("category").eq("elementwise").alias("pointwise"),
        )
        .with_columns(chain=starts.cum_sum(), repeats=~starts & pl.col("op").eq_missing(pl.col("op").shift()))
        .filter("fusible")
        .collect()
    )
    chains = (
        rows.group_by("chain")
        .agg(
            TIME,
            pl.len(),
            pl.col("bytes").sum(),
            largest=pl.col("bytes").max(),
            priced=pl.col("bytes").count(),
            longest=_DURATION.max(),
            pointwise=pl.col("pointwise").sum(),
            repeats=pl.col("repeats").sum(),
        )
        # One op again and again is a loop over tensors, not a chain that passes one along.
        .filter(
            pl.col("len") >= SHORTEST_CHAIN, pl.col("pointwise") >= 2, 2 * pl.col("repeats") < pl.col("len")
        )
    )
    traffic = pl.when(pl.col("priced") == pl.col("len")).then(
        pl.max_horizontal("largest", pl.col("bytes") // 2)
    )
    modelled = streaming_ns(scope, chains.select(traffic).to_series())
    fused = pl.max_horizontal("longest", pl.coalesce(modelled, _DURATION / 2))
    basis = "Each chain takes half as long when fused, but no less than its longest op."
    if modelled.count() > len(modelled) / 2:
        basis = (
            f"Each chain is one kernel with half its traffic, at {USUAL}, but no less than its longest op."
        )
    members = rows.join(chains, "chain", "semi", maintain_order="left")
    saving = int(chains.select((_DURATION - fused).clip(lower_bound=0).sum()).item())
    if not scope.is_worth(saving, SAVING_SHARE):
        return None
    chained = mask_of(scope, members["index"])
    firsts = mask_of(scope, members.filter(pl.col("chain").is_first_distinct())["index"])
    time = int(chains["duration"].sum())
    is_compiled = scope.has(scope.compiled)
    worst = chains.sort("duration", "chain")["chain"][-1]
    names = rows.filter(chain=worst)["op"].to_list()
    return Finding(
        title="Chains of elementwise ops each pass through memory",
        evidence=f"{scope.spent(time, int(chains['len'].sum()), scope.noun)} in "
        f"{scope.count(chains.height, 'chain')}. The longest begins {', '.join(names[:OPS_NAMED])}.",
        remedy="These run outside the compiled graphs: bring them in (TORCH_LOGS=graph_breaks shows what is left out)."
        if is_compiled
        else "Compile the module with torch.compile, or use a built-in op that does the whole chain.",
        patches=() if is_compiled else None,
        basis=basis,
        effect=Effect(chained, keep=1 - saving / time, launching=pl.lit(firsts)),
        saving_ns=saving,
        concerns_ns=time,
        where=scope.place(chained),
        explains=chained,
    )


FIX = Fix("unfused-elementwise", detect, patches=("compile",))
