"""The model waits for its data loader."""

import math

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import costliest_place
from pyprof.analysis.schedule.unmarked_waits import BEFORE_A_COPY
from pyprof.analysis.units import percent, share_of
from pyprof.analysis.what_if.pace import WITH_WORKERS

LEAST_SHARE = 0.05  # of the wall time; even a loader that keeps up takes a little
QUICK_BATCH_NS = 2_000_000  # just receiving a batch from a worker process can take this long
# The share of its time that a worker should work; a busier one is slow to hand batches over
WORKERS_BUSY = 0.7
FEWEST_PACING_WAITS = 3  # fewer waits may only be the workers starting up
MOST_BEHIND = 50  # keeps the advised number of workers finite when a run does almost nothing but load


def detect(scope: Scope) -> Finding | None:
    if not scope.gaps:
        return None
    idle, wall = scope.gaps.idle, scope.gaps.split.total_ns
    loads = scope.gaps.calls.filter(pl.col("activity") == "data")
    loader = loads.sort("duration")["name"][-1] or "" if loads.height else ""
    loading = pl.col("phase").eq_missing("data") & scope.on_cpu
    concerns = idle.data_ns + scope.measure(loading)[1]
    if not concerns or concerns < LEAST_SHARE * scope.gaps.recurring_ns:
        return None
    what = "Loading batches takes" if scope.on_cpu else "While the host loads a batch, the GPU is idle for"
    if loader == BEFORE_A_COPY:
        what = "In long pauses that end in a batch's copy to it, the GPU is idle for"
    where = costliest_place(loads.lazy())
    pinned = scope.has(pl.col("copy_direction").eq_missing("HtoD")) and not scope.mostly(
        pl.col("copy_pageable"), among=pl.col("copy_direction").eq_missing("HtoD")
    )
    behind = concerns / max(wall - concerns, wall / MOST_BEHIND)
    basis = "A batch is always ready, which takes a free core for each worker."
    # The longest wait is left out, as it may be the first of an epoch.
    waits = loads["duration"].sort().head(-1)
    recurs = loads.height >= FEWEST_PACING_WAITS and waits.sum() > max(
        concerns / 2, QUICK_BATCH_NS * len(waits)
    )
    if WITH_WORKERS in loader:
        remedy = _workers_remedy(scope, loads, behind, recurs)
    else:
        remedy = _loader_remedy(loader, scope.on_cpu, pinned, behind)
    if scope.on_cpu and concerns < QUICK_BATCH_NS * max(loads.height, scope.steps):
        remedy = (
            "Workers would cost about as much as they save: prepare the data once, and slice batches from it."
        )
        basis = "A batch is always ready."
    elif loader == BEFORE_A_COPY:
        basis = (
            "A batch is always ready. The pauses are taken for loading, though logging would look the same. If "
            "workers do that loading, other fixes gain nothing until they keep up."
        )
    sets_pace = recurs and WITH_WORKERS in loader
    if sets_pace:
        basis += " Until then the workers set the pace, and other fixes gain nothing."
    return Finding(
        title="The model waits for data",
        evidence=f"{what} {scope.time(concerns)}, {percent(share_of(concerns, wall))} of the time.",
        remedy=remedy,
        patches=("workers",) if scope.on_cpu or pinned else None,
        basis=basis,
        saving_ns=concerns,
        effect=Effect(loading, keep=0.0, ends="data", sets_pace=sets_pace),
        concerns_ns=concerns,
        where=where if where.share else scope.place(pl.col("phase") == "data"),
        explains=loading,
    )


def _workers_remedy(scope: Scope, loads: pl.DataFrame, behind: float, recurs: bool) -> str:
    """For a loader that has workers already."""
    times = math.ceil(1 + behind)
    if scope.is_one_off(_with_steps(scope, loads).lazy()):
        return (
            "Nearly all of this is one wait, as when workers start for a new epoch: set persistent_workers=True. "
            "If it is set, look for a slow sample."
        )
    if recurs and (workers := _workers_in_turn(scope, loads)):
        return (
            f"Batches come {workers} at a time, as from {workers} workers, which can't keep up. That would take "
            f"{workers * times} workers, each on a core of its own. With fewer cores, make samples cheaper."
        )
    return f"The workers can't keep up: use {times} times as many, each on a core of its own, or make samples cheaper."


def _with_steps(scope: Scope, loads: pl.DataFrame) -> pl.DataFrame:
    starts = scope.counted["start"].drop_nulls()
    return loads.sort("end").select("duration", step=starts.search_sorted(loads["end"].sort()))


def _workers_in_turn(scope: Scope, loads: pl.DataFrame) -> int | None:
    """Workers that began together end together, so with n of them every nth step waits. None without such a rhythm."""
    if loads.height > scope.counted.height:  # a step takes several batches
        return None
    late = _with_steps(scope, loads).filter(pl.col("duration") > pl.col("duration").mean() / 2)
    periods = late["step"].diff().drop_nulls()
    is_steady = len(periods) >= FEWEST_PACING_WAITS and periods.n_unique() == 1
    return int(periods[0]) if is_steady and periods[0] > 1 else None


def _loader_remedy(loader: str, on_cpu: bool, pinned: bool, behind: float) -> str:
    """`behind` is the time spent waiting, divided by the rest of the step."""
    if "SingleProcess" in loader:
        workers = math.ceil(behind / WORKERS_BUSY)
        remedy = f"The DataLoader runs in the training process: set num_workers={workers} or more"
        if on_cpu:
            return f"{remedy}, or prepare the data once, ahead of the loop."
        return f"{remedy}." if pinned else f"{remedy}, and pin_memory=True."
    pinning = "" if on_cpu or pinned else ", and set pin_memory=True"
    return (
        f"Loading must get {math.ceil(1 + behind)} times as fast: raise the DataLoader's num_workers{pinning}, or "
        "make samples cheaper to read and transform."
    )


FIX = Fix("input-bound", detect, explains_idle=("data_ns",), patches=("workers", "pin-memory"))
