"""Whether something outside the program slowed a recording so much that it should be made again."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from pyprof.analysis.measures.true_step import true_steps
from pyprof.analysis.process import File, Process
from pyprof.analysis.rows import IS_COMMUNICATION, IS_PRICED, TIME
from pyprof.analysis.schedule.spans import Spans
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.units import duration

BADLY = 1.3  # the mean step is this many times the usual one; on a quiet machine they are a few percent apart
SLOW = 1.5  # a step that takes this many times the usual time is one of the slow ones
PRICED_SHARE = 0.8  # of the work; with less, steps with the same kernels may still have had other sizes
SHORTEST_STEP_NS = 5_000_000  # one turn of the operating system's scheduler outweighs a shorter step
UNEXPLAINED_SLOWDOWN = 3  # torch.profiler makes even a step that is all host time only twice as long


@dataclass
class Disturbance(Measure[str | None]):
    """The result is the sign of it, as a clause."""

    sign: str | None = None

    @staticmethod
    def reduce(file: File) -> Iterator["Disturbance"]:
        for rank in file.ranks:
            if rank.activities and (rank.step_ns or 0) >= SHORTEST_STEP_NS and not rank.capture.facts.script:
                sign = _far_from_the_true_step(rank) or _uneven_for_no_reason(rank)
                yield Disturbance(sign and (f"on {rank.name}, {sign}" if rank.has_peers else sign))

    def finish(self, summary: Summary) -> str | None:
        return self.sign


def _far_from_the_true_step(rank: Process) -> str | None:
    true, is_marked = true_steps(rank), rank.recorders - {"kineto"}
    if not (true and rank.step_ns) or (is_marked and not rank.capture.facts.timed_without_markers):
        return None
    factor = rank.step_ns / statistics.fmean(true)
    if factor < UNEXPLAINED_SLOWDOWN:
        return None
    return (
        f"a recorded step took {factor:.1f} times as long as a true one, which is more than recording costs"
    )


def _uneven_for_no_reason(rank: Process) -> str | None:
    """Steps that do the same work should take the same time, but for their waits for data and for other ranks."""
    steps = rank.counted
    if steps.height < 2 or steps["start"].has_nulls():
        return None
    start, end = steps["start"].to_numpy(), steps["end"].to_numpy()
    loads = rank.host_calls.filter(activity="data")
    waits = Spans.covering(loads["start"], loads["end"]) | rank.activities[0].communication
    times = end - start - waits.within(start, end)
    usual = np.quantile(times, 0.25, method="lower")
    if times.mean() - usual < (BADLY - 1) * (usual + waits.within(start, end).mean()):
        return None
    slow = np.flatnonzero(times > SLOW * usual)
    gaps = np.unique(np.diff(slow))
    is_periodic = len(gaps) == 1 and gaps[0] > 1  # as logging and checkpoints are
    if not len(slow) or is_periodic or not _do_the_same_work(rank):
        return None
    return f"steps that do the same work took from {duration(times.min())} to {duration(times.max())}"


def _do_the_same_work(rank: Process) -> bool:
    rows = rank.rows.lazy().filter(pl.col("step").is_in(rank.counted["step"].implode()), ~IS_COMMUNICATION)
    priced = pl.col("duration").filter(IS_PRICED).sum()
    steps = rows.group_by("step").agg(pl.len(), pl.col("flops", "bytes").sum(), TIME, priced=priced).collect()
    work = steps["duration"].to_numpy()
    if not len(work) or steps.n_unique(["len", "flops", "bytes"]) > 1:
        return False
    return bool(steps["priced"].sum() >= PRICED_SHARE * work.sum() or work.max() <= BADLY * work.min())
