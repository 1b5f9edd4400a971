"""The host's side of the graph: its threads as lanes, cut into stretches at every launch and wait.

The autograd thread runs while the thread that called `backward()` waits, so the two are one lane. So are helpers that
launch now and then. Only threads that keep launching side by side have lanes of their own.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.rows import END, IS_COMMUNICATION, TIME
from pyprof.analysis.schedule.spans import Spans, Times
from pyprof.analysis.schedule.streams import last_to_end
from pyprof.model.tables import TEXT

SIDE_BY_SIDE_SHARE = 0.1  # of the launches, those that follow another thread's
SLOW_LAUNCH_NS = 100_000  # an ordinary launch takes a few microseconds, so this one waited for something
FULL_QUEUE = 64  # with this many launches pending, a slow one is taken to wait for room in the queue
# Behind short kernels each launch waits only a little. It shows by taking this many times as long as the quickest
# tenth of the launches, while the queue is within this share of the deepest that it ever gets.
SLOWED_FACTOR, QUICKEST, NEARLY_FULL = 2, 0.1, 0.9
SHORTEST_WAIT_NS = 50_000  # of a CPU thread for a collective
# The thread that a CPU collective wakes can take its core, and the collective's range then closes that much later.
LATEST_CLOSE_NS, LATEST_CLOSE_SHARE = 5_000_000, 0.25  # the share is of the wait
OVERLAP_SHARE = 0.05  # a CPU thread that overlaps the main one by more runs beside it

# A call in which the host waits for work: `row` if that is known, else what `reach` says.
BLOCKS = {"lane": pl.Int64, "start": pl.Int64, "end": pl.Int64, "row": pl.Int64, "reach": pl.String}


class Host(NamedTuple):
    """What the host's threads did. Times count from the graph's origin."""

    lane: Times  # of each row's launch
    anchor: pl.Series  # when each row was handed over; null if that wasn't recorded
    blocks: pl.DataFrame
    calls: pl.DataFrame  # the HOST rows of the threads that launch, with their `lane`


def gpu_host(rows: pl.DataFrame, calls: pl.DataFrame, origin: int, moments: Times) -> Host:
    """`moments` are others at which the host is known to have run, such as the ends of its steps."""
    lanes = _own_lanes(rows)
    lane = (
        pl.col("tid").replace_strict(lanes, default=0, return_dtype=pl.Int64)
        if lanes
        else pl.lit(0, pl.Int64)
    )
    calls = calls.with_columns(lane=lane)
    launches = rows.select(
        "kind",
        "replayed",
        talks=IS_COMMUNICATION,
        row=pl.int_range(pl.len()),
        lane=lane,
        start=pl.col("launch_start") - origin,
        end=pl.col("launch_end") - origin,
        work_start=pl.col("start") - origin,
        work_end=END - origin,
    )
    name = pl.col("name").cast(pl.String).fill_null("")
    whole_device = pl.when(name.str.contains("Device|Ctx|Thread|Free")).then(pl.lit("device"))
    reach = whole_device.when(name.str.contains("Event")).then(pl.lit("unknown")).otherwise(pl.lit("stream"))
    waits = calls.filter(
        (pl.col("activity") == "sync") | ((pl.col("activity") == "alloc") & name.str.contains("Free"))
    )
    copies = launches.filter(pl.col("kind") == "memcpy", pl.col("work_end") <= pl.col("end"))
    blocks = [
        copies.with_columns(reach=None),
        waits.with_columns(row=None, reach=reach),
        _in_a_full_queue(launches).with_columns(reach=pl.lit("unknown")),
    ]
    if waits.is_empty():
        blocks.append(
            _idle_through_collectives(launches, moments - origin).with_columns(reach=pl.lit("guessed"))
        )
    early = (
        pl.col("work_start").min().over("start", "lane")
        if launches["replayed"].any()
        else pl.col("work_start")
    )
    anchor = launches.select(pl.when(early < pl.col("end")).then("start").otherwise("end")).to_series()
    return Host(launches["lane"].to_numpy(), anchor, _apart(blocks), calls)


def cpu_host(rows: pl.DataFrame, calls: pl.DataFrame, origin: int) -> Host:
    """An op is work that its thread launches and then waits for. Other threads are like streams."""
    ops = rows.select(
        row=pl.int_range(pl.len()),
        lane=0,
        start=pl.col("start") - origin,
        end=END - origin,
        reach=None,
        inline=pl.col("tid").fill_null(0).is_in(_taking_turns(rows))
        & ~(IS_COMMUNICATION & (pl.col("tid").n_unique() > 1)),
        talks=IS_COMMUNICATION,
    )
    inline = ops.filter("inline")
    # A collective that ends while no op runs is what the thread was waiting for.
    last_op = inline.select(op_start="start", op_end=pl.col("end").cum_max())
    awaited = (
        ops.filter(~pl.col("inline"), "talks")
        .sort("end")
        .join_asof(last_op, left_on="end", right_on="op_start", check_sortedness=False)
        .with_columns(start=pl.max_horizontal("start", "op_end"))
        .filter(pl.col("end") - pl.col("start") >= SHORTEST_WAIT_NS)
    )
    blocks = _apart([inline, awaited, _closed_late(ops.filter(~pl.col("inline"), "talks"), inline)])
    return Host(np.zeros(len(rows), np.int64), ops["start"], blocks, calls.with_columns(lane=0))


def _closed_late(collectives: pl.DataFrame, inline: pl.DataFrame) -> pl.DataFrame:
    """Pauses of the main thread that end just before a collective does, and that none ending nearer explains."""
    pauses = inline.select(paused=pl.col("end").cum_max().shift(), resumed="start")
    pauses = pauses.filter(pl.col("resumed") - pl.col("paused") >= SHORTEST_WAIT_NS)
    pairs = pauses.join_asof(
        collectives.sort("end"), left_on="resumed", right_on="end", strategy="nearest", check_sortedness=False
    ).with_columns(start=pl.max_horizontal("start", "paused"))
    latest = pl.min_horizontal(LATEST_CLOSE_NS, LATEST_CLOSE_SHARE * (pl.col("resumed") - pl.col("start")))
    return pairs.filter((pl.col("end") - pl.col("resumed")).is_between(0, latest)).with_columns(end="resumed")


def _own_lanes(rows: pl.DataFrame) -> dict[int, int]:
    forward = rows.lazy().filter(pl.col("dir").ne_missing("bprop"), pl.col("phase").ne_missing("data"))
    forward = forward.select("tid", "launch_start").drop_nulls()
    if forward.select(pl.col("tid").n_unique()).collect().item() < 2:
        return {}
    turns = forward.sort("launch_start").with_columns(turn=pl.col("tid") != pl.col("tid").shift())
    threads = (
        turns.group_by("tid")
        .agg(pl.len(), pl.col("turn").sum())
        .sort("len", "tid", descending=True)
        .collect()
    )
    busy = threads.slice(1).filter(pl.col("turn") > SIDE_BY_SIDE_SHARE * threads["len"][0])
    return {tid: lane for lane, tid in enumerate(busy["tid"], 1)}


def _taking_turns(rows: pl.DataFrame) -> list[int]:
    """The busiest CPU thread, and those that run only while it doesn't."""
    ops = rows.filter(~IS_COMMUNICATION | IS_COMMUNICATION.all()).select(
        "start", "duration", pl.col("tid").fill_null(0)
    )
    threads = (
        ops.group_by("tid").agg("start", END.alias("end"), TIME).sort("duration", "tid", descending=True)
    )
    spans = {tid: Spans.covering(start, end) for tid, start, end, _ in threads.iter_rows()}
    main = next(iter(spans.values()))
    return [
        tid for tid, own in spans.items() if own is main or own.overlap(main) <= OVERLAP_SHARE * own.total
    ]


def _in_a_full_queue(launches: pl.DataFrame) -> pl.DataFrame:
    """The launches that waited for room, each with the `row` whose end made it, if one ended meanwhile."""
    known = launches.drop_nulls("start")
    issued, done = (
        known[column].sort().search_sorted(known["start"]).cast(pl.Int64) for column in ("start", "work_end")
    )
    pending, lasts = pl.lit(issued - done), pl.col("end") - pl.col("start")
    usual = lasts.filter(pending < FULL_QUEUE).quantile(QUICKEST)
    is_slowed = (lasts > SLOWED_FACTOR * usual) & (pending >= NEARLY_FULL * pending.max())
    slow = known.filter(
        pending >= FULL_QUEUE, (lasts > SLOW_LAUNCH_NS) | (is_slowed & pl.col("replayed").ne_missing(True))
    )
    if slow.is_empty():
        return slow
    freeing = last_to_end(launches["work_end"].to_numpy(), slow["start"].to_numpy(), slow["end"].to_numpy())
    return slow.with_columns(row=pl.Series(freeing).replace(-1, None))


def _idle_through_collectives(launches: pl.DataFrame, moments: Times) -> pl.DataFrame:
    """Infers an unrecorded wait where the host launches nothing during a collective, and goes on right after it."""
    known, moments = launches.drop_nulls("start").sort("start"), np.sort(moments)
    following = np.r_[moments, -1][np.searchsorted(moments, known["work_end"].to_numpy())]
    known = known.with_columns(
        resumes=pl.min_horizontal(pl.col("start").shift(-1), pl.Series(following).replace(-1, None))
    )
    lasts = pl.col("work_end") - pl.col("work_start")
    promptly = (pl.col("resumes") - pl.col("work_end")).is_between(
        0, pl.max_horizontal(SLOW_LAUNCH_NS, lasts / 10)
    )
    return known.filter("talks", promptly, lasts >= SHORTEST_WAIT_NS).with_columns(
        start="end", end="work_end"
    )


def _apart(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """Blocks cut so that none overlaps an earlier one of its lane. Of equal ones the first given stays."""
    blocks = pl.concat(
        part.select(pl.col(name).cast(kind) for name, kind in BLOCKS.items()) for part in parts
    )
    blocks = blocks.sort("lane", "start", maintain_order=True)
    reach = pl.col("end").cum_max().shift().over("lane")
    return blocks.with_columns(start=pl.max_horizontal("start", reach, 0)).filter(
        pl.col("end") > pl.col("start")
    )


def stretches_of(host: Host, spells: pl.DataFrame, moments: Times) -> pl.DataFrame:
    """Cuts each thread's time into stretches. The main thread is also cut at `moments` and at its spells."""
    launched = host.anchor.is_not_null().to_numpy()
    anchor = host.anchor.fill_null(0).to_numpy()
    parts = []
    for lane in range(int(host.lane.max(initial=0)) + 1):
        blocks, calls = (table.filter(lane=lane) for table in (host.blocks, host.calls))
        own_spells = spells if lane == 0 else spells.clear()
        own = np.flatnonzero(launched & (host.lane == lane))
        own = own[np.argsort(anchor[own], kind="stable")]
        cuts = np.zeros(1, np.int64)
        if len(own):
            bounds = (
                table[side].to_numpy() for table in (blocks, calls, own_spells) for side in ("start", "end")
            )
            own_moments = moments if lane == 0 else moments[:0]
            every = np.concatenate([cuts, anchor[own], *bounds, own_moments])
            cuts = pl.Series(every.clip(0)).sort().unique(maintain_order=True).to_numpy()
            cuts = cuts[(_holding(blocks, cuts) < 0) | np.isin(cuts, blocks["end"].to_numpy())]
        activity = pl.Series([None], dtype=TEXT).new_from_index(0, len(cuts))
        for kind in ("alloc", "sync", "data"):
            inside = _holding(calls.filter(activity=kind).sort("start"), cuts) >= 0
            activity = activity.scatter(np.flatnonzero(inside), kind) if inside.any() else activity
        spell = np.r_[own_spells["spell"].to_numpy().astype(np.int64), -1][_holding(own_spells, cuts)]
        columns = {"lane": lane, "end": cuts, "activity": activity, "spell": spell}
        parts.append(pl.DataFrame(columns | {"row": np.r_[own, -1][np.searchsorted(anchor[own], cuts)]}))
    return pl.concat(parts)


def _holding(intervals: pl.DataFrame, ends: Times) -> Times:
    """Of intervals in order, the one that holds the last instant before each of `ends`, or -1."""
    found = np.searchsorted(intervals["start"].to_numpy(), ends) - 1
    return np.where(ends <= np.r_[intervals["end"].cum_max().to_numpy(), -1][found], found, -1)


def stretch_at(stretches: pl.DataFrame, lane: Times, moment: Times) -> Times:
    """The last stretch of each lane to end by each moment."""
    found = np.zeros(len(lane), np.int64)
    lanes, ends = stretches["lane"].to_numpy(), stretches["end"].to_numpy()
    for number in range(int(lanes[-1]) + 1):
        first, stop = np.searchsorted(lanes, [number, number + 1])
        asked = lane == number
        found[asked] = first + (np.searchsorted(ends[first:stop], moment[asked], "right") - 1).clip(0)
    return found
