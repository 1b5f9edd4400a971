"""What each device was doing over time: computing, communicating, copying or nothing."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from pyprof.analysis.rows import END, IS_COMMUNICATION, IS_COPY
from pyprof.analysis.schedule.spans import Spans, Times
from pyprof.analysis.totals import Split
from pyprof.model.large.windows import filtered, parts_by, sorted_by, with_columns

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


def _spans(rows: pl.DataFrame, chosen: pl.Series | None = None) -> Spans:
    if chosen is not None:
        rows = filtered(rows.select("start", "end"), chosen)
    return Spans.covering(rows["start"].to_numpy(), rows["end"].to_numpy())


def _by_device(rows: pl.DataFrame) -> list[pl.DataFrame]:
    parts = dict(parts_by(rows, "device"))
    return [parts[device] for device in sorted(parts, key=lambda device: (device is not None, device))]


def busy_and_span(rows: pl.DataFrame) -> tuple[int, int]:
    """The busy time and the span, each summed over devices. Processes that share a GPU count their overlap once.

    So are the ranks of a merged trace, each of which numbers its devices from 0.
    """
    cpu = pl.when(pl.col("device").is_null()).then(-1 - pl.col("pid").fill_null(0))
    gpu = pl.col("device") + pl.col("rank").fill_null(0) * 2**20
    busy = span = 0
    for part in _by_device(
        with_columns(rows, end=END, device=pl.coalesce(gpu, cpu)).select("start", "end", "device")
    ):
        busy += _spans(part).total
        span += part.select(pl.col("end").max() - pl.col("start").min()).item()
    return busy, span


def measure_activity(rows: pl.DataFrame) -> list[Activity]:
    """The devices that one process works on."""
    narrow = with_columns(rows, end=END, copy=IS_COPY, talks=IS_COMMUNICATION)
    activities = []
    for part in _by_device(narrow.select("device", "start", "end", "launch_end", "copy", "talks")):
        talks, copy = part["talks"], part["copy"]
        communication, kernels = _spans(part, talks), _spans(part, talks | ~copy)
        compute = _spans(part, ~talks & ~copy) if communication.total else kernels
        ordered = part if part["start"].is_sorted() else sorted_by(part, "start")
        activities.append(Activity(part["device"][0], ordered, compute, communication, kernels, _spans(part)))
    most = max(activity.busy.total for activity in activities)
    return [activity for activity in activities if activity.busy.total > STRAY_SHARE * most]
