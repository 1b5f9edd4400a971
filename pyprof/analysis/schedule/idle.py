"""Blames each gap in a device's work on what the host was doing."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pyprof.analysis.schedule.activity import Activity
from pyprof.analysis.schedule.spans import Spans, Times
from pyprof.analysis.totals import Idle, Place, Split
from pyprof.model.large.windows import filtered, table_by_windows

LONGEST_LAUNCH_NS = 1_000_000  # a host that launches nothing for longer is doing something else
LAUNCH_LATENCY_NS = 20_000  # from a launch's return to its kernel's start, on an idle device
SHORTEST_STALL_NS = 50_000  # a device takes a few microseconds between any two kernels, or nodes of a graph
SYNC_RUN_NS = 1_000_000  # synchronising calls closer than this act as one


@dataclass(frozen=True)
class Gaps:
    """The wall time of one process's devices."""

    split: Split
    idle: Idle
    calls: pl.DataFrame  # the HOST rows behind data, sync and alloc; `duration` is each one's idle time
    launch_gaps: int
    communication_ns: int  # hidden or not
    spells: pl.DataFrame  # the SPELLS rows behind `idle.host_ns`; `duration` is each one's idle time
    stalled_ns: int  # the part of `idle.queued_ns` that is in long gaps

    @property
    def recurring_ns(self) -> int:
        """The wall time without what happens only once."""
        return self.split.total_ns - self.idle.first_use_ns


def find_gaps(
    activities: list[Activity], steps: Spans | None, host: pl.DataFrame, spells: pl.DataFrame
) -> Gaps:
    """Explains the idle time within the steps, or else each device's extent.

    `host` has the launching threads' calls.
    """
    each = [_blame_idle(activity, steps or activity.extent, host, spells) for activity in activities]
    return Gaps(
        sum((gaps.split for gaps in each), Split()),
        sum((gaps.idle for gaps in each), Idle()),
        pl.concat(gaps.calls for gaps in each),
        sum(gaps.launch_gaps for gaps in each),
        sum(gaps.communication_ns for gaps in each),
        pl.concat(gaps.spells for gaps in each),
        sum(gaps.stalled_ns for gaps in each),
    )


def call_places(calls: pl.DataFrame) -> Counter[tuple[str, Place]]:
    """The idle time of host calls, by what the user wrote and where."""
    name = pl.coalesce("op", "name").cast(pl.String).fill_null("a call")
    sums = calls.group_by(name, "path", "line", "line_is_def", maintain_order=True).agg(
        pl.col("duration").sum()
    )
    ranked = sums.sort("duration", descending=True, maintain_order=True)
    return Counter(
        {(name, Place(path, line, bool(is_def))): ns for name, path, line, is_def, ns in ranked.iter_rows()}
    )


def idle_spans(
    activity: Activity, window: Spans, host: pl.DataFrame, spells: pl.DataFrame
) -> dict[str, Spans]:
    """When the device was idle, under each of `Idle`'s fields."""
    by_cause: dict[str, Spans] = {}
    left = window - activity.busy

    def blame(cause: str, remaining: Spans) -> None:
        nonlocal left
        by_cause[cause], left = left - remaining, remaining

    _blame_idle(activity, window, host, spells, blame)
    if activity.device is None:
        return by_cause | {"host_ns": left}
    for cause, chosen in _launch_causes(left, activity.rows).items():
        blamed = Spans(left.start[chosen], left.end[chosen])
        by_cause[cause] = blamed | by_cause[cause] if cause in by_cause else blamed
    return by_cause


def _blame_idle(
    activity: Activity,
    window: Spans,
    host: pl.DataFrame,
    spells: pl.DataFrame,
    after: Callable[[str, Spans], None] = lambda cause, remaining: None,
) -> Gaps:
    """Blames idle time on loading data, first uses, syncs, allocation and launches. `after` hears what is left."""
    idle_time = window - activity.busy
    # While launched work has yet to start, nothing that the host does is holding the device up.
    launched = filtered(activity.rows.select("launch_end", "start"), pl.col("launch_end").is_not_null())
    gaps = idle_time - Spans.covering(
        launched["launch_end"].to_numpy() + LAUNCH_LATENCY_NS, launched["start"].to_numpy()
    )
    queued, stalled = idle_time.total - gaps.total, _long_part(idle_time - gaps)
    after("queued_ns", gaps)
    loads, syncs, allocations = (_calls(host, kind) for kind in ("data", "sync", "alloc"))

    data = gaps.within(*_bounds(loads))
    gaps -= Spans.covering(*_bounds(loads))
    after("data_ns", gaps)
    first_uses = Spans.covering(*_bounds(_calls(host, "first_use")))
    first_use = gaps.overlap(first_uses)
    gaps -= first_uses
    after("first_use_ns", gaps)
    sync, catching_up = _blame_syncs(gaps, activity.busy, *_bounds(syncs))
    gaps = gaps - Spans.covering(*_bounds(syncs)) - catching_up
    after("sync_ns", gaps)
    alloc = gaps.within(*_bounds(allocations))
    gaps -= Spans.covering(*_bounds(allocations))
    after("alloc_ns", gaps)

    idle = Idle(data_ns=int(data.sum()), sync_ns=int(sync.sum()), alloc_ns=int(alloc.sum()), queued_ns=queued)
    idle.first_use_ns = first_use
    launch_gaps = 0
    if activity.device is None:
        idle.host_ns = gaps.total
    else:
        launches, launch_gaps, gaps = _blame_launches(gaps, activity.rows)
        idle += launches
    blamed = pl.Series("duration", np.concatenate([data, sync, alloc]))
    calls = pl.concat([loads, syncs, allocations]).with_columns(blamed).filter(pl.col("duration") > 0)
    spells = spells.with_columns(duration=gaps.within(*_bounds(spells))).filter(pl.col("duration") > 0)
    return Gaps(
        activity.split(window),
        idle,
        calls,
        launch_gaps,
        activity.communication.overlap(window),
        spells,
        stalled,
    )


def _long_part(queued: Spans) -> int:
    lengths = queued.end - queued.start
    return int(lengths[lengths >= SHORTEST_STALL_NS].sum())


def _calls(host: pl.DataFrame, activity: str) -> pl.DataFrame:
    """The calls of one kind, cut so that none overlaps an earlier one."""
    calls = host.filter(pl.col("activity") == activity, pl.col("end") >= pl.col("start"))
    calls = calls.sort("start", "end", descending=[False, True], maintain_order=True)
    reach = pl.col("end").cum_max()
    return calls.with_columns(start=pl.max_horizontal("start", reach.shift()), end=reach)


def _bounds(calls: pl.DataFrame) -> tuple[Times, Times]:
    return calls["start"].to_numpy(), calls["end"].to_numpy()


def _blame_syncs(gaps: Spans, busy: Spans, start: Times, end: Times) -> tuple[Times, Spans]:
    """Each call's idle time, and the stretches after the calls in which the host caught up.

    A call that waits for the GPU leaves it with an empty queue. Without the call, the host would have
    been ahead by the time that it waited, so at most that much of the gap that follows is its fault.
    """
    during = gaps.within(start, end)
    if not len(start):
        return during, Spans(start, end)
    waited = busy.within(start, end)
    following = np.searchsorted(busy.end, end, "right")
    has_more = following < len(busy.start)
    work_resumes = np.where(
        has_more, busy.start[following.clip(max=len(busy.start) - 1)], np.iinfo(np.int64).max
    )
    until = np.minimum(work_resumes, np.r_[start[1:], max(end[-1], busy.end[-1]) + waited.sum()])

    # In a run of calls the first does the waiting and the gap follows the last, so they share one lead.
    run = np.cumsum(np.r_[True, start[1:] - end[:-1] > SYNC_RUN_NS]) - 1
    first = np.flatnonzero(np.diff(run, prepend=-1))
    lead = np.add.reduceat(waited, first)
    length = np.maximum(until - end, 0)
    used = np.cumsum(length) - length
    caught_up = end + np.clip(lead[run] - (used - used[first][run]), 0, length)

    after = np.add.reduceat(gaps.within(end, caught_up), first)
    shares = (after[run] * (waited / np.maximum(lead[run], 1))).astype(np.int64)
    shares[first] += after - np.add.reduceat(shares, first)
    return during + shares, Spans.covering(end, caught_up)


def _launch_causes(gaps: Spans, rows: pl.DataFrame) -> dict[str, NDArray[np.bool_]]:
    """Tells each gap's cause. A gap is the host's if it began before the next row's launch returned."""
    starts = rows["start"].to_numpy()

    def in_window(window: slice) -> pl.DataFrame:
        start, end = gaps.start[window], gaps.end[window]
        following = np.searchsorted(starts, end, "left")
        launched = rows["launch_end"].gather(following.clip(max=len(starts) - 1))
        is_last = pl.Series(following == len(starts))
        late = is_last | (launched > pl.Series(start)).fill_null(False)
        long = late & pl.Series(end - start > LONGEST_LAUNCH_NS)
        return pl.DataFrame({"unrecorded": launched.is_null() & ~is_last, "late": late, "long": long})

    unrecorded, late, long = (flags.to_numpy() for flags in table_by_windows(len(gaps.start), in_window))
    return {
        "launch_ns": late & ~long,
        "host_ns": long,
        "unknown_ns": unrecorded,
        "queued_ns": ~late & ~unrecorded,
    }


def _blame_launches(gaps: Spans, rows: pl.DataFrame) -> tuple[Idle, int, Spans]:
    """The idle time that launches explain, the number of short gaps, and the spans of the long ones."""
    causes, length = _launch_causes(gaps, rows), gaps.end - gaps.start
    idle, long = (
        Idle(**{cause: int(length.sum(where=chosen)) for cause, chosen in causes.items()}),
        causes["host_ns"],
    )
    return idle, int(np.count_nonzero(causes["launch_ns"])), Spans(gaps.start[long], gaps.end[long])
