"""Chooses the part of a long recording that stands for all of it in a replay."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pyprof.analysis.process import Process
from pyprof.analysis.rows import END, TIME
from pyprof.analysis.schedule.spans import Spans

FEWEST_PERIODS = 2  # the first one serves only to fill the GPU's queue
TYPICAL = 0.04  # of the time; what a sample spends differently from the whole run, summed over the parts
GROWTHS = (1, 2, 4, 8)  # a run too uneven for a small sample gets a larger one, but replays must stay quick
BLOCKS_IN_A_SAMPLE = 8  # a run without steps is cut into blocks of rows, which serve as its periods
_WAITS = ("data", "sync", "alloc")


def typical_steps(rank: Process, most_rows: int) -> pl.Expr:
    """True in the rows of some consecutive counted steps."""
    steps = rank.counted.select("start", "end", period="step")
    return pl.col("step").is_between(*_typical(rank, steps, pl.col("step"), most_rows))


def typical_rows(rank: Process, most_rows: int) -> pl.Expr:
    """True in some consecutive rows, by their place `row`."""
    size = max(most_rows // BLOCKS_IN_A_SAMPLE, 1)
    period = pl.int_range(pl.len()) // size
    blocks = rank.rows.group_by(period=period).agg(pl.col("start").min(), end=END.max()).sort("period")
    blocks = blocks.with_columns(end=pl.coalesce(pl.col("start").shift(-1), "end"))
    return (pl.col("row") // size).is_between(*_typical(rank, blocks, period, most_rows))


def _typical(rank: Process, periods: pl.DataFrame, period: pl.Expr, most_rows: int) -> tuple[int, int]:
    """The first and last period of the earliest stretch that spends its time as the whole run does."""
    work = rank.rows.group_by("category", period=period).agg(TIME, rows=pl.len())
    work = work.join(periods.select("period").with_row_index("place"), "period")
    parts = _parts(rank, periods, work)
    usual_rows = max(int(work["rows"].sum()) / periods.height, 1)
    counts = {
        min(max(int(growth * most_rows / usual_rows), FEWEST_PERIODS), periods.height) for growth in GROWTHS
    }
    best = np.inf, 0, periods.height
    for count in sorted(counts):
        # Of the typical ones the first is taken, so that the ranks of a job choose the same steps.
        distances = _distances(parts, count).clip(TYPICAL)
        best = min(best, (float(distances.min()), int(distances.argmin()), count))
        if best[0] <= TYPICAL:
            break
    _, first, count = best
    numbers = periods["period"].to_numpy()[first : first + count]
    return int(numbers.min()), int(numbers.max())


def _parts(rank: Process, periods: pl.DataFrame, work: pl.DataFrame) -> NDArray[np.int64]:
    """A row for each period: its time, the host's waits of each kind, and the work of each category."""
    start, end = periods["start"].to_numpy(), periods["end"].to_numpy()
    parts = [end - start]
    if rank.has_peers and work["category"].eq_missing("communication").any():
        return np.column_stack(parts)  # only the time is the same on all ranks
    for activity in _WAITS:
        calls = rank.host_calls.filter(activity=activity)
        parts.append(Spans.covering(calls["start"], calls["end"]).within(start, end))
    for own in work.partition_by("category"):
        parts.append(np.bincount(own["place"], own["duration"], periods.height).astype(np.int64))
    return np.column_stack(parts)


def _distances(parts: NDArray[np.int64], count: int) -> NDArray[np.float64]:
    """How unlike the whole each stretch of `count` periods is, with and without its first."""
    sums, usual = np.cumsum(np.pad(parts, ((1, 0), (0, 0))), axis=0), parts.mean(axis=0)
    distances = []
    for skipped in range(min(count, 2)):
        means = (sums[count:] - sums[skipped : len(sums) - count + skipped]) / (count - skipped)
        distances.append(np.abs(means - usual).sum(axis=1) / max(usual[0], 1))
    return np.max(distances, axis=0)
