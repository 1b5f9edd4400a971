"""The GPU idles between two steps while the host schedules the next one."""

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import END
from pyprof.analysis.units import percent, share_of
from pyprof.fixes.serving.common import IS_PRODUCT, IS_REPLAYED

LEAST_SHARE = 0.05  # of the wall time; a scheduler that overlaps its work still leaves short gaps


def detect(scope: Scope) -> Finding | None:
    if scope.on_cpu or not scope.gaps:
        return None
    is_model = IS_PRODUCT | IS_REPLAYED
    models = (
        scope.chosen(is_model)
        .group_by("step", "device")
        .agg(pl.col("step_kind").first(), first=pl.col("start").min(), last=END.max())
    )
    # Before a prefill, the server may have had no request.
    pauses = (
        models.sort("step")
        .with_columns(pl.col("last", "step").shift().over("device").name.suffix("_before"))
        .filter(pl.col("step_kind").is_in(["decode", "mixed"]), pl.col("step") == pl.col("step_before") + 1)
        .select("device", "first", "last_before")
        .sort("first")
        .collect()
    )
    if pauses.is_empty():
        return None
    rows = scope.rows.select("start", "duration", "device")
    rows = rows.join_asof(
        pauses, left_on="start", right_on="first", by="device", strategy="forward", check_sortedness=False
    )
    between = rows.select((pl.col("start") >= pl.col("last_before")).fill_null(False)).to_series()
    filled = int(rows.filter(between, pl.col("start") < pl.col("first"))["duration"].sum())
    idle = int((pauses["first"] - pauses["last_before"]).clip(0).sum()) - filled
    if idle < LEAST_SHARE * scope.gaps.split.total_ns or idle <= 0:
        return None
    return Finding(
        title="The host holds up the next step",
        evidence=f"Between one step's logits and the next one's first layer, the GPU is idle for "
        f"{scope.time(idle)}, {percent(share_of(idle, scope.gaps.split.total_ns))} of the time.",
        remedy="Prepare the next step while this one runs: vLLM's --async-scheduling, or SGLang without "
        "--disable-overlap-schedule. Move detokenising and stop checks off the launching thread.",
        basis="The host's time between two steps goes.",
        effect=Effect(between, launching=0.0),
        saving_ns=idle,
        concerns_ns=idle,
        where=scope.place(between),
    )


FIX = Fix("host-between-steps", detect, needs_step_kinds=True, explains_idle=("host_ns",))
