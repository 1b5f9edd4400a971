"""The optimizer makes many passes over the parameters, where a fused step makes one."""

import re

import polars as pl

from pyprof.analysis.findings.at_stake import only_at_stake_on_a_cpu
from pyprof.analysis.findings.attainable import USUAL, streaming_ns
from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import IS_COPY, TIME
from pyprof.analysis.units import counted
from pyprof.fixes.fusion.common import only_first
from pyprof.model.tables import decode_list

SAVING_SHARE = 0.01  # of the work; a smaller gain is lost in the noise of a step
FEWEST_OPTIMIZER_OPS = 3  # with fewer, as in plain SGD, there is nothing to fuse
# In a step. A GPU's optimizer that launches this many kernels costs the host a millisecond, however short they are.
MANY_LAUNCHES = 200
# Adam's passes over a tensor go from 19 to 7, and those of SGD with momentum from 11 to 5.
FUSED_UPDATE_TRAFFIC = 0.4

_BYTES = pl.when(~pl.col("bytes").has_nulls()).then(pl.col("bytes").sum()).alias("bytes")
_FUSED_UPDATE = re.compile("fused_(adam|sgd|adagrad|lamb)", re.IGNORECASE)


@only_at_stake_on_a_cpu
def detect(scope: Scope) -> Finding | None:
    skipped = re.compile("fused|zero|fill|triton|norm").search
    updates = (
        pl.col("phase").eq_missing("optimizer")
        & pl.col("category").is_in(["elementwise", "optimizer"])
        & pl.col("op").is_not_null()
        & ~scope.where("op", skipped)
        & ~scope.compiled
        & ~_beside_fused_update(scope)
        & ~IS_COPY
    )
    ops = scope.chosen(updates).group_by("op").agg(TIME, pl.len(), _BYTES).collect()
    time, count = int(ops["duration"].sum()), int(ops["len"].sum())
    looping = int(ops.filter(~pl.col("op").cast(pl.String).str.contains("foreach"))["duration"].sum())
    one_by_one = looping > time / 2
    saving = time * 2 // 3 if one_by_one else time // 2
    basis = f"{'A third' if one_by_one else 'Half'} of their time remains"
    if not ops["bytes"].has_nulls():
        steps = scope.steps or 1
        traffic = int(ops["bytes"].sum()) * FUSED_UPDATE_TRAFFIC
        if fused := streaming_ns(scope, pl.Series([traffic / steps])).item():
            saving = time - int(fused * steps)
            basis = f"{FUSED_UPDATE_TRAFFIC:.0%} of their traffic remains, at {USUAL}"
    has_passes = ops.height >= FEWEST_OPTIMIZER_OPS and scope.is_worth(saving, SAVING_SHARE)
    has_launches = one_by_one and not scope.on_cpu and 0 < MANY_LAUNCHES * scope.steps <= count and saving > 0
    if not (has_passes or has_launches):
        return None
    how = "one parameter at a time" if one_by_one else "each a pass over all parameters"
    return Finding(
        title="The optimizer makes many passes over the parameters",
        evidence=f"{scope.spent(time, count, scope.noun)} of {counted(ops.height, 'kind')}, {how}.",
        remedy="Use torch.optim's Adam, AdamW, SGD or Adagrad with fused=True. For any other, "
        f"{'pass foreach=True or ' if one_by_one and not scope.on_cpu else ''}torch.compile its step.",
        basis=f"{basis}: a fused step reads and writes each tensor once.",
        effect=Effect(
            updates, keep=1 - saving / time, launching=only_first(pl.col("phase").eq_missing("optimizer"))
        ),
        saving_ns=saving,
        concerns_ns=time,
        where=scope.place(updates),
        explains=updates,
    )


def _beside_fused_update(scope: Scope) -> pl.Expr:
    """Rows in the step of an optimizer that is fused already. They are its closure's, such as clipping."""
    fused = pl.col("phase").eq_missing("optimizer") & scope.where("op", _FUSED_UPDATE.search)
    cells = scope.chosen(fused).select(pl.col("ranges").unique()).collect().to_series().to_list()
    steps = {decode_list(cell)[-1] for cell in cells if cell}
    unnamed = pl.col("ranges").is_null() & (None in cells)
    return unnamed | scope.where("ranges", lambda cell: steps.intersection(decode_list(cell)))


FIX = Fix("unfused-optimizer", detect, patches=("fused-optimizer",))
