"""Marks steps as partial if the trace lacks some of their work.

That happens when a profiler's buffers fill up or are never written.
"""

from dataclasses import replace

import msgspec
import polars as pl

from pyprof.model.facts import NOTABLE_LOSS
from pyprof.model.large.windows import filtered
from pyprof.model.tables import Capture, map_distinct
from pyprof.parse.events import Events, first_with_id, launch_keys
from pyprof.parse.link.ops.captured_launches import calls_in_captures

_STEPS_LOST = "a step lacks some of the kernels that it launched, so it counts as partial"
_WORK_LOST = "a kernel was launched and not recorded, so the totals are too low"
# A kernel whose id matches no launch may be what a launch without a kernel ran.
_UNCLAIMED = ((pl.col("kind") == "kernel") & pl.col("launch_start").is_null()).sum()


class Launches:
    """The launch calls whose kernels were not recorded. Create it before the linker empties the events."""

    def __init__(self, events: Events) -> None:
        calls, work = events.calls.drop("name"), events.work
        runs_work = (
            map_distinct(events.calls["name"], _runs_work, pl.Boolean) & calls["correlation"].is_not_null()
        )
        has_work = pl.Series(first_with_id(work, calls, launch_keys(work, calls)) >= 0)
        self.lost = calls.filter(runs_work & ~has_work)
        if len(self.lost) and len(captured := calls_in_captures(events)):
            self.lost = self.lost.join(captured, ["pid", "correlation"], "anti")
        if len(self.lost):
            self.lost = _apart_from(self.lost, filtered(calls, runs_work & has_work))

    def accounted_for(self, capture: Capture) -> Capture:
        """Mark the steps that lost kernels as partial, so that no per-step figure rests on them."""
        work = filtered(capture.work, pl.col("kind") != "cpu") if len(self.lost) else None
        if work is None or work.is_empty():
            return capture
        steps = capture.steps.with_row_index()
        lost = self.lost.select(pl.col("pid").cast(pl.Int64), moment="start").sort("moment")
        lost = lost.join_asof(
            steps.sort("start"), left_on="moment", right_on="start", by="pid", check_sortedness=False
        )
        lost = lost.filter(pl.col("moment") < pl.col("end"), ~pl.col("partial"))
        counts = lost.group_by("index", "pid", "step").agg(lost=pl.len().cast(pl.Int64))
        counts = counts.join(
            work.group_by("pid", "step").agg(kept=pl.len(), unclaimed=_UNCLAIMED), ["pid", "step"]
        )
        damaged = counts.filter(pl.col("lost") - pl.col("unclaimed") > NOTABLE_LOSS * pl.col("kept"))["index"]
        partial = pl.col("partial") | pl.col("index").is_in(damaged.implode())
        steps = steps.with_columns(partial=partial).drop("index")
        capture.warnings.add(_STEPS_LOST, len(damaged))
        in_all = max(len(self.lost) - work.select(_UNCLAIMED).item(), 0)
        if steps["partial"].all() and in_all > NOTABLE_LOSS * len(work):
            capture.warnings.add(_WORK_LOST, in_all)
        facts = msgspec.structs.replace(capture.facts, lost_launches=in_all)
        return replace(capture, steps=steps, facts=facts)


def _runs_work(call: str | None) -> bool:
    return any(word in (call or "") for word in ("LaunchKernel", "LaunchCooperativeKernel", "GraphLaunch"))


def _apart_from(lost: pl.DataFrame, kept: pl.DataFrame) -> pl.DataFrame:
    """Drop the lost launches that overlap a kept one.

    A runtime call can have the driver's call inside it, and the kernel then carries the id of only one.
    """
    lost = lost.sort("start")
    starts, reach = lost["start"], lost["end"].cum_max()
    near = pl.lit(starts).search_sorted(pl.col("end"), "right") > pl.lit(reach).search_sorted(pl.col("start"))
    kept = filtered(kept, near)
    both = pl.concat([lost.with_columns(is_lost=True), kept.with_columns(is_lost=False)])
    both = both.sort("pid", "tid", "start", -pl.col("end"))
    begins = (pl.col("start") >= pl.col("end").cum_max().shift()).fill_null(True)
    both = both.with_columns(launch=begins.cum_sum().over("pid", "tid"))
    launch = ("pid", "tid", "launch")
    return both.filter(pl.col("is_lost").all().over(launch)).unique(launch).select(lost.columns)
