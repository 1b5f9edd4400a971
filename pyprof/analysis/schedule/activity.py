"""What each device was doing over time: computing, communicating, copying or nothing."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from pyprof.analysis.rows import END, IS_COMMUNICATION, IS_COPY
from pyprof.analysis.schedule.spans import Spans, Times
from pyprof.analysis.totals import Split

STRAY_SHARE = 0.01  # a device with this share of the busiest one's work is not part of the job


@dataclass(frozen=True)
class Activity:
    """When one device was busy, and with what. All of a process's CPU rows count as one device."""

    device: int | None
    rows: pl.DataFrame  # start, end, launch_end; ordered by start
    compute: Spans
    communication: Spans
    kernels: Spans  # those two together
    busy: Spans

    @property
    def extent(self) -> Spans:
        return Spans(self.busy.start[:1], self.busy.end[-1:])

    def splits(self, start: Times, end: Times) -> Times:
        """A row of `Split`'s fields for each interval."""
        nested = [spans.within(start, end) for spans in (self.compute, self.kernels, self.busy)]
        return np.diff(np.column_stack([*nested, end - start]), prepend=0)

    def split(self, window: Spans) -> Split:
        return Split(*self.splits(window.start, window.end).sum(axis=0).tolist())


def _spans(rows: pl.DataFrame) -> Spans:
    return Spans.covering(rows["start"].to_numpy(), rows["end"].to_numpy())


def _by_device(rows: pl.DataFrame) -> list[pl.DataFrame]:
    if rows["device"].n_unique() == 1:
        return [rows]
    return rows.sort("device", maintain_order=True).partition_by("device")


def busy_and_span(rows: pl.DataFrame) -> tuple[int, int]:
    """The busy time and the span, each summed over devices. Processes that share a GPU count their overlap once.

    So are the ranks of a merged trace, each of which numbers its devices from 0.
    """
    cpu = pl.when(pl.col("device").is_null()).then(-1 - pl.col("pid").fill_null(0))
    gpu = pl.col("device") + pl.col("rank").fill_null(0) * 2**20
    busy = span = 0
    for part in _by_device(rows.select("start", end=END, device=pl.coalesce(gpu, cpu))):
        busy += _spans(part).total
        span += part.select(pl.col("end").max() - pl.col("start").min()).item()
    return busy, span


def measure_activity(rows: pl.DataFrame) -> list[Activity]:
    """The devices that one process works on."""
    narrow = rows.select("device", "start", "launch_end", end=END, copy=IS_COPY, talks=IS_COMMUNICATION)
    activities = []
    for part in _by_device(narrow):
        times = part.select("start", "end", "copy", "talks")
        communication = _spans(times.filter("talks"))
        kernels = _spans(times.filter(pl.col("talks") | ~pl.col("copy")))
        compute = _spans(times.filter(~pl.col("talks") & ~pl.col("copy"))) if communication.total else kernels
        ordered = part if part["start"].is_sorted() else part.sort("start")
        activities.append(Activity(part["device"][0], ordered, compute, communication, kernels, _spans(part)))
    most = max(activity.busy.total for activity in activities)
    return [activity for activity in activities if activity.busy.total > STRAY_SHARE * most]
