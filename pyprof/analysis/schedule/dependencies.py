"""Builds a process's graph from its tables, whatever format they came from.

An edge that the trace lacks is inferred where something began just as work elsewhere ended, and nothing else
explains why it had not begun before.
"""

import numpy as np
import polars as pl

from pyprof.analysis.rows import END
from pyprof.analysis.schedule.graph import Edges, Graph, Link
from pyprof.analysis.schedule.spans import Times
from pyprof.analysis.schedule.streams import Streams, last_to_end, named_waits, unnamed_waits
from pyprof.analysis.schedule.threads import (
    LATEST_CLOSE_NS,
    Host,
    cpu_host,
    gpu_host,
    stretch_at,
    stretches_of,
)

GRAPH_COLUMNS = (
    *(
        "kind",
        "start",
        "duration",
        "tid",
        "device",
        "stream",
        "launch_start",
        "launch_end",
        "replayed",
        "dir",
    ),
    *("phase", "category", "step"),
)
LONGEST_LAG_NS = 50_000  # a usual lag is no longer, and a longer one needs an explanation
SHORTEST_WAIT_NS = 10_000  # a shorter delay is jitter
# How far the host's and the device's clocks may disagree, for an edge that the trace names and for one inferred.
NAMED_SKEW_NS, INFERRED_SKEW_NS = 1_000_000, 2_000


def build_graph(
    rows: pl.DataFrame, calls: pl.DataFrame, syncs: pl.DataFrame, spells: pl.DataFrame, moments: Times
) -> Graph:
    """Builds the graph of rows that have start times. `moments` are host times that a replay must be able to move."""
    firsts = [rows["start"], rows["launch_start"], pl.Series(moments)]
    origin = int(pl.concat([each.alias("first") for each in firsts]).to_frame().min().item())
    last = max(rows.select(END.max()).item(), moments.max(initial=origin))
    calls, syncs, spells = (
        table.filter(pl.col("end") > origin, pl.col("start") <= last).with_columns(
            pl.col("start", "end") - origin
        )
        for table in (calls, syncs, spells)
    )
    on_cpu = bool(rows["kind"].eq_missing("cpu").all())
    host = cpu_host(rows, calls, origin) if on_cpu else gpu_host(rows, calls, origin, moments)
    stretches = stretches_of(host, spells, moments - origin)

    count, work_start = len(rows), rows["start"].to_numpy() - origin
    end = np.r_[work_start + rows["duration"].to_numpy(), stretches["end"].to_numpy()]
    launched = host.anchor.is_not_null().to_numpy()
    launcher = np.where(
        launched, count + stretch_at(stretches, host.lane, host.anchor.fill_null(0).to_numpy()), -1
    )
    issued = np.where(launched, end[launcher], work_start)
    streams = Streams(rows, ["tid"] if on_cpu else ["device", "stream"], issued)
    # Everything that a task waits for was issued before it, so that order suits any replay.
    place = np.empty(len(end), np.int64)
    place[np.argsort(np.r_[2 * streams.issued + 1, 2 * end[count:]], kind="stable")] = np.arange(len(end))
    latest = np.r_[work_start, end[count:]]

    def possible(edges: Edges) -> Edges:
        skew = np.where(edges.inferred, INFERRED_SKEW_NS, LATEST_CLOSE_NS if on_cpu else NAMED_SKEW_NS)
        in_time = end[edges.source] <= latest[edges.target] + skew
        return edges.only(in_time & (place[edges.source] < place[edges.target]))

    follows = count + 1 + np.flatnonzero(np.diff(stretches["lane"].to_numpy()) == 0)
    blocked = count + stretch_at(stretches, host.blocks["lane"].to_numpy(), host.blocks["end"].to_numpy())
    events, awaited = named_waits(streams, syncs)
    edges = Edges.joined(
        Edges.of(follows - 1, follows, Link.THREAD),
        _handing_over(host, launcher, streams.previous, work_start, end, on_cpu),
        possible(events),
        unnamed_waits(streams, syncs, rows, origin, possible),
        possible(_blocking(host, blocked, streams, awaited, end)),
    )
    if not on_cpu:
        suspects = np.r_[np.arange(count), blocked]
        edges = Edges.joined(edges, possible(_inferred(edges, suspects, latest, end, count)))
    edges = edges.only(np.argsort(place[edges.target], kind="stable"))
    duration = np.r_[rows["duration"].to_numpy(), np.zeros(len(stretches), np.int64)]
    duration[follows] = (end - edges.ready(end))[follows].clip(0)
    return Graph.settled(origin, rows, stretches, end, duration, edges)


def _handing_over(
    host: Host, launcher: Times, previous: Times, start: Times, end: Times, on_cpu: bool
) -> Edges:
    """Each row follows its launch and the row before it on its stream. One with neither follows the origin."""
    rows, origin_task = np.arange(len(start)), len(start)
    launch = np.where(launcher >= 0, end[launcher], 0)
    free = np.where(previous >= 0, end[previous], 0)
    # A launch's latency shows when the stream was idle, and the gap between kernels when it was not.
    latency = 0 if on_cpu else _usual((start - launch)[(launcher >= 0) & (free <= launch)])
    gap = 0 if on_cpu else _usual((start - free)[(previous >= 0) & (launch + latency < free)])
    # A launch from inside another thread's blocking call has no cut of its own.
    delay = np.where(launcher >= 0, host.anchor.fill_null(0).to_numpy() - launch, 0)
    source = np.where((launcher < 0) & (previous < 0), origin_task, launcher)
    return Edges.joined(
        Edges.of(source, rows, Link.LAUNCH, delay + latency), Edges.of(previous, rows, Link.STREAM, gap)
    )


def _usual(lags: Times) -> int:
    short = lags[lags <= LONGEST_LAG_NS]
    return int(np.quantile(short, 0.5, method="lower")) if len(short) else 0


def _blocking(host: Host, tasks: Times, streams: Streams, awaited: dict[int, set[int]], end: Times) -> Edges:
    """What each blocking call waits for, as far as the trace or the call's name says."""
    blocks = host.blocks
    guessed = blocks["reach"].eq_missing("guessed").to_numpy()
    parts = [Edges.of(blocks["row"].fill_null(-1).to_numpy(), tasks, Link.BLOCK, inferred=guessed)]
    ends = blocks["end"].to_numpy()
    is_named = np.isin(ends, list(awaited))
    pairs = [
        (row, task) for task, end in zip(tasks[is_named], ends[is_named], strict=True) for row in awaited[end]
    ]
    parts.append(Edges.between(pairs, Link.BLOCK))
    on_device, on_stream = (
        blocks["reach"].eq_missing(reach).to_numpy() & ~is_named for reach in ("device", "stream")
    )
    if (on_device | on_stream).any():
        lanes, latest, latest_issued = (
            blocks["lane"].to_numpy(),
            np.full(len(tasks), -1),
            np.full(len(tasks), -1),
        )
        for rows in streams.last_issued(blocks["start"].to_numpy()):
            parts.append(_first_waits(rows[on_device], tasks[on_device], lanes[on_device], end))
            # A stream that isn't named is taken to be the one that was last given work.
            issued = np.where(rows >= 0, streams.issued[rows], -1)
            latest, latest_issued = (
                np.where(issued > latest_issued, rows, latest),
                np.maximum(issued, latest_issued),
            )
        is_guessed = len(streams.members) > 1
        parts.append(Edges.of(latest[on_stream], tasks[on_stream], Link.BLOCK, inferred=is_guessed))
    return Edges.joined(*parts)


def _first_waits(rows: Times, tasks: Times, lanes: Times, end: Times) -> Edges:
    """Each task waits for its row, unless the call before it on its thread already saw that row end."""
    is_repeat = np.zeros(len(rows), bool)
    is_repeat[1:] = (np.diff(rows) == 0) & (np.diff(lanes) == 0) & (end[rows[1:]] < end[tasks[:-1]])
    return Edges.of(np.where(is_repeat, -1, rows), tasks, Link.BLOCK)


def _inferred(known: Edges, suspects: Times, latest: Times, end: Times, count: int) -> Edges:
    ready = known.ready(end)
    late = suspects[latest[suspects] - ready[suspects] > SHORTEST_WAIT_NS]
    if not len(late):
        return known.only(late)
    is_work = late < count
    # The host may take long to return from a wait, but work starts promptly.
    after = np.maximum(ready[late], np.where(is_work, latest[late] - LONGEST_LAG_NS, 0))
    source = last_to_end(end[:count], after, latest[late])
    return Edges.joined(
        Edges.of(source[is_work], late[is_work], Link.EVENT, inferred=True),
        Edges.of(source[~is_work], late[~is_work], Link.BLOCK, inferred=True),
    )
