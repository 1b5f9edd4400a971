"""The host blocks until the GPU is done, and the GPU then idles until the host has launched more."""

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.schedule.idle import call_places
from pyprof.analysis.totals import Hotspot

LEAST_SHARE = 0.03  # of the wall time; most loops need one blocking call, which costs less than this
# A warm caching allocator frees nothing, but one that is warming up frees a few blocks
FEWEST_ALLOCATIONS = 50


def detect(scope: Scope) -> Finding | None:
    if not scope.gaps or scope.on_cpu:
        return None
    calls, idle = scope.gaps.calls, scope.gaps.idle
    allocations = calls.filter(
        pl.col("activity") == "alloc", pl.col("name").cast(pl.String).str.contains("Free")
    )
    freeing = int(allocations["duration"].sum()) if allocations.height >= FEWEST_ALLOCATIONS else 0
    if freeing > idle.sync_ns:
        culprits, concerns = allocations.with_columns(op="name"), freeing
        remedy = (
            "Freeing device memory waits for the GPU. Don't call empty_cache() in the loop, keep the "
            "caching allocator on, and if memory is short try expandable_segments:True."
        )
    else:
        culprits, concerns = calls.filter(pl.col("activity") == "sync"), idle.sync_ns
        remedy = (
            "Keep values on the GPU and read them less often (.item(), .cpu(), print, `if tensor`, boolean "
            "masks); copy from pinned memory with non_blocking=True."
        )
    if not concerns or concerns < LEAST_SHARE * scope.gaps.recurring_ns:
        return None
    if scope.counted.height and not scope.counted["start"].has_nulls():
        step = scope.counted["start"].search_sorted(culprits["end"])
        if scope.is_one_off(culprits.lazy().with_columns(step=step)):
            return None
    (name, place), time = next(iter(call_places(culprits).items()))
    return Finding(
        title="The host stops to wait for the GPU",
        evidence=f"The GPU is idle for {scope.time(concerns)} in and after "
        f"{scope.count(culprits.height, 'blocking call')}. The costliest is {name}.",
        remedy=remedy,
        patches=None if freeing > idle.sync_ns else (),
        basis="None of those calls waits for the GPU any more.",
        effect=Effect(ends="alloc" if freeing > idle.sync_ns else "sync"),
        saving_ns=concerns,
        concerns_ns=concerns,
        where=Hotspot(place, time / concerns, time / concerns),
    )


FIX = Fix("host-sync", detect, explains_idle=("sync_ns", "alloc_ns"), patches=("no-empty-cache",))
